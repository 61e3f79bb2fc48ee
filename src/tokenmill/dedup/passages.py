"""The passages of some benchmarks, indexed by their runs of words, in a file that workers share.

An item's fields differ in what they prove. Its longest text is the item itself. Other texts of a
few words are labels and choices, such as "None of the above", which ordinary documents have too.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenmill.core.arrays import Flags, Ints, offsets_of, row_sums
from tokenmill.core.columns import to_arrow, to_numpy, to_strings
from tokenmill.core.errors import DataError
from tokenmill.core.reporting import Remark
from tokenmill.dedup.benchmarks import Benchmarks
from tokenmill.dedup.run_index import MOST_SHARERS, RunIndex, Runs, index_of, runs_of
from tokenmill.dedup.words import WHOLE_WORD, words_of
from tokenmill.parallel.blocks import Block, write_blocks
from tokenmill.sources.chunks import batch_ranges

# The fewest words for a text to be looked for, and for it to count in any number of documents:
# as an item's longest text, and as another.
SOUGHT_WORDS = (3, 5)
TELLING_WORDS = (5, 8)
# A text that more different items have is an instruction or a context.
MOST_VARIANTS = 2
CONTEXT_BYTES = 300


@dataclass(frozen=True)
class Passages:
    names: tuple[str, ...]
    index: RunIndex
    texts: pa.Array
    items: Ints
    """Each passage's item."""
    word_counts: Ints
    is_telling: Flags
    """Whether it is an item's own, and long enough to be nothing else."""
    benchmarks: Ints
    """Each item's place in `names`."""
    files: pa.Array
    lines: Ints

    def item_of(self, runs: Any) -> Any:
        return self.items[self.index.passages[runs]]

    def where(self, item: int) -> str:
        return f"{self.files[item].as_py()}:{self.lines[item]}"

    def spelled(self, run: int) -> tuple[str, str]:
        """Return a run's words as its passage has them, and the text around them."""
        text = self.texts[self.index.passages[run]].as_py().encode()
        first = self.index.first_words[run]
        start, stop = words_of([text]).byte_starts[[first, first + self.index.word_counts[run]]]
        around = text[max(0, start - CONTEXT_BYTES) : start + 2 * CONTEXT_BYTES]
        return " ".join(text[start:stop].decode().split()), around.decode(errors="ignore")

    def with_sharers(self, labels: Ints, runs: Ints) -> tuple[Ints, Ints]:
        """Add the same runs in other passages, and repeat each run's label for them."""
        ends = np.searchsorted(self.index.hashes, self.index.hashes[runs], "right")
        counts = np.minimum(ends - runs, MOST_SHARERS)
        shifts = np.repeat(runs - offsets_of(counts)[:-1], counts)
        return np.repeat(labels, counts), shifts + np.arange(len(shifts))

    def held_whole(self, documents: Ints, runs: Ints, share: float) -> Ints:
        """Return the place of one run for each telling passage of which a document has a share."""
        passages, firsts = self.index.passages[runs], self.index.first_words[runs]
        order = np.lexsort((firsts, passages, documents))
        passages, firsts = passages[order], firsts[order]
        is_new = np.diff(documents[order] << 32 | passages, prepend=-1) != 0
        stops = firsts + self.index.word_counts[runs[order]]
        added = stops - np.where(is_new, firsts, np.maximum(firsts, np.roll(stops, 1)))
        starts = np.flatnonzero(is_new)
        covered, passages = row_sums(added, np.append(starts, len(added))), passages[starts]
        is_whole = self.is_telling[passages] & (covered >= share * self.word_counts[passages])
        return order[starts[is_whole]]


class StoredPassages(NamedTuple):
    names: tuple[str, ...]
    columns: tuple[Block, ...]

    def read(self) -> Passages:
        return _read(self)


