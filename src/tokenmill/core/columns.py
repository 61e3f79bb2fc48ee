"""Move between NumPy and Arrow without copying, and without waking pandas.

`pyarrow.array` and `to_numpy` import pandas if it is installed, which takes longer than
most commands do.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenmill.core.arrays import LONG_ROW, Flags, Ids, Ints, gather, offsets_of, true_runs


def to_arrow(values: NDArray[Any]) -> pa.Array:
    values = np.ascontiguousarray(values)
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data)])


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Convert numbers or booleans without nulls."""
    array = _whole(column)
    data = array.buffers()[1] if len(array) else b""
    if pa.types.is_boolean(array.type):
        bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return bits[array.offset : array.offset + len(array)].view(np.bool_)
    dtype = {"float": "float32", "double": "float64"}.get(str(array.type), str(array.type))
    return np.frombuffer(data, dtype)[array.offset : array.offset + len(array)]


def to_lists(values: NDArray[Any], offsets: Ints) -> pa.Array:
    return pa.LargeListArray.from_arrays(to_arrow(offsets), to_arrow(values))


def from_bytes(kind: pa.DataType, data: bytes | NDArray[np.uint8], offsets: Ids) -> pa.Array:
    """Cut bytes into strings or binary values. Offsets are int64 if the kind is a large one."""
    return pa.Array.from_buffers(
        kind, len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, data))]
    )


def joined_bytes(kind: pa.DataType, values: Sequence[bytes]) -> pa.Array:
    return from_bytes(kind, b"".join(values), offsets_of(list(map(len, values))))


def to_strings(texts: Sequence[str]) -> pa.Array:
    """
    >>> to_strings(["é", "", "half of a pair: \\ud83d"]).to_pylist()
    ['é', '', 'half of a pair: \\\\ud83d']
    """
    try:
        utf8 = list(map(str.encode, texts))
    except UnicodeEncodeError:
        utf8 = [text.encode(errors="backslashreplace") for text in texts]
    offsets = offsets_of(np.fromiter(map(len, utf8), np.int64, len(utf8))).astype(np.int32)
    return from_bytes(pa.string(), b"".join(utf8), offsets)


def from_lists(column: pa.Array | pa.ChunkedArray) -> tuple[NDArray[Any], Ints]:
    """Return a list column's values end to end, and offsets that start at 0."""
    array = _whole(column)
    offsets = to_numpy(array.offsets).astype(np.int64) if len(array) else np.zeros(1, np.int64)
    return to_numpy(array.values[offsets[0] : offsets[-1]]), offsets - offsets[0]


def list_lengths(column: pa.ChunkedArray) -> Ints:
    lengths = [np.diff(to_numpy(chunk.offsets)) for chunk in column.chunks if len(chunk)]
    return np.concatenate([np.zeros(0, np.int64), *lengths])


def values_in(column: pa.ChunkedArray, wanted: Flags) -> Iterator[NDArray[Any]]:
    """Yield the values of some rows of a list column, a chunk at a time."""
    for chunk in column.chunks:
        values, offsets = from_lists(chunk)
        (starts, stops), wanted = true_runs(wanted[: len(chunk)]), wanted[len(chunk) :]
        yield gather(values, offsets[starts], offsets[stops] - offsets[starts])


def take_rows(table: pa.Table, rows: Ints) -> pa.Table:
    """Like `Table.take`, which makes an index for every token of a list."""
    columns = []
    for column in table.columns:
        if pa.types.is_large_list(column.type) and pa.types.is_primitive(column.type.value_type):
            values, offsets = from_lists(column)
            lengths = np.diff(offsets)[rows]
            if len(values) < LONG_ROW * len(table):
                as_bytes = from_bytes(pa.large_binary(), values, offsets * values.itemsize)
                taken = as_bytes.take(to_arrow(rows)).buffers()[2]
                values = np.frombuffer(taken, values.dtype, lengths.sum())
            else:
                values = gather(values, offsets[rows], lengths)
            columns.append(to_lists(values, offsets_of(lengths)))
        else:
            columns.append(column.take(to_arrow(rows)))
    return pa.table(columns, schema=table.schema)


def keep_rows(table: pa.Table, wanted: Flags) -> pa.Table:
    return table if wanted.all() else take_rows(table, np.flatnonzero(wanted))


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)
