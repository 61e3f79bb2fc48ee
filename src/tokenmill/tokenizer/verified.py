"""A fast engine does the work and the reference engine checks it.

A probe and every new character are tried, and a seeded sample of the work is encoded again. That
is no proof of every id; `fast=False` uses the reference throughout.
"""

import hashlib
import random
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import compress, pairwise
from typing import TypeVar

import numpy as np

from tokenmill.core.errors import DataError, TokenmillError
from tokenmill.core.texts import Utf8
from tokenmill.tokenizer.base import Tokenizer
from tokenmill.tokenizer.engines import Encode, fast_engines, start_loading
from tokenmill.tokenizer.new_characters import NewCharacters
from tokenmill.tokenizer.probe import probe_texts
from tokenmill.tokenizer.reference_process import encode_on_reference
from tokenmill.tokenizer.results import Encoded

T = TypeVar("T")
Rows = list[list[int]]

# The reference is up to a hundred times slower, so this share costs a few percent of a run.
SAMPLE_SHARE = 1 / 4000
FIRST_SAMPLE_CHARS = 1000
MIN_SAMPLE_CHARS = 400
# The reference needs over a hundred bytes of memory for each that it is given in one call.
REFERENCE_CALL_BYTES = 3 << 19
ENGINE_CALL_BYTES = 6 << 20


class EngineDisagreement(TokenmillError):
    """A fast engine gave other ids than the reference; none of its work can be trusted."""


class _Claims:
    """Ids that an engine gave, which the reference checks while the work goes on."""

    def __init__(
        self, thread: ThreadPoolExecutor, reference: Callable[[Sequence[str]], Encoded]
    ) -> None:
        self._thread, self._reference = thread, reference
        self._open: list[tuple[Rows, Future[Encoded]]] = []

    def add(self, texts: Sequence[str], ids: Rows) -> None:
        self._open.append((ids, self._thread.submit(self._reference, texts)))

    def are_confirmed(self) -> bool:
        return all(ids == _rows(answer.result()) for ids, answer in self._open)


class _Unconfirmed(Exception):
    """A text failed, and it is too early to blame the text."""


