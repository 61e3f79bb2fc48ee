"""Cut UTF-8 into words: stretches whose ids do not depend on what is around them.

Each text ends with `END_BYTE`, which no UTF-8 holds and which is a word of its own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import Flags, Ints
from tokenmill.core.texts import Utf8
from tokenmill.native.function import native
from tokenmill.native.instructions import I64, U8, U64, bits_below, set_bits, trailing_zeros
from tokenmill.tokenizer.compiled.word_rules import SplitPattern

Bytes = NDArray[np.uint8]
Places = NDArray[np.uint32]

END_BYTE = 0xFF
OTHER, LETTER, NUMBER, SPACE, NEWLINE, END = range(6)

# A byte's marks: a word starts at it; its neighbours do not settle the words around it.
_STARTS, _UNSETTLED = 0, 1
# A test after each would often be guessed wrong.
_STARTS_AT_ONCE = 12
PADDING = 80
"""Native functions may read so many bytes past the last text's end."""


def laid_out(texts: Utf8, gets_space: Flags) -> Bytes:
    """Join texts, some after a space, with their ends and the padding."""
    data = np.empty(texts.size + len(texts) + np.count_nonzero(gets_space) + PADDING, np.uint8)
    _lay_out(texts.data, texts.offsets, len(texts), gets_space.view(np.uint8), data)
    data[-PADDING:] = END_BYTE
    return data


def cut_between(data: Bytes, may_cut: Bytes) -> Places:
    """Return the words' bounds, which lie wherever `may_cut[256 * byte + next_byte]` is 1."""
    size, marks = len(data) - PADDING, np.zeros_like(data)
    _mark_pairs(data, size, may_cut, marks)
    return bounds_at(marks, size)


def cut_by_pattern(data: Bytes, by_code_point: Bytes, pattern: SplitPattern) -> Places:
    """Return the bounds of the pattern's matches.

    A byte's neighbours nearly always show whether a word starts there, and the processor tests
    dozens of bytes at once. Only where they do not is the pattern followed word by word.
    """
    size = len(data) - PADDING
    kinds, marks = np.empty_like(data), np.zeros_like(data)
    classify(data, size + 8, by_code_point, kinds)
    if is_gpt2 := pattern.style == "GPT-2":
        _mark_like_gpt2(data, kinds, size, pattern.digits, marks)
    else:
        _mark_like_llama(data, kinds, size, pattern.digits, marks)
    marks[: min(size, 3)] = 1 << _UNSETTLED  # These have too few neighbours.
    _settle(data, kinds, size, is_gpt2, pattern.digits, pattern.keeps_last_spaces, marks)
    return bounds_at(marks, size)


def bounds_at(marks: Bytes, size: int) -> Places:
    marks[0] = marks[size] = 1 << _STARTS
    bounds = np.empty(np.count_nonzero(marks) + _STARTS_AT_ONCE, np.uint32)
    return bounds[: _list_starts(marks, size + 1, bounds)]


@native
def _lay_out(texts: Bytes, offsets: Ints, count: int, gets_space: Bytes, data: Bytes) -> None:
    size = 0
    for row in range(count):
        data[size], size, start = 32, size + gets_space[row], offsets[row]
        length = offsets[row + 1] - start
        for place in range(length):
            data[size + place] = texts[start + place]
        data[size + length], size = END_BYTE, size + length + 1


@native
def _at_least(data: Bytes, start: int, least: int) -> Any:
    """Return a bit for each of 64 bytes."""
    return ~U64(bits_below(data, start, least) | bits_below(data, start + 32, least) << 32)


@native
def _list_starts(marks: Bytes, size: int, starts: Places) -> int:
    count = 0
    for block in range(0, size, 64):
        bits = _at_least(marks, block, 1 << _STARTS)
        written, count = count, count + set_bits(bits)
        while written < count:
            for _ in range(_STARTS_AT_ONCE):
                starts[written] = block + trailing_zeros(bits)
                written, bits = written + 1, bits & bits - U64(1)
    return count


@native
def _mark_pairs(data: Bytes, size: int, may_cut: Bytes, marks: Bytes) -> None:
    for place in range(1, size):
        marks[place] = may_cut[I64(data[place - 1]) << 8 | data[place]]


@native
def classify(data: Bytes, size: int, by_code_point: Bytes, kinds: Bytes) -> None:
    """Give each byte the kind of its character."""
    for place in range(size):
        byte = data[place]
        is_space = (byte == 32) | (U8(byte - 9) < 5)
        kinds[place] = (
            LETTER * (U8((byte | 32) - 97) < 26)
            + NUMBER * (U8(byte - 48) < 10)
            + SPACE * is_space
            + (NEWLINE - SPACE) * ((byte == 10) | (byte == 13))
            + END * (byte == END_BYTE)
        )
    for block in range(0, size, 64):
        leads = _at_least(data, block, 0xC0)
        while leads:
            place, leads = block + trailing_zeros(leads), leads & leads - U64(1)
            if data[place] != END_BYTE:
                code, width = wide_character(data, place)
                kind = by_code_point[code]
                kinds[place] = kinds[place + 1] = kind
                kinds[place + width - 2] = kinds[place + width - 1] = kind


@native
def wide_character(data: Bytes, place: int) -> tuple[int, int]:
    """Return the code point and the size of a character beyond ASCII. It reads four bytes."""
    lead = I64(data[place])
    width = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    code = (lead & 0x7F >> width) << 18 | (data[place + 1] & 0x3F) << 12
    code |= (data[place + 2] & 0x3F) << 6 | data[place + 3] & 0x3F
    return code >> 6 * (4 - width), width


@native
def _is_space(kind: int) -> bool:
    return (kind == SPACE) | (kind == NEWLINE)


