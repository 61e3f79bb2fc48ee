"""Shards with no index, as OLMo's mixes list them."""

import random
from collections import Counter

import numpy as np
import pytest

import tokenmill
from tests.support import public_data, real_tokenizer
from tokenmill.query import token_pass
from tokenmill.query.categories import contents_of, indexes_in
from tokenmill.query.searching import search
from tokenmill.query.statistics import statistics

SIZES = {"web/0.npy": 3000, "web/1.npy": 3000, "code/0.npy": 5}


@pytest.fixture(scope="module")
def texts():
    rng = random.Random(0)
    return {
        name: [f"{name} {n} ".ljust(rng.choice([30, 1500]), "x") for n in range(count)]
        for name, count in SIZES.items()
    }


@pytest.fixture(scope="module")
def mix(texts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mix")
    for name, each in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        ids = np.frombuffer("".join(f"{text}\0" for text in each).encode(), np.uint8)
        np.where(ids, ids, np.uint16(257)).tofile(folder / name)
    (folder / "mix.txt").write_text("".join(f"{name.split('/')[0]},{name}\n" for name in texts))
    return folder / "mix.txt"


def test_a_large_category_is_sampled_without_a_scan(mix, texts, bytes_read):
    data = tokenmill.open(mix, tokenizer="bytes")
    bytes_read.clear()
    rows = tokenmill.sample(data, per_category=100, seed=1)
    assert 0 < sum(bytes_read) / 2 < data["train"].tokens / 4
    assert not any(entry.is_counted for entry in data["train"].entries[:2])
    assert Counter(row["category"] for row in rows) == {"web": 100, "code": 5}
    assert len({row["text"] for row in rows}) == 105
    for row in rows:
        assert row["text"] in texts[row["path"].removeprefix(f"{mix.parent}/")]
        assert row["num_tokens"] == len(row["text"]) + 1
    assert 35 < sum(row["num_tokens"] < 100 for row in rows) < 70, "short ones get their share"
    assert tokenmill.sample(mix, tokenizer="bytes", per_category=100, seed=1) == rows


def test_without_a_tokenizer_a_sample_holds_ids(mix, cli):
    result = cli("sample", mix, "--eos-id", 257, "--category", "code", "--per-category", 1)
    assert (result.json()["text"], result.json()["ids"][:4]) == (None, list(b"code"))
    assert "--tokenizer" in result.err


def test_search_numbers_documents_as_it_finds_them(mix, monkeypatch):
    monkeypatch.setattr(token_pass, "TASK_TOKENS", 300_000)
    data = tokenmill.open(mix, tokenizer="bytes")
    result = search(data, ".npy 2999 ")
    assert [hit.index for hit in result.hits] == [2999, 5999]
    assert result.tokens_read == result.tokens
    assert result.hits[1].document.text.startswith("web/1.npy 2999")


def test_labels_are_categories(mix):
    data = tokenmill.open(mix, tokenizer="bytes")
    shares = statistics(data, top=0).categories
    assert [(share.name, share.documents) for share in shares] == [("web", 6000), ("code", 5)]
    assert indexes_in(data["train"], contents_of(data["train"]), "code", 2, 1) == [6002]


def test_a_real_megatron_file(cli):
    path = public_data("shards/meg-gpt2-openwebtext_text_document")
    data = tokenmill.open(path, tokenizer=real_tokenizer("gpt2"))
    texts = [document.text for document in data["train"]]
    for query in ("nited Stat", "’s", " the President"):
        assert search(data, query).matches == sum(text.count(query) for text in texts)
    assert cli("info", path, "--json").json()["commonest_tokens"][0]["text"] is None
    assert "--tokenizer" in cli("search", path, "a text").err
    assert "«286 262»" in cli("search", path, "--ids", "286,262").out
