// Plots come drawn as SVG. The browser makes the PNG, and the server of a live page the PDF.

const PIXELS_PER_POINT = 3;

async function asPng(svg, { width, height }) {
  const picture = element("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  await picture.decode();
  const canvas = element("canvas", { width: width * PIXELS_PER_POINT, height: height * PIXELS_PER_POINT });
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

function plotView(name, question, encoded) {
  const svg = new TextDecoder().decode(fromBase64(encoded));
  const drawing = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  const size = drawing.viewBox.baseVal;
  // The SVG's style sheet is removed, because it would apply to the whole page.
  drawing.querySelector("style")?.remove();
  drawing.style.maxWidth = `${1.5 * size.width}px`;
  const copy = copyButton("PNG", () => navigator.clipboard.write([new ClipboardItem({ "image/png": asPng(svg, size) })]));
  const saves = [
    isLive && saveButton("PDF", async () => save(`${name}.pdf`, fromBase64(await ask(...question, "pdf")))),
    saveButton("SVG", () => save(`${name}.svg`, svg)),
    saveButton("PNG", async () => save(`${name}.png`, await asPng(svg, size))),
  ];
  return element("figure", { ariaLabel: name }, drawing, actions(copy, saves));
}

// Plots are requested one after another, so that the quick ones show while the slow ones are drawn.
async function drawPlots(place, { title, metric, plots }, isCurrent) {
  const key = JSON.stringify([title, metric]);
  if (place.shown !== key) Object.assign(place, { shown: key }).replaceChildren();
  let count = 0;
  for (const [name, byMetric] of metric ? Object.entries(plots) : []) {
    const question = ["plot", title, name, byMetric ? metric : ""];
    const plot = await ask(...question);
    if (!isCurrent()) return;
    if (!plot) continue;
    if (!place.querySelector(".plots")) place.replaceChildren(element("div", { className: "plots" }));
    const [old, figure] = [place.firstChild.children[count++], plotView(`${title}-${name}`, question, plot)];
    if (old) old.replaceWith(figure);
    else place.firstChild.append(figure);
  }
  if (!count) place.replaceChildren(element("p", { className: "hint" }, "No episode is scored yet, so there is nothing to plot."));
}
