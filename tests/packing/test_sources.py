"""`[[sources]]`, `texts=`, `tokenmill.read`, and a dataset as an input."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tokenmill
from tests.support import byte_texts, dataset_bytes, real_tokenizer, write_jsonl
from tokenmill.recipe.command_line import command_for

RECIPE = """
tokenizer = "bytes"
dedup = true
keep = ["score>0"]

[[sources]]
inputs = "wiki.jsonl"
text_field = "body"
category = "wiki"
license = "CC BY-SA 4.0"
min_chars = 4

[[sources]]
inputs = "web.jsonl"
keep = ["score<9"]
"""


@pytest.fixture
def recipe(tmp_path):
    write_jsonl(
        tmp_path / "wiki.jsonl", [{"body": t, "score": 9} for t in ("Shared.", "No", "Wiki.")]
    )
    web = zip(("Shared.", "Hi", "Low.", "High.", "Web."), (1, 1, 0, 9, 1), strict=True)
    write_jsonl(tmp_path / "web.jsonl", [{"text": text, "score": score} for text, score in web])
    (tmp_path / "recipe.toml").write_text(RECIPE)
    return tmp_path / "recipe.toml"


def test_each_source_has_its_own_fields_filters_and_counts(recipe, tmp_path, cli):
    printed = cli("pack", "--config", recipe, "-o", tmp_path / "out").out
    assert "wiki (CC BY-SA 4.0): 2 documents, 16 tokens; dropped 1 too_short" in printed
    data = tokenmill.open(tmp_path / "out")
    assert byte_texts(data["train"]) == ["Shared.", "Wiki.", "Hi", "Web."]
    assert [document.source.category for document in data["train"]][:2] == ["wiki", "wiki"]
    assert data.info()["sources"][1]["dropped"] == {"duplicate": 1, "filtered": 2}
    funnel = [(row["step"], row["documents"]) for row in data.info()["funnel"]]
    assert funnel == [("read", 8), ("length", 7), ("keep", 5), ("dedup", 4)]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("min_chars = 4", "min_chars = 3", "the source wiki changed"),
        ("4.0", "3.0", 'the licence of "wiki" changed'),
        ("min_chars = 4", "val = 0.1", "Source 1: val holds for a whole run"),
    ],
)
def test_a_change_to_a_source_is_noticed(old, new, said, recipe, tmp_path, cli):
    assert cli("pack", "--config", recipe, "-o", tmp_path / "out").status == 0
    recipe.write_text(RECIPE.replace(old, new))
    done = cli("pack", "--config", recipe, "-o", tmp_path / "out")
    assert done.status and said in done.err


def test_the_recorded_command_makes_the_same_dataset(recipe, tmp_path):
    data = tokenmill.pack(config=recipe, output=tmp_path / "a", val=0.3, on_error="skip")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    (tmp_path / "elsewhere").mkdir()
    line = command_for(data.manifest, "../b")
    subprocess.run(line, shell=True, check=True, cwd=tmp_path / "elsewhere", env={"PATH": path})
    assert dataset_bytes(tmp_path / "a") == dataset_bytes(tmp_path / "b")


def test_texts_are_never_taken_for_paths(tmp_path):
    names = [str(write_jsonl(tmp_path / "in.jsonl", ["Inside."])), "-", '{"text": "a"}']
    data = tokenmill.pack(texts=iter(names), output=tmp_path / "out", tokenizer="bytes")
    assert byte_texts(data["train"]) == names
    with pytest.raises(tokenmill.UsageError, match="texts cannot be one str"):
        tokenmill.pack(texts="One.", output=tmp_path / "other", tokenizer="bytes")


def test_read_gives_each_record_with_its_place(tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_text('{"id": 7, "body": "A b.", "n": [1]}\n\nnot JSON\n{"id": 8, "body": "C d."}\n')
    records = tokenmill.read(path, text_field="body")
    first = next(records)
    assert (first.text, first.fields["n"], first.source.id) == ("A b.", [1], "7")
    with pytest.raises(tokenmill.DataError, match=r"in\.jsonl:3"):
        next(records)
    with pytest.warns(tokenmill.TokenmillWarning, match="skipped: 1"):
        found = list(tokenmill.read(path, text_field="body", on_error="skip"))
    assert [record.source.line for record in found] == [1, 4]


def test_a_packed_dataset_is_tokenized_again_with_its_splits_and_ids(tmp_path):
    records = [{"id": f"r{n}", "category": "c", "text": f"Text {n}, café."} for n in range(30)]
    first = tokenmill.pack(records, tmp_path / "a", tokenizer=real_tokenizer("gpt2"), val=0.2)
    again = tokenmill.pack(first, tmp_path / "b", tokenizer="bytes")
    direct = tokenmill.pack(records, tmp_path / "c", tokenizer="bytes", val=0.2)
    for split in ("train", "val"):
        seen = [
            [(d.ids.tolist(), d.source.id, d.source.category) for d in x[split]]
            for x in (again, direct)
        ]
        assert seen[0] == seen[1]
    assert again.info()["notes"] == [
        f"{tmp_path}/a is a packed dataset: its tokens were decoded, less BOS and EOS."
    ]


def test_signals_stay_with_the_documents_of_a_dataset(tmp_path):
    @tokenmill.batch_step(signals=["size", tokenmill.Signal("language", kind="label")])
    def measure(batch):
        batch.signal("size", list(map(len, batch.texts)))
        batch.signal("language", ["xx"] * len(batch))

    text = tokenmill.clean(texts=["a", "One\nTwo"], output=tmp_path / "a", steps=[measure])
    data = tokenmill.pack(text, tmp_path / "b", tokenizer="bytes", split_lines=True, min_chars=2)
    assert [document.signals["size"] for document in data["train"]] == [7, 7]
    assert data.info()["splits"]["train"]["languages"] == {"xx": {"documents": 2, "tokens": 10}}


def test_a_dataset_that_lost_text_is_read_with_a_warning(tmp_path):
    tokenmill.pack(texts=["Upper Case."], output=tmp_path / "a", tokenizer=real_tokenizer("bert"))
    with pytest.warns(tokenmill.TokenmillWarning, match="did not keep the text"):
        tokenmill.clean(tmp_path / "a", tmp_path / "b")


def test_a_damaged_dataset_is_not_an_input(tmp_path):
    tokenmill.pack(texts=["Words."], output=tmp_path / "a", tokenizer="bytes")
    shard = tmp_path / "a/train-00000.bin"
    shard.write_bytes(shard.read_bytes().replace(b"W", b"X"))
    with pytest.raises(tokenmill.DataError, match=r"train-00000\.bin"):
        tokenmill.clean(tmp_path / "a", tmp_path / "b")


def test_a_list_that_moves_to_another_source_is_a_change(tmp_path):
    (tmp_path / "list.txt").write_text("a.example\n")
    pages = [{"url": f"https://{host}.example/", "text": host} for host in "ab"]
    one, two = ({"inputs": write_jsonl(tmp_path / f"{n}.jsonl", pages)} for n in (1, 2))
    blocked = {"block_urls": tmp_path / "list.txt"}
    tokenmill.clean(sources=[one | blocked, two], output=tmp_path / "out")
    with pytest.raises(tokenmill.DataError, match=r"1\.jsonl changed"):
        tokenmill.clean(sources=[one, two | blocked], output=tmp_path / "out")


def test_what_read_gives_can_be_packed(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"id": "x", "text": "One two."}])
    tokenmill.clean(tokenmill.read(source), tmp_path / "out")
    assert [record.fields for record in tokenmill.read(tmp_path / "out")] == [
        {"id": "x", "text": "One two."}
    ]


def test_a_folder_of_datasets_is_refused_with_advice_that_works(tmp_path):
    for name in "ab":
        tokenmill.clean(texts=[name], output=tmp_path / "all" / name)
    with pytest.raises(tokenmill.DataError, match="only if it is named itself"):
        list(tokenmill.read(tmp_path / "all"))
    assert [record.text for record in tokenmill.read(f"{tmp_path}/all/*")] == ["a", "b"]


def test_datasets_are_found_however_they_are_named(tmp_path):
    made = [tokenmill.clean(texts=[name], output=tmp_path / name) for name in "ab"]
    folders = [str(tmp_path / name) for name in "ab"]
    globs = [f"{tmp_path}/{pattern}" for pattern in ("?", "[ab]", "**")]
    for inputs in (*globs, set(folders), tmp_path.iterdir(), [made[0], folders[1]]):
        assert [record.text for record in tokenmill.read(inputs)] == ["a", "b"]


def test_a_glob_passes_over_the_output_and_datasets_among_other_files(tmp_path):
    tokenmill.clean(texts=["Cleaned."], output=tmp_path / "in/old")
    for _ in range(2):
        data = tokenmill.pack(f"{tmp_path}/in/*", tmp_path / "in/out", tokenizer="bytes")
        assert byte_texts(data["train"]) == ["Cleaned."]
    write_jsonl(tmp_path / "in/a.jsonl", ["Loose."])
    data = tokenmill.pack(f"{tmp_path}/in/*", tmp_path / "other", tokenizer="bytes")
    assert byte_texts(data["train"]) == ["Loose."]
    assert data.manifest.passed_over == [f"{tmp_path}/in/old/", f"{tmp_path}/in/out/"]


def test_a_dataset_keeps_its_splits_and_is_never_its_own_output(tmp_path):
    texts = [f"Text {number}." for number in range(40)]
    first = tokenmill.clean(texts=texts, output=tmp_path / "a", val=0.3)
    with pytest.raises(tokenmill.UsageError, match="split of its own"):
        tokenmill.clean(first, tmp_path / "b", val=0.1)
    with pytest.raises(tokenmill.UsageError, match="both input and output"):
        tokenmill.clean(first, tmp_path / "a")
    data = tokenmill.clean(texts=["New."], output=tmp_path / "b", val_input=tmp_path / "a")
    assert (len(data["train"]), len(data["val"])) == (1, len(first["val"]))


def test_a_text_in_a_list_is_never_looked_up_as_a_dataset(tmp_path):
    tokenmill.clean(texts=["Another."], output=tmp_path / "set")
    texts = ["unknown://place is no place.", f"{tmp_path}/s*", *["A text."] * 20]
    assert [record.text for record in tokenmill.read(texts)] == texts


def test_a_licence_may_be_spelled_either_way(tmp_path):
    data = tokenmill.clean(sources=[{"texts": ["One."], "licence": "CC0"}], output=tmp_path)
    assert data.info()["sources"][0]["license"] == "CC0"
