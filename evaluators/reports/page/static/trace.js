// One episode: its facts, its evidence, its rounds, and its turns, each of which folds to one line.

const SHORT_TEXT = 400;
// A trace with more turns than this opens as an outline.
const FEW_TURNS = 8;

function describe(value) {
  if (Array.isArray(value)) return value.map(describe).join("\n");
  if (value === null || typeof value !== "object") return String(value ?? "");
  return Object.values(value).map(describe).filter(Boolean).join(" · ");
}

// A call's arguments with one on each line, so that code and quotes read as they were written.
function readableCall(text) {
  try {
    // A number keeps its own digits, which a round trip through a float could change.
    const exact = (_, value, context) => (typeof value === "number" && context?.source ? JSON.rawJSON(context.source) : value);
    const given = JSON.parse(text, exact);
    if (given?.constructor !== Object) return text;
    return Object.entries(given).map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`).join("\n");
  } catch {
    return text;
  }
}

class TraceView {
  // `folds` records which parts the reader has opened or closed, so that they stay so while a running trace grows.
  constructor(phrase, folds, goToTurn) {
    Object.assign(this, { folds, goToTurn });
    this.pattern = phrase && new RegExp(`(${phrase.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  }

  marked(text) {
    return this.pattern ? text.split(this.pattern).map((part, index) => (index % 2 ? element("mark", {}, part) : part)) : text;
  }

  fold(name, className, isOpen, summary, ...content) {
    const made = element("details", { className }, element("summary", {}, summary), content);
    made.dataset.fold = name;
    made.open = this.folds.get(name) ?? (made.querySelector("mark") !== null || (this.folds.get("all") ?? isOpen));
    return made;
  }

  facts(pairs) {
    const value = (name, text) => {
      if (text.length <= 3 * SHORT_TEXT || name === "Traceback") return this.marked(text);
      return this.fold(`fact ${name}`, "", false, element("span", { className: "preview" }, text.slice(0, 200)), this.marked(text));
    };
    const row = ([name, text]) => [element("dt", {}, name), element("dd", { className: name === "Traceback" ? "code" : "" }, value(name, text))];
    return element("dl", {}, pairs.filter(([, text]) => text).map(row));
  }

  evidence({ id, fact, quote, value, happenings }) {
    const isSuperseded = happenings.some(({ what }) => what === "revised" || what === "retracted");
    const history = happenings.map(({ turn, what, detail }) => [
      button(`turn ${turn}`, () => this.goToTurn(turn), { className: "turn-link" }),
      detail ? `${what} · ${detail}` : what,
    ]);
    return element(
      "div",
      { className: `card evidence ${isSuperseded ? "superseded" : "current"}` },
      element("b", {}, this.marked(`${id}: ${fact}`)),
      this.facts([["quote", quote], ["value", value], ...history]),
    );
  }

  round(number, notes) {
    const card = ({ role, name, data }) => {
      const fields = Object.entries(data).filter(([field]) => field !== "round");
      const shown = this.facts(fields.map(([field, value]) => [field.replaceAll("_", " "), describe(value)]));
      return element("div", { className: "card round" }, element("small", {}, `${role}: ${name}`), shown);
    };
    return this.fold(`round ${number}`, "", number <= FEW_TURNS, element("b", {}, `Round ${number}`), notes.map(card));
  }

  part({ kind, label, text, pictures = [] }, name) {
    const shown = kind === "call" ? readableCall(text) : text;
    const title = kind === "call" ? element("b", {}, this.marked(label)) : label;
    const images = pictures.map((jpeg) => element("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "screenshot", loading: "lazy" }));
    const [className, content] = [`card ${kind}`, element("pre", {}, this.marked(shown))];
    if (shown.length <= SHORT_TEXT && label !== "state") return element("div", { className }, element("small", {}, title), content, images);
    const preview = element("span", { className: "preview" }, `: ${shown.slice(0, 200)}`);
    return [this.fold(name, className, kind === "reply" || kind === "call", [title, preview], content), images];
  }

  block({ role, turn, spend, cutOff, parts }, place, { hasRoles, isShort }) {
    const name = turn === null ? `prompt ${place}` : `turn ${turn}`;
    const calls = parts.filter(({ kind }) => kind === "call").map(({ label, text }) => `${label} ${readableCall(text).slice(0, 200)}`);
    const gist = calls.join("; ") || (parts.find(({ kind }) => kind === "reply") ?? parts.at(-1))?.text || "";
    const summary = [
      element("b", {}, `${turn === null ? "Prompt" : `Turn ${turn}`}${hasRoles && role ? `, ${role}` : ""} `),
      cutOff && [element("span", { className: "badge", title: "The reply reached the limit on its length" }, "cut off"), " "],
      parts.some(({ kind }) => kind === "failed") && [element("span", { className: "badge" }, "a call failed"), " "],
      element("span", { className: "preview" }, gist.slice(0, 300)),
      spend && element("small", { className: "spend" }, spend),
    ];
    return this.fold(name, "turn", isShort && turn !== null, summary, parts.map((part, index) => this.part(part, `${name} ${index}`)));
  }

  episode({ facts, evidence, rounds, blocks }, moreFacts, isShort) {
    const heading = (text, items) => items.length > 0 && element("h3", {}, text);
    const roles = new Set(blocks.map(({ role }) => role).filter(Boolean));
    const layout = { hasRoles: roles.size > 1, isShort };
    const byRound = Map.groupBy(rounds, (note) => note.data.round);
    return [
      this.facts([...Object.entries(facts), ...moreFacts]),
      evidence.length > 0 && this.fold("evidence", "", evidence.length <= FEW_TURNS, element("b", {}, `Evidence: ${counted(evidence.length, "record")}`), evidence.map((life) => this.evidence(life))),
      heading("Rounds", rounds),
      [...byRound].map(([number, notes]) => this.round(number, notes)),
      heading("Turns", blocks),
      blocks.map((block, place) => this.block(block, place, layout)),
    ];
  }
}
