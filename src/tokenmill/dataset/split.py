"""A split: the documents of several shards, numbered from 0."""

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, SupportsIndex, overload

import numpy as np

from tokenmill.core.arrays import Flags, Ids, Ints, offsets_of
from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.manifest import Manifest
from tokenmill.dataset.document import Document, Pair, Source
from tokenmill.dataset.index import IndexTable
from tokenmill.formats import reader_named
from tokenmill.formats.documents import Documents
from tokenmill.formats.shard import Shard, overlaps
from tokenmill.storage import shown
from tokenmill.tokenizer import Tokenizer


class FileFault(NamedTuple):
    """What opening another tool's file showed, under the code that `check` reports it with."""

    code: str
    message: str


class ShardEntry:
    """A shard's size, and its files, which open on first use."""

    def __init__(
        self,
        documents: int | None,
        tokens: int,
        opener: Callable[[], Shard],
        index: IndexTable | None = None,
        inputs: Sequence[str] = (),
        category: str | None = None,
    ) -> None:
        """`documents` is None if only a scan can count them."""
        self._documents = documents
        self.tokens = tokens
        self.opener = opener
        self.index = index
        self.inputs = inputs
        self.category = category
        """For a shard with no index, the category of all its documents."""
        self.faults: list[FileFault] = []
        self.is_width_recorded = True

    @property
    def is_counted(self) -> bool:
        return self._documents is not None

    @property
    def documents(self) -> int:
        if self._documents is None:
            self._documents = self.shard.documents
        return self._documents

    def documents_up_to(self, limit: int) -> int:
        """Count documents, but no further than `limit`."""
        return min(limit, self.documents) if self.is_counted else self.shard.documents_up_to(limit)

    @cached_property
    def shard(self) -> Shard:
        shard = self.opener()
        if self.is_counted and shard.documents != self.documents:
            raise DataError(
                f"{shown(shard.path)} has {shard.documents:,} documents, not {self.documents:,}.",
                "It has changed since it was written. Restore it, or pack again.",
            )
        return shard

    def sources(self, start: int, stop: int) -> list[Source]:
        if self.index:
            return self.index.sources(start, stop, self.inputs)
        path = shown(self.shard.path)
        if (origins := self.shard.origins(start, stop)) is None:
            return [Source(path, category=self.category)] * (stop - start)
        return [
            Source(row["file"] or path, row["line"] or None, 0, row["id"], self.category)
            for row in origins.to_pylist()
        ]


