import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenmill
from tests.dedup.support import edited, jaccard, lines_of, prose, words
from tests.support import byte_texts, dataset_bytes, public_data, write_jsonl
from tokenmill.dedup import candidates, minhash
from tokenmill.dedup.words import hash_between, words_of
from tokenmill.parallel.blocks import write_blocks

pytestmark = pytest.mark.filterwarnings("ignore:Most of the data")
TEXTS = st.lists(st.text("aAbß1 .-\né日本語กขมหา𠀀😀İΣς", max_size=40), min_size=2, max_size=4)


def near(texts, folder, **options):
    return tokenmill.pack(texts=texts, output=folder, tokenizer="bytes", near_dedup=True, **options)


@given(TEXTS)
def test_words_are_those_of_the_obvious_version(texts):
    found = words_of([text.encode() for text in texts])
    expected = [word for text in texts for word in words(text)]
    assert np.diff(found.offsets).tolist() == [len(words(text)) for text in texts]
    hashes = list(map(hash_between, [found.prefix] * len(expected), found.starts, found.starts[1:]))
    assert len(set(hashes)) == len(set(expected)) == len(set(zip(hashes, expected, strict=True)))


@given(TEXTS)
def test_a_sketch_gives_short_texts_their_exact_similarity(texts):
    pair = f"w {texts[0]}", f"w {texts[0]} {texts[1]}"
    _, sketches = minhash.summarize([text.encode() for text in pair], 8)
    [measured] = minhash.similarities(sketches, np.array([0]), sketches, np.array([1]))
    assert measured == pytest.approx(jaccard(*pair))


def test_planted_copies_in_real_text(tmp_path):
    rng, sentences = random.Random(0), []
    for path in sorted(public_data("flores").rglob("*eng_Latn*")):
        sentences += path.read_text().splitlines()
    originals = [" ".join(rng.sample(sentences, rng.choice([3, 8, 40]))) for _ in range(1200)]
    shares = (0.002, 0.006, 0.009, 0.04, 0.05, 0.06)
    copies = [edited(t, round(t.count(" ") * rng.choice(shares)), rng) for t in originals]
    data = near(originals + copies, tmp_path)
    dropped = {entry.source.line - 1: entry for entry in data.dropped()}
    exact = dict(enumerate(map(jaccard, originals, copies), len(originals)))
    close = [place for place, value in exact.items() if value >= 0.9]
    assert len(close) > 400 and sum(value < 0.65 for value in exact.values()) > 300
    assert sum(place in dropped for place in close) >= 0.99 * len(close)
    for place, entry in dropped.items():
        assert entry.survivor.line - 1 == place - len(originals)
        assert exact[place] >= 0.65 and entry.similarity == pytest.approx(exact[place], abs=0.09)


def test_a_copy_names_its_survivor_and_their_similarity(tmp_path):
    text = prose(0)
    copy = text.upper().replace(" ", ",  ") + " one more"
    [entry] = near([prose(1), text, copy], tmp_path).dropped()
    assert (entry.reason, entry.source.line, entry.survivor.line) == ("near_duplicate", 3, 2)
    assert (entry.similarity, entry.detail, entry.text) == (0.983, "similarity 0.98", copy)


def test_a_chain_is_not_followed(tmp_path):
    parts = prose(0, 400).split()
    texts = [" ".join(parts[start : start + 200]) for start in range(0, 200, 8)]
    data = near(texts, tmp_path)
    kept = {document.source.line for document in data["train"]}
    assert len(kept) >= 8
    for entry in data.dropped():
        assert entry.survivor.line in kept
        assert jaccard(texts[entry.source.line - 1], texts[entry.survivor.line - 1]) >= 0.8


@pytest.mark.parametrize(
    ("texts", "dropped"),
    [
        (["Hello, world!", "hello world", "Hello there", "!!!", "???", "!!!"], [2, 6]),
        ([" ".join(f"total {n * k}" for n in range(50)) for k in (3, 7)], []),
        (["किताब कम है", "कुतुब काम हो"], []),
        (["".join(map(chr, range(0x4E00, 0x4E00 + n))) for n in (100, 103, 40)], [2]),
    ],
    ids=["short", "numbers", "marks", "no spaces"],
)
def test_what_counts_as_a_word(texts, dropped, tmp_path):
    assert lines_of(near(texts, tmp_path).dropped()) == dropped


