"""Fast engines. They give no ids to anyone until `verified.py` has held them to the reference."""

import math
import textwrap
from collections.abc import Callable, Iterator
from functools import lru_cache
from threading import Lock, Thread
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tokenmill.core.texts import Utf8
from tokenmill.tokenizer.base import Tokenizer
from tokenmill.tokenizer.compiled.word_rules import word_rules
from tokenmill.tokenizer.huggingface import HuggingFaceTokenizer
from tokenmill.tokenizer.results import Encoded
from tokenmill.tokenizer.sentencepiece_model import SentencePieceTokenizer
from tokenmill.tokenizer.tokenizer_json import bare

Encode: TypeAlias = Callable[[Utf8], Encoded]

# The choice must not follow the machine, or a run could not be resumed on another.
ASSUMED_WORKERS = 2
# The size of compressed input understates its text, so a near tie goes to the fast engine.
UNNOTICED_SECONDS = 0.25
_REFERENCE_SPEEDS = {"tokenizers": 1.3e6, "sentencepiece": 2.5e6, "tiktoken": 8e6}
_loading_fastokens = Lock()


class Engine(NamedTuple):
    package: str
    load: Callable[[Tokenizer, bool], Encode]
    """Its flag says whether special-token text may become special tokens."""
    load_seconds: float = 0
    bytes_a_second: float = math.inf
    """Both are rough, for one core: only their ratios to other engines' matter."""

    def seconds(self, size: float) -> float:
        return self.load_seconds + size / (ASSUMED_WORKERS * self.bytes_a_second)


def fast_engines(tokenizer: Tokenizer, size: float, *, allow_special: bool) -> list[Engine]:
    """Return the engines worth loading for so many bytes, the quickest first."""
    slow = size / (ASSUMED_WORKERS * _REFERENCE_SPEEDS.get(tokenizer.library, math.inf))
    able = _able(tokenizer, allow_special) if size else ()
    engines = (each for each in able if each.seconds(size) < slow + UNNOTICED_SECONDS)
    return sorted(engines, key=lambda engine: engine.seconds(size))


class Loading:
    """An engine that loads on a thread, so that the caller may do something else meanwhile."""

    def __init__(self, engine: Engine, tokenizer: Tokenizer, allow_special: bool) -> None:
        self._encode: Encode | None = None
        self.failure = ""
        self._thread = Thread(target=self._load, args=(engine, tokenizer, allow_special))
        self._thread.start()

    def result(self) -> Encode | None:
        """Wait for the engine; None if it does not support the tokenizer or the platform."""
        self._thread.join()
        return self._encode

    def _load(self, engine: Engine, tokenizer: Tokenizer, allow_special: bool) -> None:
        try:
            self._encode = engine.load(tokenizer, allow_special)
        except BaseException as error:  # A Rust panic is not an Exception.
            self.failure = textwrap.shorten(f"{type(error).__name__}: {error}", 120)


start_loading = lru_cache(maxsize=2)(Loading)


def load_ahead(tokenizer: Tokenizer, size: float) -> None:
    """Start on the likely engine, if it is the one that loads without holding Python's lock."""
    for engine in fast_engines(tokenizer, size, allow_special=False)[:1]:
        if engine.load is _load_fastokens:
            start_loading(engine, tokenizer, False)


def _able(tokenizer: Tokenizer, allow_special: bool) -> Iterator[Engine]:
    ids = tokenizer.vocab_size
    if not allow_special and (rules := word_rules(tokenizer)):
        speed = {"bytes": 130e6, "characters": 150e6, "WordPiece": 15e6}[rules.model]
        yield Engine("tokenmill", _load_compiled, 0.3, speed)
        if isinstance(tokenizer, SentencePieceTokenizer) and not rules.added_within_words:
            yield Engine("splintr-rs", _load_splintr_model, 0.05 + ids * 2e-6, 6e6)
    is_byte_level, has_digit_rule = tokenizer.family == "byte-level BPE", False
    # splintr differs from the reference on WordPiece, in a few dozen code points.
    if isinstance(tokenizer, HuggingFaceTokenizer) and tokenizer.family != "WordPiece":
        speed = 20e6 if is_byte_level else 10e6
        yield Engine("splintr-rs", _load_splintr, 0.03 + ids * 3.5e-6, speed)
        has_digit_rule = tokenizer.spec.uses("Digits")
    if is_byte_level:
        speed = 5e6 if has_digit_rule else 80e6
        yield Engine("fastokens", _load_fastokens, 0.45 + max(0, ids - 50_000) * 2.3e-5, speed)


def _load_compiled(tokenizer: Tokenizer, allow_special: bool) -> Encode:
    from tokenmill.tokenizer.compiled.word_engine import WordEngine

    rules = word_rules(tokenizer)
    assert rules is not None
    engine, lock = WordEngine(tokenizer, rules), Lock()

    def encode(texts: Utf8) -> Encoded:
        with lock:
            return engine(texts)

    return encode


def _load_fastokens(tokenizer: Tokenizer, allow_special: bool) -> Encode:
    with _loading_fastokens:
        flat = _fastokens(tokenizer).encode_batch_flat
    return lambda texts: _from_buffers(*flat(texts.strings, False, not allow_special))


@lru_cache(maxsize=1)
def _fastokens(tokenizer: Tokenizer) -> Any:
    """One serves with and without special tokens."""
    import fastokens

    return fastokens.Tokenizer.from_json_str(bare(tokenizer.as_json() or b"").decode())


def _load_splintr(tokenizer: Tokenizer, allow_special: bool) -> Encode:
    """It starts a thread when first used, so it must not be used before workers are forked."""
    import splintr

    assert isinstance(tokenizer, HuggingFaceTokenizer)
    data = bare(tokenizer.as_json()) if allow_special else tokenizer.json_without_controls()
    engine = splintr.from_json_bytes(data)
    return lambda texts: _from_buffers(*engine.encode_batch_flat(texts.strings))


def _load_splintr_model(tokenizer: Tokenizer, allow_special: bool) -> Encode:
    import splintr

    assert isinstance(tokenizer, SentencePieceTokenizer)
    entries = tokenizer.proto.pieces
    engine = splintr.SpmTokenizer(
        [each.piece for each in entries], [each.score for each in entries]
    )
    return lambda texts: Encoded.from_lists(list(map(engine.encode_ordinary, texts.strings)))


def _from_buffers(ids: bytes, offsets: bytes) -> Encoded:
    return Encoded(np.frombuffer(ids, "<u4"), np.frombuffer(offsets, "<i8"))
