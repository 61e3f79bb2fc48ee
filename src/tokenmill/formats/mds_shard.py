"""Read a shard of Mosaic's MDS, ours or another tool's.

It holds uint32s, the count of samples and the place of each and of the end; its settings as
JSON; and the samples. A sample has a uint32 size for each column of no fixed size, then the
bytes of each column.
"""

import os
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenmill.core.arrays import Ids, Ints, gather, offsets_of, rows_at
from tokenmill.core.errors import DataError
from tokenmill.core.wording import listing
from tokenmill.formats.documents import MASK_COLUMNS, Documents, mask_of
from tokenmill.formats.shard import Boundaries, Shard, stored_size
from tokenmill.storage import join, shown, store_of

MDS_CODECS = {".zstd": "zstd", ".gz": "gzip", ".bz2": "bz2", ".br": "brotli"}
ID_COLUMNS = ("tokens", "input_ids")
# As the first byte of an array whose column does not name its type.
DTYPE_CODES = {8: "u1", 9: "i1", 16: "u2", 17: "i2", 32: "u4", 33: "i4", 64: "u8", 65: "i8"}
BLOCK_BYTES = 8 << 20


class _Settings(msgspec.Struct):
    column_names: list[str]
    column_encodings: list[str]
    column_sizes: list[int | None]


class _File(msgspec.Struct):
    basename: str


class _Listed(msgspec.Struct):
    raw_data: _File
    zip_data: _File | None = None


class _Listing(msgspec.Struct):
    shards: list[_Listed]


class _Array(NamedTuple):
    """How a column stores integers."""

    dtype: np.dtype[Any]
    type_bytes: int
    has_shape: bool


def listed_in(index: str) -> Iterator[tuple[str, str | None]]:
    """Yield the path of each shard that an `index.json` names, and of its compressed form."""
    try:
        shards = msgspec.json.decode(store_of(index).read(index), type=_Listing).shards
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DataError(f"{shown(index)} is damaged ({error}).", "Restore it.") from error
    folder = os.path.dirname(index)
    for shard in shards:
        packed = join(folder, shard.zip_data.basename) if shard.zip_data else None
        yield join(folder, shard.raw_data.basename), packed


