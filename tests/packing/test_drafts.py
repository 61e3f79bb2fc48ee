"""Tokens that go straight to their shards make the same dataset as those that are copied there."""

import gzip
import json
import os
import random
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import tokenmill
from tests.support import dataset_bytes, interrupted, write_jsonl
from tokenmill.build import drafting, pipeline, tasks
from tokenmill.build.drafting import Drafts, Forecast, Outline, Question
from tokenmill.dataset.drafts import Draft
from tokenmill.parallel.blocks import write_within
from tokenmill.recipe.settings import Settings

OPTIONS = {"tokenizer": "bytes", "dedup": True, "val": 0.1, "test": 0.1, "workers": 1}


def texts(seed, count=1500):
    """One in five repeats an earlier one."""
    rng, found = random.Random(seed), []
    for number in range(count):
        new = f"text {seed} {number} " + "é" * rng.choice([0, 30, 100, 700])
        found.append(rng.choice(found) if found and rng.random() < 0.2 else new)
    return found


@pytest.fixture
def pack(tmp_path, monkeypatch):
    """Pack with drafts and without, compare, and return the share that was written only once."""
    monkeypatch.setattr(tasks, "CHUNK_BYTES", 10_000)
    monkeypatch.setattr(pipeline, "IN_PROCESS_BYTES", 0)
    drafts, of = [], Drafts.of
    monkeypatch.setattr(Drafts, "of", lambda *given: drafts.append(of(*given)) or drafts[-1])

    def pack(inputs=None, **options):
        inputs = inputs or write_jsonl(tmp_path / "in.jsonl", texts(0))
        manifest = tokenmill.pack(inputs, tmp_path / "out", **OPTIONS | options).manifest
        (tmp_path / "out").rename(tmp_path / "drafted")  # Some layouts record their folder.
        once = sum(block.size for draft in filter(None, drafts) for block in draft.blocks)
        drafts.clear()
        monkeypatch.setattr(drafting, "MOST_WORKERS", 0)
        copied = tokenmill.pack(inputs, tmp_path / "out", **OPTIONS | options).manifest
        assert not any(drafts)
        assert dataset_bytes(tmp_path / "drafted") == dataset_bytes(tmp_path / "out")
        files = [path for path in (tmp_path / "drafted").rglob("*") if path.is_file()]
        assert {path.stat().st_nlink for path in files} == {1}
        assert manifest.files == copied.files
        return once / (manifest.tokens * np.dtype(manifest.dtype).itemsize)

    return pack


@pytest.mark.parametrize("format", ["megatron", "flat", "olmo", "datatrove"])
def test_one_worker_writes_every_token_once(pack, format):
    assert pack(format=format, dedup=format != "flat") == 1


@pytest.mark.parametrize(("shard_tokens", "least"), [(100_000, 0.8), (7000, 0.05)])
def test_a_part_that_lies_in_two_shards_leaves_a_gap_in_each(pack, shard_tokens, least):
    assert least < pack(shard_tokens=shard_tokens) < 1


