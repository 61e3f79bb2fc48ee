"""Byte-pair encoding: join the pair of the lowest rank, the leftmost of equals, and repeat.

Each join waits for two reads of a large table, and few of its branches could be foreseen. So a
pair is looked up without a branch, and several words take turns while the reads arrive.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import Ints, offsets_of
from tokenmill.native.function import native
from tokenmill.native.instructions import I64, U64, lowest_of_sixteen, prefetch
from tokenmill.tokenizer.results import Encoded

Table = NDArray[np.uint64]
Symbols = NDArray[np.uint32]

NO_ID = (1 << 20) - 1
"""Ids and ranks have 20 bits, and this one is neither."""

_FORTY, _FORTY_BITS = U64(40), U64((1 << 40) - 1)
_MIXERS = U64(0x9E3779B97F), U64(0xC2B2AE3D27)
# A word being merged is a linked list. Each place has a cell of these four numbers, and an `order`:
# the rank of the pair that begins there, above 12 bits of the place.
_SYMBOL, _BECOMES, _BEFORE, _AFTER = range(4)
_NO_PAIR = NO_ID << 12
_LANES, _LANE = 16, 240
_FIRST, _LONGEST_IN_LANE = 16, _LANE - 17


def pair_table(merges: Symbols) -> Table:
    """Make a cuckoo table of rows with a left id, a right id, a rank and the id that they become.

    A pair is in one of two slots, one in each half. Its hash is one to one, so the slot and 24 more
    bits of the hash identify it, and leave room for the rank and the result.
    """
    if merges.max(initial=0) >= NO_ID:
        raise ValueError("This vocabulary is too large.")
    left, right, rank, result = merges[::-1].astype(U64).T
    keys, rows = np.unique(left << U64(20) | right, return_index=True)  # The last of equals counts.
    hashes = np.array([keys * mixer & _FORTY_BITS for mixer in _MIXERS])
    half_bits = max(16, (len(keys) * 5 // 4).bit_length())
    while (owners := _owners(hashes, half_bits)) is None:
        half_bits += 1
    table, taken = np.full(len(owners), ~U64(0)), np.flatnonzero(owners >= 0)
    own, values = owners[taken], (rank << U64(20) | result)[rows]
    table[taken] = hashes[taken >> half_bits, own] << _FORTY | values[own]
    return table


def _owners(hashes: Table, half_bits: int) -> Ints | None:
    """Give each slot a pair or -1: a pair that loses its slot moves to its other one."""
    slots = (hashes >> U64(40 - half_bits)).astype(np.int64)
    slots[1] += 1 << half_bits
    owners, moving = np.full(2 << half_bits, -1), np.arange(hashes.shape[1])
    for attempt in range(1000):
        wanted = slots[attempt % 2, moving]
        evicted = np.unique(owners[wanted])
        owners[wanted] = moving
        moving = np.append(evicted[evicted >= 0], moving[owners[wanted] != moving])
        if not len(moving):
            return owners
    return None


def merged(words: Encoded, table: Table) -> Encoded:
    """Merge within each row."""
    symbols, starts = words.ids.astype(np.uint32), words.offsets
    sizes, half_bits = np.diff(starts), len(table).bit_length() - 2
    long = np.flatnonzero(sizes > _LONGEST_IN_LANE).tolist()
    places = max(_LANES * _LANE, int(sizes.max(initial=0))) + 3 * _FIRST
    order, cells = np.empty(places, np.uint32), np.full(4 * places, NO_ID, np.uint32)
    lanes = np.full(2 * _LANES, -1)
    _merge_short(symbols, starts, sizes, len(sizes), table, half_bits, order, cells, lanes)
    for row in long:
        tree = np.empty(2 * sizes[row], np.int64)
        sizes[row] = _merge_long(
            symbols[starts[row] :], sizes[row], table, half_bits, order, cells, tree
        )
    return Encoded(symbols[: _close_gaps(symbols, starts, sizes, len(sizes))], offsets_of(sizes))


@native
def _hash(left: int, right: int, half: int) -> Any:
    return U64(left << 20 | right) * _MIXERS[half] & _FORTY_BITS


@native
def _slot(hashed: Any, half: int, half_bits: int) -> int:
    return I64(hashed >> U64(40 - half_bits)) + (half << half_bits)


@native
def _enter_pair(
    place: int, left: int, right: int, table: Table, half_bits: int, order: Symbols, cells: Symbols
) -> None:
    best = ~U64(0)
    for half in range(2):
        hashed = _hash(left, right, half)
        best = min(best, table[_slot(hashed, half, half_bits)] ^ hashed << _FORTY)
    # All ones if neither slot has the pair. The compiler would make a branch of `min`.
    found = I64(best) | -I64(best >> _FORTY) >> 63
    order[place] = found >> 20 << 12 | place & 4095
    cells[4 * place + _BECOMES] = found & NO_ID


@native
def _lay_out(
    symbols: Symbols,
    start: int,
    size: int,
    base: int,
    table: Table,
    half_bits: int,
    order: Symbols,
    cells: Symbols,
) -> None:
    """Put a word in the places from `base`, between two that hold no id."""
    for place in range(16):
        order[base + (size & -16) + place] = _NO_PAIR
    right = NO_ID
    cells[4 * (base + size) + _SYMBOL] = right
    for place in range(base + size - 1, base - 1, -1):
        left = I64(symbols[start + place - base])
        cells[4 * place + _SYMBOL] = left
        cells[4 * place + _BEFORE], cells[4 * place + _AFTER] = place - 1, place + 1
        _enter_pair(place, left, right, table, half_bits, order, cells)
        right = left


@native
def _join(place: int, table: Table, half_bits: int, order: Symbols, cells: Symbols) -> None:
    """Join a pair, and ask memory for what `_enter_neighbours` will read."""
    symbol, gone = I64(cells[4 * place + _BECOMES]), I64(cells[4 * place + _AFTER])
    before, after = I64(cells[4 * place + _BEFORE]), I64(cells[4 * gone + _AFTER])
    left, right = I64(cells[4 * before + _SYMBOL]), I64(cells[4 * after + _SYMBOL])
    cells[4 * place + _SYMBOL], order[gone] = symbol, _NO_PAIR
    cells[4 * place + _AFTER], cells[4 * after + _BEFORE] = after, place
    for half in range(2):
        prefetch(table, _slot(_hash(left, symbol, half), half, half_bits))
        prefetch(table, _slot(_hash(symbol, right, half), half, half_bits))


@native
def _enter_neighbours(
    place: int, table: Table, half_bits: int, order: Symbols, cells: Symbols
) -> None:
    before, after = I64(cells[4 * place + _BEFORE]), I64(cells[4 * place + _AFTER])
    left, right = I64(cells[4 * before + _SYMBOL]), I64(cells[4 * after + _SYMBOL])
    symbol = I64(cells[4 * place + _SYMBOL])
    _enter_pair(before, left, symbol, table, half_bits, order, cells)
    _enter_pair(place, symbol, right, table, half_bits, order, cells)


@native
def _read_out(symbols: Symbols, start: int, size: int, base: int, cells: Symbols) -> int:
    """Write a merged word over its beginning, and return its new size."""
    count, place = 0, base
    while place < base + size:
        symbols[start + count] = cells[4 * place + _SYMBOL]
        count, place = count + 1, I64(cells[4 * place + _AFTER])
    return count


@native
def _merge_short(
    symbols: Symbols,
    starts: Ints,
    sizes: Ints,
    words: int,
    table: Table,
    half_bits: int,
    order: Symbols,
    cells: Symbols,
    lanes: Ints,
) -> None:
    """Each lane holds a word's number or -1, and makes one join in its turn."""
    waiting = busy = 0
    while busy or waiting < words:
        joined = _LANES
        for lane in range(_LANES):
            word, base = lanes[lane], _FIRST + lane * _LANE
            if word >= 0:
                best = lowest_of_sixteen(order, base)
                for place in range(base + 16, base + sizes[word], 16):
                    best = min(best, lowest_of_sixteen(order, place))
                if best < _NO_PAIR:
                    _join(best & 4095, table, half_bits, order, cells)
                    lanes[joined], joined = best & 4095, joined + 1
                    continue
                sizes[word] = _read_out(symbols, starts[word], sizes[word], base, cells)
                lanes[lane], busy = -1, busy - 1
            if waiting < words:
                word, waiting = waiting, waiting + 1
                if 1 < sizes[word] <= _LONGEST_IN_LANE:
                    start, size = starts[word], sizes[word]
                    _lay_out(symbols, start, size, base, table, half_bits, order, cells)
                    lanes[lane], busy = word, busy + 1
        for turn in range(_LANES, joined):
            _enter_neighbours(lanes[turn], table, half_bits, order, cells)


