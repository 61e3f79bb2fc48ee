"""Every id that the fast engine stored, against the `tokenizers` library called directly."""

from collections.abc import Iterator
from itertools import islice

import tokenizers

import tokenmill
from benchmarks.harness import Bench, Row


def run(bench: Bench) -> Iterator[Row]:
    data = tokenmill.pack(bench.files, bench.work / "exact", tokenizer="gpt2")
    reference = tokenizers.Tokenizer.from_buffer(data.tokenizer.files["tokenizer.json"])
    reference.encode_special_tokens = True
    texts = (record["text"] for record in bench.records() if record["text"].strip())
    pairs = zip(texts, data["train"], strict=True)
    differing = 0
    while batch := list(islice(pairs, 256)):
        expected = reference.encode_batch_fast([text for text, _ in batch])
        stored = (document.ids[:-1].tolist() for _, document in batch)
        differing += sum(ids != right.ids for ids, right in zip(stored, expected, strict=True))
    what = f"Documents of {len(data['train']):,} in which {data.manifest.engine.name} differs"
    yield Row(what, str(differing), "0", differing == 0)