def test_similarity_is_the_limit(tmp_path):
    texts = [prose(0), edited(prose(0), 4, random.Random(0))]
    assert 0.68 < jaccard(*texts) < 0.75
    assert len(near(texts, tmp_path / "a")["train"]) == 2
    assert len(near(texts, tmp_path / "b", similarity=0.6)["train"]) == 1
    with pytest.raises(tokenmill.UsageError, match="Add --near-dedup"):
        tokenmill.clean(texts=texts, output=tmp_path / "c", similarity=0.6)


def test_held_out_text_stays_and_its_copy_leaves_train(tmp_path):
    train = write_jsonl(tmp_path / "a.jsonl", [prose(0) + " more", prose(1)])
    val = write_jsonl(tmp_path / "b.jsonl", [prose(0)])
    data = tokenmill.clean(train, tmp_path / "out", val_input=val, near_dedup=True)
    assert (byte_texts(data["train"]), byte_texts(data["val"])) == ([prose(1)], [prose(0)])


def test_many_copies_make_few_pairs(tmp_path):
    data = near(["a page that is copied often"] * 3000, tmp_path / "out")
    assert {entry.survivor.line for entry in data.dropped()} == {1} and len(data["train"]) == 1
    one_band = pa.table({"key": np.zeros(3000, np.uint64), "document": np.arange(3000)})
    bucket = write_blocks(str(tmp_path / "band"), [one_band])
    pairs = candidates.write_pairs(str(tmp_path / "pairs"), bucket)
    assert 3000 < sum(block.rows for block in pairs) < 3000 * 70 / 16


def test_all_steps_give_the_same_however_the_work_is_divided(tmp_path, request):
    rng = random.Random(1)
    texts = [f"{edited(prose(rng.randrange(12)), rng.randrange(4), rng)}\nMenu" for _ in range(300)]
    source = write_jsonl(tmp_path / "in.jsonl", texts)
    test = write_jsonl(tmp_path / "test.jsonl", [prose(3, 40)])
    options = {"dedup": True, "near_dedup": True, "dedup_lines": 5, "decontaminate": test}
    whole = tokenmill.pack(source, tmp_path / "a", tokenizer="bytes", val=0.3, **options)
    request.getfixturevalue("small_pieces")
    divided = tokenmill.pack(source, tmp_path / "b", tokenizer="bytes", val=0.3, **options)
    assert whole.info()["dropped"].keys() == {"contaminated", "duplicate", "near_duplicate"}
    assert list(whole.dropped()) == list(divided.dropped())
    assert whole.info()["funnel"] == divided.info()["funnel"]
    assert whole.info()["reports"] == divided.info()["reports"]
    assert (
        dataset_bytes(tmp_path / "a")["val-00000.bin"]
        == dataset_bytes(tmp_path / "b")["val-00000.bin"]
    )


def chat(*turns, system=None):
    messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + messages}


def test_chats_are_compared_without_their_system_prompt(tmp_path):
    records = [
        chat("Two and two?", "Four.", system=prose(0, 300)),
        chat("The capital of Peru?", "Lima.", system=prose(0, 300)),
        chat(prose(1), prose(2), "And?", "No more."),
        chat(prose(1), prose(2), "And?", "Nothing more."),
    ]
    options = {"tokenizer": "bytes", "template": "plain", "near_dedup": True}
    assert lines_of(tokenmill.pack(records, tmp_path / "a", **options).dropped()) == [4]
    each = tokenmill.pack(records, tmp_path / "b", train_on="each", **options)
    assert lines_of(each.dropped()) == [4, 4]


def test_pairs(tmp_path):
    pair = {"prompt": prose(0), "chosen": prose(1), "rejected": prose(2)}
    records = [pair, pair | {"chosen": prose(1) + " Thanks."}, pair | {"chosen": prose(3)}]
    data = tokenmill.pack(records, tmp_path, tokenizer="bytes", near_dedup=True)
    assert lines_of(data.dropped()) == [2]