class VerifiedEncoder:
    """Encodes batches on the engine that is quickest for `expected_bytes` and passes the probe.

    Making one only loads, so that workers forked afterwards share what it loaded.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        *,
        allow_special: bool = False,
        fast: bool = True,
        expected_bytes: float = 1e12,
        reference_address: str | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self._allow_special, self._address = allow_special, reference_address
        size = expected_bytes if fast else 0
        self._engines = fast_engines(tokenizer, size, allow_special=allow_special)
        loading = [start_loading(each, tokenizer, allow_special) for each in self._engines[:1]]
        if not (loading and reference_address):
            tokenizer.encode("", allow_special=allow_special)
        for each in loading:
            each.result()
        self.passed_over: list[str] = []
        """A sentence on each quicker engine that could not be used."""
        self._characters = NewCharacters(self._differ)
        self._may_run_ahead = True
        self._claims: _Claims | None = None
        self._reset_sample("")

    @property
    def engine(self) -> str:
        return self._chosen[0]

    @property
    def needs_strings(self) -> bool:
        """Every library does; our own code works on UTF-8."""
        return self.engine != "tokenmill"

    @property
    def probe_digest(self) -> str:
        return hashlib.sha256(repr(self._probe_ids).encode()).hexdigest()[:16]

    def checked(self, work: Callable[[], T], seed: str, *, is_first: bool = False) -> T:
        """Do a unit of work with its own sample, and count `checked_bytes` from zero.

        If the reference has a process of its own, the work does not wait for its answers; only
        the result does. At any doubt the work is done again, check by check. Only a run's first
        work begins while the reference loads, which takes the core and the memory of a worker.
        """
        if not is_first:
            _ = self._probe_ids
        if self._address and self._may_run_ahead:
            self._reset_sample(seed)
            with suppress(Exception), ThreadPoolExecutor(1) as thread:
                try:
                    self._claims = _Claims(thread, self._reference)
                    result = work()
                    if self._claims.are_confirmed():
                        return result
                finally:
                    self._claims = None
            self._forget_checks()
        _ = self._probe_ids  # A tokenizer that does not load must not pass for a bad record.
        self._reset_sample(seed)
        return work()

    def _forget_checks(self) -> None:
        vars(self).pop("_chosen", None)
        self.passed_over, self._characters = [], NewCharacters(self._differ)
        self._may_run_ahead = False

    def _reset_sample(self, seed: str) -> None:
        self._random = random.Random(seed)
        self._allowance: float = FIRST_SAMPLE_CHARS
        self.checked_bytes = 0

    def encode(self, texts: Sequence[str] | Utf8) -> Encoded:
        texts = texts if isinstance(texts, Utf8) else Utf8.of(texts)
        self._allowance += texts.size * SAMPLE_SHARE
        try:
            return _in_calls(self._encode, texts, ENGINE_CALL_BYTES)
        except DataError as error:
            if self._claims:
                raise _Unconfirmed from error
            raise

    @cached_property
    def _probe_ids(self) -> Rows:
        return _rows(self._reference(probe_texts(self.tokenizer)))

    @cached_property
    def _chosen(self) -> tuple[str, Encode | None]:
        for engine in self._engines:
            loading = start_loading(engine, self.tokenizer, self._allow_special)
            if encode := loading.result():
                with suppress(ValueError, RuntimeError, OSError):
                    if not any(self._differ(probe_texts(self.tokenizer), encode)):
                        return engine.package, encode
            why = "failed the probe" if encode else f"did not load ({loading.failure})"
            self.passed_over.append(f"The {engine.package} engine {why}, so a slower one was used.")
        self._address = None  # All the work is the reference's, and each worker does its own.
        return self.tokenizer.library, None

    def _encode(self, texts: Utf8) -> Encoded:
        if self._chosen[1]:
            encoded = self._fast(texts)
            self._check_sample(texts, encoded)
        else:
            encoded = self._reference(texts.strings)
        if (highest := encoded.highest) >= self.tokenizer.vocab_size:
            raise DataError(
                f"{self.tokenizer.name} gave the id {highest}, which is not in its vocabulary.",
                "Load and save the tokenizer again with its own library.",
            )
        return encoded

    def _reference(self, texts: Sequence[str]) -> Encoded:
        def call(some: Utf8) -> Encoded:
            strings = some.strings
            return encode_on_reference(self.tokenizer, strings, self._allow_special, self._address)

        return _in_calls(call, Utf8.of(texts), REFERENCE_CALL_BYTES)

    def _fast(self, texts: Utf8) -> Encoded:
        encode = self._chosen[1]
        assert encode is not None
        # An engine that gives up, as on a regex limit, has produced nothing wrong.
        with suppress(ValueError, RuntimeError):
            disputed, encoded = self._characters.disputed_rows(texts), encode(texts)
            if rows := sorted({*disputed, *self._left_to_reference(texts, encoded)}):
                return encoded.replace(rows, self._reference(list(map(texts.text, rows))))
            return encoded
        return self._reference(texts.strings)

    def _left_to_reference(self, texts: Utf8, encoded: Encoded) -> set[int]:
        """Return the rows that no engine is trusted with."""
        doubtful = [] if self._allow_special else self.tokenizer.rows_not_plain(texts, encoded)
        return {*doubtful, *self.tokenizer.rows_with_outside_tokens(texts)}

    def _differ(self, texts: Sequence[str], encode: Encode | None = None) -> list[bool]:
        encode, utf8 = encode or self._chosen[1], Utf8.of(texts)
        assert encode is not None
        encoded = encode(utf8)
        is_tried = np.ones(len(texts), np.bool_)
        is_tried[list(self._left_to_reference(utf8, encoded))] = False
        tried, ids = list(compress(texts, is_tried)), list(compress(_rows(encoded), is_tried))
        differs = np.zeros_like(is_tried)
        differs[is_tried] = self._disputed(tried, ids)
        return list(differs)

    def _disputed(self, texts: Sequence[str], ids: Rows) -> list[bool]:
        """Flag the texts for which the reference gives other ids, as far as is known yet."""
        if not texts:
            return []
        if self._claims:
            self._claims.add(texts, ids)
            return [False] * len(texts)
        return [own != right for own, right in zip(ids, _rows(self._reference(texts)), strict=True)]

    def _check_sample(self, texts: Utf8, encoded: Encoded) -> None:
        sample: dict[int, tuple[str, list[int]]] = {}
        while len(sample) < len(texts) and self._allowance >= MIN_SAMPLE_CHARS:
            if (row := self._random.randrange(len(texts))) in sample:
                continue
            text, found = texts.text(row), encoded[row]
            if len(text) > self._allowance:
                # Too long for the allowance, so both engines encode one stretch of it.
                start = self._random.randrange(len(text) - int(self._allowance) + 1)
                text = text[start : start + int(self._allowance)]
                found = self._fast(Utf8.of([text])).ids
            sample[row] = text, found.tolist()
            self._allowance -= max(len(text), 16)
            self.checked_bytes += len(text.encode())
        tried, ids = [text for text, _ in sample.values()], [ids for _, ids in sample.values()]
        for text in compress(tried, self._disputed(tried, ids)):
            raise EngineDisagreement(
                f"{self.engine} and {self.tokenizer.library} give different ids for a text "
                f"that begins {text[:40]!r}.",
                "Use --engine reference.",
            )


def _in_calls(encode: Encode, texts: Utf8, size: int) -> Encoded:
    if texts.size <= size:
        return encode(texts)
    cuts = np.unique(texts.offsets[1:] // size, return_index=True)[1].tolist()
    return Encoded.joined([encode(texts.between(*each)) for each in pairwise([*cuts, len(texts)])])


def _rows(encoded: Encoded) -> Rows:
    ids = encoded.ids.tolist()
    return [ids[start:stop] for start, stop in pairwise(encoded.offsets.tolist())]
