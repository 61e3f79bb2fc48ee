"""Dolma's and OLMo's layout: bare tokens in a `.npy` with no header, and a `.csv.gz` of places.

Fine-tuning data has other names, and a byte of mask for each token in a file of its own.
"""

import csv
import gzip
import io
import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tokenmill.core.arrays import Ints
from tokenmill.core.columns import to_numpy
from tokenmill.core.errors import DataError
from tokenmill.core.manifest import Manifest
from tokenmill.formats.boundaries import Scan
from tokenmill.formats.detection import OLMO_MASK, OLMO_TOKENS
from tokenmill.formats.documents import Documents
from tokenmill.formats.format import Contents, Create, Description, Format, ShardPlan, SizeOf
from tokenmill.formats.shard import BinaryShard, Boundaries, Shard
from tokenmill.storage import join, shown, store_of

BLOCK_BYTES = 8 << 20
READ_BYTES = 1 << 17
SMALL_BYTES = 1 << 18
_GZIP = 31
_COLUMNS = {
    "start": pa.int64(),
    "end": pa.int64(),
    "id": pa.string(),
    "file": pa.string(),
    "line": pa.int64(),
}
# OLMo-core reads the CSV line by line, whatever is quoted.
_ONE_LINE = str.maketrans("\r\n", "  ")


class _Place(NamedTuple):
    position: int
    inflater: Any
    unfinished_row: bytes


