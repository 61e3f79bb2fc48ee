"""Comparison on a corpus."""

import csv
import gzip
import io
import math
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenmill
from tests.support import real_tokenizer, write_jsonl
from tokenmill.inspector import compare

RECORDS = [
    {"text": "Mississippi is wide", "category": "prose"},
    {"text": "привет, привет", "category": "russian"},
    {"text": " ", "category": "prose"},
    {"text": "so it is"},
]
TEXTS = [record["text"] for record in RECORDS if record["text"].strip()]


@pytest.fixture
def corpus(tmp_path):
    return write_jsonl(tmp_path / "in.jsonl", RECORDS)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """English and then Russian, so that a sample of the start alone would be far off."""
    generator = random.Random(0)
    words = {"en": ["the", "mill", "turned", "night"], "ru": ["мельница", "ночь", "река"]}
    records = [
        {"text": " ".join(generator.choices(own, k=generator.randint(5, 30))), "category": name}
        for name, own in words.items()
        for _ in range(2000)
    ]
    return write_jsonl(tmp_path_factory.mktemp("large") / "in.jsonl", records)


def test_totals_overall_and_by_category(corpus):
    gpt2 = real_tokenizer("gpt2")
    found = compare(corpus, {"gpt2": gpt2, "bytes": "bytes"})
    tokens = [len(gpt2.encode(text)) for text in TEXTS]
    row = found.rows[0]
    assert (row["documents"], row["words"]) == (3, 8)
    assert row["tokens"] == row["estimated_tokens"] == sum(tokens)
    by_category = {r["category"]: r["tokens"] for r in found.categories if r["tokenizer"] == "gpt2"}
    assert by_category == dict(zip(["prose", "russian", "(none)"], tokens, strict=True))
    assert [(w["word"], w["count"]) for w in row["fragmented_words"]] == [
        ("привет", 2),
        ("Mississippi", 1),
    ]
    assert found.rows[1]["split_share"] == 12 / len("".join(TEXTS))
    assert (found.best, found.sampled, row["round_trip_share"]) == ("gpt2", False, 1)


def test_vocabulary_use_and_renyi_efficiency(tmp_path):
    [row] = compare(write_jsonl(tmp_path / "in.jsonl", ["aaab"]), "bytes").rows
    assert row["vocabulary_use"] == 2 / 258
    expected = math.log2(0.75**2.5 + 0.25**2.5) / (1 - 2.5) / math.log2(258)
    assert row["renyi_efficiency"] == pytest.approx(expected)


def test_loss_is_counted_and_rules_a_tokenizer_out(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["今天天气很好", "fine"])
    found = compare(path, [real_tokenizer("t5"), "bytes"])
    row = found.rows[0]
    assert (row["unknown_tokens"], row["lost_characters"], row["round_trip_share"]) == (1, 6, 0.5)
    assert found.best == "bytes"


