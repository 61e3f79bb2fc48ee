"""A fast engine that is wrong leaves no trace in a dataset."""

from threading import Event

import numpy as np
import pytest

import tokenmill
from tests.support import dataset_bytes, write_jsonl
from tokenmill.build import launch
from tokenmill.core.texts import Utf8
from tokenmill.tokenizer import Encoded, verified
from tokenmill.tokenizer.engines import Engine
from tokenmill.tokenizer.new_characters import MANY_BYTES, NewCharacters

pytestmark = pytest.mark.usefixtures("small_pieces")

TEXTS = [f"document number {n}" for n in range(60)]


def use_engine(monkeypatch, change):
    def load(tokenizer, allow_special):
        return lambda texts: tokenizer.encode_batch([change(text) for text in texts.strings])

    offer(monkeypatch, load)


def offer(monkeypatch, load):
    def engines(tokenizer, size, allow_special):
        return [Engine("fastokens", load)] if size else []

    monkeypatch.setattr(verified, "fast_engines", engines)


@pytest.fixture(params=["the reference here", "the reference apart"])
def pack(request, tmp_path, monkeypatch):
    if request.param == "the reference apart":
        monkeypatch.setattr(launch, "LARGE_INPUT_BYTES", 0)
        monkeypatch.setattr(launch, "LARGE_VOCABULARY_BYTES", -1)
    source = write_jsonl(tmp_path / "in.jsonl", TEXTS)
    return lambda name, **options: tokenmill.pack(
        source, tmp_path / name, tokenizer="bytes", **options
    )


def test_an_engine_that_agrees_is_used_and_sampled(pack, monkeypatch):
    use_engine(monkeypatch, str)
    engine = pack("out").manifest.engine
    assert (engine.name, engine.reference) == ("fastokens", "tokenmill")
    assert 0 < engine.checked_bytes <= engine.encoded_bytes
    assert pack("slow", engine="reference").manifest.engine.name == "tokenmill"


def test_an_engine_that_fails_the_probe_is_not_used(pack, monkeypatch):
    use_engine(monkeypatch, lambda text: text.replace("\u00a0", " "))
    manifest = pack("out").manifest
    assert manifest.engine.name == "tokenmill"
    assert manifest.notes == ["The fastokens engine failed the probe, so a slower one was used."]


def test_an_engine_that_does_not_load_is_named_with_the_cause(cli, tmp_path, monkeypatch):
    def load(tokenizer, allow_special):
        raise OSError("no such\nsymbol")

    offer(monkeypatch, load)
    source = write_jsonl(tmp_path / "in.jsonl", TEXTS)
    printed = " ".join(cli("pack", source, "-o", tmp_path / "out", "-t", "bytes").out.split())
    assert printed.count("The fastokens engine did not load (OSError: no such symbol)") == 1


def test_a_late_disagreement_discards_all_of_the_engines_work(pack, monkeypatch, tmp_path):
    pack("right")
    use_engine(monkeypatch, lambda text: text.replace("number 55", "number 5"))
    with pytest.warns(tokenmill.TokenmillWarning, match="started over on the reference"):
        engine = pack("out").manifest.engine
    assert (engine.name, engine.checked_bytes) == ("tokenmill", 0)
    assert dataset_bytes(tmp_path / "out") == dataset_bytes(tmp_path / "right")


def test_a_disputed_character_is_never_stored_as_the_engine_has_it(pack, monkeypatch, tmp_path):
    texts = [*TEXTS[:30], "late \U0001e4d0 " + "a" * 50_000, *TEXTS[30:], "again \U0001e4d0"]
    write_jsonl(tmp_path / "in.jsonl", texts)
    pack("right")
    use_engine(monkeypatch, lambda text: text.replace("\U0001e4d0", "?"))
    assert pack("out").manifest.engine.name == "fastokens"
    assert dataset_bytes(tmp_path / "out") == dataset_bytes(tmp_path / "right")


def apart(monkeypatch, before_each_answer):
    def answer(tokenizer, texts, allow_special, address):
        before_each_answer()
        return tokenizer.encode_batch(texts, allow_special=allow_special)

    monkeypatch.setattr(verified, "encode_on_reference", answer)
    return verified.VerifiedEncoder(tokenmill.load_tokenizer("bytes"), reference_address="apart")


