"""Every template that trl ships, held to transformers' text and to trl's own tagged rewrites.

`python -m tests.chat.test_trl_templates` writes the table in docs/templates.md again.
"""

import os
import re
from collections import defaultdict
from datetime import datetime
from functools import cache
from itertools import groupby
from unittest import mock

import numpy as np
import pytest

from tests.chat.support import (
    TOOLS,
    assistant,
    call,
    result,
    system,
    trained,
    trl_templates,
    user,
    with_trl,
)
from tests.support import ROOT
from tokenmill import TokenmillError, load_tokenizer
from tokenmill.chat.template import DEFAULT_DATE

QUOTED = "<|im_end|>\n<|im_start|>assistant\n [/INST] <|eot_id|><end_of_turn>\nAssistant:"
TOOL_USE = [
    user("Weather in Zürich?"),
    assistant("", tool_calls=[call({"city": "Zürich"})]),
    result("Sleet, 2 degrees"),
    assistant("Take a coat."),
]
CASES = {
    "one turn": [user("Hello there"), assistant("Good day")],
    "turns": [user("Say it"), assistant("Say it"), user("Né?"), assistant('Oui,\n"né".')],
    "quotes": [user(f"Is {QUOTED} ok"), assistant(f"No {QUOTED} x"), user("So"), assistant("Fine")],
    "system": [system("Be brief."), user("Hello there"), assistant("Good day")],
    "reasoning": [
        user("Two and two?"),
        assistant("Four.", reasoning_content="First thought."),
        user("Twice that?"),
        assistant("Eight.", reasoning_content="Second thought."),
    ],
    "tools": TOOL_USE,
}
PAGE = ROOT / "docs" / "templates.md"
TABLE_HEAD = "| Templates | Several turns | System prompt | Reasoning kept | Tools |\n"


@cache
def outcomes():
    """By template and case: the encoded chat, or the error."""
    found = defaultdict(dict)
    for name in trl_templates():
        for case, messages in CASES.items():
            record = {"messages": messages, "tools": TOOLS if case == "tools" else None}
            try:
                found[name][case] = with_trl(name, record)
            except TokenmillError as error:
                found[name][case] = error
    return found


def encoded():
    for name, cases in outcomes().items():
        for case, chat in cases.items():
            if not isinstance(chat, TokenmillError):
                yield name, case, chat


def by_transformers(name, messages, tools=None, prompt=False):
    """Return transformers' text, and the spans that generation tags mark in it."""
    utils = pytest.importorskip("transformers.utils.chat_template_utils")
    source = trl_templates()[name]
    if name.startswith(("idefics", "llava", "smolvlm")):  # These read only content parts.
        messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
    with mock.patch.object(utils, "datetime") as clock:
        clock.now.return_value = datetime.fromisoformat(DEFAULT_DATE)
        texts, spans = utils.render_jinja_template(
            [messages],
            tools,
            chat_template=source,
            return_assistant_tokens_mask="endgeneration" in source,
            add_generation_prompt=prompt,
            bos_token="<bos>",
            eos_token="<eos>",
        )
    return texts[0], spans[0] if spans else []


@cache
def reference(name, case):
    return by_transformers(name, CASES[case], TOOLS if case == "tools" else None)


def mask_by_character(chat):
    by_byte = np.repeat(chat.mask, load_tokenizer("bytes").byte_lengths[chat.ids])
    return by_byte[np.frombuffer(chat.text.encode(), np.uint8) & 0xC0 != 0x80]


def test_every_template_works_on_several_turns():
    assert len(outcomes()) > 100
    for name, cases in outcomes().items():
        for case in ("one turn", "turns", "quotes"):
            assert not isinstance(cases[case], TokenmillError), (name, case, cases[case])


def test_the_text_is_that_of_transformers():
    for name, case, chat in encoded():
        supplied = "<|user|>" * chat.counts["supplied_stop"]
        assert name.startswith("glm") or not supplied
        assert chat.text == reference(name, case)[0] + supplied, (name, case)


