// The grid of tasks by cells: which tasks it shows, and how it is drawn a page at a time.

const EPISODES_PER_PAGE = 2000;
const VERDICTS = { right: "✓", partly: "~", wrong: "✗", missing: "?", withdrawn: "⊘", eliminated: "¶", running: "▶", waiting: "·" };
const FILTERS = {
  all: "all tasks",
  "a-not-b": "A right, B wrong",
  "b-not-a": "B right, A wrong",
  disagree: "cells disagree",
  unsolved: "no cell is right",
  missing: "an episode is missing",
  corrected: "withdrawn, or graded by a person",
  ...(isLive && { running: "running now" }),
};
// Whether each episode that has a journal is running. Only the live page has any.
let journals = {};
let currentPage = 1;

// Turns the columns that the grid arrives in into tasks and episodes, once.
function indexed(grid, cellCount) {
  if (grid.index) return grid.index;
  const tasks = grid.tasks.map((id, place) => ({ id, question: grid.questions[place], cells: Array.from({ length: cellCount }, () => []) }));
  const [episodes, byPerson] = [new Map(), new Set(grid.byPerson)];
  grid.id.forEach((id, place) => {
    const [task, cell] = [tasks[grid.task[place]], grid.cell[place]];
    const episode = { id, task, cell, place, repeat: grid.repeat[place], state: grid.state[place], byPerson: byPerson.has(place) };
    task.cells[cell].push(episode);
    if (!episodes.has(id)) episodes.set(id, episode);
  });
  return (grid.index = { tasks: tasks.sort((one, other) => inNumberOrder(one.id, other.id)), episodes });
}

// The grid after the reader's filters are applied.
class Grid {
  constructor(benchmark, grid, { metric, show, a, b, find }, kinds, found) {
    Object.assign(this, indexed(grid, benchmark.cells.length), { benchmark, metric, show, a, b, find, kinds });
    this.scores = grid.scores[metric] ?? [];
    this.found = new Set(found);
    const isPair = show === "a-not-b" || show === "b-not-a";
    this.columns = isPair ? [a, b] : [...benchmark.cells.keys()];
    this.shown = this.tasks.filter((task) => this.passes(task));
  }

  episodesOf(task) {
    return this.columns.flatMap((cell) => task.cells[cell]);
  }

  score(episode) {
    return this.scores[episode.place] ?? null;
  }

  verdict(episode) {
    const score = this.score(episode);
    if (score !== null) return score === 1 ? "right" : score === 0 ? "wrong" : "partly";
    if (episode.state === "withdrawn" || episode.state === "set aside") return "withdrawn";
    if (journals[episode.id]) return "running";
    if (episode.state === "eliminated") return "eliminated";
    return episode.state === "not started" ? "waiting" : "missing";
  }

  state(episode) {
    if (this.verdict(episode) === "running") return "running";
    if (episode.state === "not started" && episode.id in journals) return "not stored yet";
    const score = this.score(episode);
    const scored = score === null ? "" : `${this.metric} ${+score.toFixed(3)}`;
    return [episode.state, scored, this.kinds[episode.id], episode.byPerson && "graded by a person"].filter(Boolean).join(", ");
  }

  mean(episodes) {
    const scores = episodes.map((episode) => this.score(episode)).filter((score) => score !== null);
    return scores.reduce((sum, score) => sum + score, 0) / scores.length;
  }

  // Whether this episode is one that the reader is looking for. The others of its task are dimmed.
  matches(episode) {
    const words = this.find.toLowerCase();
    const isFound = !words || this.found.has(episode.id) || episode.task.id.toLowerCase().includes(words);
    if (!isFound && !(words.length >= 4 && episode.id.startsWith(words))) return false;
    if (this.show.startsWith("failure:")) return this.kinds[episode.id] === this.show.slice("failure:".length);
    if (this.show === "missing") return ["missing", "waiting"].includes(this.verdict(episode));
    if (this.show === "corrected") return episode.byPerson || this.verdict(episode) === "withdrawn";
    return this.show !== "running" || this.verdict(episode) === "running";
  }

