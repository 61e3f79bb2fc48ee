"""Encode whole texts, and turn places in them into places among their tokens."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenmill.chat.conversation import Range
from tokenmill.core.arrays import Flags, Ids, Ints, offsets_of, rows_at
from tokenmill.core.texts import Utf8
from tokenmill.tokenizer import Encoded
from tokenmill.tokenizer.results import Aligned
from tokenmill.tokenizer.verified import VerifiedEncoder

# To give offsets, the reference needs some 200 bytes of memory for each that it is given at once.
WINDOW_CHARS = 1 << 16
OVERLAP_CHARS = 1 << 11


class Marked(NamedTuple):
    text: str
    places: Sequence[int] = ()
    """In characters."""
    plain: Sequence[Range] = ()


class Tokens(NamedTuple):
    """For each place, `before` and `after` are the nearest token boundaries on either side.

    They differ only where a token straddles the place.
    """

    ids: Ids
    before: list[int]
    after: list[int]


class Aligner:
    """Adds up the tokens' byte lengths where that is shown to hold; else asks the reference."""

    def __init__(self, encoder: VerifiedEncoder) -> None:
        self._encoder = encoder
        self._tokenizer = encoder.tokenizer

    def align(self, texts: Sequence[Marked]) -> list[Tokens]:
        strings = [marked.text for marked in texts]
        utf8 = Utf8.of(strings)
        encoded = self._encoder.encode(utf8)
        bounds = offsets_of(self._tokenizer.byte_lengths.take(encoded.ids))
        adds_up = self._adds_up(encoded, bounds, utf8).tolist()
        counts = [len(marked.places) for marked in texts]
        rows = np.repeat(np.arange(len(texts)), counts)
        places = np.fromiter(chain.from_iterable(marked.places for marked in texts), np.int64)
        first_token = encoded.offsets[rows]
        places = _in_bytes(places, rows, strings, utf8) + bounds[first_token]
        before = (rows_at(bounds, places) - first_token).tolist()
        after = (np.searchsorted(bounds, places) - first_token).tolist()
        ids, offsets, ends = encoded.ids, encoded.offsets.tolist(), offsets_of(counts).tolist()
        found = []
        for row, marked in enumerate(texts):
            if marked.plain or not adds_up[row]:
                found.append(self._on_reference(marked))
            else:
                own = slice(ends[row], ends[row + 1])
                found.append(Tokens(ids[offsets[row] : offsets[row + 1]], before[own], after[own]))
        return found

    def _adds_up(self, encoded: Encoded, bounds: Ints, utf8: Utf8) -> Flags:
        """A normaliser can shorten one stretch and lengthen another, so the total is no proof.

        Every token's first byte must also be in the text just where the sum puts it.
        """
        row_bounds = bounds[encoded.offsets]
        sizes = np.diff(row_bounds).tolist()
        adds_up = np.array([len(data) == size for data, size in zip(utf8, sizes, strict=True)])
        fitted = [d if len(d) == size else bytes(size) for d, size in zip(utf8, sizes, strict=True)]
        data = np.frombuffer(b"".join([*fitted, b"\0"]), np.uint8)
        misplaced = np.flatnonzero(data.take(bounds[:-1]) != self._first_bytes.take(encoded.ids))
        adds_up[rows_at(encoded.offsets, misplaced)] = False
        return adds_up

    @cached_property
    def _first_bytes(self) -> NDArray[np.int16]:
        return np.array([t[0] if t else -1 for t in self._tokenizer.token_bytes], np.int16)

    def _on_reference(self, marked: Marked) -> Tokens:
        aligned = self._in_windows(marked)
        places = np.array(marked.places, np.int64)
        before = np.searchsorted(np.maximum.accumulate(aligned.ends), places, side="right")
        after = np.searchsorted(np.maximum.accumulate(aligned.starts), places)
        # A token that covers no character, such as an added space, goes with what follows it.
        before = np.minimum(before, after)
        # Some markers swallow the whitespace after them; that does not make them an answer.
        straddled = np.flatnonzero(before < after)
        is_marker = self._tokenizer.is_control[aligned.ids[before[straddled]]]
        for place in straddled[is_marker].tolist():
            if not marked.text[places[place] : aligned.ends[before[place]]].strip():
                before[place] = after[place]
        return Tokens(aligned.ids, before.tolist(), after.tolist())

    def _in_windows(self, marked: Marked) -> Aligned:
        """Encode overlapping windows, and join two only where they agree on a long stretch."""
        kept, size = [], WINDOW_CHARS
        start, end = 0, size
        last = self._window(marked, start, end)
        while end < len(marked.text):
            # Starting at a token's edge keeps a long run of one character in step.
            start = int(last[1, last[1] <= end - 3 * OVERLAP_CHARS].max(initial=start))
            following = self._window(marked, start, end + size)
            low, high = end - 2 * OVERLAP_CHARS, end - OVERLAP_CHARS
            old, new = (slice(*np.searchsorted(w[1], [low, high])) for w in (last, following))
            if old.start < old.stop and np.array_equal(last[:, old], following[:, new]):
                kept.append(last[:, : old.start])
                last, end = following[:, new.start :], end + size
            else:
                kept, size = [], 4 * size
                start, end = 0, size
                last = self._window(marked, start, end)
        ids, starts, ends = np.concatenate([*kept, last], axis=1)
        return Aligned(ids.astype(np.uint32), starts, ends)

    def _window(self, marked: Marked, start: int, end: int) -> Ints:
        """Return three rows: the ids, and where each starts and ends in the whole text."""
        plain = [(max(0, a - start), b - start) for a, b in marked.plain if a < end and b > start]
        found = self._tokenizer.align(marked.text[start:end], allow_special=True, plain=plain)
        return np.array([found.ids, found.starts + start, found.ends + start], np.int64)


def _in_bytes(places: Ints, rows: Ints, texts: list[str], utf8: Utf8) -> Ints:
    """Turn places in characters, each in the text of its row, into places in bytes."""
    # Bytes 80 to BF continue a character. Each moves every later character on by one.
    continuing = np.flatnonzero(np.frombuffer(b"".join(utf8), np.int8) < -0x40)
    first_moved = continuing - np.arange(len(continuing))
    starts = offsets_of(list(map(len, texts)))[rows]
    at_start, at_place = np.searchsorted(first_moved, [starts, starts + places], side="right")
    return np.asarray(places + at_place - at_start)
