"""What Ray costs over the local pool, on the same cores: a head and two nodes on this machine."""

from collections.abc import Iterator
from pathlib import Path

import tokenmill
from benchmarks.harness import TOKENMILL, Bench, Row
from benchmarks.pack import FLAGS
from tests.cluster.lab import RAY_ADDRESS, Lab, why_not


def run(bench: Bench) -> Iterator[Row]:
    if reason := why_not(s3=False):
        yield Row("Ray", f"not run: {reason}")
        return
    files = tokenmill.load_tokenizer("gpt2").files
    gpt2 = bench.made("gpt2.json", lambda path: path.write_bytes(files["tokenizer.json"]))
    # Just large enough to start both workers, which then load the vocabulary.
    little = bench.made("little", _save_little)
    with Lab() as lab:
        lab.start_cluster()
        commands = {}
        for name, where in (("local", ["--workers", "2"]), ("ray", ["--ray", RAY_ADDRESS])):
            pack = [*TOKENMILL, "pack", "-o", bench.out, "-t", gpt2, *FLAGS, *where]
            commands[name] = lab.inside([*pack, *bench.files])
            commands[f"{name} start-up"] = lab.inside([*pack, little])
        times = bench.medians(commands)
    local, ray = (times[name] - times[f"{name} start-up"] for name in ("local", "ray"))
    figure = f"{ray:.2f} s against {local:.2f} s, {ray / local - 1:+.0%}"
    yield Row(
        "Ray against the local pool, start-up aside", figure, "at most +30%", ray <= 1.3 * local
    )
    yield Row("Start-up", f"{times['ray start-up']:.2f} s against {times['local start-up']:.2f} s")


def _save_little(folder: Path) -> None:
    """Two tasks' worth of files that are nearly all blank lines."""
    folder.mkdir()
    for number in range(2):
        (folder / f"{number}.jsonl").write_text('{"text": "one"}\n' + (" " * 9999 + "\n") * 500)
