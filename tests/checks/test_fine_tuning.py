"""Parquet as other tools make it."""

import pytest

from tests.checks.planting import BOS, EOS, sentences, summary, write_parquet
from tests.support import real_tokenizer

IGNORED = -100
START, END = "<|im_start|>", "<|im_end|>"


def chat(tokenizer, seed, *, trains=("answer", "stop")):
    ids, labels = [], []
    question, answer, again, more = sentences(4, seed, words=6)
    for prompt, said, reply in (("first", question, answer), ("later", again, more)):
        parts = [(prompt, f"{START}user\n{said}{END}\n"), ("header", f"{START}assistant\n")]
        for name, text in [*parts, ("answer", reply), ("stop", END), ("newline", "\n")]:
            found = tokenizer.encode(text, allow_special=True)
            ids += found
            labels += found if name in trains else [IGNORED] * len(found)
    return {"input_ids": ids, "labels": labels}


def as_is(row):
    return row


def cut(row):
    return {name: values[:-6] for name, values in row.items()}


def padded(row):
    return {"input_ids": row["input_ids"] + [2] * 9, "labels": row["labels"] + [IGNORED] * 9}


def shifted(row):
    return row | {"labels": [*row["labels"][1:], IGNORED]}


@pytest.mark.parametrize(
    ("code", "trains", "change"),
    [
        (None, ("answer", "stop"), padded),
        (None, ("header", "answer", "stop", "newline"), as_is),
        ("nothing-trained", (), as_is),
        ("prompt-trained", ("first", "later", "header", "answer", "stop", "newline"), as_is),
        ("prompt-trained", ("later", "answer", "stop"), as_is),
        ("stop-untrained", ("answer",), as_is),
        ("stop-untrained", ("answer",), padded),
        ("labels-differ", ("answer", "stop"), shifted),
        ("truncated", ("answer", "stop"), cut),
    ],
)
def test_conversations(tmp_path, code, trains, change):
    tokenizer = real_tokenizer("smollm2")
    rows = [chat(tokenizer, seed) for seed in range(10)]
    rows[4] = change(chat(tokenizer, 4, trains=trains))
    found = summary(write_parquet(tmp_path / "train.parquet", rows), tokenizer=tokenizer)
    assert found == ({code: (1, ["train:4"])} if code else {})


def test_a_mask_column_and_a_second_bos(tmp_path):
    rows = [
        {"input_ids": [BOS, 81, 65 + n, EOS], "completion_mask": [0, 0, 1, 1]} for n in range(5)
    ]
    rows[1]["completion_mask"] = [0, 1, 1, 1]
    rows[2]["input_ids"][1] = BOS
    assert summary(write_parquet(tmp_path / "train.parquet", rows), tokenizer="bytes") == {
        "prompt-trained": (1, ["train:1"]),
        "doubled-bos": (1, ["train:2"]),
    }


@pytest.mark.parametrize(
    ("code", "rejected"),
    [
        (None, [*b"yet", EOS]),
        ("equal-sides", [*b"yes", EOS]),
        ("nothing-trained", []),
        ("truncated", [*b"never in a"]),
        ("doubled-bos", [BOS, *b"no", EOS]),
    ],
)
def test_pairs(tmp_path, code, rejected):
    rows = [
        {"prompt_ids": [BOS, 65 + n], "chosen_ids": [*b"yes", EOS], "rejected_ids": [*b"no!", EOS]}
        for n in range(6)
    ]
    rows[5]["rejected_ids"] = rejected
    found = summary(write_parquet(tmp_path / "train.parquet", rows), tokenizer="bytes")
    assert found == ({code: (1, ["train:5"])} if code else {})