class MdsShard(Shard):
    def __init__(self, path: str, index: Boundaries | None = None, dtype: str = "int64") -> None:
        """With an `index`, documents need not be samples. `dtype` is for a column of bytes."""
        self.path, self._index = path, index
        self._codec = MDS_CODECS.get(os.path.splitext(path)[1])
        self._size = stored_size(path)
        if self._codec:
            self._size = len(_unpacked(self))
        self._samples = int(self._bytes(0, 4).view("<u4")[0])
        table_end = 4 * (self._samples + 2)
        first = int(self._bytes(4, 8).view("<u4")[0])
        try:
            settings = msgspec.json.decode(self._bytes(table_end, first).data, type=_Settings)
            names = settings.column_names
            encodings = dict(zip(names, settings.column_encodings, strict=True))
            self._sizes = dict(zip(names, settings.column_sizes, strict=True))
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise self._damaged("its header is not that of an MDS shard") from error
        if pickled := [name for name in names if encodings[name] == "pkl"]:
            raise DataError(
                f"{shown(path)} has pickles in its column {pickled[0]}, and a pickle can run code.",
                "Write it again with that column left out, or as ndarray.",
            )
        if (ids := next((name for name in ID_COLUMNS if name in names), None)) is None:
            raise DataError(
                f"{shown(path)} has no column of token ids (it has: {listing(names)}).",
                f"Write them in a column named {' or '.join(ID_COLUMNS)}.",
            )
        self._ids, self.records_width = ids, encodings[ids] != "bytes"
        self.mask_columns = [name for name in MASK_COLUMNS if name in names]
        read = [name for name in (ids, *self.mask_columns, "attention_mask") if name in names]
        self.unread_columns = [name for name in names if name not in read]
        self._arrays = {name: self._array(name, encodings[name], dtype) for name in read}
        self.dtype = self._arrays[ids].dtype

    @property
    def documents(self) -> int:
        return self._samples if self._index is None else self._index.documents

    def counted_tokens(self) -> int:
        return int(_tables(self)[1][-1])

    def offsets(self, start: int, stop: int) -> Ints:
        if self._index is not None:
            return self._index.offsets(start, stop)
        return _tables(self)[1][start : stop + 1]

    def read_tokens(self, start: int, stop: int) -> Ids:
        places, offsets = _tables(self)
        if stop > offsets[-1]:
            raise self._damaged("it is shorter than its index says")
        if start >= stop:
            return np.zeros(0, self.dtype)
        first, last = rows_at(offsets, np.array([start, stop - 1])).tolist()
        ids = self._read(places[first : last + 2], [self._ids])[self._ids][0]
        if len(ids) != offsets[last + 1] - offsets[first]:
            raise self._damaged(f"its samples are damaged near number {first:,}")
        return ids[start - offsets[first] : stop - offsets[first]]

    def read(self, start: int, stop: int) -> Documents:
        offsets = self.offsets(start, stop)
        ids = self.read_tokens(int(offsets[0]), int(offsets[-1]))
        others = [name for name in self._arrays if name != self._ids]
        columns = self._read(_tables(self)[0][start : stop + 1], others) if others else {}
        for name, (values, lengths) in columns.items():
            if not np.array_equal(lengths, np.diff(offsets)):
                raise self._damaged(f"a sample's {name} and {self._ids} differ in length")
            if name == "attention_mask" and not values.all():
                raise DataError(
                    f"{shown(self.path)} has padding, where its attention_mask is 0.",
                    "Write it again without the padding, or as Parquet.",
                )
        masks = {name: columns[name][0] for name in self.mask_columns}
        return Documents(ids, offsets - offsets[0], mask_of(masks), labels=masks.get("labels"))

    def layout_problem(self, tokens: int) -> str | None:
        if (count := self.counted_tokens()) != tokens:
            return f"its samples have {count:,} tokens, and the manifest {tokens:,}"
        return None

    def find_samples(self) -> tuple[Ints, Ints]:
        """Return where its samples lie: in bytes, and in tokens."""
        places = self._bytes(4, 4 * (self._samples + 2)).view("<u4").astype(np.int64)
        if (np.diff(places) < 0).any() or places[-1] != self._size:
            raise self._damaged(f"its samples end at byte {places[-1]:,}, and it at {self._size:,}")
        if any(size is None and name != self._ids for name, size in self._sizes.items()):
            cuts = np.flatnonzero(np.diff(places[:-1] // BLOCK_BYTES, prepend=-1)).tolist()
            blocks = (places[low : high + 1] for low, high in pairwise([*cuts, self._samples]))
            lengths = [self._read(block, [self._ids])[self._ids][1] for block in blocks]
            return places, offsets_of(np.concatenate([np.zeros(0, np.int64), *lengths]))
        # The size of a sample then gives away its length, and no token needs to be read.
        array = self._arrays[self._ids]
        others = sum(size or 0 for name, size in self._sizes.items() if name != self._ids)
        others += 4 if self._sizes[self._ids] is None else 0
        room = np.diff(places) - others - array.type_bytes
        if array.has_shape:
            width = array.dtype.itemsize
            room -= 1 + np.where(
                room < 3 + (width << 8), 1, np.where(room < 5 + (width << 16), 2, 4)
            )
        if (room < 0).any() or (room % array.dtype.itemsize).any():
            raise self._misread(self._ids)
        return places, offsets_of(room // array.dtype.itemsize)

    def _array(self, name: str, encoding: str, dtype: str) -> _Array:
        if encoding == "bytes":
            return _Array(np.dtype(dtype).newbyteorder("<"), 0, has_shape=False)
        kind, *details = encoding.split(":")
        known = {np.dtype(code).name: code for code in DTYPE_CODES.values()}
        code = known.get(details[0]) if details else None
        if encoding == "ndarray":
            places = self._bytes(4, 12).view("<u4").astype(np.int64)
            data = self._bytes(places[0], places[1])
            first = data[self._spans(data, places - places[0])[name][0][0] :][:1]
            code = DTYPE_CODES.get(int(first.sum()))
        if kind != "ndarray" or code is None or "," in encoding:
            raise DataError(
                f"{shown(self.path)}: its column {name} is {encoding}, not a row of integers.",
                "Write it as ndarray:int32.",
            )
        return _Array(np.dtype(f"<{code}"), int(not details), has_shape=len(details) < 2)

    def _spans(self, data: NDArray[np.uint8], places: Ints) -> dict[str, tuple[Ints, Ints]]:
        """Return where each column begins in each sample, and its size."""
        variable = [name for name, size in self._sizes.items() if size is None]
        head = 4 * len(variable)
        if (np.diff(places) < head).any():
            raise self._damaged("a sample is cut short")
        stored = data[places[:-1, None] + np.arange(head)].view("<u4").astype(np.int64)
        spans, at = {}, places[:-1] + head
        for name, fixed in self._sizes.items():
            sizes = stored[:, variable.index(name)] if fixed is None else np.full(len(at), fixed)
            spans[name], at = (at, sizes), at + sizes
        if not np.array_equal(at, places[1:]):
            raise self._damaged("the columns of a sample do not add up to its size")
        return spans

    def _read(self, places: Ints, names: list[str]) -> dict[str, tuple[Ids, Ints]]:
        """Return the values of some columns of neighbouring samples, and each sample's count."""
        data = self._bytes(int(places[0]), int(places[-1]))
        spans, found = self._spans(data, places - places[0]), {}
        for name in names:
            (starts, sizes), array = spans[name], self._arrays[name]
            skip, is_sound = np.full(len(starts), array.type_bytes), True
            if array.type_bytes:
                codes = np.unique(data.take(starts, mode="clip")).tolist()
                is_sound = all(array.dtype == DTYPE_CODES.get(code, "f") for code in codes)
            if array.has_shape:
                # Six bits of the number of axes, and two of the width of each one's length.
                shapes = data.take(starts + skip, mode="clip").astype(np.int64)
                skip, is_sound = skip + 1 + (1 << shapes % 4), is_sound and (shapes >> 2 == 1).all()
            lengths, rest = np.divmod(sizes - skip, array.dtype.itemsize)
            if not is_sound or rest.any() or (lengths < 0).any():
                raise self._misread(name)
            found[name] = gather(data, starts + skip, sizes - skip).view(array.dtype), lengths
        return found

    def _bytes(self, start: int, stop: int) -> NDArray[np.uint8]:
        if not 0 <= start <= stop <= self._size:
            raise self._damaged("it is cut short, or is not an MDS shard")
        if self._codec:
            return _unpacked(self)[start:stop]
        return np.frombuffer(store_of(self.path).read_exactly(self.path, start, stop - start), "u1")

    def unpack(self) -> NDArray[np.uint8]:
        try:
            with store_of(self.path).open(self.path) as file:
                return np.frombuffer(pa.input_stream(file, self._codec).read(), np.uint8)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from error

    def _misread(self, name: str) -> DataError:
        problem = f"its column {name} does not hold rows of {self._arrays[name].dtype.name}"
        if self.records_width:
            return self._damaged(problem)
        return DataError(f"{shown(self.path)}: {problem}.", "Give their width with --dtype.")


# Kept for a few shards only, so that memory does not grow with their number.
_tables = lru_cache(maxsize=32)(MdsShard.find_samples)
_unpacked = lru_cache(maxsize=1)(MdsShard.unpack)
