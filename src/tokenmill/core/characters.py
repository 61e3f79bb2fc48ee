"""Ask one question of every character of a long text, at NumPy's speed."""

import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import Ints, code_points, offsets_of, row_sums
from tokenmill.core.texts import SPACES

# Small enough for a block's code points to stay in the processor's cache.
BLOCK_CHARS = 1 << 16
GROUP_CHARS = 1 << 21
_UNKNOWN = 255
_WIDE_CODES = [int.from_bytes(space.ljust(3, b"\0")) for space in SPACES if len(space) > 1]


def in_groups(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield neighbours that are worth joining: the lines of a giant record are too many to copy."""
    size = max(1, len(texts) * GROUP_CHARS // max(1, sum(map(len, texts))))
    return (texts[start : start + size] for start in range(0, len(texts), size))


def is_much_ascii(texts: Sequence[str]) -> bool:
    """Whether it pays to set aside the texts that are all ASCII, which Python knows for free."""
    return sum(map(len, filter(str.isascii, texts))) > 40 * len(texts)


class CharacterTable:
    """A function from a character to a number below 255, called once for each that is met.

    Filling the table for all of Unicode would take longer than most runs do.
    """

    def __init__(self, function: Callable[[str], int]) -> None:
        self._function = function
        self._values = np.full(sys.maxunicode + 1, _UNKNOWN, np.uint8)

    def of_codes(self, codes: NDArray[np.uint32]) -> NDArray[np.uint8]:
        values = self._values.take(codes, mode="wrap")
        if values.max(initial=0) < _UNKNOWN:
            return values
        new = list(set(codes[values == _UNKNOWN].tolist()))
        self._values[new] = [self._function(chr(code)) for code in new]
        return self._values.take(codes)

    def of_text(self, text: str) -> NDArray[np.uint8]:
        values = np.empty(len(text), np.uint8)
        for start in range(0, len(text), BLOCK_CHARS):
            block = slice(start, start + BLOCK_CHARS)
            values[block] = self.of_codes(code_points(text[block]))
        return values


class Respelling:
    """Replaces single characters by a rule. What the rule returns, it must leave alone."""

    def __init__(self, rule: Callable[[str], str], *, lowest: str = "\0") -> None:
        """The rule changes no character below `lowest`."""
        self._rule = rule
        self._lowest = ord(lowest)
        self._changes = CharacterTable(lambda character: rule(character) != character)

    def __call__(self, text: str) -> str:
        present: set[int] = set()
        for start in range(0, len(text), BLOCK_CHARS):
            codes = code_points(text[start : start + BLOCK_CHARS])
            if codes.max() >= self._lowest:
                present.update(np.unique(codes[self._changes.of_codes(codes) > 0]).tolist())
        # A pass of `replace` is some fifty times as fast as one of `translate`.
        if len(present) > 50:
            return text.translate({code: self._rule(chr(code)) for code in present})
        for character in map(chr, present):
            text = text.replace(character, self._rule(character))
        return text


def count_words(utf8: Sequence[bytes]) -> Ints:
    """Count words as `len(text.split())` does, twenty times as fast."""
    data = np.frombuffer(b" ".join([b"", *utf8, b" "]), np.uint8)
    is_space = (data - np.uint8(9) < 5) | (data - np.uint8(28) < 5)
    leads = np.flatnonzero((data == 0xC2) | (data - np.uint8(0xE1) < 3))
    if len(leads):
        first, second, third = (data[leads + step].astype(np.int32) for step in range(3))
        codes = first << 16 | second << 8 | np.where(first == 0xC2, 0, third)
        found = leads[np.isin(codes, _WIDE_CODES)]
        is_space[found] = is_space[found + 1] = True
        is_space[found[data[found] != 0xC2] + 2] = True
    return row_sums(is_space[:-1] & ~is_space[1:], offsets_of([len(row) + 1 for row in utf8]))