@native
def _mark_like_gpt2(data: Bytes, kinds: Bytes, size: int, digits: int, marks: Bytes) -> None:
    for place in range(3, size):
        byte, before, kind, after = data[place], kinds[place - 1], kinds[place], kinds[place + 1]
        is_space, is_digit = _is_space(kind), (digits > 0) & (kind == NUMBER)
        starts = is_space & ((not _is_space(before)) | (after < SPACE))
        starts |= (kind < SPACE) & (kind != before) & (data[place - 1] != 32)
        starts |= (kind == END) | is_digit
        unsettled = (byte == 39) & (after == LETTER) | (is_space | is_digit) & (byte > 127)
        unsettled |= (digits > 0) & is_space & _is_space(before) & (after == NUMBER)
        marks[place] = starts << _STARTS | unsettled << _UNSETTLED


@native
def _mark_like_llama(data: Bytes, kinds: Bytes, size: int, digits: int, marks: Bytes) -> None:
    for place in range(3, size):
        byte, before, kind, after = data[place], kinds[place - 1], kinds[place], kinds[place + 1]
        # A sign joins the letters after it, unless it has joined what came before.
        is_taken = (kinds[place - 2] == OTHER) | (data[place - 2] == 32)
        is_apart = (before == NUMBER) | (before >= NEWLINE) | (before == OTHER) & is_taken
        starts = (kind == LETTER) & is_apart | (kind == END)
        starts |= (kind == NUMBER) & ((before != NUMBER) | (digits == 1))
        starts |= (kind == OTHER) & (before != OTHER) & (data[place - 1] != 32)
        starts |= (kind == SPACE) & ((before != SPACE) | (after < SPACE))
        starts |= (kind == NEWLINE) & ((before == LETTER) | (before == NUMBER) | (before == END))
        is_long = (before == NUMBER) & (kinds[place - 2] == NUMBER) & (kinds[place - 3] == NUMBER)
        unsettled = (kind == OTHER) & (after == LETTER) & ((byte == 39) | (byte > 127))
        unsettled |= (kind == SPACE) & ((after >= NEWLINE) | (byte > 127))
        unsettled |= (kind == NUMBER) & (is_long & (digits > 1) | (byte > 127))
        marks[place] = starts << _STARTS | unsettled << _UNSETTLED


@native
def _always_starts(kinds: Bytes, place: int) -> bool:
    """Whatever the pattern, a word starts after a text, and after the last letter or digit."""
    if place == 0 or kinds[place - 1] == END:
        return True
    before = I64(kinds[place - 1])
    return LETTER <= before <= NUMBER and I64(kinds[place]) != before


@native
def _settle(
    data: Bytes,
    kinds: Bytes,
    size: int,
    is_gpt2: bool,
    digits: int,
    keeps_last_spaces: bool,
    marks: Bytes,
) -> None:
    """Mark the words around each unsettled byte anew, from one sure start to the next."""
    place = 0
    while place < size:
        bits = _at_least(marks, place, 1 << _UNSETTLED)
        if not bits:
            place += 64
            continue
        place = unsettled = place + trailing_zeros(bits)
        while not _always_starts(kinds, place):
            place -= 1
        while place <= unsettled or not _always_starts(kinds, place):
            end = word_end(data, kinds, place, is_gpt2, digits, keeps_last_spaces)
            marks[place], place = 1 << _STARTS, place + 1
            while place < end:
                marks[place], place = 0, place + 1


@native
def word_end(
    data: Bytes, kinds: Bytes, start: int, is_gpt2: bool, digits: int, keeps_last_spaces: bool
) -> int:
    """Match the split pattern of GPT-2, or else that of Llama 3."""
    byte, kind = data[start], I64(kinds[start])
    end = second = next_character(data, start)
    following = kinds[second]
    if is_gpt2:
        if byte == 32 and (following < NUMBER or (following == NUMBER and not digits)):
            kind = following
    elif following == LETTER and (kind == OTHER or kind == SPACE):  # noqa: SIM109
        kind = LETTER
    elif byte == 32 and following == OTHER:
        kind = OTHER

    ending = ending_size(data[second], data[second + 1], is_gpt2) if byte == 39 else 0
    if ending:
        end += ending
    elif kind == NUMBER and digits:
        for _ in range(digits - 1):
            if kinds[end] == NUMBER:
                end = next_character(data, end)
    elif kind < SPACE:
        while kinds[end] == kind:
            end += 1
        while kind == OTHER and not is_gpt2 and kinds[end] == NEWLINE:
            end += 1
    elif kind != END:
        after_break = second if kind == NEWLINE else start
        while _is_space(kinds[end]):
            end += 1
            after_break = end if kinds[end - 1] == NEWLINE else after_break
        is_last = kinds[end] == END or (is_gpt2 != 0 and digits > 0 and kinds[end] == NUMBER)
        if not is_gpt2 and after_break > start and not (is_last and keeps_last_spaces):
            end = after_break
        elif end > second and not is_last:
            end -= 1  # The last space is left for the next word.
            while data[end] & 0xC0 == 0x80:
                end -= 1
    return end


@native
def next_character(data: Bytes, place: int) -> int:
    place += 1
    while data[place] & 0xC0 == 0x80:
        place += 1
    return place


@native
def ending_size(first: int, second: int, heeds_case: bool) -> int:
    """Return how many bytes after an apostrophe are s, t, m, d, re, ve or ll."""
    if not heeds_case:
        if first == 0xC5 and second == 0xBF:  # The long s folds to s.
            return 2
        first, second = first | 32, second | 32
    is_one = (first == 115) | (first == 116) | (first == 109) | (first == 100)
    is_two = ((first == 114) | (first == 118)) & (second == 101) | (first == 108) & (second == 108)
    return is_one + 2 * is_two
