// One document, at an address of its own.

import { documentAddress, go, integer, oneOf, remember } from "../address.js";
import { button, stepLink } from "../controls.js";
import { Cards, maskLegend, VIEWS } from "../document.js";
import { fill, h } from "../dom.js";
import { whole } from "../format.js";

// A match far into a long document is shown with this much before it.
const FAR = 10_000;
const LEAD = 500;

export async function single({ api, dataset, split, parts, params }) {
  const [at, to] = ["at", "to"].map((name) => integer(params, name, null, 0));
  const found = await api.get(["datasets", dataset.name, "documents", parts[3] ?? 0], {
    split,
    start: at > FAR ? at - LEAD : 0,
  });
  const { index, total } = found;
  const options = {
    view: oneOf(params.get("view"), Object.keys(VIEWS)),
    find: params.get("q"),
    range: at === null ? null : [at, to],
  };
  const cards = new Cards(api, dataset, options);
  const neighbour = (number) =>
    number >= 0 &&
    number < total &&
    documentAddress(dataset.name, split, number, { view: options.view });
  const steps = h("nav.pager", { "aria-label": "Documents" });
  const drawSteps = () =>
    fill(
      steps,
      stepLink("Previous", "prev", neighbour(index - 1)),
      `${whole(index + 1)} of ${whole(total)}`,
      stepLink("Next", "next", neighbour(index + 1)),
    );
  const changeView = (view) => {
    remember(documentAddress(dataset.name, split, index, { view, q: options.find, at, to }));
    drawSteps();
  };
  drawSteps();
  cards.show([found]);
  const hit = cards.views.find((view) => view.hits.length)?.firstHit();
  // By then the page has been placed.
  if (hit) setTimeout(() => hit.scrollIntoView({ block: "center" }));
  return [
    h(
      ".toolbar",
      steps,
      h("span.spacer"),
      found.trained !== null && maskLegend(),
      cards.switcher(changeView),
      button("Random document", () => go(neighbour(Math.floor(Math.random() * total))), {
        "aria-label": "Random document",
      }),
    ),
    cards.element,
  ];
}
