"""What `clean` writes: whole records, in JSON Lines or Parquet.

To whatever reads a dataset, a document's ids are the UTF-8 bytes of its text; for a chat or a pair,
of its whole line.
"""

import gzip
import io
import os
import shlex
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import Any, BinaryIO, cast

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill.core.arrays import Ids, Ints, offsets_of, rows_at
from tokenmill.core.columns import joined_bytes
from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.manifest import MANIFEST, WHOLE_RECORD, Manifest, parse_manifest
from tokenmill.formats.documents import Documents, row_groups
from tokenmill.formats.format import Contents, Create, Description, Format, ShardPlan, SizeOf
from tokenmill.formats.shard import Boundaries, Shard, overlaps
from tokenmill.storage import join, shown, store_of
from tokenmill.storage.compression import zstd_module

# A compressed shard is read from its start to reach a document, so none grows large.
SHARD_BYTES = 128_000_000
GROUP_BYTES = 4 << 20
_ENDINGS = {"gzip": ".gz", "zstd": ".zst"}


class TextShard(Shard):
    dtype = np.dtype(np.uint8)

    def __init__(self, path: str, index: Boundaries) -> None:
        self.path, self._index = path, index

    @abstractmethod
    def _records(self, start: int, stop: int) -> tuple[list[Any], pa.Table]:
        """Return the records as values, and as the layout's `write` takes them."""

    @property
    def documents(self) -> int:
        return self._index.documents

    def offsets(self, start: int, stop: int) -> Ints:
        return self._index.offsets(start, stop)

    def read(self, start: int, stop: int) -> Documents:
        return self.read_with_fields(start, stop)[0]

    def read_with_fields(self, start: int, stop: int) -> tuple[Documents, list[Any]]:
        return self._read(start, stop)[:2]

    def read_to_copy(self, start: int, stop: int) -> Documents:
        documents, _, stored = self._read(start, stop)
        return replace(documents, carried=stored)

    def _read(self, start: int, stop: int) -> tuple[Documents, list[Any], pa.Table]:
        try:
            records, stored = self._records(start, stop)
        except (OSError, EOFError, ValueError, msgspec.DecodeError, pa.ArrowException) as error:
            raise self._changed() from error
        offsets = self.offsets(start, stop)
        if self._text_field == WHOLE_RECORD:
            data = b"".join(line.removesuffix(b"\n") for line in stored["line"].to_pylist())
        else:
            data = b"".join(_text_of(record, self._text_field).encode() for record in records)
        if len(records) != stop - start or len(data) != offsets[-1] - offsets[0]:
            raise self._changed()
        return Documents(np.frombuffer(data, np.uint8), offsets - offsets[0]), records, stored

    def read_tokens(self, start: int, stop: int) -> Ids:
        offsets = self.offsets(0, self.documents)
        first, last = rows_at(offsets, np.array([start, max(start, stop - 1)])).tolist()
        ids = self.read(first, min(last + 1, self.documents)).ids
        return ids[start - offsets[first] : stop - offsets[first]]

    @cached_property
    def _text_field(self) -> str:
        path = join(os.path.dirname(self.path), MANIFEST)
        return parse_manifest(store_of(path).read(path), shown(path)).text_field or "text"

    def _changed(self) -> DataError:
        return DataError(
            f"{shown(self.path)} has changed since it was written.", "Restore it, or clean again."
        )


def _text_of(record: Any, name: str) -> str:
    if isinstance(record, list):
        record = {str(place): item for place, item in enumerate(record)}
    if not isinstance(record, dict):
        return ""
    if name not in record and "." in name:
        outer, _, inner = name.partition(".")
        return _text_of(record.get(outer), inner)
    text = record.get(name)
    return text if isinstance(text, str) else ""


class _LinesShard(TextShard):
    def _records(self, start: int, stop: int) -> tuple[list[Any], pa.Table]:
        # Where the last read ended is kept, so that reading in order takes one pass.
        cursor = _cursor(self.path, store_of(self.path).stat(self.path), os.getpid())
        lines, position = cursor.pop() if cursor else (None, 0)
        if lines is None or position > start:
            lines, position = _lines_of(self.path), 0
        found = list(islice(lines, start - position, stop - position))
        cursor[:] = [(lines, stop)]
        column = joined_bytes(pa.large_binary(), found)
        return list(map(msgspec.json.decode, found)), pa.table({"line": column})


