"""`pack` with each kind of vocabulary, beside the fastest tokenizer that loads the same file."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path

import tokenmill
from benchmarks.harness import ROOT, TOKENMILL, Bench, Command, Row, seconds, usage

FLAGS = ["--dedup", "--val", "0.01", "--test", "0.01"]
FROM_PYTHON = (
    "import sys, tokenmill; tokenizer, out, *files = sys.argv[1:]; "
    "tokenmill.pack(files, out, tokenizer=tokenizer, dedup=True, val=0.01, test=0.01, workers=2)"
)
# The most that `pack` may take, as a share of gigatoken's time.
BESIDE_GIGATOKEN = {
    "GPT-2": 0.8,
    "Llama 3": 1.0,
    "Llama 4": 1.0,
    "Mistral": 1.0,
    "Mistral .model": 1.0,
}
# How many times as fast as `tokenizers` it must be, where gigatoken cannot load the file.
BESIDE_TOKENIZERS = {"SmolLM2": 8, "XLM-R": 4, "BERT": 2}
HUB_IDS = {
    "GPT-2": "gpt2",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "XLM-R": "FacebookAI/xlm-roberta-base",
    "BERT": "google-bert/bert-base-uncased",
}


def run(bench: Bench) -> Iterator[Row]:
    one = [bench.made("one.jsonl", lambda to: to.write_text('{"text": "one"}\n'))]
    for name in (*BESIDE_GIGATOKEN, *BESIDE_TOKENIZERS):
        file = vocabulary(bench, name)
        ours = _pack(bench, file, bench.files)
        yield _first_run(bench, name, ours)
        if name in BESIDE_GIGATOKEN:
            theirs = _peer(bench, "gigatoken", file, bench.files)
            yield _share(bench, name, ours, theirs, BESIDE_GIGATOKEN[name])
        else:
            yield _speed_up(bench, name, ours, file, one)
        if name == "Llama 3":
            theirs = _peer(bench, "gigatoken", file, one)
            yield _share(bench, f"{name}, one record", _pack(bench, file, one), theirs, 1.3)
            script = [sys.executable, "-c", FROM_PYTHON, file, bench.out, *bench.files]
            yield _memory(bench, f"{name} from Python", script, 700)
        yield _memory(bench, name, [*ours, "--workers", "2"], 500 if name == "GPT-2" else 700)


def vocabulary(bench: Bench, name: str) -> Path:
    """Return one file. The gated vocabularies come from their makers' packages."""
    llama = _packaged("llama-models", f"llama_models/llama{name[-1]}/tokenizer.model")
    mistral = _packaged("mistral-common", "mistral_common/data/tokenizer.model.v1")
    makers: dict[str, Callable[[Path], object]] = {
        "Llama 3": lambda to: to.write_bytes(tokenmill.load_tokenizer(llama).as_json()),
        "Llama 4": lambda to: to.write_bytes(tokenmill.load_tokenizer(llama).as_json()),
        "Mistral": lambda to: _save_as_transformers_does(mistral, to),
        "Mistral .model": lambda to: shutil.copy(mistral, to),
    }
    make = makers.get(name) or (
        lambda to: to.write_bytes(tokenmill.load_tokenizer(HUB_IDS[name]).files["tokenizer.json"])
    )
    return bench.made(name.replace(" ", "") + ("" if "." in name else ".json"), make)


def _first_run(bench: Bench, name: str, command: Command) -> Row:
    """It fills the cache of tables, unless an earlier benchmark has."""
    shutil.rmtree(bench.out, ignore_errors=True)
    took = seconds(command)
    engine = json.loads((bench.out / "manifest.json").read_bytes())["engine"]["name"]
    return Row(f"{name}, first run", f"{took:.2f} s, on the engine {engine}")


def _share(bench: Bench, what: str, ours: Command, theirs: Command, most: float) -> Row:
    times = bench.medians({"tokenmill": ours, "gigatoken": theirs})
    share = times["tokenmill"] / times["gigatoken"]
    figure = "{tokenmill:.2f} s against gigatoken's {gigatoken:.2f} s".format(**times)
    return Row(what, f"{figure}, {share:.2f}", f"at most {most}", share <= most)


def _speed_up(bench: Bench, name: str, ours: Command, file: Path, one: list[Path]) -> Row:
    """`tokenizers` would take minutes, so it gets one file, and its start-up is counted once."""
    took = bench.medians({"tokenmill": ours})["tokenmill"]
    parts = {"one file": bench.files[:1], "start-up": one}
    times = bench.medians(
        {n: _peer(bench, "tokenizers", file, f) for n, f in parts.items()}, runs=1
    )
    scale = sum(map(os.path.getsize, bench.files)) / os.path.getsize(bench.files[0])
    theirs = times["start-up"] + (times["one file"] - times["start-up"]) * scale
    figure = f"{took:.2f} s against {theirs:.0f} s for `tokenizers`, {theirs / took:.1f}x"
    least = BESIDE_TOKENIZERS[name]
    return Row(name, figure, f"at least {least}x", theirs / took >= least)


def _memory(bench: Bench, what: str, command: Command, most: int) -> Row:
    shutil.rmtree(bench.out, ignore_errors=True)
    used = usage(command)
    figure = f"{used.total_mb:.0f} MB, in a run of {used.seconds:.1f} s"
    return Row(
        f"{what}, memory with two workers", figure, f"at most {most} MB", used.total_mb <= most
    )


def _pack(bench: Bench, tokenizer: Path, inputs: list[Path]) -> Command:
    return [*TOKENMILL, "pack", *inputs, "-o", bench.out, "-t", tokenizer, *FLAGS, *_eos(tokenizer)]


def _eos(tokenizer: Path) -> list[str]:
    """Without its configs, SmolLM2's file leaves a choice."""
    return ["--eos-token", "<|endoftext|>"] if tokenizer.stem == "SmolLM2" else []


def _peer(bench: Bench, name: str, tokenizer: Path, files: list[Path]) -> Command:
    return [sys.executable, "-P", ROOT / "benchmarks/peers.py", name, tokenizer, bench.out, *files]


def _packaged(distribution: str, name: str) -> Path:
    return Path(metadata.distribution(distribution).locate_file(name))


def _save_as_transformers_does(model: Path, path: Path) -> None:
    from transformers import LlamaTokenizer

    (folder := path.with_suffix("")).mkdir()
    shutil.copy(model, folder / "tokenizer.model")
    LlamaTokenizer.from_pretrained(folder).backend_tokenizer.save(str(path))
