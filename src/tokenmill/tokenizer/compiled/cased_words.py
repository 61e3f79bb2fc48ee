"""Cut words as o200k, Llama 4 and Tekken do: a capital after a small letter begins a new one."""

import numpy as np

from tokenmill.native.function import native
from tokenmill.native.instructions import I64, U8
from tokenmill.tokenizer.compiled.word_cutting import (
    END,
    LETTER,
    NEWLINE,
    OTHER,
    PADDING,
    SPACE,
    Bytes,
    Places,
    bounds_at,
    classify,
    ending_size,
    next_character,
    word_end,
)
from tokenmill.tokenizer.compiled.word_rules import SplitPattern

# Here a `LETTER` is a small one. A caseless letter passes for both; a mark does, and for a sign.
CAPITAL, CASELESS, MARK = range(END + 1, END + 4)


def cut_by_case(data: Bytes, by_code_point: Bytes, pattern: SplitPattern) -> Places:
    size = len(data) - PADDING
    kinds, marks = np.empty_like(data), np.zeros_like(data)
    classify(data, size + 8, by_code_point, kinds)
    _mark(data, kinds, size, pattern.digits, pattern.style == "o200k", marks)
    return bounds_at(marks, size)


@native
def _mark(data: Bytes, kinds: Bytes, size: int, digits: int, endings: bool, marks: Bytes) -> None:
    for place in range(size):
        kinds[place] += (CAPITAL - LETTER) * (U8(data[place] - 65) < 26)
    place = 0
    while place < size:
        marks[place], kind, second = 1, kinds[place], next_character(data, place)
        leads = ((kind == OTHER) | (kind == SPACE)) & _is_letter(kinds[second])
        if leads | _is_letter(kind):
            place = _letters_end(kinds, second if leads else place)
            if endings and data[place] == 39:
                ending = ending_size(data[place + 1], data[place + 2], False)
                place += ending + (ending > 0)
        elif kind == OTHER or (data[place] == 32 and kinds[second] == OTHER):
            place = second
            while (kinds[place] == OTHER) | (kinds[place] == MARK):
                place += 1
            while (kinds[place] == NEWLINE) | (data[place] == 47):
                place += 1
        else:
            place = word_end(data, kinds, place, False, digits, False)


@native
def _is_letter(kind: int) -> bool:
    return (kind == LETTER) | (kind >= CAPITAL)


@native
def _letters_end(kinds: Bytes, place: int) -> int:
    """Match capitals and then at least one small letter, or else capitals alone."""
    after_caseless = 0
    while kinds[place] >= CAPITAL:
        place += 1
        after_caseless = place if kinds[place - 1] > CAPITAL else after_caseless
    if kinds[place] != LETTER:
        return I64(after_caseless or place)
    while (kinds[place] == LETTER) | (kinds[place] > CAPITAL):
        place += 1
    return place
