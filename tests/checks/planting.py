"""Healthy data as another tool would write it, for tests to plant a fault in."""

import random
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tokenmill

BOS, EOS = 256, 257
STORY = (
    "the mill wheel river grain flour turned slowly while a miller slept and morning came over "
    "quiet fields where nobody expected unbelievable harvests"
)


def sentences(count, seed=0, words=30):
    rng = random.Random(seed)
    return [" ".join(rng.choices(STORY.split(), k=words)).capitalize() + "." for _ in range(count)]


def framed(count=40, seed=0):
    """Documents under the `bytes` tokenizer."""
    return [[BOS, *text.encode(), EOS] for text in sentences(count, seed)]


def megatron_index(lengths, starts, code):
    count = len(lengths)
    arrays = np.array(lengths, "<i4"), np.array(starts, "<i8"), np.arange(count + 1, dtype="<i8")
    header = struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, code, count, count + 1)
    return header + b"".join(array.tobytes() for array in arrays)


def write_megatron(prefix, documents, dtype="uint16"):
    prefix.parent.mkdir(parents=True, exist_ok=True)
    lengths = [len(document) for document in documents]
    starts = np.cumsum([0, *lengths[:-1]]) * np.dtype(dtype).itemsize
    index = megatron_index(lengths, starts, {"uint16": 8, "int32": 4}[dtype])
    prefix.with_suffix(".idx").write_bytes(index)
    np.array([token for each in documents for token in each], dtype).tofile(f"{prefix}.bin")
    return prefix


def write_parquet(path, rows):
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def faults(*paths, **options):
    """The errors and warnings by code."""
    findings = tokenmill.check(*paths, **options).findings
    return {found.code: found for found in findings if found.severity != "note"}


def summary(*paths, **options):
    return {code: (f.count, f.examples) for code, f in faults(*paths, **options).items()}
