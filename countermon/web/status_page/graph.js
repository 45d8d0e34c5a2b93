// Shows a graph that graphs.py has drawn, and reads out the value under the pointer or the arrow keys.

import { element } from "./dom.js";

const HINT = "Point at the graph, or use the arrow keys, for its values.";
const STEPS = {
  ArrowLeft: -1,
  ArrowRight: 1,
  PageUp: -12,
  PageDown: 12,
  Home: -Infinity,
  End: Infinity,
};

function build([tag, attributes, text, ...children], tips) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text) made.append(text);
  for (const child of children) {
    if (child[0] === "title") tips.push({ area: made, text: child[2] });
    else made.append(build(child, tips));
  }
  return made;
}

export function drawGraph(tree, title, key) {
  const tips = [];
  const readout = element("p.readout", { "aria-live": "polite" }, HINT);
  const attributes = { tabindex: 0, "data-focus": `graph ${key}`, "aria-label": title };
  const figure = element("figure", attributes, build(tree, tips), readout);
  let chosen = -1;
  const choose = (index) => {
    tips[chosen]?.area.classList.remove("pointed");
    tips[index]?.area.classList.add("pointed");
    readout.textContent = tips[index]?.text ?? HINT;
    chosen = index;
  };
  figure.addEventListener("pointerover", ({ target }) =>
    choose(tips.findIndex((tip) => tip.area === target)),
  );
  figure.addEventListener(
    "pointerleave",
    ({ pointerType }) => pointerType === "mouse" && choose(-1),
  );
  figure.addEventListener("keydown", (event) => {
    if (!STEPS[event.key] || event.altKey) return;
    event.preventDefault();
    const from = chosen < 0 && STEPS[event.key] < 0 ? tips.length : chosen;
    choose(Math.min(Math.max(from + STEPS[event.key], 0), tips.length - 1));
  });
  return figure;
}