@native
def _merge_long(
    symbols: Symbols,
    size: int,
    table: Table,
    half_bits: int,
    order: Symbols,
    cells: Symbols,
    tree: Ints,
) -> int:
    """Scanning a long word for each join would be quadratic, so a tournament names the next."""
    _lay_out(symbols, 0, size, _FIRST, table, half_bits, order, cells)
    for node in range(2 * size - 1, 0, -1):
        is_leaf = node >= size
        tree[node] = (
            _leaf(order, _FIRST + node - size)
            if is_leaf
            else min(tree[2 * node], tree[2 * node + 1])
        )
    while tree[1] >> 32 < NO_ID:
        place = tree[1] & 0xFFFFFFFF
        before, gone = I64(cells[4 * place + _BEFORE]), I64(cells[4 * place + _AFTER])
        _join(place, table, half_bits, order, cells)
        _enter_neighbours(place, table, half_bits, order, cells)
        for changed in (max(before, _FIRST), place, gone):
            node = size + changed - _FIRST
            tree[node] = _leaf(order, changed)
            while node > 1:
                tree[node >> 1], node = min(tree[node], tree[node ^ 1]), node >> 1
    return _read_out(symbols, 0, size, _FIRST, cells)


@native
def _leaf(order: Symbols, place: int) -> int:
    return I64(order[place]) >> 12 << 32 | place


@native
def _close_gaps(symbols: Symbols, starts: Ints, sizes: Ints, words: int) -> int:
    kept = 0
    for word in range(words):
        place = starts[word]
        while place < starts[word] + sizes[word]:
            symbols[kept], kept, place = symbols[place], kept + 1, place + 1
    return kept
