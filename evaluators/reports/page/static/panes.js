// Up to two traces below the grid. They are always of the same task.

let focusNextPane = false;

function openEpisodes(episodes, more = {}) {
  focusNextPane = episodes.length > 0;
  const stays = episodes.length ? { page: "" } : { large: "", page: currentPage > 1 && currentPage };
  return go({ screen: "episodes", open: episodes.map(({ id }) => id).join(), turn: "", ...stays, ...more });
}

async function closeEpisode(episode, open) {
  const left = open.filter(({ id }) => id !== episode.id);
  await openEpisodes(left);
  if (!left.length) gridButton(episode.id)?.focus();
}

// A second episode of the task opens beside the first, but an episode of another task replaces both.
function toggleEpisode(episode, open) {
  if (open.some(({ id }) => id === episode.id)) return closeEpisode(episode, open);
  return openEpisodes(open[0]?.task === episode.task ? [open[0], episode] : [episode]);
}

// Opens the same cells on the next or the previous task that the grid shows.
function stepTask(grid, open, step) {
  const task = grid.shown[grid.shown.indexOf(open[0]?.task) + step];
  if (!task) return;
  const like = ({ cell, repeat }) => task.cells[cell].find((each) => each.repeat === repeat) ?? task.cells[cell][0];
  const isPaired = !open.length || grid.columns.length < grid.benchmark.cells.length;
  openEpisodes(isPaired ? grid.pair(task) : [...new Set(open.map(like))].filter(Boolean));
}

class Pane {
  folds = new Map();

  constructor(id) {
    this.id = id;
    this.title = element("h2");
    this.turns = element("select", { ariaLabel: "Go to turn", onchange: () => this.goToTurn(this.turns.value) });
    this.unfold = button("Unfold all", () => this.foldAll(), { title: "Unfold or fold everything (u)" });
    this.nextHit = button("Next match", () => this.showHit(), { title: "Go to the next match (m)", hidden: true });
    this.enlarge = button("Enlarge", () => go({ large: chosen().large ? "" : "1" }), { title: "Hide or show the grid (e)" });
    this.close = button("Close", null, { title: "Close (Escape)" });
    this.trace = element("div", { className: "trace", tabIndex: 0, role: "region", ariaLabel: "Trace" });
    this.trace.onclick = ({ target }) => {
      const fold = target.closest("summary")?.parentNode;
      if (fold) this.folds.set(fold.dataset.fold, !fold.open);
    };
    const tools = element("span", { className: "actions" }, this.turns, this.nextHit, this.unfold, this.enlarge, this.close);
    this.view = element("section", { className: "pane", pane: this }, element("div", { className: "bar" }, this.title, tools), this.trace);
  }

  async draw(grid, episode, open, { turn, large }) {
    const name = `${grid.benchmark.cells[episode.cell].label} on ${episode.task.id}, repeat ${episode.repeat}`;
    this.title.replaceChildren(element("span", mark(grid, episode)), ` ${name}`);
    this.enlarge.textContent = large ? "Shrink" : "Enlarge";
    this.close.onclick = () => closeEpisode(episode, open);
    const content = await ask("episode", this.id).catch((error) => error);
    if (content instanceof Error) return this.trace.replaceChildren(element("p", { className: "problem" }, content.message));
    const gated = "The benchmark is gated, so its questions, answers and traces are left out. --include-gated puts them in.";
    const facts = [["Failure", grid.kinds[this.id]], ["Note", grid.benchmark.withheld && gated], ["In full", `harnessgrid show STORE ${this.id} --full`]];
    const [key, isNewPhrase] = [JSON.stringify([content, facts, grid.find]), grid.find !== this.phrase];
    if (key !== this.key) {
      Object.assign(this, { key, content, facts, phrase: grid.find });
      this.drawTrace();
    }
    if (turn && turn !== this.turn) this.showTurn(turn);
    else if (isNewPhrase && this.phrase) this.showHit();
    this.turn = turn;
  }

