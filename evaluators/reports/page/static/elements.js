// Helpers for building the page. Stored text is inserted only as text nodes, so it cannot inject HTML.

const byId = (id) => document.getElementById(id);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const inNumberOrder = new Intl.Collator("en", { numeric: true }).compare;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(3).filter(Boolean));
  return made;
}

const button = (text, onclick, properties = {}) => element("button", { onclick, ...properties }, text);

// `choices` are pairs of a value and its text. Unchanged choices are left alone, since the list may be open.
function offer(select, choices, value) {
  const key = JSON.stringify(choices);
  if (select.offered !== key) {
    select.replaceChildren(...choices.map(([value, text]) => element("option", { value }, text)));
  }
  Object.assign(select, { offered: key, value });
}

function save(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  element("a", { href, download: name.replace(/[^\p{L}\p{N}.-]+/gu, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// `copy` writes to the clipboard, which the browser may refuse.
function copyButton(text, copy) {
  const made = button(text, async () => {
    made.textContent = await copy().then(() => "Copied", () => "Not allowed");
    setTimeout(() => (made.textContent = text), 1500);
  });
  made.ariaLabel = `Copy ${text}`;
  return made;
}

const saveButton = (text, onclick) => button(text, onclick, { ariaLabel: `Save ${text}` });

function actions(copies, saves) {
  const label = (text) => element("span", {}, text);
  return element("span", { className: "actions" }, label("Copy"), copies, label("Save"), saves);
}
