"""What cleaning costs: over plain packing, and against a loop of plain Python."""

import json
import os
import random
import sys
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from benchmarks.harness import ROOT, TOKENMILL, Bench, Row

RECIPE = ROOT / "examples" / "kashmiri-bytes.toml"
MAX_OVERHEAD = 0.25
MIN_SPEEDUP = 5
MAX_KASHMIRI_BYTES = 100_000_000

LETTERS = "نیاہرومکتسھلزدبچپٹگٲفشجقخآۍعطحڈئصژےڑۄك"
MARKS = "\u0655\u0650\u064f\u065b\u0654\u064e\u065a\u0656\u0657"


def run(bench: Bench) -> Iterator[Row]:
    yield _overhead(bench)
    yield _kashmiri(bench)


def _overhead(bench: Bench) -> Row:
    plain = [*TOKENMILL, "pack", *bench.files, "-o", bench.out, "-t", "gpt2"]
    # The limits are loose, since what is dropped is not tokenized and would flatter the filters.
    lengths = ["--min-chars", "20", "--max-chars", "1000000"]
    script = ["--script", "Latin", "--min-script-ratio", "0"]
    times = bench.medians(
        {"plain": plain, "clean": [*plain, "--normalize", "nfc", *lengths, *script]}
    )
    extra = times["clean"] / times["plain"] - 1
    return Row(
        "NFC, length and script filters, over plain packing",
        f"{extra:+.0%} ({times['clean']:.1f} s against {times['plain']:.1f} s)",
        f"at most +{MAX_OVERHEAD:.0%}",
        extra <= MAX_OVERHEAD,
    )


def _kashmiri(bench: Bench) -> Row:
    size = min(MAX_KASHMIRI_BYTES, sum(path.stat().st_size for path in bench.files))
    origin, words = _kashmiri_words()
    corpus = bench.made("kashmiri.jsonl", lambda path: _write_corpus(path, words, size))
    loop = [sys.executable, "-m", "benchmarks.plain_kashmiri", corpus, bench.work / "loop"]
    ours = [*TOKENMILL, "pack", corpus, "-o", bench.out, "--config", RECIPE]
    # The loop is slow and steady, so it runs once.
    times = bench.medians({"plain loop": loop}, 1) | bench.medians({"tokenmill": ours})
    for name in ("train.bin", "val.bin", "test.bin"):
        if (bench.out / name).read_bytes() != (bench.work / "loop" / name).read_bytes():
            raise SystemExit(f"The plain loop and tokenmill wrote different {name} files.")
    speedup = times["plain loop"] / times["tokenmill"]
    return Row(
        f"The Kashmiri recipe against a plain loop, same bytes out ({size / 1e6:.0f} MB, {origin})",
        f"{speedup:.1f} times ({times['tokenmill']:.1f} s against {times['plain loop']:.1f} s)",
        f"at least {MIN_SPEEDUP} times",
        speedup >= MIN_SPEEDUP,
    )


def _kashmiri_words() -> tuple[str, list[str]]:
    folder = os.environ.get("TOKENMILL_TEST_DATA")
    if files := sorted(Path(folder).glob("flores/*/kas_Arab.*")) if folder else []:
        text = " ".join(path.read_text(encoding="utf-8") for path in files)
        return "sentences drawn from the words of FLORES-200", text.split()
    rng = random.Random(0)
    often = list(accumulate(1 / (rank + 3) for rank in range(len(LETTERS))))

    def word() -> str:
        letters = rng.choices(LETTERS, cum_weights=often, k=rng.randint(2, 7))
        return "".join(c + (rng.choice(MARKS) if rng.random() < 0.1 else "") for c in letters)

    return "generated Kashmiri-like words", [word() for _ in range(40_000)]


def _write_corpus(path: Path, words: list[str], size: int) -> None:
    """A sentence a record; one in twenty is English, and one in twenty a repeat."""
    rng = random.Random(0)
    english = "the of and to in is that for it as was with be by on not".split()  # noqa: SIM905
    recent: list[str] = []
    with path.open("wb") as file:
        while file.tell() < size:
            draw = rng.random()
            if draw < 0.05 and recent:
                text = rng.choice(recent)
            else:
                text = " ".join(rng.choices(english if draw < 0.1 else words, k=rng.randint(8, 36)))
                recent = [*recent[-20:], text]
            file.write(json.dumps({"text": text}, ensure_ascii=False).encode() + b"\n")