  // With repeats or partial scores, "A right, B wrong" means that A's mean is the higher, as in `compare`.
  passes(task) {
    if (!this.episodesOf(task).some((episode) => this.matches(episode))) return false;
    if (!["a-not-b", "b-not-a", "disagree", "unsolved"].includes(this.show)) return true;
    const means = task.cells.map((episodes) => this.mean(episodes));
    const known = means.filter((mean) => !Number.isNaN(mean));
    if (this.show === "disagree") return Math.max(...known) - Math.min(...known) > 1e-9;
    if (this.show === "unsolved") return known.length > 0 && task.cells.flat().every((episode) => this.score(episode) !== 1);
    return (means[this.a] - means[this.b]) * (this.show === "a-not-b" ? 1 : -1) > 1e-9;
  }

  // Picks A's and B's episodes of a task. With repeats, it picks the pair that shows why the task is listed.
  pair(task) {
    const sign = this.show === "b-not-a" ? -1 : 1;
    const pick = (cell, order) => task.cells[cell].toSorted((one, other) => order * ((this.score(other) ?? -order) - (this.score(one) ?? -order)))[0];
    return [...new Set([pick(this.a, sign), pick(this.b, -sign)])].filter(Boolean);
  }

  get tasksPerPage() {
    return Math.max(10, Math.min(100, Math.floor(EPISODES_PER_PAGE / this.episodesOf(this.tasks[0]).length)));
  }
}

function mark(grid, episode) {
  const verdict = grid.verdict(episode);
  return { className: `episode ${verdict}${episode.byPerson ? " by-person" : ""}`, textContent: VERDICTS[verdict] };
}

function gridHeader(grid, columns) {
  const cells = columns.map((cell) => grid.benchmark.cells[cell]);
  const lead = (text) => [element("th", { className: "task" }, text && "task"), !grid.benchmark.withheld && element("th", { className: "question" }, text && "question")];
  const backbones = [];
  const harnesses = cells.map(({ backbone, harness }, place) => {
    const isFirst = backbone !== cells[place - 1]?.backbone;
    if (isFirst) backbones.push(element("th", { className: "first" }, element("div", {}, backbone)));
    else backbones.at(-1).colSpan += 1;
    // A long name may break after an underscore or a dot.
    const words = harness.split(/(?<=[_.=])/).map((word) => [word, element("wbr")]);
    return element("th", { className: isFirst ? "first" : "", scope: "col" }, element("div", {}, words));
  });
  return element("thead", {}, element("tr", {}, lead(""), backbones), element("tr", {}, lead("yes"), harnesses));
}

function taskRow(grid, task) {
  const { cells, withheld } = grid.benchmark;
  const cell = (column, place) => {
    const isFirst = cells[column].backbone !== cells[grid.columns[place - 1]]?.backbone;
    const buttons = task.cells[column].map(({ id }) => element("button", { className: "episode", value: id, tabIndex: -1 }));
    return element("td", { className: isFirst ? "first" : "" }, buttons);
  };
  const both = element("button", { title: `Open A and B on ${task.id}`, value: `task ${task.id}`, tabIndex: -1 }, task.id);
  return element(
    "tr",
    {},
    element("th", { className: "task", scope: "row" }, both),
    !withheld && element("td", { className: "question", title: task.question }, task.question),
    grid.columns.map(cell),
  );
}

// Rows are updated in place, so that a live update loses neither a click nor the keyboard's focus.
function paintRow(row, grid, task, open) {
  const [both, ...buttons] = row.querySelectorAll("button");
  row.classList.toggle("open", open[0]?.task === task);
  both.onclick = () => openEpisodes(grid.pair(task));
  grid.episodesOf(task).forEach((episode, place) => {
    const title = `${grid.benchmark.cells[episode.cell].label}, repeat ${episode.repeat}: ${grid.state(episode)}`;
    const { className, textContent } = mark(grid, episode);
    const ariaPressed = String(open.some(({ id }) => id === episode.id));
    const look = { className: grid.matches(episode) ? className : `${className} dim`, textContent, title, ariaLabel: title, ariaPressed };
    for (const [name, value] of Object.entries(look)) if (buttons[place][name] !== value) buttons[place][name] = value;
    buttons[place].onclick = () => toggleEpisode(episode, open);
  });
}

