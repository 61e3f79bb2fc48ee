"""Each engine, with nothing between it and the test, against its slow twin: the reference."""

import io
import json
import random
import time
from functools import cache

import pytest
from sentencepiece import SentencePieceTrainer

import tokenmill
from tests.support import ROOT, packaged_file, public_data, real_tokenizer, write_jsonl
from tokenmill.core.texts import Utf8
from tokenmill.storage.caching import cached
from tokenmill.tokenizer.compiled import word_cache
from tokenmill.tokenizer.engines import fast_engines
from tokenmill.tokenizer.probe import probe_texts
from tokenmill.tokenizer.rank_files import LLAMA_3_PATTERN, O200K_PATTERN
from tokenmill.tokenizer.reference_process import encode_on_reference, reference_process
from tokenmill.tokenizer.tokenizer_json import split_by
from tokenmill.tokenizer.verified import VerifiedEncoder

BITS = [
    *" \n\r\t\x0b\x1c\x85\xa0\u2028\u3000'.,=<>/\x00▁",
    *"aZsStTdmé\u0301ſ1٣½²世界ж😀\U0001e4d0\U00010d40",
    *("  ", "    ", "\n\n", "the", " The", "'ll", "'RE", "'ve", "2026", "====", ".:.:", "<think>"),
    *("a" * 17, "a" * 40, " việc", "<0x41>", "\u1112\u1161"),
    *("HTTP", "ǅ", "Ж", "ʰ", "\U000e0100"),
]
LARGE = 1e10
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
REPLACE = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
PREPEND = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, REPLACE]}


def changed(data, *, adding=(), **parts):
    parsed = json.loads(data) | parts
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    vocab = parsed["model"]["vocab"]
    for text in adding:
        entry = {"id": vocab.setdefault(text, len(vocab)), "content": text}
        parsed["added_tokens"].append(flags | entry)
    return tokenmill.load_tokenizer(json.dumps(parsed).encode())


@cache
def small_model(**options):
    SentencePieceTrainer.train(
        input=ROOT / "LICENSE",
        model_writer=(model := io.BytesIO()),
        model_type="bpe",
        vocab_size=900,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
        **options,
    )
    return tokenmill.load_tokenizer(model.getvalue())


def small_json(**parts):
    vocab = {text: n for n, text in enumerate(small_model().pieces)}
    splits = ((text[:cut], text[cut:]) for text in list(vocab)[259:] for cut in range(1, len(text)))
    merges = [pair for pair in splits if pair[0] in vocab and pair[1] in vocab]
    model = {"type": "BPE", "vocab": vocab, "merges": merges, "byte_fallback": True}
    return changed(json.dumps({"model": model, "added_tokens": []}), **parts)


def gpt2(**parts):
    return changed(real_tokenizer("gpt2").as_json(), **parts)


def llama_3():
    path = packaged_file("llama-models", "llama_models/llama3/tokenizer.model")
    return tokenmill.load_tokenizer(path)


COMPILED = {
    **{n: lambda n=n: real_tokenizer(n) for n in ("gpt2", "smollm2", "bert", "mistral-spm")},
    "cl100k_base": lambda: real_tokenizer("cl100k_base"),
    "o200k_base": lambda: real_tokenizer("o200k_base"),
    "Llama 3": llama_3,
    "like gpt-oss": lambda: gpt2(pre_tokenizer=split_by(O200K_PATTERN)),
    "Tekken": lambda: tokenmill.load_tokenizer(
        packaged_file("mistral-common", "mistral_common/data/tekken_240718.json")
    ),
    "like Qwen": lambda: gpt2(
        pre_tokenizer=split_by(LLAMA_3_PATTERN.replace("{1,3}", "")),
        normalizer={"type": "NFC"},
        adding=["<think>"],
    ),
    "like Llama 2": lambda: small_json(normalizer=PREPEND, adding=["<think>"]),
    "like Mistral": lambda: small_json(pre_tokenizer=METASPACE),
    "split at spaces": lambda: small_json(pre_tokenizer=METASPACE | {"split": True}),
    "like Gemma": lambda: small_json(normalizer=REPLACE, adding=["\n\n", "<think>", "▁▁"]),
    "an added token with a space": lambda: small_json(normalizer=REPLACE, adding=["a b"]),
    "like Gemma's model": lambda: small_model(
        add_dummy_prefix=False, user_defined_symbols=("\n", "\n\n", "<think>", "▁▁", "==")
    ),
    "words across spaces": lambda: small_model(split_by_whitespace=False),
}


def awkward_texts(count):
    rng = random.Random(0)
    return ["".join(rng.choices(BITS, k=rng.randrange(12))) for _ in range(count)]


def rows(encoded):
    return [encoded[row].tolist() for row in range(len(encoded))]


