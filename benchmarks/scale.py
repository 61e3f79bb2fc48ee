"""Many small documents in many files, with dedup and shuffle: is time linear, and memory flat?"""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import TOKENMILL, Bench, Row, seconds, usage

DOCUMENTS_PER_FILE = 2500
FILE_COUNTS = (4000, 20_000)


def run(bench: Bench) -> Iterator[Row]:
    found = []
    for files in FILE_COUNTS:
        inputs = bench.work / "many"
        _save(inputs, files)
        shutil.rmtree(bench.out, ignore_errors=True)
        flags = ["-t", "bytes", "--dedup", "--shuffle", "--val", "0.01", "--json"]
        if not found:  # The first run on a machine compiles some loops.
            seconds([*TOKENMILL, "pack", f"{inputs}/000*", "-o", bench.out, *flags])
            shutil.rmtree(bench.out)
        before = os.times()
        used = usage([*TOKENMILL, "pack", inputs, "-o", bench.out, *flags])
        user, system = np.subtract(os.times()[2:4], before[2:4]) * 1e6 / files / DOCUMENTS_PER_FILE
        found.append(used)
        figure = (
            f"{used.seconds:.1f} s; the driver has {used.driver_mb:.0f} MB, "
            f"the largest process {used.largest_mb:.0f} MB"
        )
        yield Row(f"{files * DOCUMENTS_PER_FILE:,} documents in {files:,} files", figure)
        shutil.rmtree(inputs)
        stages = json.loads(used.output)["stage_seconds"].items()
        yield Row("By stage", ", ".join(f"{name.lower()} {took:.1f} s" for name, took in stages))
        yield Row("Processor time a document", f"{user:.2f} µs, and {system:.2f} in the kernel")
    small, large = found
    scale = FILE_COUNTS[1] / FILE_COUNTS[0]
    slowdown = large.seconds / small.seconds / scale
    yield Row(
        f"Time per document at {scale:.0f}x", f"{slowdown:.2f}x", "at most 1.1", slowdown <= 1.1
    )
    growth = large.largest_mb / small.largest_mb
    yield Row(f"Largest process at {scale:.0f}x", f"{growth:.2f}x", "about 1", growth <= 1.25)
    print(
        f"  output: {sum(p.stat().st_size for p in bench.out.rglob('*')):,} bytes", file=sys.stderr
    )


def _save(folder: Path, files: int) -> None:
    """Write documents of 24 random letters; one in twenty repeats a text from all over."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    common = rng.integers(97, 123, (200_000, 24), np.uint8)
    lines = np.tile(
        np.frombuffer(b'{"text": "%s"}\n' % bytes(24), np.uint8), (DOCUMENTS_PER_FILE, 1)
    )
    for number in range(files):
        lines[:, 10:34] = rng.integers(97, 123, (DOCUMENTS_PER_FILE, 24), np.uint8)
        lines[::20, 10:34] = common[rng.integers(len(common), size=len(lines[::20]))]
        (folder / f"{number:05d}.jsonl").write_bytes(lines.tobytes())
