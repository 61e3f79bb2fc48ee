"""However a run ends, the same command finishes it, with the same bytes."""

import json
import os
import re
import resource
import shlex
import shutil
import subprocess
import time

import psutil
import pytest

import tokenmill
from tests.support import dataset_bytes, interrupted, write_corpus, write_jsonl

FLAGS = ("-t", "bytes", "--dedup", "--val", 0.1, "--shuffle", "--shard-tokens", 100_000, "--json")
STAGES = [
    "Encoding",
    "Finding duplicates",
    "Listing what was dropped",
    "Shuffling",
    "Writing shards",
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def expected(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("expected")
    assert pack("none", corpus, out, "--workers", 1).returncode == 0
    return dataset_bytes(out)


def pack(what, corpus, out, *flags, **options):
    arguments = interrupted(what, "pack", corpus, "-o", out, *FLAGS, "--workers", 2, *flags)
    return subprocess.run(arguments, capture_output=True, text=True, timeout=120, **options)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_workers_end(stopped):
    pids = list(map(int, re.search("workers(.*)", stopped.stderr)[1].split()))
    deadline = time.monotonic() + 20
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert len(pids) == 2
    assert not any(map(is_running, pids))


def assert_resumes(corpus, out, expected, *flags):
    done = pack("none", corpus, out, "--workers", 3, *flags)
    assert done.returncode == 0, done.stderr
    assert dataset_bytes(out) == expected
    assert not (out / ".tokenmill").exists()
    return json.loads(done.stdout)


@pytest.mark.parametrize("stage", STAGES)
def test_kill_in_every_stage(stage, corpus, expected, tmp_path):
    stopped = pack(f"kill:{stage}", corpus, tmp_path)
    assert stopped.returncode == -9
    assert_workers_end(stopped)
    with pytest.raises(tokenmill.DataError, match="unfinished"):
        tokenmill.open(tmp_path)
    result = assert_resumes(corpus, tmp_path, expected)
    total = sum(path.stat().st_size for path in corpus.iterdir())
    if stage == "Encoding":
        assert 0 < result["resumed_bytes"] < (corpus / "a.jsonl").stat().st_size
    else:
        assert result["resumed_bytes"] == total


@pytest.mark.parametrize("move", ["first", "last"])
def test_kill_while_a_rebuild_is_published(move, corpus, expected, tmp_path):
    tokenmill.pack(
        write_jsonl(tmp_path / "old.jsonl", ["old"]),
        tmp_path / "out",
        tokenizer="bytes",
        format="flat",
    )
    number = 1 if move == "first" else len(expected) + 1
    assert pack(f"kill:move-{number}", corpus, tmp_path / "out", "--rebuild").returncode == -9
    with pytest.raises(tokenmill.DataError, match="unfinished"):
        tokenmill.open(tmp_path / "out")
    assert assert_resumes(corpus, tmp_path / "out", expected)["up_to_date"]


@pytest.mark.parametrize(
    ("action", "status", "message"),
    [("ctrl-c", 130, "Interrupted"), ("kill-worker", 1, "A worker process was killed by signal 9")],
)
def test_other_endings(action, status, message, corpus, expected, tmp_path):
    stopped = pack(f"{action}:Encoding", corpus, tmp_path)
    assert stopped.returncode == status
    assert message in stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert_workers_end(stopped)
    assert assert_resumes(corpus, tmp_path, expected)["resumed_bytes"]


@pytest.mark.parametrize("limit", [20_000, 150_000])
def test_writes_that_fail_as_on_a_full_disk(limit, corpus, expected, tmp_path):
    def restrict():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    stopped = pack("none", corpus, tmp_path, preexec_fn=restrict)
    assert stopped.returncode == 1
    assert "Make room" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert_resumes(corpus, tmp_path, expected)


def test_damaged_scratch_files_are_made_again(corpus, expected, tmp_path):
    pack("kill:Writing shards", corpus, tmp_path)
    first, second, *_ = sorted(tmp_path.glob(".tokenmill/parts/*/0*"))
    os.truncate(first, 100)
    data = bytearray(second.read_bytes())
    data[len(data) // 2] ^= 1
    second.write_bytes(data)
    assert_resumes(corpus, tmp_path, expected)


def test_an_interrupted_run_is_not_given_up_for_other_settings(corpus, tmp_path):
    pack("kill:Encoding", corpus, tmp_path)
    refused = pack("none", corpus, tmp_path, "--no-eos")
    assert refused.returncode == 1
    assert "--eos changed from true to false" in refused.stderr
    assert (
        json.loads(pack("none", corpus, tmp_path, "--no-eos", "--rebuild").stdout)["resumed_bytes"]
        == 0
    )


def test_an_input_edited_between_attempts_is_read_again(tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    pack("kill:Shuffling", corpus, tmp_path / "out")
    (corpus / "a.jsonl").write_bytes((corpus / "a.jsonl").read_bytes().replace(b"1", b"2"))
    pack("none", corpus, tmp_path / "fresh")
    assert_resumes(corpus, tmp_path / "out", dataset_bytes(tmp_path / "fresh"))


def test_adding_skip_after_a_bad_record_resumes(tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    lines = (corpus / "a.jsonl").read_text().split("\n")
    lines[4321] = '{"text": null}'
    (corpus / "a.jsonl").write_text("\n".join(lines))
    assert 'a.jsonl:4322: the field "text" is null' in pack("none", corpus, tmp_path / "out").stderr
    pack("none", corpus, tmp_path / "fresh", "--on-error", "skip")
    expected = dataset_bytes(tmp_path / "fresh")
    result = assert_resumes(corpus, tmp_path / "out", expected, "--on-error", "skip")
    assert result["dropped"]["invalid"] == 1
    assert result["resumed_bytes"] > 200_000


def test_a_disk_that_really_fills(corpus, expected, tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs Linux mount namespaces")
    (tmp_path / "disk").mkdir()
    run = shlex.join(map(str, interrupted("none", "pack", corpus, "-o", "disk/out", *FLAGS)))
    script = (
        f"mount -t tmpfs -o size=1m none disk; {run}; "
        f"mount -o remount,size=64m disk; {run} && cp -r disk/out copy"
    )
    done = subprocess.run(
        [*private, "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert "Warning: This run looks set to need" in done.stderr
    assert "No space left on device.\nMake room" in done.stderr
    assert json.loads(done.stdout)["resumed_bytes"] > 0
    assert dataset_bytes(tmp_path / "copy") == expected
