// A view's whole state is in its address, after the "#", which is never sent to the server.

export function query(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value].flat().map((each) => [name, each]),
  );
  const text = new URLSearchParams(
    pairs.filter(([, value]) => value !== undefined && value !== null),
  ).toString();
  return text && `?${text}`;
}

export const address = (parts, values = {}) =>
  `#/${parts.map(encodeURIComponent).join("/")}${query(values)}`;

export const datasetAddress = (name, page, values) =>
  address(["datasets", name, page].filter(Boolean), values);

export const documentAddress = (name, split, index, values) =>
  address(["datasets", name, "documents", index], { split, ...values });

export function current() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return {
    parts: path.split("/").filter(Boolean).map(decodeURIComponent),
    params: new URLSearchParams(search),
  };
}

export function go(target) {
  flush();
  if (location.hash === target) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = target;
}

// Browsers limit how often the history may be rewritten.
const PAUSE_MS = 350;
let waiting = null;

/** Change the address of the present view. `kept` survives Back and a reload, but is not shared. */
export function remember(target, kept = null) {
  if (!waiting) setTimeout(flush, PAUSE_MS);
  waiting = { target, kept, from: location.hash };
}

export function flush() {
  if (waiting?.from === location.hash) history.replaceState(waiting.kept, "", waiting.target);
  waiting = null;
}

addEventListener("click", flush, true);

export function integer(params, name, fallback, low, high = Number.MAX_SAFE_INTEGER) {
  const value = Number.parseInt(params.get(name), 10);
  return Number.isNaN(value) ? fallback : Math.min(high, Math.max(low, value));
}

export const oneOf = (value, choices) => (choices.includes(value) ? value : choices[0]);
