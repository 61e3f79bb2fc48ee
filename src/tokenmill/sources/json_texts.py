"""Take one text field out of many JSON lines, without making a Python string of any text.

The scanner knows only strings and brackets. What is left of each line goes to a real parser, and
at anything unusual the caller parses the lines as they were, so no error is worded here.
"""

from collections import Counter
from functools import cached_property
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenmill.core.arrays import Ints
from tokenmill.core.columns import from_bytes
from tokenmill.core.texts import JoinedUtf8, Utf8
from tokenmill.native.function import native
from tokenmill.native.instructions import I64, bits_below, bits_equal, copy_32, trailing_zeros
from tokenmill.sources.chunks import BATCH_RECORDS, MAX_VALUES
from tokenmill.sources.records import ObjectRecords, Records
from tokenmill.sources.survey import estimate, spread

Bytes = NDArray[np.uint8]

_FAILED = -1
_SHORTEST_LINE = b'{"":""}\n'
_QUOTE, _BACKSLASH, _COLON, _COMMA, _NEWLINE, _SPACE, _U, _X = b'"\\:,\n ux'
_OPEN, _CLOSE, _CASE_BIT = ord("{"), ord("}"), 32
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1 << 16)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]

_decode = msgspec.json.Decoder(list[dict[str, Any]]).decode


class ScannedRecords(Records):
    def __init__(self, rests: list[Any], name: str, texts: Utf8, before: int) -> None:
        """In the `rests`, the field `name` only holds its place. One may stand for them all."""
        self.last_line = before + len(texts)
        self.lines = np.arange(before + 1, self.last_line + 1)
        self._rests = ObjectRecords(rests, self.lines[: len(rests)], last_line=self.last_line)
        self._name, self._texts, self._times = name, texts, len(texts) // len(rests)

    def values(self) -> list[Any]:
        return self._values

    def field(self, name: str) -> list[Any]:
        return self._texts.strings if name == self._name else self._rests.field(name) * self._times

    def utf8(self, name: str | None) -> Utf8 | None:
        return self._texts if (name or "text") == self._name else None

    def survey(self) -> Counter[str]:
        found = Counter({name: size * self._times for name, size in self._rests.survey().items()})
        found[self._name] = estimate([*map(self._texts.text, spread(range(len(self))))], len(self))
        return found

    @cached_property
    def _values(self) -> list[Any]:
        pairs = zip(self._rests.values() * self._times, self._texts.strings, strict=True)
        return [rest | {self._name: text} for rest, text in pairs]


