"""Run benchmarks and print their tables. Each module named here has `run(bench)`, yielding rows."""

import argparse
import compileall
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import ROOT, Bench

BENCHMARKS = (
    "pack",
    "engines",
    "exactness",
    "cleaning",
    "quality",
    "dedup",
    "chat",
    "reading",
    "reworking",
    "inspector",
    "train_tokenizer",
    "web",
    "cluster",
    "scale",
)
BUILT_CORPUS = ROOT / ".cache" / "corpus"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--corpus", type=Path, help="a folder of JSON Lines with a text field")
    parser.add_argument("--runs", type=int, default=5, help="runs behind each median")
    parser.add_argument("--work", type=Path, default=ROOT / ".cache", help="where to write")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if arguments.corpus is None and not (BUILT_CORPUS / "part-7.jsonl").exists():
        subprocess.run([sys.executable, "-m", "benchmarks.make_corpus", BUILT_CORPUS], check=True)
    # Installing gave the peers their bytecode. A checkout may be forbidden to write its own.
    compileall.compile_dir(ROOT / "src", quiet=1)
    arguments.work.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.work) as work:
        bench = Bench((arguments.corpus or BUILT_CORPUS).resolve(), Path(work), arguments.runs)
        if not bench.files:
            parser.error(f"{bench.corpus} holds no .jsonl file")
        for name in arguments.names or BENCHMARKS:
            print(f"\n## {name}\n\n| Measure | Figure | Target | |\n|---|---|---|---|", flush=True)
            for row in import_module(f"benchmarks.{name}").run(bench):
                print(row, flush=True)


if __name__ == "__main__":
    main()