def test_any_input_that_pack_reads(tmp_path):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress("\n".join(TEXTS).encode()))
    pq.write_table(pa.table({"content": TEXTS}), tmp_path / "b.parquet")
    with (tmp_path / "c.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["n", "text"], *enumerate(TEXTS)])
    for inputs in [*sorted(tmp_path.iterdir()), ({"text": text} for text in TEXTS)]:
        assert compare(inputs, "bytes").rows[0]["tokens"] == len("".join(TEXTS).encode())


@pytest.mark.parametrize(
    ("record", "said"),
    [
        (
            {
                "messages": [
                    {"role": "user", "content": "hi"},
                    {"role": "assistant", "content": "yo"},
                ]
            },
            "hi\nyo",
        ),
        ({"instruction": "Q?", "chosen": "yes", "rejected": "no"}, "Q?\nyes\nno"),
        ({"prompt": "Q?", "completion": " yes"}, "Q? yes"),
    ],
)
def test_chats_and_pairs_count_what_is_said(tmp_path, record, said):
    [row] = compare(write_jsonl(tmp_path / "in.jsonl", [record]), "bytes").rows
    assert row["tokens"] == len(said)


@pytest.mark.parametrize("sample", [100_000, 10_000], ids=["all read", "windows read"])
def test_a_sample_estimates_the_whole(large, sample):
    gpt2 = real_tokenizer("gpt2")
    whole = compare(large, gpt2, sample=None, engine="reference")
    part = compare(large, gpt2, sample=sample)
    assert (whole.sampled, whole.rows[0]["documents"], part.sampled) == (False, 4000, True)
    assert sample <= part.rows[0]["bytes"] < sample + 1000
    for true, row in zip(whole.rows + whole.categories, part.rows + part.categories, strict=True):
        assert row["estimated_tokens"] == pytest.approx(true["tokens"], rel=0.08)
    assert compare(large, gpt2, sample=sample).rows == part.rows
    assert compare(large, gpt2, sample=sample, seed=1).rows != part.rows


@pytest.mark.parametrize("files", [1, 400])
def test_a_sample_of_compressed_files_estimates_the_whole(tmp_path, files):
    generator = random.Random(0)
    for number in range(files):
        lines = (generator.randbytes(50).hex() + "\n" for _ in range(8000 // files))
        (tmp_path / f"{number}.txt.gz").write_bytes(gzip.compress("".join(lines).encode()))
    [row] = compare(tmp_path, "bytes", sample=2000).rows
    assert row["estimated_tokens"] == pytest.approx(800_000, rel=0.05)


def test_a_stored_dataset_is_decoded_by_category(large, tmp_path):
    data = tokenmill.pack(large, tmp_path / "out", tokenizer="bytes", val=0.1)
    expected = compare(large, "bytes")
    for source in (data, tmp_path / "out"):
        found = compare(source, "bytes")
        assert [r["tokens"] for r in found.categories] == [r["tokens"] for r in expected.categories]
    part = compare(data, "bytes", sample=150_000)
    assert part.sampled
    assert part.rows[0]["estimated_tokens"] == pytest.approx(expected.rows[0]["tokens"], rel=0.02)


def test_cleaned_text_and_datasets_among_files_are_read_as_pack_reads_them(corpus, tmp_path):
    tokenmill.clean(corpus, tmp_path / "text")
    tokenmill.pack(corpus, tmp_path / "out", tokenizer="bytes")
    [row] = compare([tmp_path / "text", tmp_path / "out", corpus], "bytes").rows
    assert row["tokens"] == 3 * len("".join(TEXTS).encode())


def test_a_dataset_of_chats_is_decoded(tmp_path):
    record = {"prompt": "Q?", "completion": " yes"}
    tokenmill.pack([record], tmp_path / "out", tokenizer="bytes")
    assert compare(tmp_path / "out", "bytes").rows[0]["tokens"] == len("Q? yes")


def test_cleaned_chats_count_what_is_said_and_not_their_json(tmp_path):
    data = tokenmill.clean([{"prompt": "Q?", "completion": " yes"}], tmp_path / "out")
    for source in (data, tmp_path / "out"):
        assert compare(source, "bytes").rows[0]["tokens"] == len("Q? yes")


def test_another_tools_shard_is_decoded_if_its_tokenizer_is_named(tmp_path):
    np.array([104, 105, 257] * 3000, np.uint16).tofile(path := tmp_path / "train.bin")
    data = tokenmill.open(path, tokenizer="bytes")
    [whole], [part] = (compare(data, "bytes", sample=size).rows for size in (None, 300))
    assert (whole["tokens"], part["estimated_tokens"]) == (6000, 6000)
    assert part["tokens"] < 300
    with pytest.raises(tokenmill.UsageError, match="cannot be decoded"):
        compare(tokenmill.open(path), "bytes")


def test_normalising_gives_the_tokens_that_pack_stores(cli, tmp_path):
    text, options = "كتاب\u200cها ۱۲ ﻻ", {"normalize": "urdu", "zwnj": "remove", "digits": "ascii"}
    path = write_jsonl(tmp_path / "in.jsonl", [text])
    data = tokenmill.pack(
        path, tmp_path / "out", tokenizer="bytes", bos=False, eos=False, **options
    )
    ids = data["train"][0].ids.tolist()
    assert bytes(ids) != text.encode()
    assert tokenmill.inspect(text, "bytes", **options).results[0].ids == ids
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert cli("inspect", text, "-t", "bytes", "--json", *flags).json()["results"][0]["ids"] == ids
    found = cli("compare", path, "-t", "bytes", "--json", *flags).json()
    assert found["rows"][0]["tokens"] == len(ids)
    for name, line in {"en": "Books", "ur": text}.items():
        (tmp_path / f"{name}.txt").write_text(line, "utf-8")
    assert compare(parallel=tmp_path, tokenizer="bytes", **options).rows[1]["tokens"] == len(ids)


@pytest.mark.parametrize("bad", [b'{"text": null}', b"{broken", b'{"text": "x\\ud83d y"}'])
def test_a_bad_record_stops_with_its_line_or_is_counted(tmp_path, bad):
    path = tmp_path / "in.jsonl"
    path.write_bytes(b'{"text": "%s"}\n' % (b"a" * 4000) * 300 + bad + b"\n")
    with pytest.raises(tokenmill.DataError, match=r"in\.jsonl:301: "):
        compare(path, "bytes")
    with pytest.warns(tokenmill.TokenmillWarning, match="Bad records"):
        assert compare(path, "bytes", on_error="skip", sample=60_000).skipped == 1


def test_users_text_is_never_a_formula(tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(1)", " =1", "\t1", 'plain, "quoted"']
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": "a", "category": name} for name in names])
    rows = list(csv.DictReader(io.StringIO(compare(path, {"=name": "bytes"}).to_csv())))
    assert {row["category"] for row in rows} == {"", names[-1], *(f"'{n}" for n in names[:-1])}
    assert {row["tokenizer"] for row in rows} == {"'=name"}


def test_a_field_with_endless_categories_is_bounded(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": "a", "category": n} for n in range(300)])
    categories = {row["category"]: row["documents"] for row in compare(path, "bytes").categories}
    assert (len(categories), categories["(other)"]) == (201, 100)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"parallel": "."}, "not both"),
        ({"languages": "deu"}, "Add --parallel"),
        ({"dedup": True}, "no option --dedup"),
        ({"sample": 0}, "--sample"),
        ({"category_field": "kind"}, 'field "kind"'),
    ],
)
def test_wrong_options(corpus, options, problem):
    with pytest.raises(tokenmill.TokenmillError, match=problem):
        compare(corpus, "bytes", **options)


def test_a_corpus_without_text_is_an_error(tmp_path):
    with pytest.raises(tokenmill.DataError, match="holds no text"):
        compare(write_jsonl(tmp_path / "in.jsonl", [" "]), "bytes")
