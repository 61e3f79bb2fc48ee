"""Pair the documents that have a band in common, in number linear in the documents.

The first few with a band are all paired. Each one after them is paired with the first two, among
which the survivor of a much-copied page will be, and with the two before it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenmill.core.arrays import Ints, offsets_of, recurring
from tokenmill.core.columns import take_rows, to_arrow, to_numpy
from tokenmill.parallel import partition
from tokenmill.parallel.blocks import Block, TableSource, grouped, read_all, write_blocks

ALL_PAIRED = 12
ENDS = 2
_PAIRS_AT_ONCE = 1 << 20


def write_pairs(path: str, bucket: Sequence[TableSource]) -> list[Block]:
    """Turn a bucket of `key` and `document`, in input order, into `later` and `earlier`."""
    return write_blocks(path, _pairs_in(bucket))


def _pairs_in(bucket: Sequence[TableSource]) -> Iterator[pa.Table]:
    """Read a stretch at a time, since copies of one page can overfill a bucket."""
    carried: list[pa.Table] = []
    for group in grouped(bucket, 2 * partition.BUCKET_BYTES):
        table = pa.concat_tables([*carried, read_all(group)])
        keys, documents = to_numpy(table["key"]), to_numpy(table["document"])
        rows, ranks = _sharing_a_key(keys)
        new = np.flatnonzero((ranks > 0) & (rows >= sum(map(len, carried))))
        for start in range(0, len(new), _PAIRS_AT_ONCE // ALL_PAIRED):
            later, earlier = _paired(new[start : start + _PAIRS_AT_ONCE // ALL_PAIRED], ranks)
            pairs = {"later": documents[rows[later]], "earlier": documents[rows[earlier]]}
            yield pa.table({name: to_arrow(values) for name, values in pairs.items()})
        is_needed = np.ones(len(table), np.bool_)
        is_middle = (ranks[:-ENDS] >= ALL_PAIRED) & (ranks[ENDS:] == ranks[:-ENDS] + ENDS)
        is_needed[rows[:-ENDS][is_middle]] = False
        carried = [table if is_needed.all() else take_rows(table, np.flatnonzero(is_needed))]


def _sharing_a_key(keys: Ints) -> tuple[Ints, Ints]:
    """Return the rows whose key recurs, by key and then in order, with their rank in that key."""
    rows = recurring(keys)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    return rows, np.arange(len(rows)) - np.searchsorted(keys[rows], keys[rows])


def _paired(places: Ints, ranks: Ints) -> tuple[Ints, Ints]:
    counts = np.where(ranks[places] < ALL_PAIRED, ranks[places], 2 * ENDS)
    later = np.repeat(places, counts)
    number = np.arange(len(later)) - np.repeat(offsets_of(counts)[:-1], counts)
    is_first = (ranks[later] < ALL_PAIRED) | (number < ENDS)
    return later, np.where(is_first, later - ranks[later] + number, later - 2 * ENDS + number)
