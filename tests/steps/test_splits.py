import hashlib

import pytest

import tokenmill
from tests.support import byte_texts, dataset_bytes, write_jsonl

pytestmark = pytest.mark.filterwarnings("ignore::tokenmill.TokenmillWarning")


@pytest.fixture
def splits(tmp_path):
    """Pack records, half of them to val, and return each split's texts."""

    def run(records, **options):
        source = write_jsonl(tmp_path / "in.jsonl", records)
        options = {"tokenizer": "bytes", "val": 0.5, "rebuild": True} | options
        data = tokenmill.pack(source, tmp_path / "out", **options)
        return {name: byte_texts(data[name]) for name in data}

    return run


def share(key, seed=0):
    return int.from_bytes(hashlib.sha1(f"{seed}:{key}".encode()).digest()[:8]) / 2**64


def test_the_split_follows_the_hash_of_the_cleaned_text(splits):
    found = splits(
        [f"e\u0301{n}" for n in range(60)], normalize="nfc", val=0.2, test=0.3, split_seed=7
    )
    texts = [f"é{n}" for n in range(60)]
    assert found == {
        "val": [text for text in texts if share(text, 7) < 0.2],
        "test": [text for text in texts if 0.2 <= share(text, 7) < 0.5],
        "train": [text for text in texts if share(text, 7) >= 0.5],
    }


def test_copies_share_a_split_and_dedup_keeps_one(splits):
    records = [{"id": n, "text": "the same"} for n in range(20)]
    assert sorted(map(len, splits(records).values())) == [0, 20]
    assert sorted(map(len, splits(records, dedup=True).values())) == [0, 1]


def test_split_by_a_field_keeps_groups_whole_however_a_number_is_written(splits):
    records = [
        {"text": f"{n} {g!r}", "m": {"g": g}} for n in range(20) for g in (n, float(n), str(n))
    ]
    found = splits(records, split_by="m.g")
    assert found["val"] == [r["text"] for r in records if share(int(r["m"]["g"])) < 0.5]


@pytest.mark.parametrize("no_group", [{}, {"g": None}, {"g": ""}])
def test_records_in_no_group_are_not_one_group(splits, no_group):
    records = [{"text": f"a{n}\nb{n}", **no_group} for n in range(30)]
    found = splits([{"text": "x", "g": "y"}, *records], split_by="g", split_lines=True)
    expected = [line for r in records if share(r["text"]) < 0.5 for line in r["text"].split()]
    assert 0 < len(expected) < 60
    assert [text for text in found["val"] if text != "x"] == expected


def test_split_by_record_keeps_pieces_together_and_sees_normalised_text(splits):
    records = [f"{letter}{n}\nb{n}" for n in range(30) for letter in ("é", "e\u0301")]
    found = splits(records, split_by="record", split_lines=True, normalize="nfc")
    wanted = [n for n in range(30) if share(f"é{n}\nb{n}") < 0.5]
    assert found["val"] == [text for n in wanted for text in (f"é{n}", f"b{n}") * 2]


def test_a_misspelt_split_by_field_is_refused(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"text": "a", "book": 1}])
    with pytest.raises(tokenmill.DataError, match=r'field "bok".*\nThey have: text, book'):
        tokenmill.pack(source, tmp_path / "out", tokenizer="bytes", val=0.5, split_by="bok")


def test_ready_made_splits_keep_their_copy_and_train_loses_its_own(tmp_path):
    train = write_jsonl(tmp_path / "a.jsonl", ["cafe\u0301", "only train", "held out"])
    val = write_jsonl(tmp_path / "b.jsonl", ["café", "only val"])
    test = write_jsonl(tmp_path / "c.jsonl", ["held out"])
    options = {"val_input": val, "test_input": test, "dedup": True, "normalize": "nfc"}
    data = tokenmill.pack(train, tmp_path / "out", tokenizer="bytes", **options)
    assert {name: byte_texts(data[name]) for name in data} == {
        "train": ["only train"],
        "val": ["café", "only val"],
        "test": ["held out"],
    }
    assert [(str(entry.source), str(entry.survivor)) for entry in data.dropped()] == [
        (f"{train}:1", f"{val}:1"),
        (f"{train}:3", f"{test}:1"),
    ]


def test_the_first_copy_survives_whatever_the_workers(tmp_path):
    for name in "cab":
        # Large enough that no two files share a task.
        padding = {"text": name, "unused": "x" * (3 << 20)}
        write_jsonl(tmp_path / "in" / f"{name}.jsonl", [padding, "shared", f"own {name}"])
    for workers in (1, 8):
        out = tmp_path / str(workers)
        data = tokenmill.pack(tmp_path / "in", out, tokenizer="bytes", dedup=True, workers=workers)
        assert byte_texts(data["train"]) == ["a", "shared", "own a", "b", "own b", "c", "own c"]
        assert [entry.survivor.file for entry in data.dropped()] == [
            str(tmp_path / "in/a.jsonl")
        ] * 2
    assert dataset_bytes(tmp_path / "1") == dataset_bytes(tmp_path / "8")


def test_an_empty_split_is_a_warning_with_its_reason(cli, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", ["a", "b"])
    result = cli("pack", source, "-o", tmp_path / "out", "-t", "bytes", "--val", "0.0001")
    assert "Warning: The val split is empty: no document of the 2 hashed into it" in result.err
