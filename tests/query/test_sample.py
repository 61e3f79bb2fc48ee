import json
from collections import Counter
from pathlib import Path

import pytest

import tokenmill
from tests.formats.shards import write_megatron
from tokenmill.dataset.index import GROUP_ROWS


def chosen(rows):
    return {(row["dataset"], row["split"], row["index"]) for row in rows}


def test_a_category_is_followed_through_a_long_index(packed):
    count = 3 * GROUP_ROWS
    data = packed([{"text": str(n), "category": "b" if n % 1000 else "a"} for n in range(count)])
    rows = tokenmill.sample(data, per_category=70)
    rare = sorted(int(row["text"]) for row in rows if row["category"] == "a")
    assert rare == list(range(0, count, 1000))
    assert all(row["text"] == str(row["index"]) == str(row["line"] - 1) for row in rows)
    assert len(chosen(rows)) == len(rare) + 70


def test_each_category_gives_its_own_texts(mixed, records, tmp_path):
    rows = tokenmill.sample(mixed.path, output=tmp_path / "s.jsonl", per_category=70)
    assert list(map(json.loads, (tmp_path / "s.jsonl").read_text().splitlines())) == rows
    assert Counter(row["category"] for row in rows) == {"web": 70, "code": 60, "unknown": 60}
    assert len(chosen(rows)) == 190
    for row in rows:
        record = records[row["line"] - 1 + 200 * row["path"].endswith("b.jsonl")]
        assert (row["text"], row["category"]) == (record["text"], record["category"] or "unknown")
        assert row["num_tokens"] == len(record["text"]) + 2


def test_the_seed_decides_and_a_larger_sample_holds_the_smaller(mixed):
    def sample(count, seed, **options):
        return chosen(tokenmill.sample(mixed, per_category=count, seed=seed, **options))

    assert sample(5, 1) == sample(5, 1) != sample(5, 2)
    assert sample(5, 1, category="code") < sample(5, 1) < sample(9, 1)
    assert {split for _, split, _ in sample(5, 1, split="val")} == {"val"}


def test_documents_are_equally_likely_across_datasets(packed, tmp_path):
    small = packed(["a", "b"])
    large = tokenmill.pack([f"text {n}" for n in range(6)], tmp_path / "large", tokenizer="bytes")
    samples = (tokenmill.sample(small, large, per_category=2, seed=seed) for seed in range(200))
    counts = Counter(row["text"] for rows in samples for row in rows)
    assert len(counts) == 8
    assert all(30 < count < 70 for count in counts.values())


def test_only_the_sample_is_read(mixed, bytes_read):
    rows = tokenmill.sample(mixed, per_category=2)
    assert sum(bytes_read) == 2 * sum(row["num_tokens"] for row in rows)


def test_the_command(mixed, cli, tmp_path):
    options = ["--per-category", 2, "--category", "web", "--seed", 3]
    summary = cli("sample", mixed.path, *options, "-o", tmp_path / "s.jsonl", "--json").json()
    assert summary["categories"] == {"web": 2}
    written = list(map(json.loads, (tmp_path / "s.jsonl").read_text().splitlines()))
    assert cli("sample", mixed.path, *options).json_lines() == written
    refused = cli("sample", mixed.path, "--category", "news")
    assert refused.status == 2
    assert "code, unknown, web" in refused.err


@pytest.mark.parametrize("name", ["out/train-00000.idx", "out/manifest.json", "in.jsonl", "out"])
def test_the_output_never_replaces_the_data(packed, cli, tmp_path, name):
    data = packed(["a text"])
    before = {path: path.read_bytes() for path in Path(tmp_path).rglob("*.*") if path.is_file()}
    assert cli("sample", data.path, "-o", tmp_path / name).status == 2
    assert {path: path.read_bytes() for path in before} == before


def test_many_categories_are_each_sampled_as_if_alone(packed):
    data = packed([{"text": f"{n}", "category": f"c{n * n % 701}"} for n in range(3000)])
    rows = tokenmill.sample(data, per_category=3, seed=2)
    assert set(Counter(row["category"] for row in rows).values()) == {3}
    assert all(row["category"] == f"c{int(row['text']) ** 2 % 701}" for row in rows)
    for name in ("c0", "c4", "c400"):
        alone = tokenmill.sample(data, per_category=3, seed=2, category=name)
        assert alone == [row for row in rows if row["category"] == name]


def test_a_shard_that_is_named_by_each_of_its_files_is_sampled_once(tmp_path):
    write_megatron(tmp_path / "x", [[1, 2], [3]])
    rows = tokenmill.sample(*tmp_path.iterdir(), tokenizer="bytes")
    assert [row["index"] for row in rows] == [0, 1]
