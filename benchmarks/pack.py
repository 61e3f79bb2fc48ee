"""`pack` on text: beside its peers, on short documents, and in memory."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import tokenmill
from benchmarks.harness import ROOT, TOKENMILL, Bench, Command, Row, usage

FLAGS = ["--dedup", "--val", "0.01", "--test", "0.01"]
DATATROVE_PYTHON = ROOT / ".venvs/bench-datatrove/bin/python"
SLOW_PEER_SHARE = 4


def run(bench: Bench) -> Iterator[Row]:
    gpt2 = bench.made("gpt2.json", _save_gpt2)
    megabytes = _megabytes(bench.files)
    sentences = bench.made("sentences.jsonl", lambda to: _save_sentences(bench, to))
    times = bench.medians(
        {
            "tokenmill": _pack(bench, gpt2, bench.files),
            "gigatoken": _peer(bench, "gigatoken", gpt2, bench.files),
            "sentences": _pack(bench, gpt2, [sentences]),
        }
    )
    ours, ratio = times["tokenmill"], times["tokenmill"] / times["gigatoken"]
    yield Row(f"GPT-2, {megabytes:.0f} MB", f"{ours:.2f} s, {megabytes / ours:.0f} MB/s")
    figure = f"{times['gigatoken']:.2f} s; tokenmill takes {ratio:.2f} of that"
    yield Row("gigatoken alone", figure, "at most 0.8", ratio <= 0.8)
    yield from _engine_share(bench, ours)
    yield from _slow_peers(bench, gpt2, megabytes / ours)
    with sentences.open("rb") as file:
        count = sum(1 for _ in file)
    share = ours / times["sentences"]
    figure = f"{times['sentences']:.2f} s, {share:.2f} of the speed"
    yield Row(f"The same text as {count:,} sentences", figure, "at least 0.5", share >= 0.5)
    yield from _memory(bench, gpt2)
    took = bench.medians({"help": [*TOKENMILL, "--help"]})["help"]
    yield Row("`tokenmill --help`", f"{took:.2f} s", "0.3 s", took <= 0.3)


def _pack(bench: Bench, tokenizer: Path, inputs: list[Path]) -> Command:
    return [*TOKENMILL, "pack", *inputs, "-o", bench.out, "-t", tokenizer, *FLAGS]


def _peer(bench: Bench, name: str, tokenizer: Path, files: list[Path]) -> Command:
    python = DATATROVE_PYTHON if name == "datatrove" else sys.executable
    return [python, "-P", ROOT / "benchmarks/peers.py", name, tokenizer, bench.out, *files]


def _megabytes(files: list[Path]) -> float:
    return sum(path.stat().st_size for path in files) / 1e6


def _engine_share(bench: Bench, ours: float) -> Iterator[Row]:
    """Time the engine's own calls in one process per core, each on its share of the files."""
    cores = len(os.sched_getaffinity(0))
    command = [sys.executable, "-m", "benchmarks.engine_alone", bench.work / "gpt2.json"]
    running = [
        subprocess.Popen([*command, *bench.files[n::cores]], stdout=subprocess.PIPE, cwd=ROOT)
        for n in range(cores)
    ]
    loads, encodes = zip(*(map(float, p.communicate()[0].split()) for p in running), strict=True)
    load, encode = min(loads), sum(encodes) / cores
    figure = f"{load:.2f} s to load and {encode:.2f} s to encode, {(load + encode) / ours:.0%}"
    yield Row("The engine's own part of our time", figure)


def _slow_peers(bench: Bench, gpt2: Path, our_speed: float) -> Iterator[Row]:
    def save(folder: Path) -> None:
        folder.mkdir()
        files = [(folder / f"{n}.jsonl").open("w") for n in range(len(os.sched_getaffinity(0)))]
        for number, record in enumerate(islice(bench.records(), 0, None, SLOW_PEER_SHARE)):
            files[number % len(files)].write(json.dumps(record, ensure_ascii=False) + "\n")
        for file in files:
            file.close()

    part = sorted(bench.made("part", save).iterdir())
    empty = bench.made("one-record", _save_one_record)
    peers = {"datatrove": ("datatrove", 20), "datasets": ("`datasets.map` with tiktoken", 10)}
    for name, (label, target) in peers.items():
        commands = {
            name: _peer(bench, name, gpt2, part),
            "start-up": _peer(bench, name, gpt2, [empty / "0.jsonl"]),
        }
        times = bench.medians(commands, runs=1)
        # A part would overstate a peer's start-up, so that is counted once for the whole corpus.
        scale = _megabytes(bench.files) / _megabytes(part)
        speed = _megabytes(bench.files) / (
            times["start-up"] + (times[name] - times["start-up"]) * scale
        )
        figure = f"{speed:.1f} MB/s; tokenmill is {our_speed / speed:.1f}x"
        yield Row(label, figure, f"at least {target}x", our_speed / speed >= target)


def _memory(bench: Bench, gpt2: Path) -> Iterator[Row]:
    def save(folder: Path) -> None:
        folder.mkdir()
        for copy in range(10):
            for path in bench.files:
                # Each copy's texts begin differently, so that dedup keeps them all.
                data = re.sub(rb'"text": ?"', b'"text": "%d ' % copy, path.read_bytes())
                (folder / f"{copy}-{path.name}").write_bytes(data)

    larger = bench.made("ten-times", save)
    for label, inputs in (
        ("Memory, two workers", bench.files),
        ("On ten times the input", [larger]),
    ):
        shutil.rmtree(bench.out, ignore_errors=True)
        used = usage([*_pack(bench, gpt2, inputs), "--workers", "2"], bench.work)
        figure = f"{used.total_mb:.0f} MB in all; the largest process has {used.largest_mb:.0f} MB"
        yield Row(label, figure, "at most 500 MB", used.total_mb <= 500)
    stored = _megabytes(list(bench.out.rglob("*")))
    yield Row("The disk that this needs", f"{used.disk_mb:,.0f} MB, for {stored:,.0f} MB stored")
    shutil.rmtree(larger)


def _save_gpt2(path: Path) -> None:
    path.write_bytes(tokenmill.load_tokenizer("gpt2").files["tokenizer.json"])


def _save_one_record(folder: Path) -> None:
    folder.mkdir()
    (folder / "0.jsonl").write_text('{"text": "one"}\n')


def _save_sentences(bench: Bench, path: Path) -> None:
    boundary = re.compile(r"(?<=[.!?。])\s+|\n\n")
    with path.open("w") as file:
        for record in bench.records():
            texts = filter(None, boundary.split(record["text"]))
            file.writelines(f'{{"text": {json.dumps(t, ensure_ascii=False)}}}\n' for t in texts)