class CsvIndex(Scan):
    """Dolma's `.csv.gz`: `start,end,id,src,loc` for each document, or only the first two.

    Gzip cannot seek, so the state of the decompressor is kept at each block that has been passed.
    """

    def __init__(self, path: str, size: int) -> None:
        super().__init__()
        self.path, self._size = path, size
        self._places: list[_Place] = []
        self._table: tuple[int, pa.Table | None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_places": [], "_table": None}

    def tokens_if_small(self) -> int | None:
        """Return where the last document ends, if that is quick to learn."""
        if self._size > SMALL_BYTES:
            return None
        end = int(self.offsets(self.documents, self.documents)[0])
        # A dataset may have thousands of these.
        self._places, self._table, self._last = [], None, None
        return end

    def origins(self, start: int, stop: int) -> pa.Table | None:
        parts = []
        for block, low, high in self._overlaps(start, stop):
            table = self._rows(block)
            if table is None or "line" not in table.column_names:
                return None
            parts.append(table.select(["file", "line", "id"])[low:high])
        return pa.concat_tables(parts) if parts else None

    def _read_ends(self, block: int, previous_end: int) -> Ints | None:
        if (table := self._rows(block)) is None:
            return None
        starts, ends = to_numpy(table["start"]), to_numpy(table["end"])
        has_gap = table["start"].null_count or table["end"].null_count
        if has_gap or (starts != np.append(previous_end, ends)[:-1]).any() or (ends < starts).any():
            raise self._damaged("its documents do not follow one another")
        return ends

    def _rows(self, block: int) -> pa.Table | None:
        cached = self._table
        if cached is None or cached[0] != block:
            self._places[:1] = [_Place(0, zlib.decompressobj(_GZIP), b"")]
            for number in range(min(block, len(self._places) - 1), block + 1):
                text = self._inflate(number)
            self._table = cached = block, None if text is None else self._parse(text)
        return cached[1]

    def _inflate(self, block: int) -> bytes | None:
        """Return a block's whole rows, and note where the next block begins."""
        position, inflater, text = self._places[block]
        if position >= self._size and not text and (inflater.eof or not self._size):
            return None
        inflater, wanted = inflater.copy(), len(text) + BLOCK_BYTES
        while len(text) < wanted and not (inflater.eof and position >= self._size):
            if inflater.eof:
                inflater = zlib.decompressobj(_GZIP)
            data = store_of(self.path).read(self.path, position, READ_BYTES)
            try:
                more = inflater.decompress(data, wanted - len(text))
            except zlib.error as error:
                raise self._damaged(str(error)) from error
            if not data and not more:
                raise self._damaged("it is cut short")
            left = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            position, text = position + len(data) - len(left), text + more
        end = len(text) if inflater.eof and position >= self._size else _last_row_end(text)
        if len(text) - end > BLOCK_BYTES:
            raise self._damaged("a row has no end")
        self._places[block + 1 : block + 2] = [_Place(position, inflater, text[end:])]
        return text[:end]

    def _parse(self, text: bytes) -> pa.Table:
        from pyarrow import csv as arrow_csv

        if not text.strip():
            return pa.schema(_COLUMNS).empty_table()
        try:
            first = io.StringIO(text[: 1 << 16].decode(errors="replace").lstrip(), newline="")
            width = max(2, len(next(csv.reader(first), ())))
            names = [*_COLUMNS, *map(str, range(width))] if width >= 5 else ["start", "end", *"ab"]
            return arrow_csv.read_csv(
                pa.BufferReader(text),
                arrow_csv.ReadOptions(
                    column_names=names[:width], use_threads=False, block_size=len(text) + 1
                ),
                arrow_csv.ParseOptions(newlines_in_values=True),
                arrow_csv.ConvertOptions(
                    column_types=_COLUMNS, strings_can_be_null=True, null_values=[""]
                ),
            )
        except (pa.ArrowException, csv.Error, UnicodeError) as error:
            raise self._damaged(str(error).partition("\n")[0][:200]) from error

    def _damaged(self, problem: str) -> DataError:
        return DataError(
            f"{shown(self.path)} cannot be read: {problem}.",
            "Restore it, or find the documents without it: --boundaries eos.",
        )


def _last_row_end(text: bytes) -> int:
    """Find the last line feed that is not inside quotes."""
    end = text.rfind(b"\n") + 1
    quotes = text.count(b'"', 0, end)
    while quotes % 2:
        earlier = text.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - text.count(b'"', earlier, end), earlier
    return end


class Olmo(Format):
    name = "olmo"
    ending = ".npy"
    is_ids_end_to_end = True
    has_one_width = True
    holds_masks = True

    def describe(self, path: str, size_of: SizeOf) -> Description:
        found = Description([path])
        if (size := size_of(table := path.removesuffix(".npy") + ".csv.gz")) is not None:
            found.files.append(table)
            found.boundaries = index = CsvIndex(table, size)
            try:
                found.tokens = index.tokens_if_small()
            except DataError as error:
                found.index_error = error
        folder, name = os.path.split(path)
        mask = join(folder, name.replace(OLMO_TOKENS, OLMO_MASK))
        if OLMO_TOKENS in name and size_of(mask) is not None:
            found.files.append(mask)
            found.kind, found.mask_path = "chat", mask
        return found

    def dtype_for(self, vocab_size: int) -> str:
        # OLMo-core derives the width from the vocabulary in this way; nothing records it.
        return "uint8" if vocab_size <= 1 << 8 else super().dtype_for(vocab_size)

    def file_names(self, contents: Contents, plan: ShardPlan) -> list[str]:
        # A folder for each split, so that the globs in OLMo's scripts find one split.
        if not contents.masked:
            return [f"{plan.split}/part-0-{plan.number:05d}.{end}" for end in ("npy", "csv.gz")]
        names = ((OLMO_TOKENS, "npy"), (OLMO_TOKENS, "csv.gz"), (OLMO_MASK, "npy"))
        return [f"{plan.split}/{stem}_part_{plan.number:04d}.{end}" for stem, end in names]

    def write(
        self, contents: Contents, plan: ShardPlan, batches: Iterable[Documents], create: Create
    ) -> None:
        inputs = [name.translate(_ONE_LINE) for name in contents.inputs]
        with ExitStack() as stack:
            names = self.file_names(contents, plan)
            data, table, *masks = (stack.enter_context(create(name)) for name in names)
            packed = stack.enter_context(gzip.GzipFile("", "wb", 4, table, mtime=0))
            before = 0
            for batch in batches:
                data.write(batch.id_bytes(contents.dtype))
                for file in masks:
                    mask = np.ones(len(batch.ids), np.bool_) if batch.mask is None else batch.mask
                    file.write(mask.view(np.uint8).data)
                packed.write(_csv_rows(batch, before, inputs))
                before += len(batch.ids)

    def open(self, paths: Sequence[str], dtype: str, index: Boundaries) -> Shard:
        return BinaryShard(paths[0], dtype, index, mask_path=paths[2] if paths[2:] else None)

    def trainer_hint(self, manifest: Manifest, folder: str) -> str:
        def pattern(stem: str) -> list[str]:
            return [join(folder, "train", f"{stem}*.npy")]

        paths = f"paths={pattern(OLMO_TOKENS if manifest.masked else 'part')}"
        lines = [f"OLMo-core: {paths}, expand_glob=True, dtype={manifest.dtype!r}"]
        if manifest.masked:
            lines.append(f"  label_mask_paths={pattern(OLMO_MASK)}")
        if manifest.kind != "text" or not manifest.tokenizer.eos_added:
            lines.append(
                "OLMo-core cuts local files at each EOS, which is not where these documents end:\n"
                "  give NumpyPackedFSLDatasetConfig use_array_if_local=False, to read the .csv.gz."
            )
        return "\n".join(lines)


def _csv_rows(batch: Documents, before: int, inputs: Sequence[str]) -> bytes:
    assert batch.origins is not None
    offsets = (before + batch.offsets).tolist()
    ids, files, lines = (batch.origins[name].to_pylist() for name in ("id", "file", "line"))
    labels = (label and label.translate(_ONE_LINE) for label in ids)
    sources = map(inputs.__getitem__, files)
    places = (line or 0 for line in lines)
    text = io.StringIO()
    csv.writer(text).writerows(zip(offsets[:-1], offsets[1:], labels, sources, places, strict=True))
    return text.getvalue().encode()
