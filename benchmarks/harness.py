"""Time whole processes side by side, and report figures against their targets."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

ROOT = Path(__file__).parent.parent
TOKENMILL = [sys.executable, "-m", "tokenmill"]
WARMED_BYTES = 4 << 30

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Bench:
    corpus: Path
    """A folder of JSON Lines files with a `text` field."""
    work: Path
    """Scratch space, which benchmarks share so that each input is made once."""
    runs: int

    @property
    def files(self) -> list[Path]:
        return sorted(self.corpus.glob("*.jsonl"))

    @property
    def out(self) -> Path:
        """A folder that `medians` removes before every run."""
        return self.work / "out"

    def records(self) -> Iterator[dict]:
        for path in self.files:
            with path.open("rb") as file:
                yield from map(json.loads, filter(bytes.strip, file))

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """Return a file or folder in the scratch space, calling `make(path)` the first time."""
        path = self.work / name
        if not path.exists():
            make(path)
        return path

    def packed(self) -> Path:
        """The corpus, packed with GPT-2."""
        options = ["-t", "gpt2", "--dedup", "--val", "0.01", "--test", "0.01"]
        return self.made(
            "packed", lambda to: seconds([*TOKENMILL, "pack", *self.files, "-o", to, *options])
        )

    def medians(self, commands: Mapping[str, Command], runs: int | None = None) -> dict[str, float]:
        """Run commands in turn, A B A B, so that a drifting machine slows them alike."""
        times: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(runs or self.runs):
            for name, command in commands.items():
                shutil.rmtree(self.out, ignore_errors=True)
                times[name].append(seconds(command))
        for name, found in times.items():
            print(f"  {name}: {' '.join(f'{each:.2f}' for each in found)} s", file=sys.stderr)
        return {name: statistics.median(found) for name, found in times.items()}


@dataclass(frozen=True)
class Row:
    what: str
    figure: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {None: "", True: "met", False: "**missed**"}[self.met]
        return f"| {self.what} | {self.figure} | {self.target} | {verdict} |"


@dataclass(frozen=True)
class Usage:
    seconds: float
    total_mb: float
    """The peak of all its processes' memory together, with a shared page counted once (PSS)."""
    largest_mb: float
    """The peak resident size of any one process."""
    driver_mb: float
    disk_mb: float
    """The most by which the disk was fuller than before."""
    output: bytes


def seconds(command: Command) -> float:
    _warm_memory()
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, cwd=ROOT)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr.decode()}")
    return time.perf_counter() - began


def usage(command: Command, writes_in: Path = ROOT) -> Usage:
    """Run a command once, sampling memory every 50 ms. Sampling slows it a little."""
    _warm_memory()
    began = time.perf_counter()
    total = largest = driver = 0
    disk = disk_before = shutil.disk_usage(writes_in).used
    with tempfile.TemporaryFile() as log, tempfile.TemporaryFile() as output:
        process = psutil.Popen(command, stdout=output, stderr=log, cwd=ROOT)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                sizes = [member.memory_full_info() for member in family]
                total = max(total, sum(size.pss for size in sizes))
                largest = max(largest, *(size.rss for size in sizes))
                driver = max(driver, sizes[0].rss)
            disk = max(disk, shutil.disk_usage(writes_in).used)
            time.sleep(0.05)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read().decode()}")
        took = time.perf_counter() - began
        output.seek(0)
        return Usage(
            took, *np.divide([total, largest, driver, disk - disk_before], 1e6), output.read()
        )


def _warm_memory() -> None:
    """Touch free memory and let it go, so that the next process finds it ready.

    A virtual machine may return idle pages to its host, and getting them back can take seconds a
    gigabyte. That would count against whichever tool uses the most memory.
    """
    np.ones(min(WARMED_BYTES, psutil.virtual_memory().free // 2), np.uint8)
