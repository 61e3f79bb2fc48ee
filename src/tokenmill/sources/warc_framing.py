"""Find where the records of a WARC file end, and whether each is whole.

The libraries that read WARC take a file that is cut short for a whole one, and cannot go on after
a damaged record. This is also all that one process must do for a file: workers do the rest.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from isal import isal_zlib

from tokenmill.storage.compression import DECOMPRESS, damaged

MAX_HEADER_BYTES = 64 << 10
# A gzip member is held back until its checksum is seen, unless it is longer than any one page.
MAX_HELD_BYTES = 8 << 20
# What follows a member's end is copied, so a read is about as long as a member.
READ_BYTES = 16 << 10

_START = re.compile(rb"WARC/[01]\.\d+\r?\n")
_NEXT_START = re.compile(rb"\nWARC/[01]\.\d+\r?\n(?=[\w-]+:)")
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_HEADER_END = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"\ncontent-length:[ \t]*(\d{1,18})[ \t]*\r?\n", re.IGNORECASE)
_LINE_ENDS = re.compile(rb"[\r\n]+")
_INFLATE_ERROR: Any = isal_zlib.error
_GZIP_START = b"\x1f\x8b\x08"
_GZIP_HEADER_BYTES = 4 << 10


class Unreadable(NamedTuple):
    """Stands in the place of a record."""

    problem: str
    remedy: str = "Copy or download the file again"


_BAD_MEMBER = Unreadable("the record's gzip data is damaged")


def warc_records(
    raw: BinaryIO, compression: str | None, limit: int
) -> Iterator[bytes | Unreadable]:
    """Yield each record with its headers. Raise `BrokenStream` if the file ends within one."""
    blocks = _gzip_members(raw) if compression == "gzip" else DECOMPRESS[compression](raw)
    return _Framer(blocks, limit).records()


class _Framer:
    def __init__(self, blocks: Iterator[bytes | None], limit: int) -> None:
        self._blocks, self._limit = blocks, limit
        self._data = bytearray()
        self._is_at_gap = False

    def records(self) -> Iterator[bytes | Unreadable]:
        if not self._fill(1) and not self._is_at_gap:
            raise damaged("WARC", "it is empty")
        while self._skip_line_ends() or self._is_at_gap:
            if self._data:
                yield self._next()
            else:
                self._is_at_gap = False
                yield _BAD_MEMBER

    def _next(self) -> bytes | Unreadable:
        data = self._data
        while not (end := _HEADER_END.search(data, 0, MAX_HEADER_BYTES)):
            if len(data) >= MAX_HEADER_BYTES or not self._fill(len(data) + 1):
                return self._pass_over(Unreadable("the record's headers have no end"))
        if not _START.match(data):
            return self._pass_over(Unreadable("this is not the start of a WARC record"))
        if _NEXT_START.search(data, 0, end.end()) or not (
            length := _LENGTH.search(data, 0, end.end())
        ):
            return self._pass_over(Unreadable("the record has no Content-Length"), may_be_last=True)
        if (size := int(length[1])) > self._limit:
            problem = f"the record is larger than {self._limit:,} bytes"
            return self._pass_over(Unreadable(problem, "Raise --max-record-bytes"))
        stop = end.end() + size
        is_within = self._fill(stop + 4)
        if not _BLANK_LINE.match(data, stop):
            problem = f"the record does not end after the {size:,} bytes of its Content-Length"
            return self._pass_over(Unreadable(problem), may_be_last=is_within)
        record = bytes(memoryview(data)[:stop])
        del data[:stop]
        return record

    def _pass_over(self, fault: Unreadable, *, may_be_last: bool = False) -> Unreadable:
        """Go on to the next record. If there is none, the file was most likely cut short."""
        while not (found := _NEXT_START.search(self._data)):
            del self._data[:-256]
            if not self._fill(len(self._data) + 1):
                if not self._is_at_gap and not (may_be_last and self._data.endswith(b"\r\n\r\n")):
                    raise damaged("WARC", fault.problem)
                self._data.clear()
                return fault
        del self._data[: found.start() + 1]
        return fault

    def _skip_line_ends(self) -> bool:
        """Return whether anything follows them."""
        while self._fill(1) and (ends := _LINE_ENDS.match(self._data)):
            del self._data[: ends.end()]
        return bool(self._data)

    def _fill(self, size: int) -> bool:
        """Read until there are `size` bytes; return False if the file ends or has a gap first."""
        for block in () if self._is_at_gap or len(self._data) >= size else self._blocks:
            self._is_at_gap = block is None
            self._data += block or b""
            if self._is_at_gap or len(self._data) >= size:
                break
        return len(self._data) >= size


def _gzip_members(raw: BinaryIO) -> Iterator[bytes | None]:
    """Decompress. A damaged member of one record gives None, if a sound one follows it."""
    data = b""
    while data := (data or raw.read(READ_BYTES)):
        if not (data := data.lstrip(b"\0")):
            continue
        # isal misreads a header that has several optional fields, unless it comes in one piece.
        if len(data) < _GZIP_HEADER_BYTES:
            data += raw.read(READ_BYTES)
        start, member = raw.tell() - len(data), isal_zlib.decompressobj(31)
        held: list[bytes] = []
        size = 0
        try:
            while not member.eof:
                if not (data := data or raw.read(READ_BYTES)):
                    raise EOFError("it ends within a member")
                held.append(member.decompress(data))
                data, size = member.unused_data, size + len(held[-1])
                if size > MAX_HELD_BYTES:
                    yield from held
                    held.clear()
        except (EOFError, _INFLATE_ERROR) as error:
            is_one_record = size <= MAX_HELD_BYTES and not _NEXT_START.search(b"".join(held))
            if not is_one_record or not _seek_member(raw, start + 1):
                yield from held
                raise damaged("gzip", error) from error
            data = b""
            yield None
        else:
            yield from held


def _seek_member(raw: BinaryIO, position: int) -> bool:
    """Go to the first gzip member from a position on that begins a record, if there is one."""
    while raw.seek(position) and len(data := raw.read(READ_BYTES)) > len(_GZIP_START):
        if found := data.find(_GZIP_START):
            position += found if found > 0 else len(data) - len(_GZIP_START)
            continue
        with suppress(_INFLATE_ERROR):
            if _START.match(isal_zlib.decompressobj(31).decompress(data, 16)):
                raw.seek(position)
                return True
        position += 1
    return False
