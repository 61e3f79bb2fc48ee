"""hf: inputs through the real clients, which read their settings when they are imported."""

import gzip
import importlib.util
import json
import os
import subprocess
import sys
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.sources.hub_server import commit_of, make_server
from tests.support import ROOT

CARD = b"""---
configs:
- config_name: ks
  data_files:
  - {split: train, path: ks/a*}
  - {split: dev, path: ks/b*}
- config_name: ur
  data_files: ur/*
---
"""


def parquet(*texts):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"text": texts}), sink)
    return bytes(sink.getvalue())


MAIN = {
    "README.md": b"About",
    "data/train-00000-of-00002.parquet": parquet("one"),
    "data/train-00001-of-00002.parquet": parquet("one"),
    "data/validation-00000-of-00001.parquet": parquet("val"),
    "data/test-00000-of-00001.parquet": parquet("test"),
}
OLD = {"train.jsonl.gz": gzip.compress(b'{"text": "old"}')}
LANGUAGES = {
    "README.md": CARD,
    "ks/a.csv": b"text\nka",
    "ks/b.csv": b"text\nkb",
    "ur/a.csv": b"text\nu",
}
REPOSITORIES = {
    "acme/plain": {"main": MAIN, "refs/pr/1": OLD},
    "acme/languages": {"main": LANGUAGES},
    "acme/exam": {"main": {"test.jsonl": b'{"text": "question"}'}},
    "acme/gated": {"main": MAIN},
    "acme/empty": {"main": {"README.md": b"Soon"}},
}
PACKED = {
    "default": ("hf:acme/plain", {}, {"train": ["one", "one"]}),
    "revision": ("hf:acme/plain@refs/pr/1", {}, {"train": ["old"]}),
    "commit": (f"hf:acme/plain@{commit_of(OLD)}", {}, {"train": ["old"]}),
    "split": ("hf:acme/exam", {"hf_split": "test"}, {"train": ["question"]}),
    "config": ("hf:acme/languages", {"hf_config": "ur"}, {"train": ["u"]}),
    "ready-made": (
        "hf:acme/plain",
        {"val_input": "hf:acme/plain", "test_input": "hf:acme/languages:ks/dev"},
        {"train": ["one", "one"], "val": ["val"], "test": ["kb"]},
    ),
}
REFUSED = {
    "only-test": ("hf:acme/exam", {}, 'has no split "train" (it has: test)'),
    "no-val": ("hf:acme/plain", {"val_input": "hf:acme/exam"}, 'no split "validation"'),
    "configs": ("hf:acme/languages", {}, "several configurations (it has: ks, ur)"),
    "no-config": ("hf:acme/languages", {"hf_config": "fa"}, 'no configuration "fa" (it has: ks'),
    "no-revision": ("hf:acme/plain@v9", {}, "no such revision"),
    "no-repository": ("hf:acme/absent", {}, "is not a dataset on the Hugging Face Hub"),
    "gated": ("hf:acme/gated", {}, "is a gated dataset"),
    "empty": ("hf:acme/empty", {}, "data files"),
}
SCRIPT = """
import json, os, sys

def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        print("Refused to reach", arguments[0], file=sys.stderr, flush=True)
        os._exit(3)

sys.addaudithook(only_loopback)
import tokenmill
from tests.support import byte_texts

results = {}
for name, (address, options, _) in json.load(sys.stdin).items():
    try:
        for _ in range(1 + (name == "default")):
            data = tokenmill.pack(address, name, tokenizer="bytes", **options)
        results[name] = {
            "texts": {split: byte_texts(data[split]) for split in data.manifest.splits},
            "revisions": data.manifest.revisions,
            "file": data["train"][0].source.file,
        }
    except tokenmill.TokenmillError as error:
        results[name] = str(error)
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    if importlib.util.find_spec("datasets") is None:
        pytest.skip("datasets is not installed; run `make setup-full`")
    folder = tmp_path_factory.mktemp("hub")
    # A local folder of a repository's name must not be read in its place.
    (folder / "acme/exam").mkdir(parents=True)
    (folder / "acme/exam/train.jsonl").write_text('{"text": "local"}')
    server = make_server(REPOSITORIES)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(("HF_", "HUGGING")) and not key.lower().endswith("_proxy")
    } | {
        "PYTHONPATH": str(ROOT),
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(folder / "home"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
        # Otherwise `datasets` reports each load to a counter on the internet.
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    }
    try:
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT],
            input=json.dumps(PACKED | REFUSED),
            capture_output=True,
            text=True,
            cwd=folder,
            env=environment,
            timeout=300,
        )
    finally:
        server.shutdown()
        server.server_close()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", PACKED)
def test_the_right_files_are_packed(results, name):
    assert isinstance(results[name], dict), results[name]
    assert results[name]["texts"] == PACKED[name][2]


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause(results, name):
    assert REFUSED[name][2] in results[name]


def test_the_manifest_has_the_commit_and_the_address(results):
    assert results["default"]["revisions"] == {"hf:acme/plain": commit_of(MAIN)}
    assert results["default"]["file"] == "hf:acme/plain/data/train-00000-of-00002.parquet"
    assert results["revision"]["revisions"] == {"hf:acme/plain@refs/pr/1": commit_of(OLD)}


def test_a_missing_extra_names_its_command(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    result = cli("pack", "hf:acme/plain", "-o", tmp_path / "out", "-t", "bytes")
    assert (result.status, "pip install" in result.err, "[hub]" in result.err) == (1, True, True)


@pytest.mark.parametrize("arguments", [["hf:plain"], ["a.jsonl", "--hf-split", "test"]])
def test_wrong_usage(cli, tmp_path, arguments):
    assert cli("pack", *arguments, "-o", tmp_path / "out", "-t", "bytes").status == 2
