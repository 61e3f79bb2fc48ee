import random
import re
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenmill
from tests.support import real_tokenizer
from tokenmill.query import token_pass
from tokenmill.query.matching import IdPattern, TextPattern
from tokenmill.query.searching import MAX_QUERY, search

TEXTS = [
    "The miller's unbelievable wheel turned; the wheel was believable.",
    "Believe it: 鬱 👩‍🚀 and мельница, in one line.\nA second  line has 12345 digits.",
    "aaaaaaaaaa banana bandana",
]


def places(text, query):
    return [match.start() for match in re.finditer(f"(?={re.escape(query)})", text)]


@given(
    pieces=st.lists(st.text("ab", min_size=1, max_size=5), min_size=1, max_size=8),
    picks=st.lists(st.integers(0, 7), max_size=30),
    query=st.text("ab", min_size=1, max_size=7),
)
def test_a_text_is_found_under_any_vocabulary_and_any_cutting(pieces, picks, query):
    vocabulary = SimpleNamespace(
        token_bytes=[piece.encode() for piece in pieces], vocab_size=len(pieces), special_tokens={}
    )
    ids = np.array(picks, np.uint16) % len(pieces)
    starts = np.cumsum([0, *(len(pieces[token]) for token in ids)])
    found = TextPattern(query.encode(), vocabulary).find(ids)
    expected = places("".join(pieces[token] for token in ids), query)
    assert (starts[found.start] + found.lead).tolist() == expected
    assert found.stop.tolist() == np.searchsorted(starts, np.add(expected, len(query))).tolist()


@given(
    st.lists(st.integers(0, 2), max_size=20), st.lists(st.integers(0, 2), min_size=1, max_size=4)
)
def test_ids_are_found_wherever_they_stand(ids, query):
    expected = [at for at in range(len(ids)) if ids[at : at + len(query)] == query]
    assert IdPattern(query).find(np.array(ids, np.uint8)).start.tolist() == expected


@pytest.mark.parametrize("name", ["bytes", "gpt2", "mistral-spm", "cl100k_base"])
def test_any_stretch_of_a_text_is_found_as_often_as_it_occurs(packed, name):
    data = packed(TEXTS, real_tokenizer(name), engine="reference")
    rng = random.Random(0)
    queries = ["believ", " wheel", "wheel", "aaa", "ana", "鬱", "🚀", "e.\nA", "234", " The", "eos"]
    queries += [rng.choice(TEXTS)[(at := rng.randrange(20)) : at + 5] for _ in range(3)]
    for query in queries:
        result = search(data, query, context=7)
        expected = {n: found for n, text in enumerate(TEXTS) if (found := places(text, query))}
        assert {hit.index: hit.matches for hit in result.hits} == {
            number: len(found) for number, found in expected.items()
        }, query
        assert result.matches == sum(map(len, expected.values()))
        for hit in result.hits:
            text, at = TEXTS[hit.index], expected[hit.index][0]
            assert hit.match == query
            assert hit.before.endswith(text[max(0, at - 7) : at])
            assert hit.after.startswith(text[at + len(query) : at + len(query) + 7])


@pytest.mark.parametrize("name", ["t5", "bert"])
def test_a_normalising_tokenizer_finds_the_text_as_it_was_typed(packed, name):
    texts = ["Plain words.", "The Miller's  UNBELIEVABLE\nwheel, turning.", "鬱"]
    data = packed(texts, real_tokenizer(name), engine="reference")
    for query in ("Miller's  UNBELIEVABLE\nwheel,", "LIEVAB", " wheel"):
        assert [hit.index for hit in search(data, query).hits] == [1], query
    assert "stores this text as" in search(data, "BLE\nwheel").notes[0]
    lost = search(data, "𠮷")
    assert lost.matches == 0
    assert "does not keep" in lost.notes[0]


def test_a_match_never_spans_two_documents(packed):
    data = packed(["the end", "less"], bos=False, eos=False)
    assert search(data, "endless").matches == search(data, ids=b"dl").matches == 0
    assert search(data, "end").matches == search(data, ids=b"le").matches == 1


