// Where the page's content comes from: the answers packed into a file, or the server of `harnessgrid view`.

const packed = JSON.parse(byId("packed").textContent);
const isLive = packed === null;
const answers = new Map();

const fromBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

async function unpack(text) {
  return new Response(new Blob([fromBase64(text)]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function askServer(name, ...given) {
  const response = await fetch(`${name}?${new URLSearchParams(given.map((each) => ["with", each]))}`);
  if (response.ok) return response.json();
  throw new Error(await response.json().catch(() => `harnessgrid view answered with status ${response.status}.`));
}

// The files beside a large report call this.
function addBatch(number, text) {
  packed.batches[number] = text;
}

async function readBatch(number) {
  if (number in packed.batches) return unpack(packed.batches[number]);
  const src = `${packed.folder}/traces-${number}.js`;
  await new Promise((onload, reject) => {
    const onerror = () => reject(new Error(`${decodeURIComponent(src)} is not beside this page, so its traces cannot be read.`));
    document.head.append(element("script", { src, onload, onerror }));
  });
  return unpack(packed.batches[number]);
}

const SEARCHED_FACTS = ["Question", "Outcome", "Remedy", "Traceback", "Answer", "Key", "Superseded", "Person says", "Grader says", "Withdrawn"];

function holdsPhrase({ facts, rounds, blocks }, phrase) {
  const parts = blocks.flatMap((block) => block.parts);
  const texts = [
    ...SEARCHED_FACTS.map((label) => facts[label] ?? ""),
    ...rounds.map((note) => describe(note.data)),
    ...parts.map((part) => (part.kind === "call" ? `${part.label}\n${readableCall(part.text)}` : part.text)),
  ];
  return texts.some((text) => text.toLowerCase().includes(phrase));
}

// A report has no server, so it answers these requests itself from its batches of episodes.
const askFile = {
  async episode(id) {
    const number = (await ask("batches")).findIndex((ids) => ids.includes(id));
    if (number < 0) throw new Error(`There is no episode ${id}.`);
    return (await readBatch(number))[id];
  },
  async place(id) {
    for (const { title } of (await ask("overview")).benchmarks) {
      if ((await ask("grid", title)).id.includes(id)) return title;
    }
    throw new Error(`There is no episode ${id}.`);
  },
  async search(title, phrase) {
    const [wanted, found] = [new Set((await ask("grid", title)).id), []];
    for (const [number, ids] of (await ask("batches")).entries()) {
      if (!ids.some((id) => wanted.has(id))) continue;
      const batch = await readBatch(number);
      found.push(...ids.filter((id) => holdsPhrase(batch[id], phrase.toLowerCase())));
    }
    return found;
  },
};

// The same question gives the same object until the store changes, so the caller can tell what is new.
function ask(name, ...given) {
  const key = JSON.stringify([name, ...given]);
  if (!answers.has(key)) {
    const answer = isLive ? askServer(name, ...given) : (askFile[name]?.(...given) ?? unpack(packed.answers[key]));
    answers.set(key, answer);
    answer.catch(() => answers.delete(key));
  }
  return answers.get(key);
}

function forget(...question) {
  answers.delete(JSON.stringify(question));
}
