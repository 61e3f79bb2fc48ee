"""Scratch files: Arrow tables end to end, each readable alone with one ranged request.

Scratch files are not synced to disk. A checksum on every read costs less, and also notices
damage that a sync would not prevent.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, Protocol, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from tokenmill.core.columns import keep_rows, to_arrow, to_numpy
from tokenmill.core.errors import DataError
from tokenmill.parallel.executor import in_window
from tokenmill.storage import shown, store_of
from tokenmill.storage.checksums import ChecksumWriter
from tokenmill.storage.disk import start_write_back

CONCURRENT_READS = 8


class TableSource(Protocol):
    """A picklable way to get a table, and about how many bytes that reads."""

    @property
    def size(self) -> int: ...

    def read(self) -> pa.Table: ...


S = TypeVar("S", bound=TableSource)


class Block(msgspec.Struct, frozen=True, array_like=True, gc=False):
    path: str
    start: int
    size: int
    rows: int
    checksum: int

    def read(self) -> pa.Table:
        return pa.ipc.open_stream(self.read_bytes()).read_all()

    def read_bytes(self) -> bytes:
        data = store_of(self.path).read_exactly(self.path, self.start, self.size)
        if not self.holds(data):
            raise DataError(
                f"The scratch file {shown(self.path)} is damaged.",
                "Run the same command again, which makes it anew.",
            )
        return data

    def holds(self, data: bytes | memoryview) -> bool:
        return xxhash.xxh3_128_intdigest(data) >> 64 == self.checksum


class BlockWriter:
    def __init__(self, path: str, file: BinaryIO) -> None:
        self._path, self._file = path, file

    def add(self, table: pa.Table) -> Block:
        start = self._file.tell()
        sink = ChecksumWriter(self._file)
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return Block(self._path, start, sink.size, len(table), int(sink.checksum[:16], 16))


def write_within(path: str, start: int, rows: int, pieces: Iterable[memoryview]) -> Block:
    """Write bare bytes into a local file that others write to as well, and that will be synced."""
    with open(path, "r+b") as file:
        file.seek(start)
        sink = ChecksumWriter(file)
        sink.writelines(pieces)
        file.flush()
        start_write_back(file.fileno(), start, sink.size)
    return Block(path, start, sink.size, rows, int(sink.checksum[:16], 16))


def write_blocks(path: str, tables: Iterable[pa.Table]) -> list[Block]:
    with store_of(path).create(path) as file:
        return list(map(BlockWriter(path, file).add, tables))


def without_rows(table: pa.Table, removed: Sequence[Block]) -> pa.Table:
    if not removed:
        return table
    rows = np.concatenate([to_numpy(block.read()["row"]) for block in removed])
    return keep_rows(table, ~np.isin(to_numpy(table["row"]), rows))


def with_file_lines(table: pa.Table, line_base: int) -> pa.Table:
    """Make a part's `line` column count from the start of the file."""
    if not line_base or "line" not in table.column_names:
        return table
    lines = to_arrow(to_numpy(table["line"]) + line_base)
    return table.set_column(table.column_names.index("line"), "line", lines)


def read_all(sources: Sequence[TableSource]) -> pa.Table:
    return pa.concat_tables(read_ahead(sources, CONCURRENT_READS))


def read_ahead(sources: Sequence[TableSource], count: int) -> Iterator[pa.Table]:
    """Yield the tables in order, with a few reads under way to hide a store's latency."""
    with ThreadPoolExecutor(count) as threads:
        for future in in_window(lambda source: threads.submit(source.read), sources, count):
            yield future.result()


def grouped(sources: Iterable[S], max_bytes: int) -> Iterator[list[S]]:
    """Gather neighbours into groups that fit in memory; an oversized source goes alone."""
    group: list[S] = []
    size = 0
    for source in sources:
        if group and size + source.size > max_bytes:
            yield group
            group, size = [], 0
        group.append(source)
        size += source.size
    if group:
        yield group
