import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenmill
from tests.sources.helpers import read_all, saved
from tests.support import byte_texts
from tokenmill import DataError

ROWS = [{"text": f"row {number} é", "meta": {"category": "a"}} for number in range(300)]


def as_bytes(kind, table, rows=50):
    sink = pa.BufferOutputStream()
    if kind == "parquet":
        pq.write_table(table, sink, row_group_size=rows)
    else:
        options = pa.ipc.IpcWriteOptions(compression="zstd" if kind == "feather" else None)
        begin = pa.ipc.new_file if kind == "feather" else pa.ipc.new_stream
        with begin(sink, table.schema, options=options) as writer:
            writer.write_table(table, rows)
    return bytes(sink.getvalue())


each_kind = pytest.mark.parametrize("kind", ["parquet", "arrow", "feather"])


@each_kind
@pytest.mark.parametrize("size", [100, 3000, 1 << 20])
def test_rows_whatever_the_name_and_the_cut(tmp_path, kind, size):
    found = read_all(saved(tmp_path, "a.jsonl", as_bytes(kind, pa.Table.from_pylist(ROWS))), size)
    assert (found.values, found.lines) == (ROWS, list(range(1, 301)))
    assert (found.chunks > 1) == (size < 1 << 20)


@each_kind
def test_no_rows(tmp_path, kind):
    empty = pa.Table.from_pylist(ROWS).slice(0, 0)
    assert read_all(saved(tmp_path, f"a.{kind}", as_bytes(kind, empty))).values == []


@each_kind
def test_damage_is_an_error_that_names_the_file(tmp_path, kind):
    data = as_bytes(kind, pa.Table.from_pylist(ROWS))
    for content in (data[:-8], data[: len(data) // 2], gzip.compress(data), b"<html>"):
        with pytest.raises(DataError, match=f"a.{kind}"):
            read_all(saved(tmp_path, f"a.{kind}", content))


@each_kind
def test_changed_bytes_never_give_a_traceback(tmp_path, kind):
    data, refused = as_bytes(kind, pa.Table.from_pylist(ROWS[:5])), 0
    for seed in range(150):
        rng, changed = random.Random(seed), bytearray(data)
        changed[rng.randrange(len(data))] = rng.randrange(256)
        try:
            read_all(saved(tmp_path, f"a.{kind}", bytes(changed)))
        except DataError:
            refused += 1
    assert refused > 10


@each_kind
def test_the_record_limit_names_the_row(tmp_path, kind):
    table = pa.table({"text": ["a"] * 120 + ["b" * 5000]})
    with pytest.raises(DataError, match=":121: the record is larger than 1,000"):
        read_all(saved(tmp_path, f"a.{kind}", as_bytes(kind, table)), 500, max_record_bytes=1000)


@each_kind
def test_text_that_is_not_utf8_is_a_bad_record(tmp_path, kind):
    table = pa.table({"text": pa.array([b"a", b"caf\xe9"]).view(pa.string())})
    with pytest.raises(DataError, match=f"a.{kind}:2: "):
        tokenmill.pack(
            saved(tmp_path, f"a.{kind}", as_bytes(kind, table)), tmp_path / "out", tokenizer="bytes"
        )


def test_a_repeated_text_is_cut_by_its_size_in_memory(tmp_path):
    data = as_bytes("parquet", pa.table({"text": ["word " * 400] * 5000}), 5000)
    assert len(data) < 20_000
    assert read_all(saved(tmp_path, "a.parquet", data)).chunks >= 9


def test_json_columns_are_parsed(tmp_path):
    message = {"role": "user", "content": "hi"}
    inner = pa.ExtensionArray.from_storage(pa.json_(), pa.array([json.dumps(message)]))
    table = pa.table({"messages": pa.ListArray.from_arrays([0, 1], inner)})
    path = saved(tmp_path, "a.arrow", as_bytes("arrow", table))
    assert read_all(path).values == [{"messages": [message]}]


def test_what_datasets_saves_and_holds(tmp_path):
    datasets = pytest.importorskip("datasets")
    data = datasets.Dataset.from_list(ROWS[:10])
    datasets.DatasetDict(train=data, test=data.select([3])).save_to_disk(tmp_path / "saved")
    # This leaves a cache file beside the data, with the same texts.
    datasets.load_from_disk(tmp_path / "saved/train").map(lambda row: {"n": 1})
    with pytest.raises(DataError, match="--test-input"):
        tokenmill.pack(tmp_path / "saved", tmp_path / "out", tokenizer="bytes")
    packed = tokenmill.pack(
        tmp_path / "saved", tmp_path / "out", tokenizer="bytes", test_input=tmp_path / "saved/test"
    )
    assert byte_texts(packed["train"]) == [row["text"] for row in ROWS[:10]]
    assert byte_texts(packed["test"]) == ["row 3 é"]
    assert any("cache-" in name for name in packed.manifest.passed_over)

    odd = data.filter(lambda row: int(row["text"][4]) % 2)
    for source in (odd, odd.to_iterable_dataset(), odd.with_format("numpy"), odd.to_pandas()):
        assert read_all(source).values == ROWS[1:10:2]
    assert read_all(data["text"]).values == [row["text"] for row in ROWS[:10]]

    next((tmp_path / "saved/train").glob("data-*")).unlink()
    with pytest.raises(DataError, match=r"state.json lists data-00000"):
        read_all(tmp_path / "saved/train")