def test_a_pair_is_searched_as_the_model_sees_it(packed, cli):
    pair = {"prompt": "2+2=", "chosen": "four", "rejected": "nine"}
    data = packed([{"prompt": "3*3 is ", "chosen": "9", "rejected": "six"}, pair])
    assert search(data, "<eos>nine").matches == search(data, ids=[257, ord("n")]).matches == 0
    for query, expected in {
        "2+": ("prompt", "<bos>", "2=", b"2+"),
        "ou": ("chosen", "<bos>2+2=f", "r<eos>", b"ou"),
        "in": ("rejected", "<bos>2+2=n", "e<eos>", b"in"),
        "=fo": ("chosen", "<bos>2+2", "ur<eos>", b"fo"),
        "=ni": ("rejected", "<bos>2+2", "ne<eos>", b"ni"),
    }.items():
        result = search(data, query)
        [hit] = result.hits
        touched = bytes(hit.document.ids[hit.start : hit.stop].tolist())
        assert (hit.part, hit.before, hit.after, touched) == expected
        assert (hit.index, hit.match, result.matches) == (1, query, 1)
        assert result.tokens_read == result.tokens
    assert [hit.matches for hit in search(data, "<eos>").hits] == [2, 2]
    assert ", in rejected" in cli("search", data.path, "nine").out


def test_a_special_token_is_found_whole(packed):
    data = packed(["one", "two"])
    assert [hit.index for hit in search(data, "o<eos>").hits] == [1]
    assert search(data, "<eo").matches == 0


def test_the_limit_bounds_the_hits_and_not_the_counts(mixed, records):
    result = search(mixed, "word word", limit=3)
    counts = [len(places(record["text"], "word word")) for record in records]
    assert (result.matches, result.documents) == (sum(counts), np.count_nonzero(counts))
    assert len(result.hits) == 3
    assert result.complete
    for hit in search(mixed, "word word", split="val", limit=None).hits:
        assert bytes(mixed["val"][hit.index].ids[hit.start : hit.stop].tolist()) == b"word word"


def test_workers_give_the_same_result(packed):
    count = token_pass.IN_PROCESS_TOKENS // 10_000 + 1
    data = packed([f"text {n} word".ljust(10_000, ".") for n in range(count)])
    alone = search(data, "77 word", limit=25, workers=1)
    assert alone.documents > 25
    assert search(data, "77 word", limit=25, workers=2) == alone


def test_a_very_long_document_is_read_in_pieces(packed, bytes_read):
    words = token_pass.PORTION_TOKENS // 7 + 100
    data = packed(["needle " * words], max_document_bytes=1 << 30)
    result = search(data, "dle nee")
    assert (result.matches, result.documents, result.tokens_read) == (words - 1, 1, 7 * words + 2)
    assert [(hit.start, hit.matches) for hit in result.hits] == [(4, words - 1)]
    assert max(bytes_read) <= 2 * (token_pass.PORTION_TOKENS + 7)


def test_a_search_that_runs_out_of_time_says_so(mixed, cli):
    assert not search(mixed, "word", timeout=0).complete
    assert "time ran out after 0 of" in cli("search", mixed.path, "word", "--timeout", 0).out


def test_the_command_writes_a_document_a_line(packed, cli):
    data = packed(["no", "a needle", "needle, needle"])
    result = cli("search", data.path, "needle", "--json", "--limit", 1)
    [line] = result.json_lines()
    assert (line["split"], line["index"], line["text"]) == ("train", 1, "<bos>a needle<eos>")
    assert (line["ids"][line["start"]], line["mask"], line["source"]["line"]) == (110, None, 2)
    assert "3 matches in 2 documents, 1 shown." in result.err
    assert "«ne»" in cli("search", data.path, "--ids", "[110, 101]").out


def test_escape_codes_are_shown_as_text(packed, cli):
    out = cli("search", packed(["\x1b[2J needle \x07"]).path, "needle").out
    assert "\\x1b[2J «needle» \\x07" in out


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        [""],
        ["a", "--ids", "1"],
        ["--ids", "1,x"],
        ["--ids", "-1"],
        ["--ids", ""],
        ["a", "--split", "none"],
        ["a", "--workers", "0"],
        ["x" * (MAX_QUERY + 1)],
        ["\ud83d"],
    ],
)
def test_wrong_usage_is_refused(mixed, cli, arguments):
    result = cli("search", mixed.path, *arguments)
    assert result.status == 2
    assert result.err.startswith("Error")


def test_ids_that_no_vocabulary_has_match_nothing_and_are_shown(tmp_path):
    np.array([104, 105, 9999, 104, 257], np.uint16).tofile(tmp_path / "train.bin")
    data = tokenmill.open(tmp_path, tokenizer="bytes", dtype="uint16")
    [hit] = search(data, "hi").hits
    assert hit.after == "<9999>h<eos>"
    assert search(data, ids=[1 << 40]).matches == 0
