import { labelOf, segmented, toggle, tokenizerPicker } from "../controls.js";
import { fill, h, visible } from "../dom.js";
import { counted, languageName, whole } from "../format.js";
import { empty, failure, loading } from "../states.js";
import { release } from "../token-view.js";
import { column, columnHeader } from "./inspect-column.js";
import { chatEditor, idsEditor, numberField, textEditor } from "./inspect-editors.js";
import { MODES, readState, VIEWS, writeState } from "./inspect-state.js";

const EDITORS = { text: textEditor, chat: chatEditor, ids: idsEditor };
// A change in one of these needs nothing from the server.
const LOOKS = ["view", "whitespace", "scores"];
const POLL_MS = 700;

export async function inspect(context) {
  const { api, site, params, signal } = context;
  const { tokenizers: offered } = await api.get(["tokenizers"]);
  const state = readState(params, offered);
  const [editor, options, summary, columns] = [
    h(".input"),
    h(".toolbar.options"),
    h("p.summary"),
    h(".columns"),
  ];
  let found, fits, poll;
  let [isRunning, isStale] = [false, false];

  function change(changes) {
    Object.assign(state, changes);
    fits = writeState(state);
    if ("mode" in changes) {
      found = null;
      drawControls();
    }
    if (Object.keys(changes).every((name) => LOOKS.includes(name))) draw();
    else refresh();
  }

  /** One request at a time, and then another if there was typing meanwhile. */
  async function refresh() {
    isStale = true;
    if (isRunning) return;
    clearTimeout(poll);
    isRunning = true;
    columns.ariaBusy = "true";
    while (isStale && !signal.aborted) {
      isStale = false;
      const { mode } = state;
      const reply = await ask(context, state, offered).catch((error) => ({ error }));
      if (signal.aborted) return;
      if (mode === state.mode) found = reply;
      draw();
    }
    isRunning = false;
    columns.ariaBusy = null;
    if (found?.loading?.length) poll = setTimeout(refresh, POLL_MS);
  }

  function draw() {
    if (!found) return;
    const scrolled = [...columns.querySelectorAll(".scroller")].map((each) => each.scrollTop);
    release(columns);
    fill(
      columns,
      found.error
        ? failure(found.error, refresh)
        : (found.advice ?? drawColumns(found, state, offered, refresh)),
    );
    columns
      .querySelectorAll(".scroller")
      .forEach((each, at) => scrolled[at] && (each.scrollTop = scrolled[at]));
    fill(
      summary,
      summaryOf(found, fits).map((part) => h("span", part)),
    );
  }

  function drawControls() {
    const flag = (label, name, title) =>
      toggle(label, state[name], (value) => change({ [name]: value }), title);
    const isText = state.mode === "text";
    fill(editor, EDITORS[state.mode](context, state, change));
    fill(
      options,
      segmented("View", VIEWS, state.view, (view) => change({ view })),
      flag("Whitespace", "whitespace"),
      flag("Scores", "scores"),
      isText &&
        flag(
          "BOS and EOS",
          "special",
          "Show what pack adds around a text. They are never counted.",
        ),
      state.mode === "ids" && flag("Hide special tokens", "hide_special"),
      state.mode !== "ids" &&
        flag(
          "Allow special",
          "allow_special",
          "Turn text that spells a special token into that token",
        ),
      isText && [
        h("span.spacer"),
        numberField(
          "Fragmented from",
          state.threshold,
          { min: 1, max: 10, "--digits": 2 },
          (threshold) => change({ threshold }),
        ),
        numberField("Window", state.window, { min: 1, max: 1e12, "--digits": 7 }, (window) =>
          change({ window }),
        ),
      ],
    );
  }

  fill(columns, loading());
  drawControls();
  fits = writeState(state);
  refresh();
  return [
    h("h1.unseen", "Inspect"),
    h(
      ".toolbar.top",
      segmented("Mode", MODES, state.mode, (mode) => change({ mode })),
      tokenizerPicker(offered, state.tokenizers, site.limits.tokenizers, (tokenizers) =>
        change({ tokenizers }),
      ),
    ),
    editor,
    options,
    summary,
    columns,
  ];
}

async function ask({ api, site }, state, offered) {
  const { mode, allow_special } = state;
  const input = { text: state.text, ids: state.ids.trim(), chat: state.messages }[mode];
  if (!state.tokenizers.length)
    return { advice: empty("No tokenizer is chosen", "Add one from the list above.") };
  if (!input.length)
    return {
      advice: empty("Nothing to show yet", "Write something above, and its tokens appear here."),
    };
  if (mode === "chat" && !input.some(({ role }) => role === "assistant"))
    return { advice: empty("There is no answer to train on", "Add a message from the assistant.") };
  const limit = site.limits.text_characters;
  // The server counts code points, of which one can be two of a string's units.
  if (input.length > 2 * limit)
    throw {
      problem: `The text is longer than the limit of ${whole(limit)} characters.`,
      remedy: "Use an excerpt, or the command line.",
    };
  // A shared address may name a tokenizer that only another server has.
  const tokenizers = state.tokenizers.filter((name) => offered.some((each) => each.name === name));
  if (!tokenizers.length)
    return { results: [], failures: [], loading: [], absent: state.tokenizers };
  const { threshold, window, special, train_on } = state;
  const [route, body] = {
    text: [
      "inspect",
      {
        text: input,
        english: state.english || null,
        language: state.language || null,
        threshold,
        window,
        special,
        allow_special,
      },
    ],
    ids: ["decode", { text: input, special: !state.hide_special }],
    chat: ["chat", { messages: input, train_on, allow_special }],
  }[mode];
  const absent = state.tokenizers.filter((name) => !tokenizers.includes(name));
  return { ...(await api.post(route, { tokenizers, ...body })), absent };
}

function drawColumns(found, state, offered, retry) {
  const views = [];
  // Only in text mode does every column spell the same text.
  const onpoint =
    state.mode === "text"
      ? (range, source) => views.forEach((view) => view !== source && view.light(range, true))
      : null;
  return state.tokenizers.map((name) => {
    const label = labelOf(offered, name);
    const [result, failed] = [found.results, found.failures].map((list) =>
      list.find((each) => each.tokenizer === name),
    );
    if (result)
      return column(result, label, state, { isBest: found.best === name, views, onpoint });
    let content = loading("Loading the tokenizer. It is downloaded only once…");
    if (failed) content = failure(failed, retry);
    if (found.absent.includes(name))
      content = failure({
        problem: "This server does not offer this tokenizer.",
        remedy: "Remove it, or start the server with -t and its name.",
      });
    return h("section.column", { "aria-label": label }, columnHeader(label), content);
  });
}

function summaryOf({ results, language, verdict }, fits) {
  const metrics = results?.[0]?.metrics;
  const isKnown = language && language.code !== "unknown";
  return [
    metrics &&
      [
        counted(metrics.characters, "character"),
        metrics.words !== null && counted(metrics.words, "word"),
        counted(metrics.bytes, "byte"),
      ]
        .filter(Boolean)
        .join(" · "),
    language &&
      (isKnown
        ? `${visible(languageName(language.code))}${language.detected ? " (detected)" : ""}`
        : "Language unknown"),
    !fits && "The text is too long to be shared in the address.",
    verdict && h("strong", visible(verdict)),
  ].filter(Boolean);
}
