// The one component that shows tokens, on every page.
//
// Spans are cut into blocks. A block is plain text until it nears the screen, and the browser
// lays out only the blocks that are on it, so a long text costs little more than a short one.

import { h, oneLine, visible } from "./dom.js";
import { occurrences, writeText } from "./span-text.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

// A block ends at a line end if it can, and else, later, before a space.
const [BLOCK_SPANS, LONG_BLOCK_SPANS, MAX_BLOCK_SPANS] = [200, 1200, 1400];
const COLOURS = 4;
const MAX_TICKS = 8;
const NEAR = "400px";
// These scripts join or stack their letters, which fixed-width fonts do badly.
const SHAPED = /[\u0590-\u109f\u1780-\u17ff\ufb1d-\ufdff\ufe70-\ufefc]/;

const builders = new WeakMap();
const observer = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && builders.get(entry.target)()),
  { rootMargin: NEAR, scrollMargin: NEAR },
);

export class TokenView {
  #blocks = [];
  #elements = [];
  #lit = [];
  #current = -1;

  /**
   * `view` is "text", "tokens", "raw" or "ids". `find` is a text to highlight, and `findTokens`
   * a range of tokens to highlight if that text is absent. `eager` spans are built at once.
   * `onpoint` hears which stretch of the text is pointed at.
   */
  constructor(
    spans,
    { view, pieces, whitespace = false, find, findTokens, eager = 0, onpoint, label = "Tokens" },
  ) {
    Object.assign(this, { spans, view, pieces, whitespace, onpoint });
    const text = spans.texts.join("");
    this.places = new Uint32Array(spans.texts.length + 1);
    spans.texts.forEach((each, at) => (this.places[at + 1] = this.places[at] + each.length));
    this.marks = Object.entries(spans.marks).map(([name, members]) => [name, new Set(members)]);
    this.hits = occurrences(text, find);
    if (!this.hits.length && findTokens) this.hits = this.#placesOfTokens(...findTokens);
    this.element = h(`.tokens.as-${view}`);
    this.element.classList.toggle("shaped", SHAPED.test(text));
    this.#cut(text, eager);
    if (view !== "text") this.#listen(label);
  }

  /** Light the spans that touch a stretch of the text, or with null none. */
  light(range, reveal = false) {
    this.#lit.forEach((element) => element.classList.remove("lit"));
    this.#lit = [];
    if (!range) return;
    const first = firstAbove(this.places, range[0]) - 1;
    for (let at = first; at < this.spans.texts.length && this.places[at] < range[1]; at++) {
      this.#lit.push(this.#built(at));
    }
    this.#lit.forEach((element) => element.classList.add("lit"));
    if (reveal && this.#lit.length) revealWithin(this.element.closest(".scroller"), this.#lit[0]);
  }

  /** The first highlight's element, if there is one. */
  firstHit() {
    const span = this.hits.length && this.#built(firstAbove(this.places, this.hits[0][0]) - 1);
    return span && (span.querySelector("mark") ?? span);
  }

  #placesOfTokens(start, stop) {
    const { offsets } = this.spans;
    const [low, high] = [Math.max(0, start), Math.min(stop, offsets.at(-1))];
    return low < high
      ? [[this.places[firstAbove(offsets, low) - 1], this.places[firstAbove(offsets, high - 1)]]]
      : [];
  }

  #cut(text, eager) {
    const { texts } = this.spans;
    let start = 0;
    for (let end = 1; end <= texts.length; end++) {
      const size = end - start;
      const mayEnd =
        end === texts.length ||
        size >= MAX_BLOCK_SPANS ||
        (size >= BLOCK_SPANS && texts[end - 1].endsWith("\n")) ||
        (size >= LONG_BLOCK_SPANS && texts[end].startsWith(" "));
      if (!mayEnd) continue;
      const part = text.slice(this.places[start], this.places[end]);
      const element = h(".block", {
        "--lines": part.split("\n").length + Math.floor(part.length / 100),
      });
      const block = { start, end, element };
      this.#blocks.push(block);
      this.element.append(element);
      if (start < eager) this.#build(block);
      else {
        element.textContent = visible(part);
        builders.set(element, () => this.#build(block));
        observer.observe(element);
      }
      start = end;
    }
  }

