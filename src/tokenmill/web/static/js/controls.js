// Controls, all of them native ones under the paint, so that keyboards and screen readers work.

import { fill, h, named, oneLine } from "./dom.js";
import { whole } from "./format.js";

export const field = (label, control) => h("label.field", h("span", label), control);

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

/** `choices` is a list of [value, label]. A value may be anything. */
export function select(label, choices, value, change) {
  const options = choices.map(([each, text]) =>
    h("option", { selected: each === value }, oneLine(text)),
  );
  const onchange = ({ target }) => change(choices[target.selectedIndex][0]);
  return field(label, h("select", { onchange, "aria-label": label }, options));
}

let groups = 0;

export function segmented(label, choices, value, change) {
  const name = `group-${groups++}`;
  const option = ([each, text]) =>
    h(
      "label",
      h("input", { type: "radio", name, checked: each === value, onchange: () => change(each) }),
      text,
    );
  return h(
    ".segmented",
    { role: "radiogroup", "aria-label": label },
    Object.entries(choices).map(option),
  );
}

export function toggle(label, checked, change, title) {
  const input = h("input", { type: "checkbox", checked, onchange: () => change(input.checked) });
  return h("label.toggle", { title }, input, label);
}

/** The page does not navigate when a form is sent, so the policy can forbid that outright. */
export function form(selector, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h(`form${selector}`, { onsubmit }, children);
}

export function stepLink(label, rel, target) {
  const shown = rel === "prev" ? `← ${label}` : `${label} →`;
  return h(
    "a.button",
    {
      href: target || null,
      rel,
      role: "link",
      "aria-label": label,
      "aria-disabled": !target && "true",
    },
    shown,
  );
}

/** `addressOf(page)` gives a page's address, and `go` opens one. */
export function pager({ page, pages }, addressOf, go) {
  const input = h("input", {
    type: "number",
    min: 1,
    max: pages,
    value: page,
    required: true,
    "aria-label": "Page",
  });
  input.style.setProperty("--digits", String(pages).length);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    stepLink("Previous", "prev", page > 1 && addressOf(page - 1)),
    form("", () => go(addressOf(input.valueAsNumber)), "Page ", input, ` of ${whole(pages)}`),
    stepLink("Next", "next", page < pages && addressOf(page + 1)),
  );
}

export function copyButton(label, text) {
  const element = button(label, async () => {
    try {
      await navigator.clipboard.writeText(text());
      element.textContent = "Copied";
    } catch {
      element.textContent = "The browser forbids copying";
    }
    setTimeout(() => (element.textContent = label), 1500);
  });
  element.className = "quiet";
  return element;
}

const ORIGINS = {
  given: "Chosen for this server",
  dataset: "From the datasets",
  known: "Well known",
};

/** The chosen tokenizers as chips, and a list from which to add one. */
export function tokenizerPicker(offered, chosen, limit, change) {
  const element = h(".picker", { role: "group", "aria-label": "Tokenizers" });
  const set = (names) => {
    chosen = names;
    draw();
    element.querySelector("select").focus();
    change(names);
  };
  const option = ({ name, label, cached, note }) => {
    const remarks = [note, !cached && "needs a download"].filter(Boolean).join("; ");
    return h("option", { value: name }, oneLine(remarks ? `${label} (${remarks})` : label));
  };
  const chip = (name) => {
    const label = labelOf(offered, name);
    const remove = () => set(chosen.filter((each) => each !== name));
    return h("span.chosen", named(label), button("×", remove, { "aria-label": `Remove ${label}` }));
  };
  const draw = () => {
    const left = chosen.length < limit ? offered.filter(({ name }) => !chosen.includes(name)) : [];
    const lists = Object.entries(ORIGINS).map(([origin, label]) => {
      const members = left.filter((each) => each.origin === origin);
      return members.length > 0 && h("optgroup", { label }, members.map(option));
    });
    const prompt = h(
      "option",
      { value: "" },
      chosen.length < limit ? "+ Add a tokenizer" : `${limit} at most`,
    );
    const onchange = ({ target }) => set([...chosen, target.value]);
    fill(
      element,
      chosen.map(chip),
      h("select", { "aria-label": "Add a tokenizer", onchange }, prompt, lists),
    );
  };
  draw();
  return element;
}

export const labelOf = (offered, name) => offered.find((each) => each.name === name)?.label ?? name;

/** The tokenizers that an address names, or else some that work with no download. */
export function startingTokenizers(offered, params, count) {
  if (params.has("t")) return [...new Set(params.getAll("t").filter(Boolean))];
  const rank = ({ name, origin }) =>
    origin === "given" ? 0 : name === "bytes" ? 3 : origin === "known" ? 1 : 2;
  const ready = offered.filter(({ cached }) => cached).sort((a, b) => rank(a) - rank(b));
  return ready.slice(0, count).map(({ name }) => name);
}