const gridButton = (value) => [...byId("grid").querySelectorAll("button")].find((each) => each.value === value);

// The grid is one stop of the Tab key, and the arrow keys move within it.
function makeTabStop(target) {
  byId("grid").querySelector("button[tabindex='0']")?.setAttribute("tabindex", -1);
  target?.setAttribute("tabindex", 0);
}

// If the address names no page of the grid, the page with the open task is shown.
function drawGrid(grid, open, page) {
  const [size, table] = [grid.tasksPerPage, byId("grid")];
  const wanted = Math.floor(+page) - 1 >= 0 ? Math.floor(+page) - 1 : Math.floor(grid.shown.indexOf(open[0]?.task) / size);
  const number = Math.max(0, Math.min(wanted, Math.ceil(grid.shown.length / size) - 1));
  const lastPage = currentPage;
  currentPage = number + 1;
  const tasks = grid.shown.slice(number * size, (number + 1) * size);
  const [hadFocus, tabStop] = [table.contains(document.activeElement), table.querySelector("button[tabindex='0']")?.value];
  const labels = grid.columns.map((cell) => grid.benchmark.cells[cell].label);
  const shape = JSON.stringify([labels, tasks.map((task) => grid.episodesOf(task).map(({ id }) => id))]);
  if (shape !== table.shape) table.replaceChildren(gridHeader(grid, grid.columns), element("tbody", {}, tasks.map((task) => taskRow(grid, task))));
  if (number + 1 !== lastPage) byId("grid-frame").scrollTop = 0;
  table.shape = shape;
  tasks.forEach((task, place) => paintRow(table.tBodies[0].rows[place], grid, task, open));
  const target = gridButton(hadFocus ? tabStop : (open.at(-1)?.id ?? tabStop)) ?? table.querySelector("button");
  makeTabStop(target);
  if (hadFocus) target?.focus({ preventScroll: true });
  // Whatever is scrolled into view must clear the header and the column of tasks, which stay in place.
  byId("grid-frame").style.scrollPadding = `${table.tHead.offsetHeight + 2}px 8px 4px ${table.querySelector(".task").offsetWidth}px`;

  const range = `${(number * size + 1).toLocaleString("en")} to ${(number * size + tasks.length).toLocaleString("en")}`;
  const hits = grid.find && grid.shown.flatMap((task) => grid.episodesOf(task).filter((each) => grid.matches(each))).length;
  byId("count").textContent = tasks.length ? `${range} of ${counted(grid.shown.length, "task")}${hits ? `, found in ${counted(hits, "episode")}` : ""}` : "No task matches";
  Object.assign(byId("earlier"), { disabled: number === 0, onclick: () => go({ page: number }) });
  Object.assign(byId("later"), { disabled: (number + 1) * size >= grid.shown.length, onclick: () => go({ page: number + 2 }) });
  const used = new Set(tasks.flatMap((task) => task.cells.flat().map((episode) => grid.verdict(episode))));
  const words = { right: `right by ${grid.metric}`, partly: "partly right", eliminated: "eliminated by a race", waiting: "not stored yet" };
  const key = Object.entries(VERDICTS).filter(([verdict]) => used.has(verdict));
  byId("key").replaceChildren(...key.flatMap(([verdict, sign]) => [element("span", { className: `episode ${verdict}` }, sign), words[verdict] ?? verdict]));
}

byId("grid").addEventListener("focusin", ({ target }) => makeTabStop(target));
byId("grid").onkeydown = (event) => {
  const [down, right] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
  if (down === undefined || event.altKey) return;
  event.preventDefault();
  const row = event.target.closest("tr");
  const place = [...row.querySelectorAll("button")].indexOf(event.target) + right;
  const buttons = byId("grid").tBodies[0].rows[row.sectionRowIndex + down]?.querySelectorAll("button") ?? [];
  buttons[Math.min(place, buttons.length - 1)]?.focus();
};
