"""The Parquet tables under `index/`: a row for each stored document, and each dropped one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill.core.arrays import Ints, offsets_of, rows_at
from tokenmill.core.columns import to_arrow, to_numpy
from tokenmill.core.errors import DataError
from tokenmill.dataset.document import Source
from tokenmill.formats.shard import Boundaries
from tokenmill.storage import shown, store_of

# One group is decoded to find one document, so groups stay small.
GROUP_ROWS = 16_384
# Others, such as a chat's turns, may be asked for and be absent.
REQUIRED_COLUMNS = {"file", "line", "piece", "id", "category", "start", "tokens", "reason"}
SIGNAL_PREFIX = "signal."
EPOCH = "epoch"
"""The column that a mixture with repeats has: 0 for a document's first copy."""

DROPPED_SCHEMA = pa.schema(
    {
        "reason": pa.string(),
        "file": pa.int32(),
        "line": pa.int64(),
        "piece": pa.int32(),
        "id": pa.string(),
        "excerpt": pa.string(),
        "detail": pa.string(),
        "survivor_file": pa.int32(),
        "survivor_line": pa.int64(),
        "survivor_piece": pa.int32(),
        "step": pa.string(),
        "text": pa.string(),
        "match": pa.string(),
        "similarity": pa.float64(),
    }
)


def drop_rows(known: dict[str, Any]) -> pa.Table:
    """Make rows of the list of drops from those of its columns, and any signals, that are known."""
    count = len(known["reason"])
    fixed = {
        f.name: known.get(f.name, pa.nulls(count, f.type)).cast(f.type) for f in DROPPED_SCHEMA
    }
    return pa.table(fixed | {n: c for n, c in known.items() if n.startswith(SIGNAL_PREFIX)})


def signals_in(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row's signals, less those that were not measured. They are stored as float32."""
    return {
        name.removeprefix(SIGNAL_PREFIX): float(f"{v:.7g}") if isinstance(v, float) else v
        for name, v in row.items()
        if name.startswith(SIGNAL_PREFIX) and v is not None and v == v
    }


class TableWriter:
    """Writes row groups of one size, so that the bytes do not depend on how rows arrive."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._writer: pq.ParquetWriter | None = None
        self._pending: list[pa.Table] = []
        self._rows = 0

    def add(self, table: pa.Table) -> None:
        # A copy, since a slice of a scratch block would keep all of its tokens in memory.
        copy = [pa.concat_batches(table.to_batches())] if len(table) else []
        self._pending.append(pa.Table.from_batches(copy, table.schema))
        self._rows += len(table)
        if self._rows >= GROUP_ROWS:
            self._flush(self._rows - self._rows % GROUP_ROWS)

    def close(self) -> None:
        self._flush(self._rows)
        assert self._writer is not None
        self._writer.close()

    def _flush(self, rows: int) -> None:
        table = pa.concat_tables(self._pending)
        if self._writer is None:
            names = set(table.column_names)
            rising = names & {"line", "start", "tokens"}
            repeating = names & {"file", "piece", "category", "reason", "step"}
            self._writer = pq.ParquetWriter(
                self._file,
                table.schema,
                compression="zstd",
                use_dictionary=sorted(repeating),
                column_encoding=dict.fromkeys(sorted(rising), "DELTA_BINARY_PACKED"),
                write_statistics=False,
            )
        if rows:
            self._writer.write_table(table.slice(0, rows).combine_chunks(), GROUP_ROWS)
        self._pending, self._rows = [table.slice(rows)], self._rows - rows


@contextmanager
def table_writer(file: BinaryIO) -> Iterator[TableWriter]:
    writer = TableWriter(file)
    yield writer
    writer.close()


class IndexTable(Boundaries):
    """Reads ranges of rows from one table, a row group at a time."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._last: tuple[object, pa.Table] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    @property
    def documents(self) -> int:
        return int(self._group_offsets[-1])

    def read(self, start: int, stop: int, columns: Sequence[str] | None = None) -> pa.Table:
        if not 0 <= start < stop <= self.documents:
            raise self._damaged(f"it has {self.documents:,} rows, not {stop:,}")
        first, last = rows_at(self._group_offsets, np.array([start, stop - 1])).tolist()
        key, cached = (first, last, columns), self._last
        if cached is None or cached[0] != key:
            with self._opened(self._metadata) as parquet:
                groups = range(first, last + 1)
                cached = key, parquet.read_row_groups(groups, columns, use_threads=False)
                cached[1].validate(full=True)
            rows = self._group_offsets[last + 1] - self._group_offsets[first]
            needed = REQUIRED_COLUMNS.intersection(columns or ())
            if len(cached[1]) != rows or not needed.issubset(cached[1].column_names):
                raise self._damaged("it lacks some of its rows or columns")
            self._last = cached if first == last else None
        return cached[1].slice(start - int(self._group_offsets[first]), stop - start)

    def groups(self, *columns: str) -> Iterator[tuple[int, pa.Table]]:
        """Yield each row group's first row, and some of its columns."""
        for start in range(0, self.documents, GROUP_ROWS):
            yield start, self.read(start, min(start + GROUP_ROWS, self.documents), columns)

    def offsets(self, start: int, stop: int) -> Ints:
        if start == stop:
            return self.offsets(start - 1, stop)[1:] if start else np.zeros(1, np.int64)
        rows = self.read(start, stop, ("start", "tokens"))
        starts = to_numpy(rows["start"])
        return np.append(starts, starts[-1] + to_numpy(rows["tokens"])[-1])

    def sources(
        self, start: int, stop: int, inputs: Sequence[str], only: Ints | None = None
    ) -> list[Source]:
        """Return where some documents came from; `only` picks among them, counting from 0."""
        table = self.read(start, stop, ("file", "line", "piece", "id", "category"))
        rows = (table if only is None else table.take(to_arrow(only))).to_pylist()
        if not all(row["file"] in range(len(inputs)) for row in rows):
            raise self._damaged("it names an input that the manifest does not")
        return [Source(**row | {"file": inputs[row["file"]]}) for row in rows]

    def signals(self, start: int, stop: int) -> list[dict[str, Any]]:
        """Return what the steps measured of some documents."""
        names = tuple(name for name in self.columns if name.startswith(SIGNAL_PREFIX))
        if not names:
            return [{} for _ in range(start, stop)]
        return list(map(signals_in, self.read(start, stop, names).to_pylist()))

    @cached_property
    def columns(self) -> list[str]:
        return list(self._metadata.schema.to_arrow_schema().names)

    @cached_property
    def _metadata(self) -> pq.FileMetaData:
        with self._opened(None) as parquet:
            return parquet.metadata

    @cached_property
    def _group_offsets(self) -> Ints:
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        return offsets_of([group.num_rows for group in groups])

    @contextmanager
    def _opened(self, metadata: pq.FileMetaData | None) -> Iterator[pq.ParquetFile]:
        try:
            with store_of(self.path).open(self.path) as file:
                yield pq.ParquetFile(file, metadata=metadata, pre_buffer=False)
        except FileNotFoundError:
            raise self._damaged("it is missing") from None
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise self._damaged(str(error).strip().rstrip(".")) from error

    def _damaged(self, problem: str) -> DataError:
        return DataError(
            f"The index {shown(self.path)} cannot be read: {problem}.", "Restore it, or pack again."
        )
