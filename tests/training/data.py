"""Small made-up datasets whose every document is different."""

import numpy as np

import tokenmill
from tests.support import write_jsonl

WORDS = ("grain", "mill", "river", "stone", "flour", "wheel", "café", "水車", "night", "bread")


def sentence(number, words):
    chosen = np.random.default_rng(number).choice(WORDS, words)
    return f"{number} {' '.join(chosen)}."


def turn(role, content):
    return {"role": role, "content": content}


def texts(count):
    return [sentence(number, 3 + number % 7) for number in range(count)]


def chats(count):
    def messages(number):
        for exchange in range(1 + number % 2):
            yield turn("user", sentence(number, 1 + exchange))
            yield turn("assistant", sentence(1000 + number, 1 + number % 5))

    return [{"messages": list(messages(number))} for number in range(count)]


def pairs(count):
    return [
        {
            "prompt": [turn("user", sentence(number, 2))],
            "chosen": [turn("assistant", sentence(1000 + number, 1 + number % 4))],
            "rejected": [turn("assistant", sentence(2000 + number, 1 + number % 3))],
        }
        for number in range(count)
    ]


def pack(folder, records, tokenizer="bytes", **options):
    source = write_jsonl(folder / "records.jsonl", records)
    return tokenmill.pack(source, folder / "out", tokenizer=tokenizer, **options)


def labels_of(document):
    return np.where(document.mask, document.ids.astype(np.int64), -100).tolist()


def unpadded(batches, name="input_ids", side=""):
    """Every row of one array in some batches, as lists without their padding."""
    return [
        row[attended == 1].tolist()
        for batch in batches
        for row, attended in zip(batch[side + name], batch[side + "attention_mask"], strict=True)
    ]


def as_lists(batches):
    return [{name: array.tolist() for name, array in batch.items()} for batch in batches]
