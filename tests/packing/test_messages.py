"""What a run says when an option is wrong or has no effect, and what it must not pass over."""

import os
import shutil
import subprocess
import sys

import pytest

import tokenmill
from tests.support import ROOT, command, real_tokenizer, run_process, write_corpus, write_jsonl


@pytest.fixture
def pack(cli, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"text": "Some words.", "a": "b"}])
    return lambda *flags: cli("pack", source, "-o", tmp_path / "out", "-t", "bytes", *flags)


@pytest.mark.parametrize(
    "flags",
    [
        ("--preview", "--limit", "9" * 30),
        ("--preview", "--limit", "0"),
        ("--template-arg", "a=" + "[" * 100_000),
        ("--workers", "1000000"),
        ("--shard-tokens", "1_M"),
        ("--min-chars", "9" * 30),
        ("--keep", "a not in b c"),
    ],
    ids=lambda flags: flags[-2],
)
def test_a_wild_value_is_a_usage_error(flags, pack):
    assert pack(*flags).status == 2


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--seed", "1"), "--seed had no effect"),
        (("--split-seed", "1"), "--split-seed had no effect"),
        (("--text-field", "a", "--text-field", "text"), "--text-field takes one value"),
    ],
)
def test_what_is_ignored_is_said(flags, said, pack):
    done = pack(*flags)
    assert done.status == 0 and said in done.err


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("dedup\u00a0= true\n", "U+00A0 NO-BREAK SPACE"),
        ("normalize = “nfc”\n", "U+201C LEFT DOUBLE QUOTATION MARK"),
        ("dedup = true\rshuffle = true\r", "carriage return"),
        ("keep = " + "[" * 100_000, "nested too deeply"),
    ],
    ids=["space", "quotes", "CR", "brackets"],
)
def test_a_recipe_names_what_an_editor_hides(text, said, pack, tmp_path):
    (tmp_path / "recipe.toml").write_bytes(text.encode())
    done = pack("--config", tmp_path / "recipe.toml")
    assert done.status == 2 and said in done.err


def test_pieces_or_prompts_in_two_splits_are_warned_of(tmp_path):
    texts = [" ".join(f"Sentence {n} of {record}." for n in range(30)) for record in range(5)]
    options = {"texts": texts, "tokenizer": "bytes", "chunk_chars": 40, "val": 0.4}
    with pytest.warns(tokenmill.TokenmillWarning, match="pieces of 5 records.*--split-by record"):
        tokenmill.pack(output=tmp_path / "a", **options)
    assert (
        tokenmill.pack(output=tmp_path / "b", split_by="record", **options).info()["warnings"] == []
    )
    train, val = (
        write_jsonl(tmp_path / f"{answer}.jsonl", [{"prompt": "Why?", "completion": answer}])
        for answer in ("x", "y")
    )
    with pytest.warns(tokenmill.TokenmillWarning, match="the prompt of a val or test document: 1"):
        tokenmill.pack(train, tmp_path / "c", tokenizer="bytes", val_input=val, dedup=True)


def test_a_text_with_its_own_bos_and_eos_is_warned_of(tmp_path):
    options = {
        "texts": ["<s>Hello</s>"],
        "tokenizer": real_tokenizer("xlm-r"),
        "allow_special": True,
    }
    with pytest.warns(tokenmill.TokenmillWarning, match="two [BE]OS tokens") as caught:
        tokenmill.pack(output=tmp_path / "a", **options)
    assert len(caught) == 2
    data = tokenmill.pack(output=tmp_path / "b", bos=False, eos=False, **options)
    assert (data["train"][0].ids.tolist(), data.info()["warnings"]) == ([0, 35378, 2], [])


def test_parts_made_by_other_code_are_made_again(tmp_path):
    upgraded = shutil.copytree(ROOT / "src/tokenmill", tmp_path / "upgraded/tokenmill")
    with open(upgraded / "steps/length.py", "a") as file:
        file.write("IS_NEW = True\n")
    corpus = write_corpus(tmp_path / "in")
    (corpus / "z.jsonl").write_text("not JSON\n")
    line = command("pack", corpus, "-o", tmp_path / "out", "-t", "bytes", "--min-chars", 2)
    assert subprocess.run(line, capture_output=True).returncode == 1
    environment = os.environ | {"PYTHONPATH": str(upgraded.parent)}
    done = subprocess.run([*line, "--on-error", "skip"], env=environment, capture_output=True)
    assert b"tokenmill has changed; that work is redone" in done.stderr
    assert b"resumed" not in done.stdout


def test_a_finished_dataset_on_a_read_only_disk_is_up_to_date(pack, tmp_path):
    # Permissions do not hold root back, so mount it read-only in a namespace.
    if subprocess.run(["unshare", "--mount", "--map-root-user", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    assert pack().status == 0
    script = 'mount --bind -o ro "$0" "$0" && ! touch "$0/x" 2>/dev/null && exec "$@"'
    line = command("pack", tmp_path / "in.jsonl", "-o", tmp_path / "out", "-t", "bytes")
    isolated = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, tmp_path / "out"]
    done = subprocess.run([*isolated, *line], capture_output=True, text=True)
    assert (done.returncode, "up to date" in done.stderr) == (0, True)


def test_a_plain_run_loads_nothing_that_it_was_not_asked_for(tmp_path):
    heavy = "numba", "py3langid", "resiliparse", "fastwarc", "phonenumbers"
    code = f"""
import sys, tokenmill
tokenmill.pack({str(ROOT / "examples/stories.jsonl")!r}, "out", tokenizer="bytes", dedup=True)
print([name for name in {heavy} if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"[]\n"


def test_a_plain_command_imports_no_reader_of_datasets_or_of_package_metadata(tmp_path):
    arguments = "pack", ROOT / "examples/stories.jsonl", "-o", tmp_path / "out", "-t", "bytes"
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(command(*arguments), capture_output=True, text=True, env=environment)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "tokenmill.build.pipeline" in imported
    assert not imported & {"importlib.metadata", "tokenmill.dataset.opening"}


def test_help_has_its_short_flag_and_leads_with_what_most_runs_need():
    printed = run_process("pack", "-h").out
    assert printed.index("--output") < printed.index("--near-dedup") < printed.index("--encoding")
