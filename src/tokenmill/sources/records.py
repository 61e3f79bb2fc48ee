"""A batch of records, read a field at a time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from tokenmill.core.arrays import Ints
from tokenmill.core.drops import EXCERPT_CHARS
from tokenmill.core.reporting import Remark
from tokenmill.core.texts import Utf8
from tokenmill.sources.survey import survey_objects


class BadRecord(NamedTuple):
    """Something in a file that should have been a record and is not."""

    line: int
    problem: str
    remedy: str
    excerpt: str


class Records(ABC):
    lines: Ints
    """Each record's line, or row in a table, counted from 1 at the start of its chunk."""
    last_line: int
    """How many lines of the chunk have been read so far, blank ones included."""
    bad: Sequence[BadRecord] = ()
    remarks: Mapping[Remark, int] = MappingProxyType({})
    """What was passed over or decided in reading this batch."""
    signals: Mapping[str, list[Any]] = MappingProxyType({})
    """What an earlier run measured of each record, if they are a dataset's documents."""
    has_schema = False
    """Whether every object has every key of its column, with null where the record had none."""
    is_main_text = False
    """Whether the texts were taken out of web pages already, so that `--html` leaves them."""

    def __len__(self) -> int:
        return len(self.lines)

    @abstractmethod
    def values(self) -> list[Any]:
        """Return the whole records: dicts, or strings where a record is only a text."""

    @abstractmethod
    def field(self, name: str) -> list[Any]:
        """Return one field of every record, None where it is absent. Dots reach into objects."""

    def record(self, position: int) -> Any:
        return self.values()[position]

    def texts(self, name: str | None) -> list[Any]:
        """Like `field`, but a record that is only a text gives itself."""
        return self.field(name or "text")

    def utf8(self, name: str | None) -> Utf8 | None:
        """Return the `texts`, if all are strings and the reader has them in UTF-8 already."""
        return None

    def survey(self) -> Counter[str]:
        """Name each field that has a value in some record, with about how much prose it holds."""
        return survey_objects([value for value in self.values() if isinstance(value, dict)])


class TableRow(dict[str, Any]):
    """A record of a CSV file, whose columns can be named in any letter case."""


class ObjectRecords(Records):
    """Records that are already Python objects."""

    def __init__(
        self,
        values: list[Any],
        lines: Sequence[int] | Ints,
        *,
        last_line: int,
        bad: Sequence[BadRecord] = (),
    ) -> None:
        self._values = values
        self._types = set(map(type, values))
        self.lines = np.asarray(lines, np.int64)
        self.last_line = last_line
        self.bad = bad

    def values(self) -> list[Any]:
        return self._values

    def field(self, name: str) -> list[Any]:
        if dict not in self._types:
            return [None] * len(self)
        if self._types == {dict} and "." not in name:
            return list(map(dict.get, self._values, repeat(name)))
        return [look_up(value, name) for value in self._values]

    def texts(self, name: str | None) -> list[Any]:
        if self._types == {str}:
            return self._values
        found = super().texts(name)
        if str not in self._types:
            return found
        return [v if isinstance(v, str) else f for v, f in zip(self._values, found, strict=True)]

    def survey(self) -> Counter[str]:
        if dict not in self._types:
            return Counter()
        return survey_objects(self._values) if self._types == {dict} else super().survey()


def look_up(record: Any, name: str) -> Any:
    """Find a dotted name in a record. A key with dots is tried first; a number indexes a list."""
    if isinstance(record, list):
        place, dot, inner = name.partition(".")
        found = record[int(place)] if place.isdecimal() and int(place[:20]) < len(record) else None
        return look_up(found, inner) if dot else found
    if not isinstance(record, dict):
        return None
    if name in record:
        return record[name]
    if isinstance(record, TableRow):
        return next((value for key, value in record.items() if key.lower() == name.lower()), None)
    outer, dot, inner = name.partition(".")
    return look_up(record.get(outer), inner) if dot else None


def excerpt_of(data: bytes) -> str:
    return data[: 4 * EXCERPT_CHARS].decode(errors="replace")[:EXCERPT_CHARS]


def not_utf8(first_line: int, error: UnicodeDecodeError) -> BadRecord:
    """Describe a record that did not decode, by the line within it where that failed."""
    data = error.object
    line_start = data.rfind(b"\n", 0, error.start) + 1
    return BadRecord(
        first_line + data.count(b"\n", 0, line_start),
        f"byte {error.start - line_start + 1} (0x{data[error.start]:02X}) is not valid UTF-8",
        "Name the file's encoding with --encoding, such as cp1252",
        excerpt_of(data[line_start:]),
    )