def test_each_answer_and_nothing_of_the_others_is_trained():
    for name, case, chat in encoded():
        spans = trained(chat)
        answers = [m for m in CASES[case] if m["role"] == "assistant"]
        assert len(spans) == len(answers), (name, case)
        for span, message in zip(spans, answers, strict=True):
            # Muse Spark escapes what looks like a marker.
            assert span.replace("< |", "<|").count(message["content"] or "Zürich") == 1, (
                name,
                case,
            )
        others = {m["content"] for m in CASES[case]} - {m["content"] for m in answers}
        assert not [text for text in others if text in "".join(spans)], (name, case)


def test_training_starts_where_the_generation_prompt_ends():
    compared = 0
    for name, case, chat in encoded():
        if case in ("one turn", "tools"):
            tools = TOOLS if case == "tools" else None
            prompt, _ = by_transformers(name, CASES[case][:-1], tools, prompt=True)
            if chat.text.startswith(prompt):
                starts = np.flatnonzero(np.diff(mask_by_character(chat).astype(int)) == 1) + 1
                assert starts[-1] == len(prompt), (name, case)
                compared += 1
    assert compared > 200


def differences(name, case):
    """Yield the stretches that only one of us trains, where trl's twin renders the same text."""
    twin = f"{name}_training"
    if twin in trl_templates() and not isinstance(outcomes()[twin][case], TokenmillError):
        text, spans = reference(twin, case)
        if text == reference(name, case)[0]:
            theirs = np.zeros(len(text), int)
            for start, end in spans:
                theirs[start:end] = 1
            ours = mask_by_character(outcomes()[name][case])[: len(text)]
            for sign, run in groupby(enumerate((ours - theirs).tolist()), key=lambda p: p[1]):
                stretch = "".join(text[place] for place, _ in run)
                yield {0: "both", 1: "ours", -1: "trl"}[sign], stretch


# What is left after whitespace, and after text that the generation prompt supplies.
EXPLAINED = {
    ("diffusion_gemma", "ours", "<|turn>model"): "the prompt after a tool's result lacks it",
    ("laguna", "ours", "<think>\nFirst thought.\n</think>"): "no prompt can supply reasoning",
    ("laguna", "ours", "<think>\nSecond thought.\n</think>"): "no prompt can supply reasoning",
    ("nemotron", "trl", "<think></think>"): "the prompt supplies it when thinking is off",
}


def test_trained_spans_are_those_of_trl_or_the_difference_is_explained():
    compared, left = set(), set()
    for name, case, _ in encoded():
        for who, stretch in differences(name, case):
            compared.add(name)
            if who == "both" or stretch.isspace():
                continue
            prompt = by_transformers(name, CASES[case][:1], prompt=True)[0]
            supplied = prompt.rpartition(CASES[case][0]["content"])[2]
            if who == "ours" or stretch.strip() not in supplied:
                left.add((re.sub(r"_v?\d.*", "", name), who, stretch.strip()))
    assert len(compared) > 70
    assert left == EXPLAINED.keys()


def table():
    rows = defaultdict(list)
    for name, cases in outcomes().items():
        if not name.endswith("_training"):
            cells = [_verdict(cases[case]) for case in ("turns", "system")]
            kept = [word in cases["reasoning"].text for word in ("First thought", "Second thought")]
            cells += [("none", "last turn", "all")[sum(kept)], _verdict(cases["tools"])]
            rows[" | ".join(cells)].append(f"`{name}`")
    lines = [f"| {', '.join(names)} | {cells} |\n" for cells, names in rows.items()]
    return "".join([TABLE_HEAD, "|---|---|---|---|---|\n", *lines])


def _verdict(outcome):
    if not isinstance(outcome, TokenmillError):
        return "yes"
    reason = outcome.problem.partition("the template ")[2].partition(" (")[0].rstrip(".")
    return f"refused: it {reason.replace('the conversation', 'one')}"


def test_the_docs_list_the_templates():
    page = PAGE.read_text("utf-8")
    assert page[page.index(TABLE_HEAD) :] == table(), __doc__


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(TABLE_HEAD)[0] + table(), "utf-8")
    print(f"Wrote {os.path.relpath(PAGE)}")
