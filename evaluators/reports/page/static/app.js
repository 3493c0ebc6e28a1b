// Draws the screen that the address names, and updates the live page when its store changes.

const PULSE_MILLISECONDS = 1000;
const TYPING_MILLISECONDS = 350;
const LISTED_RUNNING = 6;
let latestDrawing = 0;
// The grid and the open episodes as they were last drawn. The keyboard shortcuts act on these.
let episodesShown = null;

// The reader's choices, with a default for each that is absent or does not fit this benchmark.
async function resolve({ benchmarks, plots }) {
  const given = chosen();
  const pick = (value, valid) => (valid.includes(value) ? value : valid[0]);
  const titles = benchmarks.map(({ title }) => title);
  const title = pick(given.open ? await ask("place", given.open.split(",")[0]).catch(() => given.benchmark) : given.benchmark, titles);
  const benchmark = benchmarks[titles.indexOf(title)];
  const cell = (id, otherwise) => [benchmark.cells.findIndex((each) => each.id === id), otherwise].find((place) => place >= 0);
  const wantsEpisodes = given.open || given.find || given.show;
  return {
    ...given,
    ...{ title, benchmark, plots, find: given.find ?? "" },
    screen: pick(given.screen ?? (wantsEpisodes && "episodes"), Object.keys(SCREENS)),
    metric: pick(given.metric, benchmark.metrics) ?? "",
    baseline: pick(given.baseline, benchmark.baselines.map(([selector]) => selector)),
    show: pick(given.show, filters().map(([value]) => value)),
    a: cell(given.a, 0),
    b: cell(given.b, Math.min(1, benchmark.cells.length - 1)),
  };
}

let failureKinds = [];
const filters = () => [...Object.entries(FILTERS), ...failureKinds.map((kind) => [`failure:${kind}`, `failure: ${kind}`])];

function drawControls({ benchmarks }, { screen, title, benchmark, metric, baseline, show, a, b, find }) {
  const cells = benchmark.cells.map(({ id, choice }) => [id, choice]);
  offer(byId("benchmark"), benchmarks.map((each) => [each.title, each.title]), title);
  offer(byId("metric"), benchmark.metrics.map((each) => [each, each]), metric);
  offer(byId("baseline"), benchmark.baselines, baseline);
  offer(byId("show"), filters(), show);
  offer(byId("a"), cells, cells[a][0]);
  offer(byId("b"), cells, cells[b][0]);
  if (!typing && byId("find").value.trim() !== find) byId("find").value = find;
  byId("controls").hidden = false;
  for (const label of document.querySelectorAll("[data-on]")) label.hidden = !label.dataset.on.includes(screen);
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.dataset.screen;
    Object.assign(link, { href: addressWith({ screen: name, sort: "" }), ariaCurrent: name === screen ? "page" : null });
    byId(name).hidden = name !== screen;
  }
}

function drawStatus({ benchmarks }) {
  const cells = benchmarks.flatMap((benchmark) => benchmark.cells);
  const total = (name) => cells.reduce((sum, cell) => sum + cell[name], 0);
  const running = Object.values(journals).filter(Boolean).length;
  const [scored, planned] = ["scored", "planned"].map((name) => total(name).toLocaleString("en"));
  byId("status").textContent = `${running ? `${running} running, ` : ""}${scored}${scored === planned ? "" : `/${planned}`} scored`;
}

// Shows each cell's progress, with links to its running episodes.
async function drawProgress({ title, benchmark }, isCurrent) {
  const ids = Object.keys(journals).filter((id) => journals[id]);
  const { episodes } = ids.length ? indexed(await ask("grid", title), benchmark.cells.length) : {};
  if (!isCurrent()) return;
  const running = Map.groupBy(ids.map((id) => episodes.get(id)).filter(Boolean), ({ cell }) => cell);
  const row = ({ label, scored, planned }, cell) => {
    const own = running.get(cell) ?? [];
    const links = own.slice(0, LISTED_RUNNING).map(({ id, task }) => element("a", { href: addressWith({ screen: "episodes", open: id }) }, task.id));
    const bar = element("progress", { value: scored, max: planned, ariaLabel: label });
    const texts = [bar, `${scored}/${planned}`, `${own.length} running`].map((each) => element("td", {}, each));
    return element("tr", {}, element("td", { className: "name" }, label), texts, element("td", { className: "name" }, links));
  };
  const table = element("table", {}, element("tbody", {}, benchmark.cells.map(row)));
  byId("progress").replaceChildren(...(running.size ? [element("div", { className: "heading" }, element("h2", {}, "Running now")), table] : []));
}

// A table is drawn again only if it has changed, so that a live update does not clear selected text.
async function drawAnswer(place, question, options, isCurrent) {
  const content = await ask(...question);
  const key = JSON.stringify([content.formats.md, options, innerWidth]);
  if (!isCurrent() || key === place.shown) return;
  place.shown = key;
  drawTables(place, content, { ...options, best: content.best });
}