@pytest.mark.parametrize("name", COMPILED)
def test_the_compiled_engine_gives_the_references_ids(name):
    tokenizer = COMPILED[name]()
    engines = {each.package: each for each in fast_engines(tokenizer, LARGE, allow_special=False)}
    encode = engines["tokenmill"].load(tokenizer, False)
    languages = [path.read_text()[:3000] for path in sorted(public_data("flores/dev").iterdir())]
    texts = [*awkward_texts(3000), *languages, (ROOT / "LICENSE").read_text(), "ab" * 20_000]
    texts += ["a ▁▁b", "a▁b", "a b"]
    texts += ["".join(awkward_texts(3000)), *("aab" * n for n in range(70, 80))]
    expected = rows(tokenizer.encode_batch(texts))
    for _ in ("new words", "known words"):
        found = zip(texts, rows(encode(Utf8.of(texts))), expected, strict=True)
        assert [text for text, ids, right in found if ids != right] == []


def test_a_full_word_cache_starts_again(monkeypatch):
    monkeypatch.setattr(word_cache, "SLOTS", 1024)
    monkeypatch.setattr(word_cache, "OVERFLOW_BYTES", 200)
    tokenizer = small_model()
    encode = fast_engines(tokenizer, LARGE, allow_special=False)[0].load(tokenizer, False)
    for texts in (awkward_texts(300), ["ti" * 50_000, "", "a"], awkward_texts(30)):
        assert rows(encode(Utf8.of(texts))) == rows(tokenizer.encode_batch(texts))


@pytest.mark.parametrize(
    "parts",
    [
        {"normalizer": {"type": "Lowercase"}},
        {"pre_tokenizer": split_by(r"\w+|\W")},
        {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}},
        {"adding": ["   "]},
    ],
)
def test_an_unfamiliar_pipeline_goes_to_a_library(parts):
    engines = fast_engines(gpt2(**parts), LARGE, allow_special=False)
    assert [engine.package for engine in engines] == ["fastokens", "splintr-rs"]


@pytest.mark.parametrize(
    ("name", "size", "special", "engine"),
    [
        ("gpt2", 1e6, False, "splintr-rs"),
        ("gpt2", LARGE, True, "fastokens"),
        ("gpt2", LARGE, False, "tokenmill"),
        ("cl100k_base", 1e8, False, "tokenmill"),
        ("smollm2", LARGE, True, "splintr-rs"),
        ("t5", LARGE, False, "splintr-rs"),
        ("mistral-spm", 1e6, False, "splintr-rs"),
        ("mistral-spm", LARGE, False, "tokenmill"),
        ("o200k_base", LARGE, False, "tokenmill"),
        ("o200k_base", 1e3, False, "tiktoken"),
    ],
)
def test_the_engine_suits_the_size_and_agrees_on_awkward_text(name, size, special, engine):
    tokenizer = real_tokenizer(name)
    encoder = VerifiedEncoder(tokenizer, allow_special=special, expected_bytes=size)
    # SmolLM2 has no token for this control character, and splintr passes over it in another way.
    texts = [*awkward_texts(500), *probe_texts(tokenizer), "a\x04's  \x0412 .\x04.\n"]
    assert rows(encoder.encode(texts)) == rows(tokenizer.encode_batch(texts, allow_special=special))
    assert encoder.engine == engine


def test_a_large_run_stores_what_a_small_one_does(tmp_path):
    tokenizer, text = real_tokenizer("mistral-spm"), (ROOT / "LICENSE").read_text()
    source = write_jsonl(tmp_path / "in.jsonl", [text] * 1000)
    data = tokenmill.pack(source, tmp_path / "out", tokenizer=tokenizer, workers=2)
    assert data.manifest.engine.name == "tokenmill"
    assert data["train"][999].ids.tolist() == [*tokenizer.encode(text), tokenizer.eos_id]


def test_the_reference_answers_from_its_own_process_or_else_from_this_one(monkeypatch):
    tokenizer, answers = tokenmill.load_tokenizer("bytes"), set()
    # Only this process is fooled, so the answer shows where it came from.
    monkeypatch.setattr(tokenizer, "encode_batch", lambda texts, allow_special: "here")
    monkeypatch.setenv("RAYON_NUM_THREADS", "2")  # A forked process would be fooled too.
    with reference_process(tokenizer) as address:
        for _ in range(3000):
            if (found := encode_on_reference(tokenizer, ["a<eos>"], True, address)) != "here":
                answers.add(tuple(found.ids))
                break
            time.sleep(0.01)
    assert answers == {(97, 257)}
    assert encode_on_reference(tokenizer, ["a"], True, address) == "here"


def test_a_damaged_or_misplaced_cache_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENMILL_CACHE", str(tmp_path))
    assert cached("one", lambda: b"first") == cached("one", lambda: b"not asked") == b"first"
    [entry] = (tmp_path / "prepared").iterdir()
    whole = entry.read_bytes()
    cached("two", lambda: b"other")
    [other] = set(entry.parent.iterdir()) - {entry}
    for damaged in (b"", whole[:-1], b"F" + whole[1:], other.read_bytes()):
        entry.write_bytes(damaged)
        assert cached("one", lambda: b"again") == b"again"
    monkeypatch.setenv("TOKENMILL_CACHE", str(entry))  # No folder can be made there.
    assert cached("one", lambda: b"uncached") == b"uncached"
