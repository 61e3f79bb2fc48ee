"""Remember the ids of the words seen so far, in bounded memory. When full, it starts again."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import Ids, Ints
from tokenmill.native.function import native
from tokenmill.native.instructions import I64, U64, eight_bytes, prefetch, put_eight_bytes
from tokenmill.tokenizer.compiled.word_cutting import END_BYTE, PADDING, Bytes, Places
from tokenmill.tokenizer.results import Encoded

Words = NDArray[np.uint64]

SLOTS = 1 << 21
OVERFLOW_BYTES = 32 << 20

# A slot is a key of 16 bytes and a value of 16. The key is a word's bytes and last its size; a word
# too long for that has part of its hash there. The value is its ids and last their size in bytes.
# If either does not fit, the value has its last bit set, and says where the two are in full:
# in the overflow, whose first eight bytes say how much of it is used.
_HEAD, _REST, _SPELLING, _IDS = range(4)
_FITS, _NO_SLOT = 15, 1
_LAST_BYTE, _LAST_BIT, _HALF, _LOW = U64(56), U64(1 << 63), U64(32), U64(0xFFFFFFFF)
_FIRST_BYTES = np.array([(1 << 8 * min(max(n - 8, 0), 8)) - 1 for n in range(25)], np.uint64)
_MIXER, _OTHER_MIXER = U64(0x9E3779B97F4A7C15), U64(0xC2B2AE3D27D4EB4F)
# So many slots are asked of memory before the first is read.
_AHEAD = 128


class WordCache:
    def __init__(
        self, encode_words: Callable[[Encoded], Encoded], fixed: Encoded, fixed_ids: Ids
    ) -> None:
        """Words are passed as rows of bytes. Each of the `fixed` ones is a single given id.

        All ids get the type of `fixed_ids`.
        """
        self._encode_words, self._dtype = encode_words, fixed_ids.dtype
        # The word that ends a text comes first, and has no id.
        self._fixed = np.pad(fixed.ids.astype(np.uint8), (1, PADDING), constant_values=END_BYTE)
        self._fixed_bounds = np.append(0, fixed.offsets + 1).astype(np.uint32)
        self._fixed_ids = Encoded(fixed_ids, np.append(0, np.arange(len(fixed) + 1)))
        self.forget()

    def forget(self) -> None:
        self._slots, self._words = np.zeros(0, np.uint64), 0
        self._overflow = np.zeros(8, np.uint8)

    def encode(self, data: Bytes, bounds: Places) -> Encoded:
        """Return the ids of each text in `laid_out` data, given the bounds of its words."""
        # No word has more ids than bytes.
        ids, size, offsets = np.empty(len(data), self._dtype), 0, [np.zeros(1, np.int64)]
        try:
            for first in range(0, len(bounds) - 1, step := SLOTS // 16):
                some = bounds[first : first + step + 1]
                self._make_room(len(some), int(some[-1] - some[0]))
                ends = self._add_ids(data, some, self._encode_words, ids[size:]) + size
                offsets.append(ends[:-1])
                size = ends[-1]
        except BaseException:
            self.forget()  # Some words may be listed without their ids.
            raise
        return Encoded(ids[:size], np.concatenate(offsets))

    def _make_room(self, words: int, size: int) -> None:
        needed = (1 + self._dtype.itemsize) * (size + len(self._fixed))
        is_full = self._words + words > SLOTS * 3 // 4
        if is_full or int(eight_bytes(self._overflow, 0)) + needed > len(self._overflow):
            self.forget()
            memory = np.zeros(4 * SLOTS + 8, np.uint64)
            # On a cache line's edge, so that reading a slot never takes two.
            self._slots = memory[-memory.ctypes.data % 64 // 8 :][: 4 * SLOTS]
            self._overflow = np.empty(max(OVERFLOW_BYTES, needed), np.uint8)
            put_eight_bytes(self._overflow, 0, 8)
            unread = np.empty(len(self._fixed), self._dtype)
            self._add_ids(self._fixed, self._fixed_bounds, lambda words: self._fixed_ids, unread)

    def _add_ids(
        self, data: Bytes, bounds: Places, encode_words: Callable[[Encoded], Encoded], ids: Ids
    ) -> Ints:
        """Fill `ids`. Return the places in it where a text ends, and last how many there are."""
        words, size, width = len(bounds) - 1, int(bounds[-1] - bounds[0]), ids.itemsize
        slots, overflow = self._slots, self._overflow
        draft, listed = np.empty(size * width + 16, np.uint8), np.empty(size + 16, np.uint8)
        gaps, new = np.empty(2 * words + 2, np.uint32), np.empty(words, np.uint32)
        ends, keys = np.empty(words + 1, np.int64), np.empty(3 * _AHEAD, np.uint64)
        count = _look_up(
            data, bounds, words, slots, len(slots), keys, overflow, new, listed, ends, draft, gaps
        )
        if count:
            encoded = encode_words(Encoded(listed[: ends[count]], ends[: count + 1]))
            if (np.diff(encoded.offsets) > np.diff(ends[: count + 1])).any():
                raise ValueError("A word has more ids than bytes.")
            padded = np.empty(len(encoded.ids) + 8, self._dtype)
            padded[:-8] = encoded.ids
            _fill_in(slots, overflow, new, count, padded.view(np.uint8), encoded.offsets * width)
            self._words += count
        return ends[: _fill_gaps(draft, gaps, slots, overflow, ids.view(np.uint8), ends)] // width


@native
def _first_bytes(data: Bytes, start: int, size: int) -> Any:
    """Return up to eight bytes; `size` is from -8 to 16."""
    return eight_bytes(data, start) & _FIRST_BYTES[U64(size + 8)]


@native
def _look_up(
    data: Bytes,
    bounds: Places,
    words: int,
    slots: Words,
    slots_size: int,
    keys: Words,
    overflow: Bytes,
    new: Places,
    listed: Bytes,
    ends: Ints,
    draft: Bytes,
    gaps: Places,
) -> int:
    """Write a draft of the ids, with gaps for the words that do not have theirs in their slot.

    A gap is a place in the draft and a slot. Return how many slots are `new`. Their words are
    `listed`, with `ends` for offsets.
    """
    ends[0] = count = drafted = gap = 0
    last_slot = slots_size - 4
    for first in range(0, words, _AHEAD):
        many = min(_AHEAD, words - first)
        for word in range(many):
            start = I64(bounds[first + word])
            size = bounds[first + word + 1] - start
            if size <= _FITS:
                head = _first_bytes(data, start, size)
                rest = _first_bytes(data, start + 8, size - 8) | U64(size) << _LAST_BYTE
            else:
                head, rest = eight_bytes(data, start), eight_bytes(data, start + size - 8)
                for place in range(start + 8, start + size - 8, 8):
                    rest = (rest >> U64(29) ^ rest) * _MIXER + eight_bytes(data, place)
                rest = (rest >> U64(29) ^ rest) + U64(size) | _LAST_BIT
            home = (head * _MIXER ^ rest) * _OTHER_MIXER >> U64(40) & U64(last_slot)
            keys[3 * word], keys[3 * word + 1], keys[3 * word + 2] = head, rest, home
            prefetch(slots, I64(home))
        for word in range(many):
            head, rest, slot = keys[3 * word], keys[3 * word + 1], I64(keys[3 * word + 2])
            last = slots[slot + _IDS]
            if slots[slot + _HEAD] ^ head | slots[slot + _REST] ^ rest | last & _LAST_BIT:
                start = I64(bounds[first + word])
                size = bounds[first + word + 1] - start
                while slots[slot + _REST]:
                    is_alike = (slots[slot + _HEAD] == head) & (slots[slot + _REST] == rest)
                    where = slots[slot + _SPELLING]
                    if is_alike and (size <= _FITS or _spells(overflow, where, data, start, size)):
                        break
                    slot = slot + 4 & last_slot
                else:
                    slots[slot + _HEAD], slots[slot + _REST] = head, rest
                    if size > _FITS:
                        slots[slot + _SPELLING] = _spilled(data, start, size, overflow)
                    slots[slot + _IDS] = _LAST_BIT
                    _copy(data, start, size, listed, ends[count])
                    new[count], ends[count + 1] = slot, ends[count] + size
                    count += 1
                last = slots[slot + _IDS]
                if last & _LAST_BIT:
                    gaps[gap], gaps[gap + 1], gap = drafted, slot, gap + 2
                    continue
            put_eight_bytes(draft, drafted, slots[slot + _SPELLING])
            put_eight_bytes(draft, drafted + 8, last)
            drafted += I64(last >> _LAST_BYTE)
    gaps[gap], gaps[gap + 1] = drafted, _NO_SLOT
    return count


@native
def _spilled(source: Bytes, start: int, size: int, overflow: Bytes) -> Any:
    """Add to the overflow, and return where: the size above the place."""
    used = eight_bytes(overflow, 0)
    _copy(source, start, size, overflow, I64(used))
    put_eight_bytes(overflow, 0, used + U64(size))
    return U64(size) << _HALF | used


@native
def _spells(overflow: Bytes, where: Any, data: Bytes, start: int, size: int) -> bool:
    if I64(where >> _HALF) != size:
        return False
    known = I64(where & _LOW)
    differ = eight_bytes(overflow, known + size - 8) ^ eight_bytes(data, start + size - 8)
    for place in range(8, size - 8, 8):
        differ |= eight_bytes(overflow, known + place) ^ eight_bytes(data, start + place)
    return not differ


@native
def _copy(source: Bytes, start: int, size: int, target: Bytes, place: int) -> None:
    """It may read and write up to 15 bytes more."""
    done = 0
    while done < size:
        put_eight_bytes(target, place + done, eight_bytes(source, start + done))
        put_eight_bytes(target, place + done + 8, eight_bytes(source, start + done + 8))
        done += 16


@native
def _fill_in(
    slots: Words, overflow: Bytes, new: Places, count: int, ids: Bytes, places: Ints
) -> None:
    for word in range(count):
        slot, start = I64(new[word]), places[word]
        size = places[word + 1] - start
        if 0 < size <= _FITS and not slots[slot + _REST] & _LAST_BIT:
            slots[slot + _SPELLING] = eight_bytes(ids, start)
            slots[slot + _IDS] = _first_bytes(ids, start + 8, 7) | U64(size) << _LAST_BYTE
        else:
            slots[slot + _IDS] = _LAST_BIT | _spilled(ids, start, size, overflow)


@native
def _fill_gaps(
    draft: Bytes, gaps: Places, slots: Words, overflow: Bytes, ids: Bytes, ends: Ints
) -> int:
    """List where in `ids` each text ends, and then the last word; return how many that is."""
    size = drafted = count = gap = ahead = 0
    while True:
        while ahead < gap + 32 and gaps[ahead + 1] != _NO_SLOT:
            prefetch(slots, I64(gaps[ahead + 1]))
            ahead += 2
        place, slot = I64(gaps[gap]), I64(gaps[gap + 1])
        _copy(draft, drafted, place - drafted, ids, size)
        size, drafted, gap = size + place - drafted, place, gap + 2
        ends[count] = size
        if slot == _NO_SLOT:
            return count + 1
        last = slots[slot + _IDS]
        if last & _LAST_BIT:
            more = I64((last ^ _LAST_BIT) >> _HALF)
            _copy(overflow, I64(last & _LOW), more, ids, size)
            count += slots[slot + _HEAD] == U64(END_BYTE)
        else:
            more = I64(last >> _LAST_BYTE)
            put_eight_bytes(ids, size, slots[slot + _SPELLING])
            put_eight_bytes(ids, size + 8, last)
        size += more
