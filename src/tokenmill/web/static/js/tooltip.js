// What the vocabulary says about the tokens of one span.

import { fill, h, oneLine } from "./dom.js";
import { precise, whole } from "./format.js";

const MAX_ROWS = 12;
const MARGIN = 8;
const REMARKS = {
  special: "special token",
  unknown: "unknown: its text is lost",
  fragmented: "in a fragmented word",
  trained: "trained",
  untrained: "not trained",
};
const element = document.getElementById("tooltip");
let latest = 0;

/** Pieces by id. Those that are not in `known` are fetched when first wanted. */
export function vocabulary({ pieces = [], score_meaning: meaning }, fetchPieces) {
  const known = new Map(pieces.map((piece) => [piece.id, piece]));
  const found = {
    meaning,
    get: (id) => known.get(id),
    async load(ids) {
      const missing = ids.filter((id) => !known.has(id));
      if (!missing.length || !fetchPieces) return;
      const reply = await fetchPieces(missing);
      found.meaning = reply.score_meaning;
      for (const piece of reply.pieces) known.set(piece.id, piece);
    },
  };
  return found;
}

export const scoreHeading = (meaning) =>
  ({ "merge rank": "Merge rank", "log-probability": "Log-probability" })[meaning] ?? "Score";

export const score = (value, meaning) => (meaning === "merge rank" ? whole(value) : precise(value));

export const spacedBytes = (hex) => hex.replace(/..(?!$)/g, "$& ");

export async function showTooltip(anchor, ids, marks, pieces) {
  const mine = ++latest;
  const shown = ids.slice(0, MAX_ROWS);
  // The ids alone are still worth showing.
  await pieces.load(shown).catch(() => {});
  if (mine !== latest || !anchor.isConnected) return;
  const row = (id) => {
    const piece = pieces.get(id);
    const cells = piece
      ? [
          oneLine(piece.piece).replaceAll(" ", "␣"),
          spacedBytes(piece.bytes),
          piece.score === null ? piece.kind : score(piece.score, pieces.meaning),
        ]
      : [];
    return h(
      "tr",
      [String(id), ...cells].map((cell) => h("td", cell)),
    );
  };
  const remarks = [
    !ids.length && "No token: the tokenizer discards this text.",
    ids.length > MAX_ROWS && `${whole(ids.length - MAX_ROWS)} more tokens`,
    ...marks.map((mark) => REMARKS[mark]),
  ].filter(Boolean);
  const headings = ["Id", "Piece", "Bytes", scoreHeading(pieces.meaning)];
  fill(
    element,
    ids.length > 0 &&
      h(
        "table",
        h(
          "tr",
          headings.map((heading) => h("th", heading)),
        ),
        shown.map(row),
      ),
    remarks.length > 0 && h("p", remarks.join(" · ")),
  );
  element.hidden = false;
  position(anchor.getClientRects()[0] ?? anchor.getBoundingClientRect());
}

export function hideTooltip() {
  latest++;
  element.hidden = true;
}

function position(box) {
  const { offsetWidth: width, offsetHeight: height } = element;
  const left = Math.max(
    MARGIN,
    Math.min(box.left, document.documentElement.clientWidth - width - MARGIN),
  );
  const top =
    box.bottom + height + 2 * MARGIN < innerHeight
      ? box.bottom + MARGIN
      : box.top - height - MARGIN;
  element.style.translate = `${Math.round(left)}px ${Math.round(Math.max(MARGIN, top))}px`;
}
