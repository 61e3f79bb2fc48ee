"""Spans against a slow, obvious version, and the texts that other tools show wrongly."""

from itertools import pairwise

import numpy as np
import pytest
import regex
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support import real_tokenizer
from tokenmill.tokenizer.spans import spans_of_ids, spans_of_text

FAMILIES = {
    "gpt2": "byte-level BPE",
    "cl100k_base": "byte-level BPE",
    "mistral-spm": "BPE",
    "t5": "Unigram",
    "bert": "WordPiece",
    "bytes": "bytes",
}
AWKWARD = [
    *"ab Z1.,\n\t\r\0鬱ｆﬁ²½㍿▁é한\u0301\u200d\u200b\xa0\ufffd",
    *("  ", "\r\n", " the", "Mississippi", "👩‍🚀", "🇩🇪", "🇫", "क्षि", "سلام", "привет", "</s>"),
]
texts = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=14).map("".join)


def slow_spans(tokenizer, text):
    """Try every pair of a grapheme edge and a number of tokens as a place to cut."""
    aligned = tokenizer.align(text)
    ids, places = aligned.ids.tolist(), []
    for token, start, end in zip(ids, aligned.starts.tolist(), aligned.ends.tolist(), strict=True):
        spelling = tokenizer.token_bytes[token]
        if spelling.startswith(b" ") and not text[start : start + 1].isspace():
            end = start if spelling.isspace() else end
            is_free = start > 0 and all(earlier < start for _, earlier in places)
            start -= is_free and text[start - 1].isspace()
        places.append((start, end))
    edges = {0, *(match.end() for match in regex.finditer(r"\X", text))}
    cuts = {}
    for place in sorted(edges):
        for count in range(len(ids) + 1):
            reach = max([0, *(end for _, end in places[:count])])
            rest = min([len(text), *(start for start, _ in places[count:])])
            if reach <= rest and place in (reach, rest):
                cuts.setdefault(place, count)
    cuts[len(text)] = len(ids)
    order = sorted(cuts)
    return [(text[a:b], ids[cuts[a] : cuts[b]]) for a, b in pairwise(order)]


def slow_byte_spans(tokenizer, ids):
    """Add tokens to a span until its bytes end where a grapheme of the whole text does."""
    whole = b"".join(tokenizer.token_bytes[token] for token in ids)
    clusters = regex.findall(r"\X", whole.decode())
    edges = {len("".join(clusters[: count + 1]).encode()) for count in range(len(clusters))}
    spans, group, held, size = [], [], b"", 0
    for token in ids:
        group.append(token)
        held += tokenizer.token_bytes[token]
        size += len(tokenizer.token_bytes[token])
        if size in edges:
            spans.append((held.decode(), group))
            group, held = [], b""
    return spans


def pairs(spans):
    return [(span.text, span.ids) for span in spans]


@pytest.mark.parametrize("name", FAMILIES)
@given(text=texts)
@example(text="鬱 👩‍🚀 क्षि")
@example(text="  x² ｆ ﬁ\n\n")
@example(text="🇩🇪🇩🇪🇫 \u0301e\u0301")
def test_spans_agree_with_the_slow_version(name, text):
    tokenizer = real_tokenizer(name)
    assert tokenizer.family == FAMILIES[name]
    spans = list(spans_of_text(tokenizer, text))
    assert "".join(span.text for span in spans) == text
    assert [token for span in spans for token in span.ids] == tokenizer.encode(text)
    assert all(span.text and span.text == text[span.start : span.end] for span in spans)
    assert pairs(spans) == slow_spans(tokenizer, text)


@pytest.mark.parametrize("name", ["gpt2", "cl100k_base", "mistral-spm", "bytes"])
@given(text=texts)
def test_spans_agree_with_the_tokens_own_bytes(name, text):
    tokenizer = real_tokenizer(name)
    ids = tokenizer.encode(text)
    expected = slow_byte_spans(tokenizer, ids)
    assert pairs(spans_of_ids(tokenizer, np.array(ids))) == expected
    if name != "mistral-spm":  # Its tokens spell a space that the text does not have.
        assert pairs(spans_of_text(tokenizer, text)) == expected


@pytest.mark.parametrize("name", ["t5", "bert"])
@given(text=st.text("abehst .,-\n", max_size=30))
def test_a_span_is_what_its_tokens_spell_even_where_whitespace_is_lost(name, text):
    tokenizer = real_tokenizer(name)
    for span in spans_of_text(tokenizer, text):
        spelled = b"".join(tokenizer.token_bytes[token] for token in span.ids)
        assert span.text.strip() == spelled.decode().strip()


def test_tokens_are_grouped_by_whole_characters():
    spans = spans_of_text(real_tokenizer("gpt2"), "鬱 👩‍🚀 क्षि")
    assert [(span.text, len(span.ids)) for span in spans] == [("鬱", 3), (" 👩‍🚀", 7), (" क्षि", 8)]


def test_a_space_goes_to_the_token_that_spells_it_and_discarded_text_to_none():
    t5 = real_tokenizer("t5")
    found = [(span.text, [t5.pieces[i] for i in span.ids]) for span in spans_of_text(t5, "the  x ")]
    assert found == [("the", ["▁the"]), (" ", []), (" ", ["▁"]), ("x", ["x"]), (" ", [])]


def test_stored_ids_say_what_is_special_and_what_is_trained():
    ids = np.array([256, 97, 0xCC, 0x81, 257], np.uint16)
    spans = spans_of_ids(real_tokenizer("bytes"), ids, np.array([0, 0, 1, 1, 1]))
    assert spans.to_json() == [
        {"text": "<bos>", "ids": [256], "start": 0, "end": 5, "special": True, "trained": False},
        {"text": "a", "ids": [97], "start": 5, "end": 6, "trained": False},
        {"text": "\u0301", "ids": [0xCC, 0x81], "start": 6, "end": 7, "trained": True},
        {"text": "<eos>", "ids": [257], "start": 7, "end": 12, "special": True, "trained": True},
    ]


def test_broken_bytes_and_foreign_ids_are_spelled_out():
    spans = list(spans_of_ids(real_tokenizer("bytes"), np.array([0xE9, 0xAC, 104, 70000, -1])))
    assert [span.text for span in spans] == ["\\xe9", "\\xac", "h", "<id 70000>", "<id -1>"]
    assert [span.marks for span in spans[2:]] == [set(), {"unknown"}, {"unknown"}]


@given(ids=st.lists(st.integers(0, 50256) | st.integers(94, 255), max_size=12))
def test_any_ids_are_all_accounted_for(ids):
    gpt2 = real_tokenizer("gpt2")
    spans = list(spans_of_ids(gpt2, np.array(ids)))
    assert [token for span in spans for token in span.ids] == ids
    for span in spans:
        spelled = b"".join(gpt2.token_bytes[token] for token in span.ids)
        assert span.text == spelled.decode(errors="backslashreplace")
