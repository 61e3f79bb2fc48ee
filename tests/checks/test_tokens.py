import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenmill
from tests.checks.planting import (
    BOS,
    EOS,
    faults,
    framed,
    sentences,
    summary,
    write_megatron,
    write_parquet,
)
from tests.support import public_data, real_tokenizer
from tokenmill.checks.findings import Tally
from tokenmill.checks.repetition import check_repetition
from tokenmill.checks.tokens import Content
from tokenmill.query import token_pass

PLANTS = [
    ("id-out-of-range", lambda ids: [*ids[:9], 258, *ids[9:]]),
    ("id-out-of-range", lambda ids: [*ids[:9], -100, *ids[9:]]),
    ("missing-eos", lambda ids: ids[:-1]),
    ("missing-bos", lambda ids: ids[1:]),
    ("doubled-eos", lambda ids: [*ids, EOS]),
    ("doubled-bos", lambda ids: [BOS, *ids]),
    ("control-token", lambda ids: [*ids[:9], EOS, *ids[9:]]),
    ("control-token", lambda ids: [*ids[:-1], BOS, EOS]),
    ("empty-document", lambda ids: [BOS, EOS]),
    ("empty-document", lambda ids: []),
    ("repeating-document", lambda ids: [*ids[:-1], *b"and so on, " * 30, EOS]),
    ("repeating-document", lambda ids: [BOS, *b"\n" * 500, *ids[1:]]),
]


@pytest.mark.parametrize(("code", "plant"), PLANTS)
def test_a_planted_fault_is_found_and_nothing_else(tmp_path, code, plant):
    documents = framed()
    for number in (0, 17, 39):
        documents[number] = plant(documents[number])
    path = write_megatron(tmp_path / "val", documents, "int32")
    assert summary(path, tokenizer="bytes") == {code: (3, ["val:0", "val:17", "val:39"])}


def test_separators_are_counted_against_documents(tmp_path):
    documents = [ids[1:] for ids in framed()]
    documents[3].pop()
    path = write_megatron(tmp_path / "x", documents)
    for tokenizer in ("bytes", None):
        found = faults(path, tokenizer=tokenizer)["missing-eos"]
        assert "39 separators found, 40 expected" in found.message
    notes = tokenmill.check(path, tokenizer="bytes").findings[1:]
    assert [(found.code, found.severity) for found in notes] == [("missing-bos", "note")]


def test_a_real_megatron_file_of_the_first_5000_ids_of_gpt2():
    path = public_data("shards/meg-gpt2-openwebtext_text_document")
    report = tokenmill.check(f"{path}.bin", f"{path}.idx", tokenizer=real_tokenizer("gpt2"))
    separators, shortened = report.findings
    assert (separators.severity, shortened.code) == ("error", "wrong-tokenizer")
    assert "as if the vocabulary ended near id 4,99" in shortened.message
    assert "0 separators found, 1,000 expected" in separators.message
    assert faults(path) == {}, "by itself it is sound: each document ends in 4999"


@pytest.mark.parametrize("name", ["bytes", None])
def test_an_index_but_no_separators(tmp_path, name):
    path = write_megatron(tmp_path / "x", [[*ids[1:-1], *b" Yes."] for ids in framed()])
    [found] = faults(path, tokenizer=name).values()
    assert "0 separators found, 40 expected" in found.message


def test_windows_of_a_stream_are_not_taken_for_documents(tmp_path):
    stream = np.concatenate(framed())
    rows = stream[: len(stream) // 256 * 256].reshape(-1, 256)
    np.save(tmp_path / "x.npy", rows.astype("uint16"))
    write_parquet(tmp_path / "x.parquet", [{"input_ids": row} for row in rows.tolist()])
    for name in ("x.npy", "x.parquet"):
        assert faults(tmp_path / name, tokenizer="bytes") == {}


def test_a_flat_file_with_no_separators(tmp_path):
    np.concatenate([ids[1:-1] for ids in framed()]).astype("uint16").tofile(tmp_path / "train.bin")
    assert list(faults(tmp_path, tokenizer="bytes")) == ["missing-eos"]


@pytest.mark.parametrize(
    ("made", "named", "code"),
    [
        ("gpt2", "cl100k_base", "wrong-tokenizer"),
        ("smollm2", "gpt2", "wrong-tokenizer"),
        ("bytes", "gpt2", "wrong-tokenizer"),
        ("t5", "gpt2", "wrong-tokenizer"),
        ("gpt2", "t5", "id-out-of-range"),
    ],
)
def test_the_wrong_tokenizer(tmp_path, made, named, code):
    tokenizer = real_tokenizer(made)
    documents = [[*tokenizer.encode(text), tokenizer.eos_id] for text in sentences(60)]
    path = write_megatron(tmp_path / "x", documents)
    assert faults(path, tokenizer=tokenizer) == {}
    assert code in faults(path, tokenizer=real_tokenizer(named))


def test_unknown_tokens_are_a_warning_from_five_percent(tmp_path):
    tokenizer = real_tokenizer("bert")

    def check(texts):
        documents = [[101, *tokenizer.encode(text), 102] for text in texts]
        path = write_megatron(tmp_path / "x", documents)
        [found] = tokenmill.check(path, tokenizer=tokenizer).findings
        return found.code, found.severity, found.examples

    assert check(["a 𠮷", *sentences(20)]) == ("unknown-tokens", "note", ["train:0"])
    assert check(["a 𠮷 " * 60, *sentences(20)]) == ("unknown-tokens", "warning", ["train:0"])


@given(
    length=st.integers(128, 6000),
    period=st.integers(1, 256),
    start=st.floats(0, 1),
    share=st.sampled_from([0.3, 0.48, 0.5, 0.8, 1]),
)
def test_a_loop_is_found_wherever_it_lies_if_it_is_half(length, period, start, share):
    ids, size = np.arange(length), int(np.ceil(length * share))
    first = int(start * (length - size))
    ids[first : first + size] = length + np.arange(size) % min(period, length // 16)
    tally = Tally()
    check_repetition(ids, Content(np.array([0]), np.array([length])), tally)
    assert tally.counts["repeating-document"] == (share >= 0.5)


def test_a_very_long_document_is_checked_in_portions(tmp_path):
    ids = [BOS, *" ".join(sentences(1000, words=4000)).encode(), 999, EOS]
    assert len(ids) > token_pass.PORTION_TOKENS
    report = tokenmill.check(write_megatron(tmp_path / "x", [ids]), tokenizer="bytes")
    assert [(found.code, found.count) for found in report.findings] == [("id-out-of-range", 1)]
    assert (report.documents, report.tokens) == (1, len(ids))
