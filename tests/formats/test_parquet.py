import io
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenmill
from tests.formats.shards import ids_of, write_parquet
from tokenmill import DataError
from tokenmill.core.arrays import offsets_of
from tokenmill.formats import format_named, parquet
from tokenmill.formats.documents import PAIR_TEXTS, Documents, Pairs
from tokenmill.formats.format import Contents, ShardPlan


def written(documents, kind, step):
    file, count = io.BytesIO(), len(documents)
    batches = (documents.slice(at, min(at + step, count)) for at in range(0, count, step))
    contents, plan = Contents(kind, "int32", True, None), ShardPlan("train", 0, count, 0)
    format_named("parquet").write(contents, plan, batches, lambda name: nullcontext(file))
    return file.getvalue()


def test_packed_rows_have_labels_and_lengths():
    chats = Documents(
        np.arange(10, 17),
        offsets_of([2, 3, 2]),
        np.array([0, 1, 0, 1, 1, 0, 1], bool),
        starts_row=np.array([True, False, True]),
    )
    assert pq.read_table(io.BytesIO(written(chats, "chat", 1))).to_pydict() == {
        "input_ids": [[10, 11, 12, 13, 14], [15, 16]],
        "attention_mask": [[1] * 5, [1] * 2],
        "labels": [[-100, 11, -100, 13, 14], [-100, 16]],
        "seq_lengths": [[2, 3], [2]],
    }


def test_pairs_have_three_parts_and_their_texts():
    texts = pa.table({name: [name] for name in PAIR_TEXTS})
    pair = Documents(
        np.arange(6), offsets_of([6]), pairs=Pairs(np.array([2]), np.array([1]), texts)
    )
    assert pq.read_table(io.BytesIO(written(pair, "preference", 1))).to_pylist() == [
        {"prompt_ids": [0, 1], "chosen_completion_ids": [2], "rejected_completion_ids": [3, 4, 5]}
        | {name: name for name in PAIR_TEXTS}
    ]


def test_row_groups_do_not_depend_on_batches_and_read_back(tmp_path):
    rng = np.random.default_rng(0)
    offsets = offsets_of(rng.integers(1, parquet.GROUP_TOKENS * 6 // 10, 200))
    ids, starts_row = rng.integers(0, 999, offsets[-1]), np.append(True, rng.random(199) < 0.4)
    chats = Documents(ids, offsets, ids > 300, starts_row=starts_row)
    [data] = {written(chats, "chat", step) for step in (1, 7, 200)}
    assert pq.read_metadata(io.BytesIO(data)).num_row_groups > 20
    (tmp_path / "x.parquet").write_bytes(data)
    found = tokenmill.open(tmp_path)["train"].entries[0].shard.read(33, 150)
    for part in ("ids", "offsets", "mask", "starts_row"):
        assert np.array_equal(getattr(found, part), getattr(chats.slice(33, 150), part))


@pytest.mark.parametrize("write_statistics", [True, False])
def test_empty_rows_are_counted_rightly(tmp_path, write_statistics):
    rows = [[], [5, 6], [], [7]] * 5
    write_parquet(tmp_path / "x.parquet", {"write_statistics": write_statistics}, input_ids=rows)
    split = tokenmill.open(tmp_path)["train"]
    assert (ids_of(split), split.tokens) == (rows, 15)


def test_other_tools_columns(tmp_path):
    def first(**columns):
        return tokenmill.open(write_parquet(tmp_path / "x.parquet", **columns))["train"][0]

    masks = {"completion_mask": [[0, 1, 1]], "assistant_masks": [[True, True, False]]}
    assert first(input_ids=[[1, 2, 3]], **masks).mask.tolist() == [False, True, False]
    assert first(tokens=pa.array([[1, 2]], pa.list_(pa.uint16(), 2))).ids.tolist() == [1, 2]
    sides = first(chosen_ids=[[1, 2]], rejected_ids=[[1, 3]]).pair
    assert [side.tolist() for side in sides] == [[], [1, 2], [1, 3]]


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ({"text": ["hello"]}, "no column of token ids"),
        ({"input_ids": [[1, None]]}, "nulls"),
        ({"input_ids": [[1, 2]], "labels": [[2]]}, "differ in length"),
        ({"input_ids": [[1, 2]], "seq_lengths": [[3]]}, "do not add up"),
    ],
)
def test_rows_that_make_no_sense_are_refused(tmp_path, columns, problem):
    with pytest.raises(DataError, match=problem):
        tokenmill.open(write_parquet(tmp_path / "x.parquet", **columns))["train"][0]


def test_the_trainer_line_for_packed_rows(tmp_path):
    write_parquet(tmp_path / "x.parquet", input_ids=[[1, 2, 3]], seq_lengths=[[2, 1]])
    hint = format_named("parquet").trainer_hint(tokenmill.open(tmp_path).manifest, "packed")
    assert "SFTConfig(max_length=None, packing=False, padding_free=True)" in hint


def test_a_mask_holds_beside_labels(tmp_path):
    columns = {"labels": [[1, 2, -100]], "completion_mask": [[0, 1, 1]]}
    path = write_parquet(tmp_path / "x.parquet", input_ids=[[1, 2, 3]], **columns)
    [batch] = tokenmill.open(path)["train"].batches(batch_size=1)
    assert batch["labels"].tolist() == [[-100, 2, -100]]


def test_a_conversion_names_once_the_columns_that_it_leaves_out(tmp_path):
    for name in "ab":
        columns = {"attention_mask": [[1, 1]], "position_ids": [[0, 0]], "score": [0.5]}
        write_parquet(tmp_path / "in" / f"{name}.parquet", input_ids=[[1, 2]], **columns)
    with pytest.warns(tokenmill.TokenmillWarning, match=r"left out: position_ids, score\."):
        data = tokenmill.convert(tmp_path / "in", tmp_path / "out", format="parquet")
    assert len(data.manifest.warnings) == 1


def test_unsigned_64_bit_ids_are_evaluated(tmp_path):
    ids = pa.array([[1, 2, 3]], pa.list_(pa.uint64()))
    [batch] = tokenmill.open(write_parquet(tmp_path / "x.parquet", ids=ids))["train"].evaluation(4)
    assert batch["labels"].tolist() == [[-100, 1, 2, 3]]
