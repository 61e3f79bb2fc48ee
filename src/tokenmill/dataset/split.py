"""A split: the documents of several shards, numbered from 0."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, SupportsIndex, overload

import numpy as np

from tokenmill.arrays import Ids, Ints, offsets_of, rows_at
from tokenmill.dataset.document import Document, Pair, Source
from tokenmill.dataset.index import IndexTable
from tokenmill.errors import DataError
from tokenmill.formats.documents import Documents
from tokenmill.formats.shard import Shard
from tokenmill.manifest import Manifest
from tokenmill.storage import shown
from tokenmill.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tokenmill.dataset.batches import Batches


@dataclass
class ShardEntry:
    """A shard's size, which is known at once, and its files, which open on first use."""

    documents: int
    tokens: int
    opener: Callable[[], Shard]
    index: IndexTable | None = None
    inputs: Sequence[str] = ()
    category: str | None = None
    """For a shard with no index, the category of all its documents."""

    @cached_property
    def shard(self) -> Shard:
        shard = self.opener()
        if shard.documents != self.documents:
            raise DataError(
                f"{shown(shard.path)} has {shard.documents:,} documents, not {self.documents:,}.",
                "It has changed since it was written. Restore it, or pack again.",
            )
        return shard

    def sources(self, start: int, stop: int) -> list[Source]:
        if self.index:
            return self.index.sources(start, stop, self.inputs)
        return [Source(shown(self.shard.path), category=self.category)] * (stop - start)


class Split(Sequence[Document]):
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
        self.entries = entries
        self._tokenizer = tokenizer
        self.document_offsets = offsets_of([entry.documents for entry in entries])
        self.token_offsets = offsets_of([entry.tokens for entry in entries])

    def __repr__(self) -> str:
        return f"<Split {self.name!r}: {len(self):,} documents, {self.tokens:,} tokens>"

    def __len__(self) -> int:
        return int(self.document_offsets[-1])

    @property
    def tokens(self) -> int:
        return int(self.token_offsets[-1])

    @overload
    def __getitem__(self, index: SupportsIndex) -> Document: ...
    @overload
    def __getitem__(self, index: slice) -> list[Document]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Document | list[Document]:
        if isinstance(index, slice):
            wanted = range(len(self))[index]
            if wanted.step == 1:
                return list(self._documents(wanted.start, wanted.stop))
            return [self[number] for number in wanted]
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"{self.name} has {len(self):,} documents, so none at {number:,}.")
        number %= len(self)
        return next(self._documents(number, number + 1))

    def __iter__(self) -> Iterator[Document]:
        return self._documents(0, len(self))

    def batches(
        self,
        *,
        batch_size: int,
        seq_len: int | None = None,
        seed: int | None = None,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start_step: int = 0,
        drop_last: bool | None = None,
    ) -> "Batches":
        """Return one epoch of NumPy batches, shuffled if there is a `seed`. See `Batches`."""
        from tokenmill.dataset.batches import Batches

        return Batches(
            self,
            batch_size=batch_size,
            seq_len=seq_len,
            seed=seed,
            epoch=epoch,
            rank=rank,
            world_size=world_size,
            start_step=start_step,
            drop_last=drop_last,
        )

    def read_tokens(self, start: int, stop: int) -> Ids:
        """Read a range of the split's tokens, across documents and shards."""
        overlaps = self._overlaps(self.token_offsets, start, stop)
        parts = [self.entries[n].shard.read_tokens(low, high) for n, low, high in overlaps]
        return np.concatenate(parts) if parts else np.zeros(0, np.int64)

    def _documents(self, start: int, stop: int) -> Iterator[Document]:
        tokenizer = self._tokenizer()
        for number, low, high in self._overlaps(self.document_offsets, start, stop):
            entry, before = self.entries[number], int(self.document_offsets[number])
            for run in entry.shard.ranges(low, high):
                batch = entry.shard.read(run.start, run.stop)
                for row, source in enumerate(entry.sources(run.start, run.stop)):
                    yield _document(batch, row, self.name, before + run[row], source, tokenizer)

    @staticmethod
    def _overlaps(offsets: Ints, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Yield each shard that a range touches, with the range in that shard's own terms."""
        stop = min(stop, int(offsets[-1]))
        while start < stop:
            number = int(rows_at(offsets, np.array(start)))
            before, end = int(offsets[number]), min(stop, int(offsets[number + 1]))
            yield number, start - before, end - before
            start = end


def _document(
    batch: Documents, row: int, split: str, index: int, source: Source, tokenizer: Tokenizer | None
) -> Document:
    place = slice(batch.offsets[row], batch.offsets[row + 1])
    # Copies are writable, as PyTorch wants, and do not keep the whole batch alive.
    ids = batch.ids[place].copy()
    mask = None if batch.mask is None else batch.mask[place].copy()
    pair = None
    if batch.pairs:
        prompt, chosen = batch.pairs.prompt_tokens[row], batch.pairs.chosen_tokens[row]
        pair = Pair(*np.split(ids, [prompt, prompt + chosen]))
    return Document(split, index, ids, mask, source, pair, tokenizer)
