// Sortable tables. Columns that do not fit continue in a table below, as they do on a terminal.

const INTERVAL = /(\[[-+\d.]+, [-+\d.]+\]\**)/;
const FORMATS = { md: ["Markdown", "md"], latex: ["LaTeX", "tex"], csv: ["CSV", "csv"] };
// The width that fits on A4 or Letter paper, in CSS pixels.
const PRINT_WIDTH = 690;

// The number that a figure such as "$1,200.50", "<0.001" or "9.3k" starts with, or NaN.
function numberIn(text) {
  const [, digits, unit] = /^[<($]*([-+]?\d[\d,]*\.?\d*)([kM]?)/.exec(text) ?? [];
  return text === "baseline" ? 0 : parseFloat(digits?.replaceAll(",", "")) * ({ k: 1e3, M: 1e6 }[unit] ?? 1);
}

const columnName = (table, column) => `${table.groups[column] ?? ""} ${table.header[column]}`.trim();

// `sort` is a column's name, with a leading minus for the largest first. Rows without a figure go last.
function rowOrder(table, sort = "") {
  const places = [...table.rows.keys()];
  const column = table.header.findIndex((_, each) => columnName(table, each) === sort.replace(/^-/, ""));
  if (column < 0) return places;
  const [sign, texts] = [sort.startsWith("-") ? -1 : 1, table.rows.map((row) => row[column])];
  return places.sort((one, other) => {
    const [first, second] = [numberIn(texts[one]), numberIn(texts[other])];
    if (column < table.names) return sign * inNumberOrder(texts[one], texts[other]);
    return Number.isNaN(first) - Number.isNaN(second) || sign * (first - second) || 0;
  });
}

function headerCell(table, column, sort) {
  const [name, isName] = [columnName(table, column), column < table.names];
  const [first, second] = isName ? [name, `-${name}`] : [`-${name}`, name];
  const next = sort === first ? second : sort === second ? "" : first;
  const ariaSort = { [name]: "ascending", [`-${name}`]: "descending" }[sort] ?? null;
  const sorter = button(table.header[column], () => go({ sort: next }), { title: "Sort", name: `sort ${name}` });
  return element("th", { className: isName ? "name" : "", ariaSort, scope: "col" }, sorter);
}

function groupRow(table, columns) {
  const cells = [];
  for (const name of columns.map((column) => table.groups[column])) {
    if (cells.at(-1)?.textContent === name) cells.at(-1).colSpan += 1;
    else cells.push(element("th", { className: "group" }, name));
  }
  return element("tr", {}, cells);
}

function panel(table, figures, { sort, best = {}, metric }) {
  const columns = [...Array(table.names).keys(), ...figures];
  const cell = (row, column) => {
    const text = table.rows[row][column];
    if (column < table.names) return element("td", { className: "name" }, element("div", {}, text));
    // Stars stay with the figure, since the interval may move to a line of its own.
    const [before, interval = "", after = ""] = text.split(INTERVAL);
    const [bounds, stars] = [interval.replace(/\*+$/, ""), interval.replace(/^[^*]*/, "")];
    const isBest = Object.hasOwn(best, table.header[column]) && best[table.header[column]].includes(row);
    const figure = bounds ? [`${before.trimEnd()}${stars} `, element("small", {}, bounds), after] : text;
    return element("td", { className: isBest ? "best" : "" }, figure);
  };
  const line = (row) => element("tr", { className: best[metric]?.includes(row) ? "best" : "" }, columns.map((column) => cell(row, column)));
  const header = element("tr", {}, columns.map((column) => headerCell(table, column, sort)));
  return element(
    "table",
    { className: "panel", ariaLabel: table.title },
    element("thead", {}, table.groups.length > 0 && groupRow(table, columns), header),
    element("tbody", {}, rowOrder(table, sort).map(line)),
  );
}

// Columns that are read together, such as a score with its difference, or a limit with its use.
function columnSets(table) {
  const sets = [];
  for (let column = table.names; column < table.header.length; column += 1) {
    const sharesGroup = table.groups[column] && table.groups[column] === table.groups[column - 1];
    const isAdded = /(difference|p \(Holm\)|published|worst to best)$/.test(table.header[column]);
    if (sets.length && (sharesGroup || isAdded)) sets.at(-1).push(column);
    else sets.push([column]);
  }
  return sets;
}

function layOut(frame, width = frame.clientWidth) {
  const { table, options } = frame;
  const sets = columnSets(table);
  frame.style.setProperty("--name-width", `${(0.5 * width) / table.names}px`);
  const whole = panel(table, sets.flat(), options);
  frame.replaceChildren(whole);
  if (whole.offsetWidth <= width) return;
  whole.classList.add("tight");
  if (whole.offsetWidth <= width) return;
  const widths = [...whole.tHead.lastChild.cells].map((cell) => cell.offsetWidth + 1);
  const widthOf = (figures) => [...Array(table.names).keys(), ...figures].reduce((sum, column) => sum + widths[column], 0);
  const panels = [];
  for (const part of sets.flatMap((set) => (widthOf(set) <= width ? [set] : set.map((column) => [column])))) {
    if (panels.length && widthOf([...panels.at(-1), ...part]) <= width) panels.at(-1).push(...part);
    else panels.push([...part]);
  }
  const sign = element("p", { className: "hint" }, `Too wide for one table: the columns go on in ${counted(panels.length - 1, "more table")} below.`);
  frame.replaceChildren(sign, ...panels.map((figures) => Object.assign(panel(table, figures, options), { className: "panel tight" })));
}

function layOutAll(width) {
  for (const frame of document.querySelectorAll("section:not([hidden]) .table-frame")) layOut(frame, width);
}

// Narrows a table. A backbone that all rows share moves to the title, and only the chosen metric keeps its
// difference from the baseline.
function narrowed(table, metric) {
  const [backbone, ...others] = new Set(table.rows.map((row) => row[0]));
  const isShared = table.header[0] === "backbone" && table.names > 1 && !others.length;
  const isOfOtherMetric = (column) => {
    // The first metric's columns do not repeat its name.
    const test = /^(?:(.*) )?(?:difference|p \(Holm\))$/.exec(table.header[column]);
    return metric && test && (test[1] ?? table.header[table.names]) !== metric;
  };
  const kept = (values) => values.filter((_, column) => !(isShared && column === 0) && !isOfOtherMetric(column));
  const title = isShared ? `${table.title}, with ${backbone}` : table.title;
  return { ...table, title, names: table.names - isShared, header: kept(table.header), groups: kept(table.groups), rows: table.rows.map(kept) };
}

// `content` has tables, notes that hold for all of them, and their text in each format.
function drawTables(place, content, options) {
  const notes = (texts) => element("ul", { className: "notes" }, texts.map((text) => element("li", {}, text)));
  const formats = Object.entries(FORMATS).map(([form, [label, suffix]]) => ({ label, suffix, text: content.formats[form] }));
  const parts = content.tables.map((whole, index) => {
    const table = narrowed(whole, options.metric);
    const copies = formats.map(({ label, text }) => copyButton(label, () => navigator.clipboard.writeText(text)));
    const saves = formats.map(({ label, suffix, text }) => saveButton(label, () => save(`${whole.title}.${suffix}`, `${text}\n`)));
    return [
      element("div", { className: "bar heading" }, element("h2", {}, table.title), index === 0 && actions(copies, saves)),
      element("div", { className: "table-frame", table, options: index === 0 ? options : { sort: options.sort } }),
      notes(table.notes),
    ];
  });
  const hasBest = options.best?.[options.metric]?.length > 0;
  const best = `The row with the highest ${options.metric} is shaded, and each metric's highest score is bold. That is no test of its lead.`;
  const focused = place.contains(document.activeElement) && document.activeElement.name;
  place.replaceChildren(...parts.flat(), notes(hasBest ? [...content.notes, best] : content.notes));
  for (const frame of place.querySelectorAll(".table-frame")) layOut(frame);
  if (focused) [...place.querySelectorAll("button")].find(({ name }) => name === focused)?.focus();
}

addEventListener("resize", () => layOutAll());
addEventListener("beforeprint", () => layOutAll(PRINT_WIDTH));
addEventListener("afterprint", () => layOutAll());
