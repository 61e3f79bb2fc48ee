"""Show the reference each character when a run first meets it.

Engines differ where their versions of Unicode or their normalisers do, which a random sample
seldom finds. Texts with a character on which they differ are left to the reference.
"""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from tokenmill.core.arrays import Ints, code_points, gather, rows_at
from tokenmill.core.texts import Spellings, Utf8
from tokenmill.native.function import native
from tokenmill.native.instructions import bits_below, trailing_zeros
from tokenmill.tokenizer.compiled.word_cutting import Bytes, wide_character

_NEW, _AGREED, _DISPUTED = range(3)
_NEIGHBOURS = 3
# A smaller run should not wait for a compiler.
MANY_BYTES = 2 << 20
# A block of 32 bytes, and the rest of a character that begins at its end.
_READ_AHEAD = 35


class NewCharacters:
    def __init__(self, differ: Callable[[Sequence[str]], Sequence[bool]]) -> None:
        """`differ` says, for each text, whether the engine and the reference disagree on it."""
        self._differ = differ
        self._states = np.zeros(0x110000, np.uint8)
        self._by_group: dict[object, int] = {}

    def disputed_rows(self, texts: Utf8) -> list[int]:
        data = self._rows_in_doubt(texts) if texts.size >= MANY_BYTES else texts.data
        disputed = self._disputed_in_ascii + self._disputed_beyond_ascii(data)
        return Spellings(disputed).rows_in(texts) if disputed else []

    def _rows_in_doubt(self, texts: Utf8) -> Bytes:
        """Soon nearly every text has only characters that were agreed on, and is left out."""
        flags, stop = np.zeros(len(texts), np.bool_), texts.size - _READ_AHEAD
        _flag_rows(texts.data, stop, texts.offsets, self._states, flags.view(np.uint8))
        flags[rows_at(texts.offsets, np.array([stop]))[0] :] = True
        return gather(texts.data, texts.offsets[:-1][flags], texts.sizes[flags])

    @cached_property
    def _disputed_in_ascii(self) -> str:
        """Trying them all at once is quicker than looking for them."""
        characters = list(map(chr, range(0x80)))
        return "".join(compress(characters, self._differ([_trial(c, 0) for c in characters])))

    def _disputed_beyond_ascii(self, data: Bytes) -> str:
        # Most of a batch is often ASCII, which is quick to pass over eight bytes at a time.
        eights, last = np.split(data, [len(data) & -8])
        is_wide = eights.view(np.uint64) & np.uint64(0x8080808080808080) != 0
        data = np.append(np.compress(is_wide, eights.view(np.uint64)).view(np.uint8), last)
        wide = data[data > 0x7F].tobytes().decode()
        codes = code_points(wide)
        places = np.flatnonzero(self._states.take(codes) != _AGREED)
        distinct, firsts = np.unique(codes[places], return_index=True)
        self._check(wide, places[firsts][self._states[distinct] == _NEW].tolist())
        return "".join(map(chr, distinct[self._states[distinct] == _DISPUTED].tolist()))

    def _check(self, wide: str, places: Sequence[int]) -> None:
        groups = [_group(wide[place]) for place in places]
        new = {g: p for g, p in zip(groups, places, strict=True) if g not in self._by_group}
        if new:
            answers = self._differ([_trial(wide, place) for place in new.values()])
            for group, differs in zip(new, answers, strict=True):
                self._by_group[group] = _DISPUTED if differs else _AGREED
        self._states[[ord(wide[place]) for place in places]] = [self._by_group[g] for g in groups]


@native
def _flag_rows(data: Bytes, stop: int, offsets: Ints, states: Bytes, flags: Bytes) -> None:
    row = 0
    for block in range(0, stop, 32):
        leads = bits_below(data, block, 0xC0) ^ 0xFFFFFFFF
        while leads:
            place, leads = block + trailing_zeros(leads), leads & leads - 1
            if states[wide_character(data, place)[0]] != _AGREED:
                while offsets[row + 1] <= place:
                    row += 1
                flags[row] = 1


def _group(character: str) -> object:
    """One stands for all the neighbouring Han, Hangul or other letters that never had a doubt."""
    is_old_letter = unicodedata.ucd_3_2_0.category(character) == "Lo"
    if is_old_letter and character.isalpha() and not unicodedata.decomposition(character):
        return ord(character) >> 7
    return character


def _trial(wide: str, place: int) -> str:
    """The character where it was found, and where a letter, a digit and a sign are cut apart."""
    found, own = wide[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS + 1], wide[place]
    return f"{found} a{own}'s  {own}123 .{own}.\n"
