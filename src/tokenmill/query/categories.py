"""Documents by category, read from the index a block at a time, with no memory per document.

To jump to any page of a category, one pass counts each block; a page then reads only its own.
"""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import pyarrow as pa

from tokenmill.core.arrays import Ints
from tokenmill.core.columns import to_numpy
from tokenmill.core.errors import UsageError
from tokenmill.core.wording import listing
from tokenmill.dataset.index import GROUP_ROWS
from tokenmill.dataset.split import ShardEntry, StoredSplit

UNKNOWN = "unknown"
"""The category of documents that have none."""
# With more, the field is an id rather than a category, and memory would grow with the documents.
MAX_CATEGORIES = 2000


def category_sizes(entry: ShardEntry) -> Counter[str]:
    """Count a shard's documents by category."""
    sizes: Counter[str] = Counter()
    for _, in_block in _sizes_by_block(entry):
        sizes.update(in_block)
    return sizes


def _sizes_by_block(entry: ShardEntry) -> Iterator[tuple[int, dict[str, int]]]:
    """A shard with no index is one block, of one category."""
    if entry.index is None and entry.documents:
        yield 0, {entry.category or UNKNOWN: entry.documents}
    for start, names, codes in category_blocks(entry):
        yield start, dict(zip(names, np.bincount(codes).tolist(), strict=True))


def category_blocks(entry: ShardEntry, first: int = 0) -> Iterator[tuple[int, list[str], Ints]]:
    """Yield each block of a shard's index: its first row, and its categories as `coded` does."""
    if entry.index is not None:
        for start in range(first, entry.documents, GROUP_ROWS):
            stop = min(entry.documents, start + GROUP_ROWS)
            yield start, *coded(entry.index.read(start, stop, ("category",))["category"])


def coded(column: pa.ChunkedArray) -> tuple[list[str], Ints]:
    """Return a column's distinct categories, and each row's place among them."""
    encoded = column.cast(pa.string()).combine_chunks().dictionary_encode(null_encoding="encode")
    places: dict[str, int] = {}
    merged = [places.setdefault(n or UNKNOWN, len(places)) for n in encoded.dictionary.to_pylist()]
    return list(places), np.array(merged, np.int64)[to_numpy(encoded.indices)]


class CategoryCounts:
    """How many documents of each category lie in each block. None stands for all categories."""

    def __init__(self) -> None:
        self.has_too_many = False
        """If so, only all documents together can be paged."""
        self._blocks: dict[str | None, array[int]] = {None: array("q")}
        self._totals: dict[str | None, array[int]] = {None: array("q", [0])}

    def add(self, block: int, sizes: Mapping[str, int]) -> None:
        counts: list[tuple[str | None, int]] = [(None, sum(sizes.values()))]
        counts += [] if self.has_too_many else sizes.items()
        for name, count in counts:
            if count:
                self._blocks.setdefault(name, array("q")).append(block)
                totals = self._totals.setdefault(name, array("q", [0]))
                totals.append(totals[-1] + count)
        if len(self._blocks) > MAX_CATEGORIES + 1:
            self.has_too_many = True
            self._blocks, self._totals = {None: self._blocks[None]}, {None: self._totals[None]}

    @property
    def categories(self) -> list[str]:
        names = (name for name in self._blocks if name is not None)
        return sorted(names, key=lambda name: (name.casefold(), name))

    def size(self, category: str | None) -> int:
        if category not in self._totals:
            known = listing(self.categories)
            raise UsageError(
                f'There is no category "{category}".', f"Use one of: {known}." if known else ""
            )
        return self._totals[category][-1]

    def blocks(self, category: str | None, start: int) -> Iterator[tuple[int, int]]:
        """Yield the blocks with a category's documents from its `start`th, and how many to skip."""
        self.size(category)
        blocks, totals = self._blocks[category], self._totals[category]
        for place in range(bisect_right(totals, start) - 1, len(blocks)):
            yield blocks[place], max(0, start - totals[place])


def contents_of(split: StoredSplit) -> CategoryCounts:
    """Read a split's index once. A block is known by the index of its first document."""
    contents = CategoryCounts()
    for entry, base in split.numbered_entries():
        for start, sizes in _sizes_by_block(entry):
            contents.add(base + start, sizes)
    return contents


def indexes_in(
    split: StoredSplit, contents: CategoryCounts, category: str, start: int, count: int
) -> list[int]:
    """Return the indexes of `count` of a category's documents, from its `start`th on."""

    def indexes() -> Iterator[int]:
        for first, skip in contents.blocks(category, start):
            entry, row = split.locate(first)
            if entry.index is None:
                yield from range(first + skip, first + entry.documents)
                continue
            _, names, codes = next(category_blocks(entry, row))
            rows = np.flatnonzero(codes == names.index(category))
            yield from (first + rows[skip : skip + count]).tolist()

    return list(islice(indexes(), count))
