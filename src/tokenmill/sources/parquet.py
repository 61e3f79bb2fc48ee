"""Parquet, cut between row groups, and within those too large for one task."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill.errors import DataError
from tokenmill.settings import Settings
from tokenmill.sources.chunks import BATCH_BYTES, Chunk, Layout
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.records import Records, look_up
from tokenmill.storage import store_of

MAX_BATCH_ROWS = 16_384


class _Groups(NamedTuple):
    first: int
    stop: int


class ArrowRecords(Records):
    """Converts only the columns that are asked for."""

    def __init__(self, batch: pa.RecordBatch, before: int) -> None:
        self._batch = batch
        self.last_line = before + len(batch)
        self.lines = np.arange(before + 1, self.last_line + 1)

    @cached_property
    def _rows(self) -> list[Any]:
        names = self._batch.schema.names
        columns = map(_to_python, self._batch.columns)
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def values(self) -> list[Any]:
        return self._rows

    def field(self, name: str) -> list[Any]:
        names = self._batch.schema.names
        if name in names:
            return _to_python(self._batch.column(names.index(name)))
        outer, dot, inner = name.partition(".")
        if dot and outer in names:
            return [look_up(value, inner) for value in self.field(outer)]
        return [None] * len(self)


def _to_python(column: pa.Array) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError, ImportError):
        return [_scalar(value) for value in column]


def _scalar(value: pa.Scalar) -> Any:
    """Invalid UTF-8 becomes bytes, for the text step to report with its row."""
    try:
        return value.as_py()
    except UnicodeDecodeError as error:
        return error.object
    except (ValueError, OverflowError, ImportError):
        return getattr(value, "value", None)


def cut_parquet(file: InputFile, layout: Layout, settings: Settings, size: int) -> Iterator[Chunk]:
    if layout.compression:
        raise DataError(
            f"{file.name} is a Parquet file inside {layout.compression}.",
            "Decompress it: Parquet is read from its end, and is compressed already.",
        )
    with _opened(file) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        rows, sizes = np.array([(g.num_rows, g.total_byte_size) for g in groups]).reshape(-1, 2).T
        total = max(1, int(rows.sum()))
        done = start = 0
        for place, count in _places(parquet, rows.tolist(), sizes.tolist(), size):
            done += count
            stop = file.size * done // total
            if isinstance(place, bytes):
                yield Chunk(file, layout, start, stop, data=place)
            else:
                yield Chunk(file, layout, start, stop, place=place)
            start = stop


def _places(
    parquet: pq.ParquetFile, rows: list[int], sizes: list[int], size: int
) -> Iterator[tuple[_Groups | bytes, int]]:
    """Yield runs of small row groups, and the rows of a large one as Arrow data."""
    first = gathered = 0
    for group, group_size in enumerate(sizes):
        # A dictionary-encoded group of many rows is larger in memory than its stated size.
        weight = max(group_size, 16 * rows[group])
        if gathered and gathered + weight > size:
            yield _Groups(first, group), sum(rows[first:group])
            first, gathered = group, 0
        if weight > 4 * size:
            for batch in _batches(parquet, range(group, group + 1), size):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch)
                yield sink.getvalue().to_pybytes(), len(batch)
            first = group + 1
        else:
            gathered += weight
    if gathered:
        yield _Groups(first, len(sizes)), sum(rows[first:])


def read_parquet(chunk: Chunk, settings: Settings) -> Iterator[Records]:
    before = 0
    for batch in _chunk_batches(chunk):
        step = min(MAX_BATCH_ROWS, max(1, len(batch) * BATCH_BYTES // max(1, batch.nbytes)))
        for start in range(0, len(batch), step):
            yield ArrowRecords(batch.slice(start, step), before + start)
        before += len(batch)


def _chunk_batches(chunk: Chunk) -> Iterator[pa.RecordBatch]:
    if chunk.data:
        yield from pa.ipc.open_stream(chunk.data)
    elif chunk.place:
        with _opened(chunk.file) as parquet:
            yield from _batches(parquet, range(*chunk.place), BATCH_BYTES)


def _batches(parquet: pq.ParquetFile, groups: range, size: int) -> Iterator[pa.RecordBatch]:
    for number in groups:
        group = parquet.metadata.row_group(number)
        rows = size * group.num_rows // max(1, group.total_byte_size, 16 * group.num_rows)
        yield from parquet.iter_batches(max(1, rows), row_groups=[number], use_threads=False)


@contextmanager
def _opened(file: InputFile) -> Iterator[pq.ParquetFile]:
    with store_of(file.path).open(file.path) as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=BATCH_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise DataError(
                f"{file.name}: the Parquet file is cut short or damaged ({error}).",
                "Copy or download the file again.",
            ) from error
