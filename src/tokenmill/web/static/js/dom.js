// Every element is built here, and a string only ever becomes a text node.

/** `h("a.card", {href}, "text", child)`. Children may be nested lists; absent ones are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  const present = (child) =>
    child !== undefined && child !== null && child !== false && child !== "";
  element.replaceChildren(...children.flat(Infinity).filter(present));
  return element;
}

// Control codes, and what would reorder the text around it.
export const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export function escaped(character) {
  const code = character.codePointAt(0).toString(16);
  if (character === "\r") return "\\r";
  return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
}

export const visible = (text) => String(text).replace(UNSEEN, escaped);

export const oneLine = (text) => visible(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");

/** A name from someone's data, which keeps its own direction to itself. */
export const named = (text) => h("bdi", oneLine(text));