@pytest.mark.parametrize("compressed", [False, True])
def test_several_workers_and_many_files(pack, tmp_path, compressed):
    (folder := tmp_path / "in").mkdir()
    for number in range(70):
        lines = "".join(json.dumps({"text": text}) + "\n" for text in texts(number, number))
        if compressed:
            (folder / f"{number}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), 0))
        else:
            (folder / f"{number}.jsonl").write_text(lines)
    assert pack(folder, workers=3, shard_tokens=50_000) > 0


def test_ready_made_splits_and_records_that_are_dropped(pack, tmp_path):
    val = write_jsonl(tmp_path / "held.jsonl", texts(0)[::7])
    source = write_jsonl(tmp_path / "in.jsonl", [*texts(1), *[" " * 30] * 600, *texts(0)])
    assert pack(source, val=0, test=0, val_input=val) == 1


@pytest.mark.parametrize(
    "options",
    [{"shuffle": True}, {"near_dedup": True}, {"dedup_lines": 2}, {"format": "parquet"}],
    ids=str,
)
def test_what_cannot_be_foreseen_is_not_drafted(pack, options, monkeypatch):
    monkeypatch.setattr(Forecast, "answer", lambda *given: pytest.fail("A worker asked."))
    assert pack(**options) == 0


def test_the_driver_stops_following_too_many_documents(pack, monkeypatch):
    monkeypatch.setattr(drafting, "MOST_DOCUMENTS", 600)
    assert 0.4 < pack() < 0.6


def test_a_forecast_that_is_wrong_changes_nothing(pack, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(Forecast, "_are_new", lambda self, keys: rng.random(len(keys)) < 0.8)
    assert pack(shard_tokens=60_000) < 0.5


def test_a_file_system_without_links(tmp_path, monkeypatch):
    def refuse(source, target):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    (draft := tmp_path / "draft").write_bytes(b"")
    with Draft(str(draft), []).finished_as(str(tmp_path / "shard")) as file:
        file.write(b"ids")
    assert (tmp_path / "shard").read_bytes() == b"ids"


def test_only_the_very_same_bytes_are_passed_over(tmp_path):
    (draft := tmp_path / "draft").write_bytes(b"." * 20)
    blocks = [write_within(str(draft), start, 1, [memoryview(b"same")]) for start in (2, 6)]
    draft.write_bytes(draft.read_bytes().upper())  # So that it shows what is written again.
    with Draft(str(draft), blocks).finished_as(str(tmp_path / "shard")) as file:
        for piece in (b"<<", b"same", b"else", b">>"):
            file.write(piece)
    assert (tmp_path / "shard").read_bytes() == b"<<SAMEelse>>"


def test_a_part_that_asks_too_early_leaves_room_for_itself(tmp_path):
    def start(task, lengths, keys, ends_task=True):
        outline = Outline(np.array(lengths), np.zeros(len(keys), np.uint8), np.uint64(keys))
        places = forecast.answer(Question(task, outline, ends_task))
        return places and (places.starts["train"][1], places.is_kept.tolist())

    forecast = Forecast(SimpleNamespace(format="megatron", settings=Settings()), str(tmp_path))
    assert start(1, [10, 20], [1, 2]) is None
    assert start(0, [3, 3, 20], [7, 7, 2], ends_task=False) == (0, [True, False, True])
    assert start(2, [100], [3]) is None
    assert forecast.answer(Question(0, None, ends_task=True)) is None
    assert start(3, [10, 5], [1, 4]) == (3 + 20 + 10 + 100, [False, True])


def run(what, source, out):
    flags = ("-t", "bytes", "--dedup", "--val", 0.1, "--shard-tokens", 200_000, "--json")
    arguments = interrupted(what, "pack", source, "-o", out, *flags, "--workers", 1)
    return subprocess.run(arguments, capture_output=True, text=True, timeout=120)


def resumed_share(source, tmp_path):
    done = run("none", source, tmp_path / "out")
    assert done.returncode == 0, done.stderr
    run("none", source, tmp_path / "fresh")
    assert dataset_bytes(tmp_path / "out") == dataset_bytes(tmp_path / "fresh")
    return json.loads(done.stdout)["resumed_bytes"] / sum(
        f.stat().st_size for f in source.iterdir()
    )


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    write_jsonl(tmp_path / "in/a.jsonl", ["twin 1", *texts(0)])
    write_jsonl(tmp_path / "in/b.jsonl", ["twin 1", "twin 2", *texts(1)])
    return tmp_path / "in"


@pytest.mark.parametrize("stage", ["Encoding", "Writing shards"])
def test_a_killed_run_resumes_from_its_drafts(stage, source, tmp_path):
    assert run(f"kill:{stage}", source, tmp_path / "out").returncode == -9
    share = resumed_share(source, tmp_path)
    assert 0 < share < 1 if stage == "Encoding" else share == 1


@pytest.mark.parametrize("damage", ["flipped", "cut", "removed"])
def test_a_damaged_draft_costs_only_the_parts_in_it(damage, source, tmp_path):
    run("kill:Writing shards", source, tmp_path / "out")
    [draft] = tmp_path.glob("out/.tokenmill/parts/*/drafts-*/train-1")
    data = bytearray(draft.read_bytes())
    data[len(data) // 2] ^= 1
    draft.write_bytes(data if damage == "flipped" else data[:100_000])
    if damage == "removed":
        draft.unlink()
    assert 0.5 < resumed_share(source, tmp_path) < 1


def test_an_edit_that_swaps_which_copy_survives(source, tmp_path):
    """The two are of one length, so every part of the second file is where it was."""
    run("kill:Writing shards", source, tmp_path / "out")
    first = source / "a.jsonl"
    first.write_bytes(first.read_bytes().replace(b"twin 1", b"twin 2"))
    assert 0.3 < resumed_share(source, tmp_path) < 0.7


def test_an_unfinished_run_that_was_moved_reads_nothing_from_its_old_place(source, tmp_path):
    run("kill:Writing shards", source, tmp_path / "before")
    shutil.copytree(tmp_path / "before", tmp_path / "out")
    assert resumed_share(source, tmp_path) == 0