class StoredSplit(Sequence[Document]):
    """A read-only sequence of documents. Only what is asked for is read."""

    def __init__(
        self,
        name: str,
        entries: Sequence[ShardEntry],
        manifest: Manifest,
        tokenizer: Callable[[], Tokenizer | None],
    ) -> None:
        self.name = name
        self.manifest = manifest
        """Documents that only a scan can count are missing until `Dataset.manifest` is used."""
        self.entries = entries
        self._tokenizer = tokenizer
        self._is_counted = all(entry.is_counted for entry in entries)
        self.token_offsets = offsets_of([entry.tokens for entry in entries])

    def __repr__(self) -> str:
        return f"<Split {self.name!r}: {len(self):,} documents, {self.tokens:,} tokens>"

    def __len__(self) -> int:
        return int(self.document_offsets[-1])

    @cached_property
    def document_offsets(self) -> Ints:
        offsets = offsets_of([entry.documents for entry in self.entries])
        self._is_counted = True
        return offsets

    @property
    def is_packed(self) -> bool:
        return self.manifest.splits[self.name].rows is not None

    @cached_property
    def row_offsets(self) -> Ints:
        """Each packed row's first document, and the end. Finding them reads the whole split."""
        parts = []
        for entry, before in self.numbered_entries():
            for run in entry.shard.ranges():
                starts_row = entry.shard.read(run.start, run.stop).starts_row
                firsts = np.arange(len(run)) if starts_row is None else np.flatnonzero(starts_row)
                parts.append(before + run.start + firsts)
        return np.concatenate([*parts, [len(self)]])

    @property
    def tokens(self) -> int:
        return int(self.token_offsets[-1])

    @property
    def holds_tokens(self) -> bool:
        """False for what `clean` wrote, whose "ids" and "tokens" are the bytes of its text."""
        return reader_named(self.manifest.format).holds_tokens

    @property
    def tokenizer(self) -> Tokenizer | None:
        return self._tokenizer()

    @overload
    def __getitem__(self, index: SupportsIndex) -> Document: ...
    @overload
    def __getitem__(self, index: slice) -> list[Document]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Document | list[Document]:
        if isinstance(index, slice):
            if index.step in (None, 1):
                return list(self.between(index.start, index.stop))
            return [self[number] for number in range(len(self))[index]]
        number = operator.index(index)
        place = number + len(self) if number < 0 else number
        if place < 0 or (document := next(self._documents(place, place + 1), None)) is None:
            raise IndexError(f"{self.name} has {len(self):,} documents, so none at {number:,}.")
        return document

    def __iter__(self) -> Iterator[Document]:
        return self.between()

    def between(self, start: int | None = None, stop: int | None = None) -> Iterator[Document]:
        """Yield a slice of the documents one by one."""
        if (start or 0) < 0 or (stop or 0) < 0:
            start, stop, _ = slice(start, stop).indices(len(self))
        return self._documents(int(start or 0), sys.maxsize if stop is None else int(stop))

    def source_of(self, index: int) -> Source:
        entry, row = self.locate(index)
        return entry.sources(row, row + 1)[0]

    def locate(self, index: int) -> tuple[ShardEntry, int]:
        """Return a document's shard, and its row there."""
        for entry, _, row, _ in self.shard_ranges(max(index, 0), index + 1):
            return entry, row
        raise UsageError(
            f"{self.name} has {len(self):,} documents, so none at {index:,}.", "Indexes start at 0."
        )

    def numbered_entries(self) -> Iterator[tuple[ShardEntry, int]]:
        """Yield each shard with the index of its first document."""
        return zip(self.entries, self.document_offsets.tolist(), strict=False)

    def read_tokens(self, start: int, stop: int) -> Ids:
        """Read a range of the split's tokens, across documents and shards."""
        touched = overlaps(self.token_offsets, start, stop)
        parts = [self.entries[n].shard.read_tokens(low, high) for n, low, high in touched]
        return np.concatenate(parts) if parts else np.zeros(0, np.int64)

    def shard_ranges(self, start: int, stop: int) -> Iterator[tuple[ShardEntry, int, int, int]]:
        """Yield each shard with some of these documents, how many come before it, and which.

        A shard that needs a scan is scanned no further than `stop`.
        """
        if self._is_counted:
            for number, low, high in overlaps(self.document_offsets, start, stop):
                yield self.entries[number], int(self.document_offsets[number]), low, high
            return
        before = 0
        for entry in self.entries:
            if before >= stop:
                return
            high = entry.documents_up_to(stop - before)
            if (low := max(0, start - before)) < high:
                yield entry, before, low, high
            before += high

    def _documents(self, start: int, stop: int) -> Iterator[Document]:
        tokenizer = self._tokenizer()
        for entry, before, low, high in self.shard_ranges(start, stop):
            for run in entry.shard.ranges(low, high):
                batch, records = entry.shard.read_with_fields(run.start, run.stop)
                sources = entry.sources(run.start, run.stop)
                signals = entry.index.signals(run.start, run.stop) if entry.index else None
                labels = batch.answer_labels(self.manifest.kind)
                for row, (source, fields) in enumerate(zip(sources, records, strict=True)):
                    ids, mask, pair = content_of(batch, row)
                    facts = tokenizer, signals[row] if signals else {}, fields, labels[row]
                    yield Document(self.name, before + run[row], ids, mask, source, pair, *facts)


def content_of(batch: Documents, row: int) -> tuple[Ids, Flags | None, Pair | None]:
    place = slice(batch.offsets[row], batch.offsets[row + 1])
    # Copies are writable, as PyTorch wants, and do not keep the whole batch alive.
    ids = batch.ids[place].copy()
    mask = None if batch.mask is None else batch.mask[place].copy()
    if not batch.pairs:
        return ids, mask, None
    prompt, chosen = batch.pairs.prompt_tokens[row], batch.pairs.chosen_tokens[row]
    return ids, mask, Pair(*np.split(ids, [prompt, prompt + chosen]))
