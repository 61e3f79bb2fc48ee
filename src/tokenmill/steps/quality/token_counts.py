"""Count and hash each text's tokens, in one pass for every rule that needs them."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tokenmill.core.arrays import Ints
from tokenmill.core.kernels import kernel
from tokenmill.steps.quality import common_words
from tokenmill.steps.quality.coded_texts import (
    ACCENTED,
    HAN,
    HASH_FACTOR,
    HASH_START,
    IN_WORD,
    KANA,
    LETTER,
    NOT_LATIN,
    SPACE,
    THAI_LIKE,
    UNSPACED,
    CodedTexts,
    Codes,
    Hashes,
    Values,
    u,
)
from tokenmill.steps.quality.token_marks import WHOLE

MAX_HASHED = 1 << 20
"""Only so many of a text's tokens are searched for repeated n-grams, which bounds memory."""

_WEIGHED = ("tokens", "words", "letter_tokens", "not_latin", "chinese_japanese", "thai_like")
_COUNTED = ("marks", "word_chars", "english", "foreign", "stop_bits", "foreign_bits")
_SLOT_BITS = 13
_ENGLISH, _FOREIGN = 1 << 8, 1 << 9
"""What a common word is. Each stop word also has one of the eight bits below these."""


class HashedTokens(NamedTuple):
    counts: Values
    hashes: Hashes
    lengths: Codes
    ends: Ints
    """Where each text's tokens end in those two arrays."""
    chars: Ints
    """The length of the part of each text that they cover."""


def count_tokens(texts: CodedTexts) -> HashedTokens:
    room = np.minimum(texts.ends - texts.starts, MAX_HASHED).sum()
    hashes, lengths = np.empty(room, np.uint64), np.empty(room, np.uint32)
    found = np.zeros((len(_WEIGHED) + len(_COUNTED) + 2, len(texts.ends)), np.int64)
    _count(texts, *_common_words(), hashes, lengths, found)
    *rows, ends, chars = found
    counts: Values = {}
    for name, row in zip((*_WEIGHED, *_COUNTED), rows, strict=True):
        if name.endswith("_bits"):
            name, row = name.replace("_bits", "_distinct"), np.bitwise_count(row)
        counts[name] = row / (WHOLE if name in _WEIGHED else 1)
    return HashedTokens(counts, hashes, lengths, ends, chars)


@cache
def _common_words() -> tuple[Hashes, Ints]:
    """Return a hash table with open addressing: its keys, and what each word is."""
    words = dict.fromkeys(" ".join(common_words.FOREIGN.values()).split(), _FOREIGN)
    words |= dict.fromkeys(common_words.OTHER_ENGLISH.split(), _ENGLISH)
    words |= {word: _ENGLISH | 1 << n for n, word in enumerate(common_words.STOP_WORDS.split())}
    # Twice the slots that a hash can point to, so that no search runs off the end.
    keys, meanings = np.zeros(2 << _SLOT_BITS, np.uint64), np.zeros(2 << _SLOT_BITS, np.int64)
    for word, meaning in words.items():
        key = int(HASH_START)
        for character in word:
            key = (key ^ ord(character)) * int(HASH_FACTOR) % 2**64
        slot = key >> 64 - _SLOT_BITS
        while keys[slot]:
            slot += 1
        keys[slot], meanings[slot] = key, meaning
    return keys, meanings


@kernel
def _count(
    texts: CodedTexts, keys: Hashes, meanings: Ints, hashes: Hashes, lengths: Codes, found: Ints
) -> None:
    codes, starts, ends, kinds, marks = texts
    stored = 0
    for text in range(len(starts)):
        at, end = starts[text], ends[text]
        tokens = words = lettered = not_latin = han = thai = 0
        count = word_chars = english = foreign = stop_bits = foreign_bits = 0
        covered = end - at
        while at < end:
            weight = marks[u(at)]
            if not weight:
                at += 1
                continue
            first, kind = at, kinds[codes[u(at)]]
            key = (HASH_START ^ codes[u(at)]) * HASH_FACTOR
            at += 1
            while at < end and not marks[u(at)] | kinds[codes[u(at)]] & SPACE:
                kind |= kinds[codes[u(at)]]
                key = (key ^ codes[u(at)]) * HASH_FACTOR
                at += 1
            if count < MAX_HASHED:
                hashes[u(stored)], lengths[u(stored)] = key ^ key >> u(32), at - first
                stored += 1
            elif count == MAX_HASHED:
                covered = first - starts[text]
            count += 1
            tokens += weight
            words += weight * (kind & IN_WORD > 0)
            word_chars += (at - first) * (kind & IN_WORD > 0)
            lettered += weight * (kind & (LETTER | UNSPACED) > 0)
            if kind & (NOT_LATIN | UNSPACED):
                not_latin += weight
                han += weight * (kind & (HAN | KANA) > 0)
                thai += weight * (kind & THAI_LIKE > 0)
                continue
            slot = key >> u(64 - _SLOT_BITS)
            while keys[slot] * (keys[slot] != key):
                slot += u(1)
            meaning = meanings[slot]
            english += meaning & _ENGLISH > 0
            stop_bits |= meaning & (_ENGLISH - 1)
            if meaning & _FOREIGN or kind & ACCENTED:
                foreign += 1
                foreign_bits |= 1 << int(np.int64(slot % u(63)))
        weighed = (tokens, words, lettered, not_latin, han, thai)
        counted = (count, word_chars, english, foreign, stop_bits, foreign_bits, stored, covered)
        for row, value in enumerate(weighed + counted):
            found[row, text] = value