@lru_cache(maxsize=1)
def _cursor(path: str, stat: object, process: int) -> list[tuple[Iterator[bytes], int]]:
    return []


def _lines_of(path: str) -> Iterator[bytes]:
    codec = next((name for name, ending in _ENDINGS.items() if path.endswith(ending)), None)
    with store_of(path).open(path) as file:
        yield from io.BufferedReader(pa.input_stream(file, codec), 1 << 20) if codec else file


class _TableShard(TextShard):
    def _records(self, start: int, stop: int) -> tuple[list[Any], pa.Table]:
        with store_of(self.path).open(self.path) as file:
            table = pq.ParquetFile(file, pre_buffer=False)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            offsets = offsets_of([group.num_rows for group in groups])
            parts = [
                table.read_row_group(number, use_threads=False)[low:high]
                for number, low, high in overlaps(offsets, start, stop)
            ]
        rows = pa.concat_tables(parts) if parts else pa.table({})
        return rows.to_pylist(), rows


class _CleanedText(Format):
    holds_tokens = False

    def describe(self, path: str, size_of: SizeOf) -> Description:
        raise UsageError(f"{shown(path)} holds text, not tokens.", "Open its folder.")

    def max_tokens(self, shard_tokens: int | None, total: int = 0) -> int:
        return shard_tokens or SHARD_BYTES

    def dtype_for(self, vocab_size: int) -> str:
        return "uint8"

    def trainer_hint(self, manifest: Manifest, folder: str) -> str:
        return f"tokenmill pack {shlex.quote(folder)} -o DIR -t TOKENIZER"


class JsonLines(_CleanedText):
    name = "jsonl"
    ending = ".jsonl"

    def file_names(self, contents: Contents, plan: ShardPlan) -> list[str]:
        compressed = _ENDINGS.get(contents.settings["compression"], "")
        return [f"{plan.split}-{plan.number:05d}.jsonl{compressed}"]

    def write(
        self, contents: Contents, plan: ShardPlan, batches: Iterable[Documents], create: Create
    ) -> None:
        [name], compression = self.file_names(contents, plan), contents.settings["compression"]
        with create(name) as stored, _compressing(stored, compression) as file:
            for batch in batches:
                assert batch.carried is not None
                file.write(b"".join(batch.carried["line"].to_pylist()))

    def open(self, paths: Sequence[str], dtype: str, index: Boundaries) -> Shard:
        return _LinesShard(paths[0], index)


def _compressing(file: BinaryIO, compression: str | None) -> AbstractContextManager[Any]:
    if compression == "gzip":
        return gzip.GzipFile("", "wb", 4, file, mtime=0)
    if compression == "zstd":
        zstd = zstd_module()
        return closing(
            zstd.ZstdFile(file, "w", options={zstd.CompressionParameter.checksum_flag: 1})
        )
    return nullcontext(file)


class TextParquet(_CleanedText):
    name = "parquet-text"
    ending = ".parquet"
    has_typed_columns = True

    def file_names(self, contents: Contents, plan: ShardPlan) -> list[str]:
        return [f"{plan.split}-{plan.number:05d}.parquet"]

    def write(
        self, contents: Contents, plan: ShardPlan, batches: Iterable[Documents], create: Create
    ) -> None:
        [name], codec = self.file_names(contents, plan), contents.settings["compression"] or "zstd"
        groups = (cast(pa.Table, each.carried) for each in row_groups(batches, GROUP_BYTES))
        first = next(groups)
        with (
            create(name) as file,
            pq.ParquetWriter(file, first.schema, compression=codec) as writer,
        ):
            for group in chain([first], groups):
                writer.write_table(group.combine_chunks())

    def open(self, paths: Sequence[str], dtype: str, index: Boundaries) -> Shard:
        return _TableShard(paths[0], index)
