"""The whole pipeline gives what a few obvious lines of Python give."""

import gzip
import hashlib
import json
import tempfile
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import tokenmill

texts = st.text(max_size=60) | st.sampled_from(["same", "again and again", "", " ", "é" * 30])
files = st.tuples(
    st.sampled_from(["jsonl", "jsonl.gz", "jsonl.zst", "parquet"]), st.lists(texts, max_size=25)
)
options = st.fixed_dictionaries(
    {
        "dedup": st.booleans(),
        "min_chars": st.integers(0, 6),
        "val": st.sampled_from([0, 0.3]),
        "test": st.sampled_from([0, 0.2]),
        "split_seed": st.integers(0, 3),
        "bos": st.booleans(),
        "eos": st.booleans(),
        "shuffle": st.booleans(),
        "shard_tokens": st.none() | st.integers(20, 300),
    }
)


def save(path, rows):
    data = "".join(json.dumps({"text": row}, ensure_ascii=False) + "\n" for row in rows).encode()
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"text": pa.array(rows, pa.string())}), path, row_group_size=4)
    else:
        compress = {".gz": gzip.compress, ".zst": zstandard.compress}.get(path.suffix, bytes)
        path.write_bytes(compress(data))


def naive(inputs, o):
    splits, dropped, first = {}, [], {}
    for name, rows in inputs:
        for line, text in enumerate(rows, 1):
            if not text.strip():
                dropped.append(("empty", name, line, None))
            elif len(text) < o["min_chars"]:
                dropped.append(("too_short", name, line, None))
            elif o["dedup"] and text in first:
                dropped.append(("duplicate", name, line, first[text]))
            else:
                first[text] = f"{name}:{line}"
                digest = hashlib.sha1(f"{o['split_seed']}:{text}".encode()).digest()
                x = int.from_bytes(digest[:8], "big") / 2**64
                split = "val" if x < o["val"] else "test" if x < o["val"] + o["test"] else "train"
                ids = [256] * o["bos"] + list(text.encode()) + [257] * o["eos"]
                splits.setdefault(split, []).append((name, line, ids))
    return splits, dropped


def greedy_shards(lengths, limit):
    shards = []
    for length in lengths:
        if not shards or shards[-1] + length > limit:
            shards.append(0)
        shards[-1] += length
    return shards


@pytest.mark.usefixtures("small_pieces")
@given(st.lists(files, min_size=1, max_size=4), options)
def test_the_pipeline_equals_the_naive_version(contents, o):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", tokenmill.TokenmillWarning)
        inputs = [(f"{folder}/{n}.{kind}", rows) for n, (kind, rows) in enumerate(contents)]
        for name, rows in inputs:
            save(Path(name), rows)
        splits, dropped = naive(inputs, o)
        arguments = [name for name, _ in reversed(inputs)], f"{folder}/out"
        if not splits:
            with pytest.raises(tokenmill.DataError, match=r"no record|Nothing is left"):
                tokenmill.pack(*arguments, tokenizer="bytes", **o)
            return
        tokenmill.pack(*arguments, tokenizer="bytes", **o)
        data = tokenmill.open(f"{folder}/out")

        assert splits.keys() <= data.keys()
        for name, split in data.items():
            stored = [(doc.source.file, doc.source.line, doc.ids.tolist()) for doc in split]
            assert (sorted(stored) if o["shuffle"] else stored) == splits.get(name, [])
            expected = greedy_shards([len(ids) for *_, ids in stored], o["shard_tokens"] or 1e9)
            assert [shard.tokens for shard in data.manifest.splits[name].shards] == expected
        assert dropped == [
            (d.reason, d.source.file, d.source.line, d.survivor and str(d.survivor))
            for d in data.dropped()
        ]
        manifest = data.manifest
        assert manifest.records == manifest.documents + sum(manifest.dropped.values())
        assert manifest.records == sum(len(rows) for _, rows in inputs)
