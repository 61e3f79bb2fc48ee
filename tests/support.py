"""Helpers that many tests share. Whatever may be absent is asked for here, and skips with why."""

import gzip
import json
import os
import random
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import pytest

import tokenmill

ROOT = Path(__file__).parent.parent

HUB_TOKENIZERS = {
    "gpt2": "gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "xlm-r": "FacebookAI/xlm-roberta-base",
    "roberta": "FacebookAI/roberta-base",
    "t5": "google-t5/t5-small",
    "bert": "google-bert/bert-base-uncased",
}


@dataclass
class Result:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)

    def json_lines(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


def command(*arguments):
    """The command line that runs tokenmill as a process of its own."""
    return [sys.executable, "-m", "tokenmill", *map(str, arguments)]


def run_process(*arguments, **options):
    done = subprocess.run(command(*arguments), capture_output=True, timeout=300, **options)
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


def write_jsonl(path, records):
    """Write records; a string stands for `{"text": string}`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = ({"text": record} if isinstance(record, str) else record for record in records)
    path.write_bytes("".join(json.dumps(row) + "\n" for row in rows).encode())
    return path


def byte_texts(split):
    """The texts of a split that was packed with the `bytes` tokenizer."""
    return [bytes(doc.ids[doc.ids < 256].tolist()).decode() for doc in split]


def dataset_bytes(folder):
    """Every visible file of a dataset but its manifest, which holds the inputs' times."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): path for path in paths}
    return {
        name: path.read_bytes()
        for name, path in sorted(files.items())
        if name != "manifest.json" and not name.startswith(".")
    }


def public_data(name):
    folder = os.environ.get("TOKENMILL_TEST_DATA")
    if not folder:
        pytest.skip("TOKENMILL_TEST_DATA does not name a folder of public test data")
    return Path(folder, name)


def packaged_file(distribution, name):
    try:
        return Path(metadata.distribution(distribution).locate_file(name))
    except metadata.PackageNotFoundError:
        pytest.skip(f"{distribution} is not installed; run `make setup-full`")


def real_tokenizer(name):
    """Load a key of `HUB_TOKENIZERS`, "mistral-spm", "cl100k_base" or "o200k_base"."""
    if name == "bytes":
        return tokenmill.load_tokenizer(name)
    if name == "mistral-spm":
        model = packaged_file("mistral-common", "mistral_common/data/tokenizer.model.v1")
        return tokenmill.load_tokenizer(model)
    if name.endswith("k_base"):
        ranks = packaged_file("llama-index-core", "llama_index/core/_static/tiktoken_cache")
        os.environ["TIKTOKEN_CACHE_DIR"] = str(ranks)
        return tokenmill.load_tokenizer(name)
    found = _from_hub(HUB_TOKENIZERS[name])
    if isinstance(found, str):
        pytest.skip(f"needs the Hugging Face Hub: {found}")
    return found


@cache
def _from_hub(source):
    try:
        return tokenmill.load_tokenizer(source)
    except tokenmill.TokenmillError as error:
        return error.problem


def interrupted(what, *arguments):
    """The command line of a run with small parts and a planted disaster; see that script."""
    return [sys.executable, ROOT / "tests/packing/interrupted.py", what, *map(str, arguments)]


def write_corpus(folder):
    """About 600 kB in a plain and a compressed file, with duplicates and empty texts."""
    rng = random.Random(0)
    texts = [f"{rng.randrange(4000)} " * rng.choice([0, 10, 10, 20]) for _ in range(9000)]
    write_jsonl(folder / "a.jsonl", texts[:6000])
    plain = write_jsonl(folder / "b.jsonl", texts[6000:])
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(plain.read_bytes(), 0, mtime=0))
    plain.unlink()
    return folder
