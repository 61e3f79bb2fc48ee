"""`check`, `search` and `show` on the packed corpus, beside decoding it with `tokenizers`."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import TOKENMILL, Bench, Row, usage

QUERIES = {"a phrase": "interrupt handler", "a common word": " the"}
# Decoding everything would take minutes, so the peer's rate comes from so many tokens.
PEER_TOKENS = 20_000_000
TIMES = 10
BATCH = 256


def run(bench: Bench) -> Iterator[Row]:
    import tokenmill

    packed = bench.packed()
    dataset = tokenmill.open(packed)
    tokens = dataset.manifest.tokens
    commands = {"check": [*TOKENMILL, "check", packed, "--strict"]}
    commands |= {name: [*TOKENMILL, "search", packed, text] for name, text in QUERIES.items()}
    rates = {name: tokens / took for name, took in bench.medians(commands).items()}
    peer = json.loads(usage([sys.executable, "-m", __name__, packed]).output)
    yield Row("Decoding with `tokenizers`, start-up not counted", f"{peer / 1e6:.1f}M tokens/s")
    for name, rate in rates.items():
        what, target = ("`check`", 100) if name == "check" else (f"`search` for {name}", 50)
        yield Row(what, f"{rate / 1e6:.0f}M tokens/s", f"{target}M", rate >= target * 1e6)
        yield Row(f"{what} against decoding", f"{rate / peer:.0f}x", "10x", rate >= 10 * peer)

    large = bench.made("packed-large", lambda folder: _enlarge(packed, folder))
    last = len(dataset["train"]) * TIMES - 1
    quick = {
        "`show` of the last document": [*TOKENMILL, "show", large, str(last)],
        "`info`": [*TOKENMILL, "info", large],
    }
    show, info = bench.medians(quick, runs=min(3, bench.runs)).values()
    yield Row(f"`show` of the last document, at {TIMES}x", f"{show:.2f} s", "1 s", show < 1)
    yield Row(f"`info`, at {TIMES}x", f"{info:.2f} s")
    for command, *rest in (["check"], ["search", QUERIES["a common word"]]):
        small, big = (usage([*TOKENMILL, command, path, *rest]) for path in (packed, large))
        yield Row(
            f"Memory of `{command}`, at 1x and {TIMES}x",
            f"{small.total_mb:.0f} MB, {big.total_mb:.0f} MB",
            "within 25%",
            big.total_mb <= 1.25 * small.total_mb,
        )
    shutil.rmtree(large)


def _enlarge(packed: Path, folder: Path) -> None:
    """List each training shard several times, as links. `check` then finds 90% duplicates."""
    shutil.copytree(packed, folder, copy_function=lambda old, new: Path(new).hardlink_to(old))
    path = folder / "manifest.json"
    manifest = json.loads(path.read_bytes())
    train, files = manifest["splits"]["train"], manifest["files"]
    for shard in list(train["shards"]):
        for copy in range(1, TIMES):
            names = [f"copy-{copy}-{name}" for name in shard["files"]]
            for old, new in zip(shard["files"], names, strict=True):
                (folder / new).hardlink_to(folder / old)
                files[new] = files[old]
            train["shards"].append(shard | {"files": names})
    train["documents"] *= TIMES
    train["tokens"] *= TIMES
    path.unlink()
    path.write_text(json.dumps(manifest))


def _decoding_rate(packed: Path) -> float:
    """What a script would do: map the file, and decode batches of documents on all cores."""
    import time

    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(packed / "tokenizer" / "tokenizer.json"))
    ids = np.memmap(packed / "train-00000.bin", np.uint16, "r")[:PEER_TOKENS]
    began = time.perf_counter()
    documents = np.split(ids, np.flatnonzero(ids == tokenizer.token_to_id("<|endoftext|>")) + 1)
    for start in range(0, len(documents), BATCH):
        tokenizer.decode_batch([each.tolist() for each in documents[start : start + BATCH]])
    return len(ids) / (time.perf_counter() - began)


if __name__ == "__main__":
    print(_decoding_rate(Path(sys.argv[1])))