  #build({ start, end, element }) {
    if (this.#elements[start]) return;
    observer.unobserve(element);
    let next = this.hits.findIndex((hit) => hit[1] > this.places[start]);
    const hitsIn = (low, high) => {
      const found = [];
      while (this.hits[next]?.[1] <= low) next++;
      for (let at = next; this.hits[at]?.[0] < high; at++)
        found.push(this.hits[at].map((place) => place - low));
      return found;
    };
    for (let at = start; at < end; at++) {
      this.#elements[at] = this.#span(at, hitsIn(this.places[at], this.places[at + 1]));
    }
    element.replaceChildren(...this.#elements.slice(start, end));
  }

  #built(at) {
    if (!this.#elements[at]) this.#build(this.#blocks.find((block) => at < block.end));
    return this.#elements[at];
  }

  #ids(at) {
    return this.spans.ids.slice(this.spans.offsets[at], this.spans.offsets[at + 1]);
  }

  #marksOf(at) {
    const nameOf = ([name, members]) =>
      members.has(at) ? name : name === "trained" && "untrained";
    return this.marks.map(nameOf).filter(Boolean);
  }

  #span(at, hits) {
    const element = document.createElement("span");
    const [text, ids] = [this.spans.texts[at], this.#ids(at)];
    const isDiscarded = !ids.length && this.view !== "text";
    element.className = [
      "span",
      isDiscarded ? "discarded" : `c${at % COLOURS}`,
      ...this.#marksOf(at),
    ].join(" ");
    element.spanNumber = at;
    const piece = (id) => oneLine(this.pieces.get(id)?.piece ?? id);
    if (this.view === "raw" || this.view === "ids") {
      for (const id of ids)
        element.append(
          h(hits.length ? "mark.chip" : "b.chip", this.view === "raw" ? piece(id) : String(id)),
        );
      if (text.endsWith("\n")) element.append("\n");
      return element;
    }
    // BOS and EOS stand for no text.
    writeText(
      element,
      text || ids.map(piece).join(""),
      this.whitespace && this.view === "tokens",
      hits,
    );
    if (ids.length > 1) {
      element.classList.add("several");
      element.style.setProperty("--ticks", Math.min(ids.length, MAX_TICKS));
    }
    return element;
  }

  #listen(label) {
    const { element } = this;
    Object.assign(element, {
      tabIndex: 0,
      role: "group",
      ariaLabel: `${label}. The arrow keys move between tokens.`,
    });
    element.setAttribute("aria-describedby", "tooltip");
    element.addEventListener("pointerover", ({ target }) =>
      this.#point(target.closest(".span")?.spanNumber),
    );
    element.addEventListener(
      "pointerleave",
      ({ pointerType }) => pointerType === "touch" || this.#point(),
    );
    element.addEventListener("blur", () => this.#point());
    element.addEventListener(
      "focus",
      () => element.matches(":focus-visible") && this.#move(Math.max(0, this.#current)),
    );
    element.addEventListener("keydown", (event) => {
      const last = this.spans.texts.length - 1;
      const to = {
        ArrowRight: this.#current + 1,
        ArrowLeft: this.#current - 1,
        Home: 0,
        End: last,
      }[event.key];
      if (event.key === "Escape") this.#point();
      if (to === undefined || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.#move(Math.max(0, Math.min(last, to)));
    });
  }

  #move(at) {
    if (!this.spans.texts.length) return;
    this.#built(at).scrollIntoView({ block: "nearest" });
    this.#point(at);
  }

  #point(at) {
    this.light(null);
    this.onpoint?.(at === undefined ? null : [this.places[at], this.places[at + 1]], this);
    if (at === undefined) return hideTooltip();
    this.#current = at;
    this.#lit = [this.#elements[at]];
    this.#lit[0].classList.add("lit");
    showTooltip(this.#lit[0], this.#ids(at), this.#marksOf(at), this.pieces);
  }
}

/** Let go of the blocks of views that have left the page. */
export function release(container) {
  container.querySelectorAll(".block").forEach((block) => observer.unobserve(block));
  hideTooltip();
}

/** The place of the first of some rising values that is above `value`. */
function firstAbove(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Scroll one column and never the page, which would move the text under the pointer. */
function revealWithin(scroller, element) {
  const [outer, inner] = [scroller.getBoundingClientRect(), element.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom)
    scroller.scrollTop += inner.top - outer.top - outer.height / 2;
}