def scanned(block: bytes, name: str, before: int, most_depth: int) -> list[Records] | None:
    """Return the records of whole lines, if each is an object with a string in the field `name`."""
    size = len(block) - block.endswith(b"\n")
    source, key = np.frombuffer(block + b"\n" * 40, np.uint8), np.frombuffer(name.encode(), "u1")
    offsets = np.empty(len(source) // len(_SHORTEST_LINE), np.int64)
    data, room = np.empty(len(source), np.uint8), np.empty(len(source) + len(offsets), np.uint8)
    count = _scan(source, size, key, len(key), most_depth, data, offsets, room)
    if count == _FAILED or offsets[count + 1] > MAX_VALUES:
        return None
    rest, texts = room[: offsets[count + 1]].tobytes(), JoinedUtf8(data, offsets[: count + 1])
    first = rest[: len(rest) // count]
    # Often a line has nothing but its text. Records must share no list or object, though.
    are_alike = rest == first * count and b"[" not in first and first.count(b"{") == 1
    try:
        rests = _decode(b"[%b]" % (first if are_alike else rest)[:-1])
        from_bytes(pa.large_string(), texts.data, texts.offsets).validate(full=True)
    except (ValueError, msgspec.DecodeError):
        return None
    if len(rests) != (1 if are_alike else count):
        return None
    return [
        ScannedRecords(rests[start:stop] or rests, name, texts.between(start, stop), before + start)
        for start, stop in pairwise([*range(0, count, BATCH_RECORDS), count])
    ]


@native
def _scan(
    source: Bytes,
    size: int,
    key: Bytes,
    key_size: int,
    most_depth: int,
    texts: Bytes,
    offsets: Ints,
    rest: Bytes,
) -> int:
    """Return the number of lines. After their `offsets` comes the size of the `rest`.

    That is the lines, each with "x" for its text and a comma for its line break.
    """
    place = copied = rest_size = count = depth = 0
    offsets[0], has_text = 0, False
    while place <= size:
        byte, place = source[place], place + 1
        if byte == _QUOTE:
            start, place = place, _string_end(source, place)
            if place == _FAILED:
                return _FAILED
            after = _past_spaces(source, place)
            if depth != 1 or source[after] != _COLON:
                continue
            is_key = place - 1 - start == key_size
            for within in range(place - 1 - start):
                if source[start + within] == _BACKSLASH:  # It may be another spelling of the key.
                    return _FAILED
                is_key = is_key and source[start + within] == key[within]
            if is_key:
                place = _past_spaces(source, after + 1) + 1
                if has_text or source[place - 1] != _QUOTE:
                    return _FAILED
                rest_size = _append(source, copied, place, _X, rest, rest_size)
                copied, offsets[count + 1] = _unescape(source, place, texts, offsets[count])
                if copied == _FAILED:
                    return _FAILED
                place, has_text = copied + 1, True
        elif byte == _NEWLINE:
            if depth or not has_text:
                return _FAILED
            rest_size = _append(source, copied, place - 1, _COMMA, rest, rest_size)
            copied, count, has_text = place, count + 1, False
        else:
            # A square bracket differs from a curly one as a capital does from its small letter.
            depth += (byte | _CASE_BIT == _OPEN) - (byte | _CASE_BIT == _CLOSE)
            if not 0 <= depth < most_depth:
                return _FAILED
    offsets[count + 1] = rest_size
    return count


@native
def _append(source: Bytes, start: int, stop: int, last: int, target: Bytes, size: int) -> int:
    done = 0
    while start + done < stop:
        copy_32(source, start + done, target, size + done)
        done += 32
    target[size + stop - start] = last
    return size + stop - start + 1


@native
def _past_spaces(source: Bytes, place: int) -> int:
    while source[place] <= _SPACE and source[place] != _NEWLINE:
        place += 1
    return place


@native
def _plain_bytes(source: Bytes, place: int) -> int:
    """Count how many of the next 32 stand for themselves in a string."""
    others = bits_equal(source, place, _QUOTE) | bits_equal(source, place, _BACKSLASH)
    return trailing_zeros(others | bits_below(source, place, _SPACE) | 1 << 32)


@native
def _string_end(source: Bytes, place: int) -> int:
    while True:
        place += _plain_bytes(source, place)
        if source[place] == _QUOTE:
            return place + 1
        if source[place] == _BACKSLASH and source[place + 1] >= _SPACE:
            place += 2
        elif source[place] == _BACKSLASH or source[place] < _SPACE:
            return _FAILED


@native
def _unescape(source: Bytes, place: int, texts: Bytes, size: int) -> tuple[int, int]:
    """Add a string to the `texts`. Return the place of its closing quote, and their new size."""
    while True:
        copy_32(source, place, texts, size)
        plain = _plain_bytes(source, place)
        if plain == 32:
            place, size = place + 32, size + 32
            continue
        place, size = place + plain, size + plain
        if source[place] != _BACKSLASH:
            return place if source[place] == _QUOTE else _FAILED, size
        texts[size] = _ESCAPED[source[place + 1]]
        if texts[size]:
            place, size = place + 2, size + 1
            continue
        code, place = _code_unit(source, place), place + 6
        if code >> 10 == 0xD800 >> 10 and _code_unit(source, place) >> 10 == 0xDC00 >> 10:
            code = 0x10000 + ((code & 0x3FF) << 10 | _code_unit(source, place) & 0x3FF)
            place += 6
        if code < 0:
            return _FAILED, size
        size += _put_character(code, texts, size)  # A lone surrogate fails as UTF-8, later.


@native
def _code_unit(source: Bytes, place: int) -> int:
    """Read an escape of four hexadecimal digits; anything else gives less than 0."""
    code = 0 if source[place] == _BACKSLASH and source[place + 1] == _U else -1
    for digit in range(2, 6):
        code = code << 4 | _HEX[source[place + digit]]
    return code


@native
def _put_character(code: int, texts: Bytes, place: int) -> int:
    width = I64(1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000))
    for later in range(width - 1, 0, -1):
        texts[place + later], code = 0x80 | code & 0x3F, code >> 6
    texts[place] = code if width == 1 else 0xFF00 >> width & 0xFF | code
    return width
