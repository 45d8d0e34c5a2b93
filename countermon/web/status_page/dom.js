// Names reach the page only as text nodes. Its policy forbids the parsing of markup.

export const byId = (id) => document.getElementById(id);

/** `tag` may have classes, as "td.number". An object before the children gives attributes. */
export function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  if (classes.length) made.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (value != null) made.setAttribute(key, value);
    }
  }
  made.append(...children.flat().filter(Boolean));
  return made;
}

export const link = (href, ...children) => element("a", { href }, ...children);
export const badge = (kind, text = kind) => element(`span.badge.${kind}`, text);
export const points = (texts) =>
  element(
    "ul",
    texts.map((text) => element("li", text)),
  );

/** Leaves alone what has not changed, so that a refresh breaks no click and repeats no alert. */
export function fill(parent, ...children) {
  const wanted = children.flat().filter(Boolean);
  const present = [...parent.children];
  for (const spare of present.slice(wanted.length)) spare.remove();
  wanted.forEach((child, index) => {
    if (!present[index]) parent.append(child);
    else if (!present[index].isEqualNode(child)) present[index].replaceWith(child);
  });
}

export function setText(target, text) {
  target.hidden = !text;
  if (text && target.textContent !== text) target.textContent = text;
}

export function fillDetails(details, summary, items) {
  details.hidden = !items.length;
  setText(details.firstChild, summary);
  fill(details.lastChild, items);
}

/** The focus stays with the element of its `data-focus`, wherever `draw` puts that. */
export function keepingFocus(draw) {
  const key = document.activeElement?.dataset?.focus;
  draw();
  if (key && document.activeElement?.dataset?.focus !== key) {
    document.querySelector(`[data-focus="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  }
}
