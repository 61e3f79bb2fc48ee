// The inspector's state, to and from its address.

import { address, integer, oneOf, remember } from "../address.js";
import { startingTokenizers } from "../controls.js";

export const MODES = { text: "Text", chat: "Chat", ids: "Decode" };
export const VIEWS = { tokens: "Readable", raw: "Raw", ids: "Ids" };
export const TRAIN_ON = { assistant: "every answer", last: "the last answer", all: "everything" };

// Longer addresses get cut by chat programs and mail.
const MAX_ADDRESS = 16_000;
const DEFAULTS = {
  mode: "text",
  view: "tokens",
  text: "The mill turned all night, and by morning 1,024 sacks stood in the yard.\nМельница стоит у реки. 水車は一晩中回り続けた。🌾",
  ids: "104 101 108 108 111",
  messages: [
    { role: "system", content: "You are a miller. Answer briefly." },
    { role: "user", content: "What turns the wheel?" },
    { role: "assistant", content: "The river does, all night long." },
  ],
  english: "",
  translator: "",
  language: "",
  train_on: "assistant",
  threshold: 3,
  window: 128_000,
  whitespace: false,
  special: false,
  hide_special: false,
  allow_special: false,
  scores: false,
};
const LONG = ["text", "ids", "messages", "english"];

export function readState(params, offered) {
  const state = {
    tokenizers: startingTokenizers(
      offered,
      params,
      offered.some((each) => each.origin === "given") ? 2 : 1,
    ),
  };
  for (const [name, usual] of Object.entries(DEFAULTS)) {
    state[name] =
      typeof usual === "boolean" ? params.get(name) === "true" : (params.get(name) ?? usual);
  }
  return Object.assign(state, {
    mode: oneOf(state.mode, Object.keys(MODES)),
    view: oneOf(state.view, Object.keys(VIEWS)),
    train_on: oneOf(state.train_on, Object.keys(TRAIN_ON)),
    threshold: integer(params, "threshold", DEFAULTS.threshold, 1, 10),
    window: integer(params, "window", DEFAULTS.window, 1),
    messages: parsedMessages(params.get("messages")) ?? structuredClone(DEFAULTS.messages),
    ...history.state,
  });
}

/** Put the state in the address, and say whether all of it fits there. */
export function writeState(state) {
  const spelled = (value) => (typeof value === "object" ? JSON.stringify(value) : value);
  const changed = Object.keys(DEFAULTS).filter(
    (name) => spelled(state[name]) !== spelled(DEFAULTS[name]),
  );
  const addressOf = (names) => {
    const values = Object.fromEntries(names.map((name) => [name, spelled(state[name])]));
    return address(["inspect"], { t: state.tokenizers.length ? state.tokenizers : "", ...values });
  };
  const size = changed.reduce((sum, name) => sum + String(spelled(state[name])).length, 0);
  const whole = size <= MAX_ADDRESS && addressOf(changed);
  const fits = Boolean(whole) && whole.length <= MAX_ADDRESS;
  if (fits) remember(whole);
  else
    remember(
      addressOf(changed.filter((name) => !LONG.includes(name))),
      Object.fromEntries(LONG.map((name) => [name, state[name]])),
    );
  return fits;
}

function parsedMessages(json) {
  try {
    return JSON.parse(json).map(({ role, content }) => ({
      role: String(role),
      content: String(content),
    }));
  } catch {
    return null;
  }
}
