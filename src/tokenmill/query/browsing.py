"""Go through a split or a sample file in the same way: by category, by search, or by origin."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from tokenmill.core.columns import to_numpy
from tokenmill.core.errors import UsageError
from tokenmill.core.wording import counted
from tokenmill.dataset.document import Source
from tokenmill.dataset.split import StoredSplit
from tokenmill.dataset.stored import StoredDataset
from tokenmill.query.categories import CategoryCounts, indexes_in
from tokenmill.query.excerpts import Excerpt, excerpts
from tokenmill.query.sample_file import SampleContents, SampleFile
from tokenmill.query.searching import search
from tokenmill.tokenizer import Tokenizer

CHARACTERS_PER_TOKEN = 4


class Neighbours(NamedTuple):
    """Where a document stands in a category. `previous` and `next` are indexes."""

    rank: int
    total: int
    previous: int | None
    next: int | None


class PagedDocuments(ABC):
    """Documents in stored order. The category None stands for all of them."""

    contents: CategoryCounts

    def size(self, category: str | None) -> int:
        return self.contents.size(category)

    @abstractmethod
    def page(self, category: str | None, first: int, count: int, *, limit: int) -> list[Excerpt]:
        """Return about `limit` tokens of `count` of a category's documents, from its `first`th."""

    @abstractmethod
    def document(self, index: int, *, start: int, limit: int) -> Excerpt: ...

    def neighbours(self, index: int, category: str | None) -> Neighbours:
        total = self.size(category)

        def index_at(rank: int) -> int:
            return rank if category is None else self.page(category, rank, 1, limit=1)[0].index

        rank = bisect_left(range(min(total, index)), index, key=index_at)
        after = rank + (rank < total and index_at(rank) == index)
        previous = index_at(rank - 1) if rank else None
        return Neighbours(rank, total, previous, index_at(after) if after < total else None)


class SplitList(PagedDocuments):
    def __init__(
        self, split: StoredSplit, tokenizer: Tokenizer | None, count: Callable[[], CategoryCounts]
    ) -> None:
        """`count` reads the whole index, so it is called only for a category's sake."""
        self._split, self._tokenizer, self._count = split, tokenizer, count

    @cached_property
    def contents(self) -> CategoryCounts:  # type: ignore[override]
        return self._count()

    def size(self, category: str | None) -> int:
        return len(self._split) if category is None else super().size(category)

    def page(self, category: str | None, first: int, count: int, *, limit: int) -> list[Excerpt]:
        if category is None:
            indexes = list(range(len(self._split))[first : first + count])
        else:
            indexes = indexes_in(self._split, self.contents, category, first, count)
        return list(excerpts(self._split, self._tokenizer, indexes, limit=limit))

    def document(self, index: int, *, start: int, limit: int) -> Excerpt:
        return next(excerpts(self._split, self._tokenizer, [index], start=start, limit=limit))


class SampleList(PagedDocuments):
    def __init__(self, file: SampleFile, scanned: SampleContents) -> None:
        self._file, self.scanned, self.contents = file, scanned, scanned.contents

    def page(self, category: str | None, first: int, count: int, *, limit: int) -> list[Excerpt]:
        characters = limit * CHARACTERS_PER_TOKEN
        return self._file.excerpts(self.scanned, category, first, count, limit=characters)

    def document(self, index: int, *, start: int, limit: int) -> Excerpt:
        if index >= (total := self.size(None)):
            raise UsageError(f"The sample has {counted(total, 'row')}, so none at {index:,}.")
        return self._file.excerpts(self.scanned, None, index, 1, start=start, limit=limit)[0]


class SearchBounds(TypedDict):
    limit: int
    context: int
    timeout: float


def search_typed(
    data: StoredDataset | SampleFile,
    typed: str,
    *,
    split: str | None,
    workers: int,
    **bounds: Unpack[SearchBounds],
) -> dict[str, Any]:
    """Search for a text, or in shards with no tokenizer for the ids that it spells."""
    if isinstance(data, SampleFile):
        return data.search(typed, **bounds)
    numbers = typed.replace(",", " ").split()
    if data.tokenizer is None and all(map(str.isdecimal, numbers)):
        found = search(data, ids=map(int, numbers), split=split, workers=workers, **bounds)
    else:
        found = search(data, typed, split=split, workers=workers, **bounds)
    place = ("split", "index", "start", "stop", "part", "source")
    names = (*place, "matches", "before", "match", "after")
    hits = [{name: getattr(hit, name) for name in names} for hit in found.hits]
    totals = {name: getattr(found, name) for name in ("matches", "documents", "complete", "notes")}
    return totals | {"hits": hits, "share_read": found.tokens_read / max(1, found.tokens)}


def find_stored(dataset: StoredDataset, source: Source) -> tuple[str, int]:
    """Return the split and index of the document that was made of a record, or a piece of one."""
    files = [n for n, each in enumerate(dataset.manifest.inputs) if each.name == source.file]
    for split in dataset.values():
        for entry, base in split.numbered_entries():
            for start, table in entry.index.groups("file", "line", "piece") if entry.index else ():
                file, line, piece = (to_numpy(table[name]) for name in ("file", "line", "piece"))
                is_it = np.isin(file, files) & (line == source.line) & (piece == source.piece)
                if is_it.any():
                    return split.name, base + start + int(is_it.argmax())
    raise UsageError(
        f"No document of this dataset comes from {source}.",
        "A later step may have dropped it too: look among the dropped records.",
    )
