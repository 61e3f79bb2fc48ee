"""Other tools' files that could be trained on, or converted, wrongly without a word."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import tokenmill
from tests.checks.planting import EOS, faults, framed, write_megatron, write_parquet
from tests.formats.shards import ids_of, joined, write_flat, write_olmo
from tokenmill import DataError, UsageError
from tokenmill.dataset.index import IndexTable
from tokenmill.formats.parquet_shard import ParquetShard

BYTES = {"tokenizer": "bytes"}


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("labelled", [False, True])
def test_padding_is_never_trained(tmp_path, left, labelled):
    def padded(values, filler):
        padding = [filler] * (600 - len(values))
        return padding + values if left else values + padding

    docs = framed(8)
    rows = [{"input_ids": padded(d, EOS), "attention_mask": padded([1] * len(d), 0)} for d in docs]
    rows = [row | {"labels": row["input_ids"]} if labelled else row for row in rows]
    path = write_parquet(tmp_path / "a.parquet", rows)
    [batch] = tokenmill.open(path)["train"].batches(batch_size=8, seq_len=600, drop_last=False)
    assert batch["labels"][batch["labels"] != -100].tolist() == joined(docs)
    assert list(faults(path, **BYTES)) == ["padding"]
    with pytest.warns(tokenmill.TokenmillWarning, match="padding"):
        assert ids_of(tokenmill.convert(path, tmp_path / "out", format="olmo")["train"]) == docs


def test_padded_pairs(tmp_path):
    row = {"chosen_input_ids": [5, 6, 0], "chosen_attention_mask": [1, 1, 0]}
    row |= {"rejected_input_ids": [0, 0, 7], "rejected_attention_mask": [0, 0, 1]}
    pair = tokenmill.open(write_parquet(tmp_path / "a.parquet", [row]))["train"][0].pair
    assert [side.tolist() for side in pair] == [[], [5, 6], [7]]


@pytest.mark.parametrize("shifted", [True, False])
def test_labels_that_differ_from_the_ids(tmp_path, shifted):
    rows = [{"input_ids": d, "labels": [*d[1:], EOS] if shifted else d[::-1]} for d in framed(8)]
    path = write_parquet(tmp_path / "a.parquet", rows)
    with pytest.raises(DataError, match="differ from its ids"):
        tokenmill.open(path)["train"].batches(batch_size=1)
    [found] = faults(path, **BYTES).values()
    assert (found.code, found.count, "shifted" in found.message) == ("labels-differ", 8, shifted)


@pytest.mark.parametrize("format", ["llmc", "megatron", "flat", "parquet"])
def test_conversion_makes_up_no_boundary(tmp_path, format):
    path = write_flat(tmp_path / "in/train.bin", [list(range(30, 130)) * 700])
    with pytest.raises(UsageError, match="make up"):
        tokenmill.convert(path, tmp_path / "out", format=format, **BYTES)


def test_labelled_windows_are_text_and_get_no_delimiter(tmp_path):
    windows = np.array(joined(framed())[:5120]).reshape(-1, 256).tolist()
    path = write_parquet(tmp_path / "a.parquet", [{"input_ids": w, "labels": w} for w in windows])
    assert faults(path, **BYTES) == {}
    rows = np.where(np.equal(windows, EOS), 50256, windows).tolist()
    gpt2 = write_parquet(tmp_path / "b.parquet", [{"input_ids": w, "labels": w} for w in rows])
    assert faults(gpt2) == {}
    with pytest.raises(UsageError, match="windows"):
        tokenmill.convert(path, tmp_path / "out", format="llmc", **BYTES)


def test_wholly_trained_conversations_are_still_reported(tmp_path):
    chats = [[*b"<|user|>", *doc[1:]] for doc in framed(8)]
    path = write_parquet(tmp_path / "a.parquet", [{"input_ids": c, "labels": c} for c in chats])
    assert faults(path, **BYTES)["prompt-trained"].count == 8


@pytest.mark.parametrize(("write", "ending"), [(write_flat, "bin"), (write_olmo, "npy")])
def test_mixed_widths(tmp_path, write, ending):
    write(tmp_path / f"train.{ending}", framed(), "uint32")
    write(tmp_path / f"val.{ending}", framed(seed=1))
    found = faults(tmp_path, **BYTES)["wrong-width"]
    assert found.severity == "error"
    assert f"uint32 in {tmp_path / 'train'}" in found.message
    assert found.message in tokenmill.open(tmp_path).inferred


def test_a_needless_width_and_an_empty_file_unless_recorded(tmp_path):
    write_flat(tmp_path / "train.bin", framed(), "uint32")
    (tmp_path / "val.bin").touch()
    found = {code: each.severity for code, each in faults(tmp_path, **BYTES).items()}
    assert found == {"wrong-width": "warning", "empty-file": "warning"}
    (tmp_path / "meta.json").write_text('{"dtype": "uint32", "counts": {"val": 0}}')
    assert faults(tmp_path, **BYTES) == {}


def test_zeroed_bytes_come_first(tmp_path):
    write_megatron(tmp_path / "a", framed())
    with open(tmp_path / "a.bin", "r+b") as file:
        file.seek(4096)
        file.write(bytes(4096))
    assert next(iter(faults(tmp_path, **BYTES))) == "zeroed-bytes"


def test_our_parquet_without_its_footer_key(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", [{"input_ids": doc} for doc in framed()])
    tokenmill.convert(path, tmp_path / "out", format="parquet")
    pq.write_table(
        pq.read_table(tmp_path / "out/train-00000.parquet").replace_schema_metadata(), path
    )
    [index] = (tmp_path / "out/index").glob("documents*")
    assert ParquetShard(str(path), IndexTable(str(index))).read(3, 4).ids.tolist() == framed()[3]


@pytest.mark.parametrize(
    ("names", "opened", "splits"),
    [
        (["dev/corpus"], "dev/corpus.bin", ["train"]),
        (["dev/corpus"], "dev/corpus", ["train"]),
        (["dev/corpus"], "", ["val"]),
        (["dev_to_posts_text_document", "web_dev", "test_cases/a"], "", ["train"]),
        (["web_val_000000", "test_text_document"], "", ["val", "test"]),
        (["dev_wiki", "train_wiki"], "", ["train", "val"]),
    ],
)
def test_only_conventional_names_are_splits(tmp_path, names, opened, splits):
    for name in names:
        write_flat(tmp_path / f"{name}.bin", framed(2))
    assert list(tokenmill.open(tmp_path / opened)) == splits