@lru_cache(maxsize=1)
def _read(stored: StoredPassages) -> Passages:
    arrays = [block.read().column(0).combine_chunks() for block in stored.columns]
    columns = [each if pa.types.is_string(each.type) else to_numpy(each) for each in arrays]
    count = len(RunIndex._fields)
    return Passages(stored.names, RunIndex(*columns[:count]), *columns[count:])


def index_passages(
    found: Benchmarks, run_words: int, path: str
) -> tuple[StoredPassages, list[Remark]]:
    items, texts = np.array(found.owners), found.passages
    runs, counts, weights = _measured(texts, run_words)
    longest = np.zeros(len(found.items), np.int64)
    np.maximum.at(longest, items, weights)
    is_other = (weights < longest[items]).astype(np.intp)
    is_sought = weights >= WHOLE_WORD * np.minimum(SOUGHT_WORDS, run_words)[is_other]
    # An address or an id has no space.
    is_sought &= np.array([b" " in text or not text.isascii() for text in texts]) | (is_other == 0)
    is_telling = weights >= WHOLE_WORD * np.array(TELLING_WORDS)[is_other]
    is_telling &= _is_own(texts, found.owners)
    is_kept = is_sought[runs.passages]
    index = index_of(runs if is_kept.all() else Runs(*(column[is_kept] for column in runs)))
    benchmarks, files, lines = zip(*found.items, strict=True)
    columns = [*index, to_strings(list(map(bytes.decode, texts))), items, counts, is_telling]
    columns += [np.array(benchmarks), to_strings(files), np.array(lines)]
    tables = (pa.table({"": to_arrow(c) if isinstance(c, np.ndarray) else c}) for c in columns)
    stored = StoredPassages(tuple(found.names), tuple(write_blocks(path, tables)))
    is_findable = np.zeros(len(found.items), np.bool_)
    is_findable[items[index.passages]] = True
    return stored, _remarks(found, np.array(benchmarks), is_findable)


def _measured(texts: list[bytes], run_words: int) -> tuple[Runs, Ints, Ints]:
    """Return the runs of all texts, and each text's count and weight of words."""
    batches = []
    for rows in batch_ranges(list(map(len, texts))):
        words = words_of(texts[rows])
        runs = runs_of(words, run_words)
        runs.passages[:] += rows.start
        batches.append((*runs, np.diff(words.offsets), row_sums(words.weights, words.offsets)))
    *columns, counts, weights = map(np.concatenate, zip(*batches, strict=True))
    return Runs(*columns), counts, weights


def _is_own(texts: list[bytes], owners: list[int]) -> NDArray[np.bool_]:
    """An item that is listed twice, in two splits or in two benchmarks, is still one item."""
    copies, variants = Counter(texts), defaultdict[bytes, set[tuple[bytes, ...]]](set)
    for place in [n for n, text in enumerate(texts) if copies[text] > MOST_VARIANTS]:
        if len(seen := variants[texts[place]]) <= MOST_VARIANTS:
            item = texts[bisect_left(owners, owners[place]) : bisect_right(owners, owners[place])]
            # Without its short texts, since its id may differ.
            seen.add(tuple(text for text in item if b" " in text or not text.isascii()))
    shared = {text for text, seen in variants.items() if len(seen) > MOST_VARIANTS}
    return ~np.fromiter(map(shared.__contains__, texts), np.bool_, len(texts))


def _remarks(found: Benchmarks, benchmarks: Ints, is_findable: Flags) -> list[Remark]:
    remarks = [Remark(remark.worded(count)) for remark, count in (+found.remarks).items()]
    for number, name in enumerate(found.names):
        own = is_findable[benchmarks == number]
        if not own.any():
            raise DataError(
                f"--decontaminate: no item of {name} has {SOUGHT_WORDS[0]} words or more.",
                "Name a file with the test's questions.",
            )
        if missed := int(np.count_nonzero(~own)):
            remarks.append(Remark(f"Items of {name} that are too short to look for: {missed:,}."))
    return remarks