  drawTrace() {
    const { trace, content } = this;
    // A reader who has scrolled to the end of a running trace stays at its end.
    const follows = trace.scrollTop > 0 && trace.scrollTop + trace.clientHeight >= trace.scrollHeight - 8;
    const [top, hadFocus] = [trace.scrollTop, trace.contains(document.activeElement)];
    const turns = content.blocks.map(({ turn }) => turn).filter((turn) => turn !== null);
    // Whether turns start folded is decided once, so that a running trace does not fold up while it is being read.
    this.isShort ??= turns.length <= FEW_TURNS;
    const view = new TraceView(this.phrase, this.folds, (turn) => this.goToTurn(turn));
    trace.replaceChildren(element("div", {}, view.episode(content, this.facts, this.isShort)));
    trace.scrollTop = follows ? trace.scrollHeight : top;
    if (hadFocus) trace.focus();
    offer(this.turns, [["", counted(turns.length, "turn")], ...turns.map((turn) => [turn, `Turn ${turn}`])], this.turn ?? "");
    this.nextHit.hidden = !trace.querySelector("mark");
    this.hit = -1;
  }

  foldAll() {
    const open = !this.folds.get("all");
    this.folds = new Map([["all", open]]);
    this.unfold.textContent = open ? "Fold all" : "Unfold all";
    for (const fold of this.trace.querySelectorAll("details")) fold.open = open;
  }

  // The turn goes into the address, so that a link can point at it. Both open traces scroll to that turn.
  goToTurn(turn) {
    this.turn = undefined;
    go({ turn }, true);
  }

  stepTurn(step) {
    const next = this.turns.options[Math.max(this.turns.selectedIndex, 0) + step];
    if (next?.value) this.goToTurn(next.value);
  }

  showTurn(turn) {
    const fold = [...this.trace.querySelectorAll(".turn")].find(({ dataset }) => dataset.fold === `turn ${turn}`);
    if (!fold) return;
    this.folds.set(fold.dataset.fold, (fold.open = true));
    this.turns.value = turn;
    fold.scrollIntoView({ block: "start" });
  }

  showHit() {
    const hits = this.trace.querySelectorAll("mark");
    this.hit = (this.hit + 1) % hits.length;
    for (let fold = hits[this.hit]?.closest("details"); fold; fold = fold.parentNode.closest("details")) fold.open = true;
    hits[this.hit]?.scrollIntoView({ block: "center" });
  }
}

const openPanes = () => [...byId("panes").children].map(({ pane }) => pane);

// A pane that stays open is kept, with its place in the trace.
async function drawPanes(grid, open, choices) {
  const before = openPanes();
  const panes = open.map(({ id }) => before.find((pane) => pane.id === id) ?? new Pane(id));
  for (const pane of before) if (!panes.includes(pane)) pane.view.remove();
  panes.forEach((pane, place) => {
    if (byId("panes").children[place] !== pane.view) byId("panes").insertBefore(pane.view, byId("panes").children[place] ?? null);
  });
  byId("episodes").classList.toggle("large", Boolean(choices.large) && panes.length > 0);
  if (panes.some((pane) => !before.includes(pane))) gridButton(open.at(-1).id)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (focusNextPane) panes.at(-1)?.trace.focus();
  focusNextPane = false;
  await Promise.all(panes.map((pane, place) => pane.draw(grid, open[place], open, choices)));
}

function onEpisodesKey({ key, target }, grid, open) {
  const pane = target.closest(".pane")?.pane ?? openPanes().at(-1);
  const actions = {
    j: () => stepTask(grid, open, 1),
    k: () => stepTask(grid, open, -1),
    n: () => pane?.stepTurn(1),
    p: () => pane?.stepTurn(-1),
    m: () => pane?.showHit(),
    u: () => pane?.foldAll(),
    e: () => pane?.enlarge.click(),
    Escape: () => pane?.close.click(),
  };
  actions[key]?.();
}
