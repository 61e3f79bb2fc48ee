"""What a split is cut into for training: windows of text, documents, or packed rows."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tokenmill.core.arrays import Ints, rows_at
from tokenmill.core.errors import DataError, UsageError
from tokenmill.dataset.document import holds_no_tokens
from tokenmill.dataset.padding import Row, sides_of
from tokenmill.dataset.split import StoredSplit
from tokenmill.formats.documents import Documents
from tokenmill.formats.shard import SCAN_DOCUMENTS, Shard, overlaps
from tokenmill.storage import shown

EARLY_DOCUMENTS = 64
# The start of every so many documents is remembered, to find the one at a token in one read.
MARK_EVERY = 1024


class Held(NamedTuple):
    """The tokens `start` to `stop` of a document, as an example holds them."""

    document: int
    start: int
    stop: int


class Examples(ABC):
    """Numbered examples. Each is one row, or the two sides of a pair."""

    count: int
    noun: str

    @abstractmethod
    def read(self, number: int) -> list[Row]: ...

    @abstractmethod
    def held(self, number: int) -> list[Held]:
        """Return what an example is made of, in order."""


def is_plain_text(split: StoredSplit) -> bool:
    return split.manifest.is_plain_text and not split.is_packed


def examples_of(split: StoredSplit, seq_len: int | None, *, whole_windows: bool) -> Examples:
    if not split.holds_tokens:
        raise holds_no_tokens(split.name)
    if not is_plain_text(split):
        if split.manifest.engine is None and len(split):
            # Another tool's labels are wrong throughout if at all, so say it before training.
            first = next(entry for entry in split.entries if entry.documents)
            _read(split, 0, min(first.documents, EARLY_DOCUMENTS))
        return _WholeDocuments(split)
    if seq_len is None:
        raise UsageError(
            "Text is cut into windows of one length, and none was given.",
            "Pass your model's context length, as in batches(batch_size=8, seq_len=1024) "
            "or --seq-len 1024.",
        )
    return _Windows(split, seq_len, whole_windows)


class _Windows(Examples):
    noun = "window"

    def __init__(self, split: StoredSplit, length: int, whole: bool) -> None:
        self._split, self._length = split, length
        self._marks: dict[int, Ints] = {}
        self.count = split.tokens // length if whole else -(-split.tokens // length)

    def read(self, number: int) -> list[Row]:
        start = number * self._length
        return [Row(self._split.read_tokens(start, start + self._length))]

    def held(self, number: int) -> list[Held]:
        split, start, found = self._split, number * self._length, []
        for place, low, high in overlaps(split.token_offsets, start, start + self._length):
            shard = split.entries[place].shard
            if place not in self._marks:
                self._marks[place] = _marks_of(shard)
            blocks = rows_at(self._marks[place], np.array([low, high - 1]))
            first, last = (blocks * MARK_EVERY).tolist()
            offsets = shard.offsets(first, min(shard.documents, last + MARK_EVERY))
            before = int(split.document_offsets[place]) + first
            found += [Held(before + row, *ends) for row, *ends in overlaps(offsets, low, high)]
        return found


def _marks_of(shard: Shard) -> Ints:
    edges = [*range(0, shard.documents, SCAN_DOCUMENTS), shard.documents]
    return np.concatenate([shard.offsets(*run)[:-1:MARK_EVERY].copy() for run in pairwise(edges)])


class _WholeDocuments(Examples):
    """A document each, or the documents of a packed row."""

    def __init__(self, split: StoredSplit) -> None:
        self._split = split
        self._rows = split.row_offsets if split.is_packed else None
        self.noun = "document" if self._rows is None else "row"
        self.count = len(split) if self._rows is None else len(self._rows) - 1

    def read(self, number: int) -> list[Row]:
        found = _read(self._split, *self._documents(number))
        if found.pairs is None:
            starts = None if self._rows is None else found.offsets[:-1]
            label = found.answer_labels(self._split.manifest.kind)[0]
            return [Row(found.ids, found.mask, starts, label)]
        prompt, chosen = int(found.pairs.prompt_tokens[0]), int(found.pairs.chosen_tokens[0])
        return sides_of(found.ids, found.mask, prompt, chosen)

    def held(self, number: int) -> list[Held]:
        [(entry, before, low, high)] = self._split.shard_ranges(*self._documents(number))
        lengths = np.diff(entry.shard.offsets(low, high)).tolist()
        return [Held(index, 0, length) for index, length in enumerate(lengths, before + low)]

    def _documents(self, number: int) -> list[int]:
        rows = self._rows
        return [number, number + 1] if rows is None else rows[number : number + 2].tolist()


def _read(split: StoredSplit, start: int, stop: int) -> Documents:
    """Read documents that lie in one shard."""
    [(entry, _, low, high)] = split.shard_ranges(start, stop)
    shard = entry.shard
    found = shard.read(low, high)
    if (wrong := found.mislabelled()).any():
        raise DataError(
            f"{shown(shard.path)}: the labels of {split.name}:{start + int(wrong.argmax())} differ "
            "from its ids, and batches can only have the ids as labels.",
            "Store labels unshifted, with -100 where ignored. `tokenmill check` says more.",
        )
    return found
