"""Many texts in UTF-8. Text that is only hashed and encoded need never become Python objects."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress, groupby, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import Flags, Ints, gather, offsets_of, rows_at

SPACES = [chr(code).encode() for code in range(0x3001) if chr(code).isspace()]
_SPACE_ENDS = [np.isin(np.arange(256), [space[end] for space in SPACES]) for end in (0, -1)]


class Utf8(Sequence[bytes]):
    """The `rows` of bytes, their `strings`, and the rows end to end as `data` with `offsets`.

    Each form is made when it is first asked for. None may be changed.

    >>> texts = Utf8.of(["é", "", "ab"])
    >>> texts[0], texts.text(0), texts.offsets.tolist()
    (b'\\xc3\\xa9', 'é', [0, 2, 2, 4])
    """

    may_have_surrogates = False
    """A lone one is no fault yet: a filter may drop its text, or a user's step may mend it."""

    def __init__(self, rows: list[bytes]) -> None:
        self.rows = rows

    @classmethod
    def of(cls, strings: Iterable[str]) -> Self:
        strings = list(strings)
        try:
            texts = cls(list(map(str.encode, strings)))
        except UnicodeEncodeError:
            texts = cls([text.encode(errors="surrogatepass") for text in strings])
            texts.may_have_surrogates = True
        texts.strings = strings
        return texts

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: Any) -> Any:
        return self.rows[row]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.rows)

    def text(self, row: int) -> str:
        return str(self[row], "utf-8", "surrogatepass")

    @cached_property
    def strings(self) -> list[str]:
        return list(map(bytes.decode, self.rows, repeat("utf-8"), repeat("surrogatepass")))

    @cached_property
    def data(self) -> NDArray[np.uint8]:
        return np.frombuffer(b"".join(self.rows), np.uint8)

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(np.fromiter(map(len, self.rows), np.int64, len(self.rows)))

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    def blanks(self) -> Flags:
        """Flag the texts that are empty or all whitespace."""
        is_blank: Flags = self.sizes == 0
        return is_blank | np.frombuffer(bytes(map(str.isspace, self.strings)), np.bool_)

    def kept(self, wanted: Flags) -> "Utf8":
        flags = wanted.tolist()
        kept = Utf8(list(compress(self.rows, flags)))
        kept.strings = list(compress(self.strings, flags))
        kept.offsets = offsets_of(self.sizes[wanted])
        kept.may_have_surrogates = self.may_have_surrogates
        return kept

    def between(self, start: int, stop: int) -> "Utf8":
        return Utf8(self.rows[start:stop])

    def edited(self, strings: list[str]) -> "Utf8":
        """Return the UTF-8 of some strings, and encode only those that are not the ones here."""
        if len(strings) != len(self):
            return Utf8.of(strings)
        if strings == (before := self.strings):  # Quick, where they are the same objects.
            return self
        places = [place for place, text in enumerate(strings) if text is not before[place]]
        new, edited = Utf8.of(strings[place] for place in places), Utf8(list(self.rows))
        for place, row in zip(places, new, strict=True):
            edited.rows[place] = row
        edited.strings = list(strings)
        edited.may_have_surrogates = self.may_have_surrogates or new.may_have_surrogates
        return edited


class JoinedUtf8(Utf8):
    """Valid UTF-8 that is end to end already."""

    def __init__(self, data: NDArray[Any], offsets: Ints) -> None:
        self.data, self.offsets = data[offsets[0] : offsets[-1]], offsets - offsets[0]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return self.rows[row]
        return self.data[self.offsets[:-1][row] : self.offsets[1:][row]].tobytes()

    @cached_property
    def rows(self) -> list[bytes]:  # type: ignore[override]
        places = self.offsets.tolist()
        return list(map(self.data.tobytes().__getitem__, map(slice, places, places[1:])))

    def blanks(self) -> Flags:
        is_blank: Flags = self.sizes == 0
        rows = np.flatnonzero(~is_blank)
        # Few texts both begin and end with a byte that a space does.
        for places, end in ((self.offsets, 0), (self.offsets[1:] - 1, -1)):
            rows = rows[_SPACE_ENDS[end][self.data[places[rows]]]]
        is_blank[rows] = [self.text(row).isspace() for row in rows.tolist()]
        return is_blank

    def between(self, start: int, stop: int) -> Utf8:
        return JoinedUtf8(self.data, self.offsets[start : stop + 1])

    def kept(self, wanted: Flags) -> Utf8:
        if "strings" in vars(self):
            return super().kept(wanted)
        sizes = self.sizes[wanted]
        return JoinedUtf8(gather(self.data, self.offsets[:-1][wanted], sizes), offsets_of(sizes))


class Spellings:
    """Finds the texts that hold any of some strings, in a few passes over all their bytes.

    >>> Spellings(["<s>", "</s>"]).rows_in(Utf8.of(["a <s", "> b", "c </s>"]))
    [2]
    """

    def __init__(self, strings: Iterable[str]) -> None:
        words = sorted(filter(None, map(str.encode, strings)))
        self._pattern = re.compile(b"|".join(map(re.escape, words)))
        groups = groupby(words, key=lambda word: word[:2])
        self._prefixes = [os.path.commonprefix(list(group)) or b"" for _, group in groups]  # noqa: RUF071

    def rows_in(self, texts: Utf8) -> list[int]:
        likely: set[int] = set()
        for first, prefixes in groupby(self._prefixes, key=lambda prefix: prefix[0]):
            firsts = np.flatnonzero(texts.data == first)
            for prefix in prefixes if len(firsts) else ():
                places = firsts
                for distance, byte in enumerate(prefix[1:4], 1):
                    places = places[texts.data.take(places + distance, mode="clip") == byte]
                likely.update(rows_at(texts.offsets, places).tolist())
        return [row for row in sorted(likely) if self._pattern.search(texts[row])]