const SCREENS = {
  async leaderboard(choices, isCurrent) {
    const { title, baseline, sort, metric } = choices;
    await drawAnswer(byId("standings"), ["leaderboard", title, baseline], { sort, metric }, isCurrent);
    await drawProgress(choices, isCurrent);
    if (byId("benchmark").length > 1) await drawAnswer(byId("paper"), ["paper"], { sort }, isCurrent);
  },
  plots: (choices, isCurrent) => drawPlots(byId("plots"), choices, isCurrent),
  failures: ({ title, metric, sort }, isCurrent) => drawAnswer(byId("failures"), ["failures", title, metric], { sort }, isCurrent),
  terms: ({ title, sort }, isCurrent) => drawAnswer(byId("terms"), ["terms", title], { sort }, isCurrent),
  async more({ title, sort }, isCurrent) {
    for (const name of ["curves", "budgets", "agreement"]) await drawAnswer(byId(name), [name, title], { sort }, isCurrent);
  },
  async episodes(choices, isCurrent) {
    const { title, benchmark, metric, show, find } = choices;
    // The server must read many traces to tell failure kinds, so it is asked only when they are needed.
    const wantsKinds = !isLive || show.startsWith("failure:");
    const [columns, kinds, found] = await Promise.all([ask("grid", title), wantsKinds ? ask("kinds", title, metric) : {}, find ? ask("search", title, find) : []]);
    if (!isCurrent()) return;
    const grid = new Grid(benchmark, columns, choices, kinds, found);
    const ids = [...new Set(choices.open?.split(",").slice(0, 2))];
    const open = ids.map((id) => grid.episodes.get(id)).filter(Boolean);
    episodesShown = [grid, open];
    drawGrid(grid, open, choices.page);
    await drawPanes(grid, open, choices);
    if (open.length < ids.length) throw new Error(`This benchmark has no episode ${ids.find((id) => !grid.episodes.has(id))}.`);
  },
};

function say(problem) {
  Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
}

// `inBackground` is for the live page's own updates, which do not dim the screen while they load.
async function draw(inBackground = false) {
  const number = ++latestDrawing;
  const isCurrent = () => number === latestDrawing;
  try {
    const overview = await ask("overview");
    if (!overview.benchmarks.length) throw new Error("The store has no cells yet.");
    failureKinds = overview.kinds;
    const choices = await resolve(overview);
    if (!isCurrent()) return;
    drawControls(overview, choices);
    drawStatus(overview);
    if (!inBackground) byId(choices.screen).ariaBusy = true;
    await SCREENS[choices.screen](choices, isCurrent);
    if (isCurrent()) say("");
  } catch (error) {
    if (isCurrent()) say(error.message);
  }
  if (isCurrent()) for (const name of Object.keys(SCREENS)) byId(name).ariaBusy = null;
}

async function keepUp() {
  for (let version = null; ; await new Promise((wake) => setTimeout(wake, PULSE_MILLISECONDS))) {
    if (document.hidden && version) continue;
    const pulse = await askServer("pulse").catch(() => null);
    if (!pulse) {
      say("harnessgrid view does not answer, so this page is no longer live.");
      version = "lost";
      continue;
    }
    const growing = openPanes().filter(({ id }) => id in pulse.journals || id in journals);
    const isNew = pulse.version !== version || JSON.stringify(pulse.journals) !== JSON.stringify(journals);
    if (version && pulse.version !== version) answers.clear();
    for (const { id } of growing) forget("episode", id);
    const isFirst = !version;
    ({ version, journals } = pulse);
    if (isNew) await draw(!isFirst);
    else if (growing.length && episodesShown) await drawPanes(...episodesShown, chosen());
  }
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").ariaPressed = isDark;
}

let typing = null;
function find() {
  clearTimeout(typing);
  typing = null;
  const [phrase, before] = [byId("find").value.trim(), chosen().find ?? ""];
  if (phrase !== before) go({ find: phrase, screen: "episodes", page: "", large: "" }, Boolean(before && phrase));
}

byId("find").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(find, TYPING_MILLISECONDS);
};
byId("find").onchange = find;
byId("benchmark").onchange = ({ target }) => {
  const screen = document.querySelector("nav [aria-current]").dataset.screen;
  go({ benchmark: target.value, screen, open: "", turn: "", large: "", page: "", a: "", b: "" });
};
for (const id of ["metric", "baseline", "show", "a", "b"]) byId(id).onchange = ({ target }) => go({ [id]: target.value, page: "" });
byId("theme").onclick = () => setTheme(byId("theme").ariaPressed !== "true");
const darkSystem = matchMedia("(prefers-color-scheme: dark)");
darkSystem.onchange = () => setTheme(darkSystem.matches);
setTheme(darkSystem.matches);

addEventListener("hashchange", () => draw());
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (event.key === "/") {
    event.preventDefault();
    byId("find").select();
  } else if (episodesShown && !byId("episodes").hidden) onEpisodesKey(event, ...episodesShown);
});
if (isLive) keepUp();
else draw();
