"""Move between NumPy and Arrow without copying, and without waking pandas.

`pyarrow.array` and `to_numpy` import pandas if it is installed, which takes longer than
most commands do.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenmill.arrays import Flags, Ints, offsets_of

# Runs of at least about this many values are quicker to copy one by one than through a mask.
LONG_RUN = 200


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
    dtype = {"float": "float32"}.get(str(array.type), str(array.type))
    return np.frombuffer(data, dtype)[array.offset : array.offset + len(array)]


def to_lists(values: NDArray[Any], offsets: Ints) -> pa.Array:
    return pa.LargeListArray.from_arrays(to_arrow(offsets), to_arrow(values))


def from_lists(column: pa.Array | pa.ChunkedArray) -> tuple[NDArray[Any], Ints]:
    """Return a list column's values end to end, and offsets that start at 0."""
    array = _whole(column)
    offsets = to_numpy(array.offsets).astype(np.int64) if len(array) else np.zeros(1, np.int64)
    return to_numpy(array.values[offsets[0] : offsets[-1]]), offsets - offsets[0]


def list_lengths(column: pa.ChunkedArray) -> Ints:
    lengths = [np.diff(to_numpy(chunk.offsets)) for chunk in column.chunks if len(chunk)]
    return np.concatenate([np.zeros(0, np.int64), *lengths])


def keep_rows(table: pa.Table, wanted: Flags) -> pa.Table:
    """Filter a table. Arrow's own filter copies the tokens of a list one at a time."""
    if wanted.all():
        return table
    columns, selection = [], to_arrow(wanted)
    for column in table.columns:
        if pa.types.is_large_list(column.type) and pa.types.is_primitive(column.type.value_type):
            columns.append(_keep_lists(column, wanted))
        else:
            columns.append(column.filter(selection))
    return pa.table(columns, schema=table.schema)


def _keep_lists(column: pa.ChunkedArray, wanted: Flags) -> pa.Array:
    kept, start = [], 0
    for chunk in column.chunks:
        values, offsets = from_lists(chunk)
        own, start = wanted[start : start + len(chunk)], start + len(chunk)
        edges = offsets[np.flatnonzero(np.diff(own, prepend=False, append=False))]
        if len(edges) * LONG_RUN > len(values):
            kept.append(values[np.repeat(own, np.diff(offsets))])
        else:
            kept += [values[:0], *(values[a:b] for a, b in edges.reshape(-1, 2).tolist())]
    return to_lists(np.concatenate(kept), offsets_of(list_lengths(column)[wanted]))


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)
