"""The SHA-1 of each of many keys, which decides a text's split and finds its duplicates.

A call to `hashlib` costs more than encoding a sentence does, so short keys are hashed side by side.
"""

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import Ints
from tokenmill.core.texts import Utf8
from tokenmill.native.function import native
from tokenmill.native.instructions import U32

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint32]

MANY_KEYS = 2000
_MOST_BLOCKS, _LANES = 16, 64
# The work has a row of lanes for each word of the schedule, of the state, and of the rounds. Each
# round makes one new word; the other four of its state are those of the rounds before.
_SCHEDULE, _STATE, _ROUNDS, _ROWS = 0, 80, 85, 170
_START = np.array([0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0], np.uint32)


@lru_cache(maxsize=1)
def seeded_digests(keys: Utf8, seed: int) -> Bytes:
    """Return a row of 20 bytes for each key: the digest of "seed:key"."""
    prefix, digests = b"%d:" % seed, np.empty((len(keys), 5), ">u4")
    blocks = (len(prefix) + keys.sizes + 72) // 64
    is_short = blocks <= _MOST_BLOCKS
    is_short &= np.count_nonzero(is_short) >= MANY_KEYS
    for count in np.flatnonzero(np.bincount(blocks[is_short])).tolist():
        rows = np.flatnonzero(blocks == count)
        messages, found = np.zeros(len(rows) * count * 64, np.uint8), np.empty(5 * len(rows), "u4")
        head = np.frombuffer(prefix, np.uint8)
        _pad(head, len(head), keys.data, keys.offsets, rows, len(rows), count * 64, messages)
        words = messages.view(">u4").astype(np.uint32)
        _hash(words, len(rows), count, np.empty(_ROWS * _LANES, np.uint32), found)
        digests[rows] = found.reshape(-1, 5)
    long, data, others = np.flatnonzero(~is_short), keys.data.data, []
    for stretch in map(slice, keys.offsets[long].tolist(), keys.offsets[long + 1].tolist()):
        (digest := hashlib.sha1(prefix)).update(data[stretch])
        others.append(digest.digest())
    digests[long] = np.frombuffer(b"".join(others), ">u4").reshape(-1, 5)
    return digests.view(np.uint8)


@native
def _pad(
    head: Bytes,
    head_size: int,
    data: Bytes,
    offsets: Ints,
    rows: Ints,
    count: int,
    width: int,
    messages: Bytes,
) -> None:
    for number in range(count):
        start, first = offsets[rows[number]], number * width
        size = offsets[rows[number] + 1] - start
        for place in range(head_size):
            messages[first + place] = head[place]
        for place in range(size):
            messages[first + head_size + place] = data[start + place]
        messages[first + head_size + size] = 0x80
        bits = 8 * (head_size + size)
        messages[first + width - 2], messages[first + width - 1] = bits >> 8, bits & 0xFF


@native
def _hash(messages: Words, count: int, blocks: int, work: Words, digests: Words) -> None:
    for first in range(0, count, _LANES):
        lanes = min(_LANES, count - first)
        for place in range(5 * _LANES):
            work[_STATE * _LANES + place] = _START[place // _LANES]
        for block in range(blocks):
            for lane in range(lanes):
                start = ((first + lane) * blocks + block) * 16
                for word in range(16):
                    work[(_SCHEDULE + word) * _LANES + lane] = messages[start + word]
            _compress(work)
        for lane in range(lanes):
            for word in range(5):
                digests[5 * (first + lane) + word] = work[(_STATE + word) * _LANES + lane]


@native
def _compress(work: Words) -> None:
    """Each loop runs over rows and lanes as one, so that the compiler makes vectors of it."""
    for at in range((_SCHEDULE + 16) * _LANES, (_SCHEDULE + 80) * _LANES):
        mixed = work[at - 3 * _LANES] ^ work[at - 8 * _LANES] ^ work[at - 14 * _LANES]
        work[at] = _turned(mixed ^ work[at - 16 * _LANES], 1)
    for word in range(5):
        for lane in range(_LANES):
            state = work[(_STATE + word) * _LANES + lane]
            work[(_ROUNDS + 4 - word) * _LANES + lane] = _turned(state, 2) if word > 1 else state
    _twenty_rounds(work, 0, 0x5A827999)
    _twenty_rounds(work, 20, 0x6ED9EBA1)
    _twenty_rounds(work, 40, 0x8F1BBCDC)
    _twenty_rounds(work, 60, 0xCA62C1D6)
    for word in range(5):
        for lane in range(_LANES):
            last = work[(_ROUNDS + 84 - word) * _LANES + lane]
            work[(_STATE + word) * _LANES + lane] += _turned(last, 30) if word > 1 else last


@native
def _twenty_rounds(work: Words, first: int, constant: int) -> None:
    for step in range(first * _LANES, (first + 20) * _LANES):
        at = _ROUNDS * _LANES + step
        a, b = work[at + 4 * _LANES], work[at + 3 * _LANES]
        c, d = _turned(work[at + 2 * _LANES], 30), _turned(work[at + _LANES], 30)
        e, mixed = _turned(work[at], 30), b ^ c ^ d
        if first == 0:
            mixed = d ^ b & (c ^ d)
        elif first == 40:
            mixed = b & c | d & (b | c)
        work[at + 5 * _LANES] = _turned(a, 5) + mixed + e + U32(constant) + work[_SCHEDULE + step]


@native
def _turned(word: Any, bits: int) -> Any:
    return U32(U32(word) << U32(bits) | U32(word) >> U32(32 - bits))