def test_the_first_work_does_not_wait_for_a_reference_that_is_still_loading(monkeypatch):
    use_engine(monkeypatch, str)
    loaded, order = Event(), []
    encoder = apart(monkeypatch, lambda: (loaded.wait(10), order.append("answer")))

    def work():
        ids = encoder.encode(["é" * 500]).ids.tolist()
        order.append("work")
        loaded.set()
        return ids

    assert encoder.checked(work, "seed", is_first=True) == [0xC3, 0xA9] * 500
    # The probe, ASCII, the new character and the sample.
    assert order == ["work", *["answer"] * 4]


def test_other_work_leaves_the_memory_to_a_reference_that_is_still_loading(monkeypatch):
    use_engine(monkeypatch, str)
    order = []
    encoder = apart(monkeypatch, lambda: order.append("answer"))
    encoder.checked(lambda: order.append("work"), "seed")
    assert order == ["answer", "work"]


def test_a_reference_that_fails_to_load_is_not_taken_for_a_bad_text(monkeypatch):
    def fail():
        raise tokenmill.DataError("It does not load.")

    def work():
        try:
            encoder.encode(["a text"])
        except tokenmill.DataError:
            blamed.append("the text")

    use_engine(monkeypatch, str)
    encoder, blamed = apart(monkeypatch, fail), []
    monkeypatch.setattr(encoder, "_left_to_reference", lambda texts, encoded: {0})
    with pytest.raises(tokenmill.DataError, match="does not load"):
        encoder.checked(work, "seed", is_first=True)
    assert blamed == []


def test_the_sample_is_bounded_however_long_a_document_is(monkeypatch):
    use_engine(monkeypatch, str)
    encoder = verified.VerifiedEncoder(tokenmill.load_tokenizer("bytes"))
    encoder.encode(["a" * 4_000_000])
    assert encoder.checked_bytes == 2000


def test_a_rare_character_on_which_the_engine_is_wrong_is_left_to_the_reference(monkeypatch):
    use_engine(monkeypatch, lambda text: text.replace("\U0001e4d0", "?"))
    tokenizer = tokenmill.load_tokenizer("bytes")
    encoder = verified.VerifiedEncoder(tokenizer)
    for texts in (["é plain " * 50] * 999 + ["a \U0001e4d0"], ["again\U0001e4d0", "é"]):
        assert encoder.encode(texts).ids.tolist() == tokenizer.encode_batch(texts).ids.tolist()
    assert encoder.engine == "fastokens"


@pytest.mark.parametrize("rare", ["\u037e", "\u2c2f", "\U0001e4d0"])
def test_a_large_batch_misses_no_new_character_wherever_it_lies(rare):
    characters = NewCharacters(lambda texts: [rare in text for text in texts])
    filler = "é 世界 😀" + "a" * MANY_BYTES
    assert characters.disputed_rows(Utf8.of([filler, ""])) == []
    for gap in range(72):
        first, last = ["a" * gap + rare, "", filler], [filler, "", rare + "a" * gap, ""]
        assert characters.disputed_rows(Utf8.of(first)) == [0]
        assert characters.disputed_rows(Utf8.of(last)) == [2]


def test_a_library_that_changes_mid_run_is_never_mixed(cli, tmp_path, monkeypatch):
    source = write_jsonl(tmp_path / "in.jsonl", [*TEXTS, {"text": 5}])
    arguments = ("pack", source, "-o", tmp_path / "out", "-t", "bytes")
    assert cli(*arguments).status == 1
    family = type(tokenmill.load_tokenizer("bytes"))
    old = family._encode_plain

    def upgraded(self, texts):
        encoded = old(self, texts)
        return Encoded(np.where(encoded.ids == 32, 33, encoded.ids), encoded.offsets)

    monkeypatch.setattr(family, "_encode_plain", upgraded)
    assert "will not be mixed" in cli(*arguments, "--on-error", "skip").err
    assert cli(*arguments, "--on-error", "skip", "--rebuild").status == 0
    assert not any(32 in doc.ids for doc in tokenmill.open(tmp_path / "out")["train"])
