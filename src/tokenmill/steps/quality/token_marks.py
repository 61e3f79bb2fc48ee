"""Mark where tokens start, nearly as spaCy's English tokenizer would, which the limits assume.

Text is split at white space; punctuation is peeled from both ends of each chunk; and what is left
is split at hyphens and the like, unless it is an address. In a script without spaces, each
character is a token that weighs a part of a word.
"""

import numpy as np

from tokenmill.core.arrays import Flags
from tokenmill.core.kernels import kernel
from tokenmill.steps.quality.coded_texts import (
    AFTER_HOST,
    ALONE,
    APOSTROPHE,
    BEFORE_STOP,
    CLITIC,
    DIGIT,
    DOT,
    HAN,
    HYPHEN,
    JOINER,
    KANA,
    LOWER,
    OPERATOR,
    PREFIX,
    QUOTE,
    SPACE,
    SPECIAL,
    SUFFIX,
    UNIT,
    UNSPACED,
    UPPER,
    CodedTexts,
    Codes,
    Marks,
    u,
)

# What English says in a word takes about 2 Han characters, 3 kana or 6 Thai ones.
WHOLE, _HAN_WEIGHT, _KANA_WEIGHT, _THAI_WEIGHT = 6, 3, 2, 1
_CASED = LOWER | UPPER
_PLUS, _COMMA, _COLON, _SLASH, _AT, _UNDERSCORE = map(ord, "+,:/@_")
_APOSTROPHE, _BRACKET, _N, _T = map(ord, "')nt")
_L, _R, _V, _E = map(ord, "lrve")
_TITLES = np.array([list(map(ord, title)) for title in ("Mr", "Ms", "Dr", "St", "Jr", "Co", "vs")])


def mark_again(texts: CodedTexts, edited: Flags) -> None:
    starts, ends = texts.starts[edited], texts.ends[edited]
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        texts.marks[start:end] = 0
    mark_tokens(texts._replace(starts=starts, ends=ends))


@kernel
def mark_tokens(texts: CodedTexts) -> None:
    codes, starts, ends, kinds, marks = texts
    for text in range(len(starts)):
        at, end = starts[text], ends[text]
        while at < end:
            kind = kinds[codes[u(at)]]
            if kind & SPACE:
                at += 1
            elif kind & UNSPACED:
                marks[at] = (
                    _HAN_WEIGHT if kind & HAN else _KANA_WEIGHT if kind & KANA else _THAI_WEIGHT
                )
                at += 1
            else:
                first, specials = at, 0
                while at < end and not kinds[codes[u(at)]] & (SPACE | UNSPACED):
                    specials += kinds[codes[u(at)]] & SPECIAL
                    at += 1
                marks[u(first)] = WHOLE
                if specials and at - first > 1:
                    _split_chunk(codes, first, at, kinds, marks)


@kernel
def _split_chunk(codes: Codes, first: int, end: int, kinds: Codes, marks: Marks) -> None:
    while end - first > 1:
        code, after, size = codes[first], codes[first + 1], 1
        if code == after == DOT:
            while first + size < end and codes[first + size] == DOT:
                size += 1
        elif code == after == _APOSTROPHE:
            size = 2
        elif not (kinds[code] & (PREFIX | ALONE) or (code == _PLUS and not kinds[after] & DIGIT)):
            break
        first += size
        if first < end:
            marks[first] = WHOLE

    while end - first > 1:
        code, before, length, size = codes[end - 1], codes[end - 2], end - first, 0
        third = codes[end - 3] if length > 2 else codes[end - 1]
        if code == before == DOT:
            while size < length and codes[end - 1 - size] == DOT:
                size += 1
        elif code == DOT:
            # "a.", "e.g." and "Mr." keep their stop, and so does a lone capital.
            is_short = kinds[before] & LOWER and before < 128 and length == 2
            is_short |= length == 4 and third == DOT and kinds[before] & LOWER > 0
            for row in range(len(_TITLES) * (length == 3)):
                is_short |= (third == _TITLES[row, 0]) & (before == _TITLES[row, 1])
            may_end = kinds[before] & (LOWER | DIGIT | SUFFIX | ALONE | BEFORE_STOP)
            if not is_short and (may_end or kinds[before] & kinds[third] & UPPER):
                size = 1
        elif code == before == _APOSTROPHE or (before == _BRACKET and code == _COLON):
            size = 2  # spaCy takes "):" for a face.
        elif kinds[code] & (SUFFIX | ALONE) or (kinds[before] & DIGIT and kinds[code] & UNIT):
            size = 1
        elif kinds[before] & APOSTROPHE:
            size = 3 if code == _T and third == _N else 2 if kinds[code] & CLITIC else 0
        elif kinds[third] & APOSTROPHE:
            size = 3 * ((before == code == _L) | (code == _E) & ((before == _R) | (before == _V)))
        if not size:
            break
        end -= size
        marks[end] = WHOLE

    # An address is a host with a lower-case ending, between an optional scheme and path.
    at, last_dot = first, -1
    while at < end:
        code = codes[at]
        if code == _COLON and at + 2 < end and codes[at + 1] == codes[at + 2] == _SLASH:
            at, last_dot = at + 2, -1
        elif code == DOT:
            if at == first or kinds[codes[at - 1]] & SPECIAL:
                last_dot = -1
                break
            last_dot = at
        elif not kinds[code] & LOWER:
            if kinds[code] & SPECIAL and code != HYPHEN and code != _UNDERSCORE and code != _AT:
                break
            last_dot = -1
        at += 1
    if last_dot >= 0 and at - last_dot > 2 and (at == end or kinds[codes[at]] & AFTER_HOST):
        return

    at = first + 1
    while at < end - 1:
        code, size = codes[at], 1
        if kinds[code] & SPECIAL:
            may_run = (code == DOT) | (code == HYPHEN)
            while may_run and at + size < end and codes[at + size] == code:
                size += 1
            left = kinds[codes[at - 1]]
            right = kinds[codes[at + size]] if at + size < end else kinds[DOT]
            if code == DOT:
                splits = size > 1 or (left & (LOWER | QUOTE) > 0 and right & (UPPER | QUOTE) > 0)
            elif code == _COMMA:
                splits = left & _CASED > 0 and right & _CASED > 0
            elif left & DIGIT and right & DIGIT:
                splits = size == 1 and kinds[code] & OPERATOR > 0
            else:
                joins = (code == HYPHEN and size <= 3) or kinds[code] & JOINER > 0
                splits = joins and left & (_CASED | DIGIT) > 0 and right & _CASED > 0
            if splits or kinds[code] & ALONE:
                marks[at] = WHOLE
                if at + size < end:
                    marks[at + size] = WHOLE
        at += size
