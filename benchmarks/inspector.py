"""Inspecting 100,000 tokens within a second, in linear time."""

import statistics
import sys
import time
from collections.abc import Iterator

import tokenmill
from benchmarks.harness import TOKENMILL, Bench, Row

TOKENS = 100_000
TARGET_SECONDS = 1.0

# What the library alone does with the text: load the tokenizer, and encode with offsets.
REFERENCE = """
import sys, tokenizers
text = open(sys.argv[2], encoding="utf-8", newline="").read()
tokenizers.Tokenizer.from_file(sys.argv[1]).encode(text).offsets
"""


def run(bench: Bench) -> Iterator[Row]:
    gpt2 = tokenmill.load_tokenizer("gpt2")
    corpus = _start_of_corpus(bench)
    text = _with_tokens(gpt2, corpus, TOKENS)
    clusters = _with_tokens(gpt2, "鬱 👩‍🚀 क्षि سلام привет " * (TOKENS // 10), TOKENS)
    times = {}
    for what, sample in (("the corpus", text), ("split characters", clusters)):
        times[what] = taken = _coloured_seconds(gpt2, sample, bench.runs)
        yield _against_target(f"Inspect and colour {TOKENS:,} tokens of {what}, loaded", taken)
    longer = _coloured_seconds(gpt2, _with_tokens(gpt2, corpus, 4 * TOKENS), bench.runs)
    growth = longer / times["the corpus"]
    yield Row("Four times the tokens", f"{growth:.1f}x the time", "linear: under 6x", growth < 6)

    file = bench.made("inspected.txt", lambda path: path.write_bytes(text.encode()))
    vocabulary = bench.made(
        "gpt2.json", lambda path: path.write_bytes(gpt2.files["tokenizer.json"])
    )
    inspect = [*TOKENMILL, "inspect", "--file", file, "-t", "gpt2"]
    whole = bench.medians(
        {
            "inspect": inspect,
            "inspect --language en": [*inspect, "--language", "en"],
            "inspect --json": [*inspect, "--json"],
            "tokenizers": [sys.executable, "-c", REFERENCE, vocabulary, file],
        }
    )
    yield _against_target("`inspect` of those tokens, whole process", whole.pop("inspect"))
    encoding = whole.pop("tokenizers")
    for name, taken in whole.items():
        yield Row(f"`{name}`, whole process", f"{taken:.2f} s")
    yield Row("`tokenizers` only encoding them, whole process", f"{encoding:.2f} s")
    compare = [*TOKENMILL, "compare", *bench.files, "-t", "gpt2", "-t", "bytes"]
    [taken] = bench.medians({"compare": compare}, runs=1).values()
    yield Row("`compare` of two tokenizers on a sample of the corpus", f"{taken:.1f} s")


def _against_target(what: str, seconds: float) -> Row:
    return Row(what, f"{seconds:.2f} s", f"under {TARGET_SECONDS:g} s", seconds < TARGET_SECONDS)


def _start_of_corpus(bench: Bench) -> str:
    texts, size = [], 0
    for record in bench.records():
        texts.append(record["text"])
        size += len(record["text"])
        if size > 20 * TOKENS:
            break
    return "\n".join(texts)


def _with_tokens(tokenizer: tokenmill.Tokenizer, text: str, tokens: int) -> str:
    ends = tokenizer.align(text).ends
    if len(ends) < tokens:
        raise SystemExit(f"The corpus is too small to give {tokens:,} tokens.")
    return text[: ends[tokens - 1]]


def _coloured_seconds(tokenizer: tokenmill.Tokenizer, text: str, runs: int) -> float:
    """As in a notebook or the web app; the first run, which loads what it needs, is left out."""
    times = []
    for _ in range(runs + 1):
        began = time.perf_counter()
        tokenmill.inspect(text, tokenizer)._repr_html_()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])
