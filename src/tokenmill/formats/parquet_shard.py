"""Read tokenized Parquet, ours or another tool's, a row group at a time.

The footer counts each group's values, so a document or a token is found without a scan. In a
packed file the documents are the conversations, not the rows.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tokenmill.arrays import Ids, Ints, offsets_of, row_sums, rows_at
from tokenmill.columns import from_lists, to_arrow
from tokenmill.errors import DataError, listing
from tokenmill.formats.documents import PAIR_TEXTS, Documents, Pairs
from tokenmill.formats.shard import Boundaries, Shard
from tokenmill.storage import shown, store_of

IGNORED = -100
ID_COLUMNS = ("input_ids", "token_ids", "tokens", "ids")
MASK_COLUMNS = ("completion_mask", "assistant_masks", "loss_mask")
# Ours first. In the last two, which reward models train from, each side holds the prompt.
PAIR_COLUMNS = (
    ("prompt_ids", "chosen_completion_ids", "rejected_completion_ids"),
    ("prompt_ids", "chosen_ids", "rejected_ids"),
    ("prompt_input_ids", "chosen_input_ids", "rejected_input_ids"),
    ("chosen_ids", "rejected_ids"),
    ("chosen_input_ids", "rejected_input_ids"),
)


@dataclass(frozen=True)
class Columns:
    """The columns that a file's documents are made of."""

    ids: tuple[str, ...]
    """One, or the parts of a pair."""
    masks: tuple[str, ...] = ()
    lengths: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return "preference" if len(self.ids) > 1 else "chat" if self.masks else "text"


def find_columns(schema: pa.Schema) -> Columns | None:
    types = {field.name: field.type for field in schema}
    values = {name: kind.value_type for name, kind in types.items() if _is_list(kind)}
    numbers = {name for name, kind in values.items() if pa.types.is_integer(kind)}
    flags = numbers | {name for name, kind in values.items() if pa.types.is_boolean(kind)}
    for parts in PAIR_COLUMNS:
        if numbers.issuperset(parts):
            has_texts = all(types.get(n) in (pa.string(), pa.large_string()) for n in PAIR_TEXTS)
            return Columns(parts, texts=PAIR_TEXTS if has_texts else ())
    ids = next((name for name in ID_COLUMNS if name in numbers), None)
    masks = ("labels",) if "labels" in numbers else tuple(n for n in MASK_COLUMNS if n in flags)
    lengths = ("seq_lengths",) if "seq_lengths" in numbers else ()
    return None if ids is None else Columns((ids,), masks, lengths)


def _is_list(kind: pa.DataType) -> bool:
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(test(kind) for test in tests)


class ParquetShard(Shard):
    def __init__(self, path: str, index: Boundaries | None = None) -> None:
        """An `index` gives boundaries without decoding any tokens."""
        self.path = path
        self._index = index
        self._metadata = None
        self._last: tuple[int, Documents] | None = None
        with self._opened() as parquet:
            self._metadata, schema = parquet.metadata, parquet.schema_arrow
            if (columns := find_columns(schema)) is None:
                raise DataError(
                    f"{shown(path)} has no column of token ids (it has: {listing(schema.names)}).",
                    "To tokenize it, use `tokenmill pack`.",
                )
            self.columns = columns
            self.dtype = np.result_type(
                *(str(schema.field(name).type.value_type) for name in columns.ids)
            )
            groups = range(parquet.metadata.num_row_groups)
            rows = [parquet.metadata.row_group(number).num_rows for number in groups]
            documents = self._counts(parquet, "seq_lengths") if columns.lengths else rows
            tokens = np.sum([self._counts(parquet, name) for name in columns.ids], axis=0)
        self.rows: int = sum(rows)
        self._documents, self._tokens = offsets_of(documents), offsets_of(tokens)
        if (np.diff([self._documents, self._tokens]) < 0).any() or self.dtype.kind not in "iu":
            raise self._damaged("its footer is damaged")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_last": None}

    @property
    def documents(self) -> int:
        return int(self._documents[-1])

    @property
    def tokens(self) -> int:
        return int(self._tokens[-1])

    def offsets(self, start: int, stop: int) -> Ints:
        if self._index is not None:
            return self._index.offsets(start, stop)
        if start == stop:
            return self.offsets(start - 1, stop)[1:] if start else np.zeros(1, np.int64)
        parts = [
            self._tokens[number] + self._group(number).offsets[low : high + 1]
            for number, low, high in self._overlaps(self._documents, start, stop)
        ]
        return np.concatenate([parts[0][:1], *(part[1:] for part in parts)])

    def read_tokens(self, start: int, stop: int) -> Ids:
        overlaps = self._overlaps(self._tokens, start, stop)
        parts = [self._group(number).ids[low:high] for number, low, high in overlaps]
        return np.concatenate(parts) if parts else np.zeros(0, self.dtype)

    def read(self, start: int, stop: int) -> Documents:
        overlaps = self._overlaps(self._documents, start, stop)
        parts = [self._group(number).slice(low, high) for number, low, high in overlaps]
        return Documents.joined(parts or [Documents(np.zeros(0, self.dtype), offsets_of([]))])

    def origins(self, start: int, stop: int) -> pa.Table | None:
        if self.columns.lengths:
            return None
        unknown, rows = pa.nulls(stop - start, pa.string()), np.arange(start + 1, stop + 1)
        return pa.table({"file": unknown, "line": to_arrow(rows), "id": unknown})

    def beyond_documents(self) -> str | None:
        """Name what a trainer would take from the file, but that ids and masks do not say."""
        [ids_name, *other_parts] = self.columns.ids
        with self._opened() as parquet:
            present = [n for n in ("labels", "attention_mask") if n in parquet.schema_arrow.names]
            present = [n for n in present if _is_list(parquet.schema_arrow.field(n).type)]
            for number in range(0 if other_parts or not present else parquet.num_row_groups):
                table = parquet.read_row_group(number, [ids_name, *present], use_threads=False)
                values = {name: self._lists(table, name)[0] for name in table.column_names}
                if "attention_mask" in values and not values["attention_mask"].all():
                    return "padding"
                trained = values["labels"] != IGNORED if "labels" in self.columns.masks else None
                if trained is not None and not (
                    len(trained) == len(values[ids_name])
                    and (values["labels"] == values[ids_name])[trained].all()
                ):
                    return "labels that differ from the ids"
        return None

    def _overlaps(self, offsets: Ints, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        if stop > offsets[-1]:
            raise self._damaged("it is shorter than its index says")
        while start < stop:
            number = int(rows_at(offsets, np.array(start)))
            before, end = int(offsets[number]), min(stop, int(offsets[number + 1]))
            yield number, start - before, end - before
            start = end

    def _counts(self, parquet: pq.ParquetFile, name: str) -> list[int]:
        """Count the values of a list column in each row group."""
        paths = [parquet.schema.column(leaf).path for leaf in range(len(parquet.schema))]
        leaf = next(leaf for leaf, path in enumerate(paths) if path.partition(".")[0] == name)
        counts = []
        for number in range(parquet.metadata.num_row_groups):
            # The chunk's own count would take an empty list for one value.
            statistics = parquet.metadata.row_group(number).column(leaf).statistics
            if statistics is not None and statistics.has_null_count:
                counts.append(statistics.num_values)
            else:
                counts.append(len(self._lists(parquet.read_row_group(number, [name]), name)[0]))
        return counts

    def _group(self, number: int) -> Documents:
        last = self._last
        if last is None or last[0] != number:
            columns = self.columns
            names = [*columns.ids, *columns.masks, *columns.lengths, *columns.texts]
            with self._opened() as parquet:
                table = parquet.read_row_group(number, names, use_threads=False)
                group = self._pairs(table) if len(columns.ids) > 1 else self._sequences(table)
            expected = [ends[number + 1] - ends[number] for ends in (self._documents, self._tokens)]
            if [len(group), len(group.ids)] != expected:
                raise self._damaged(f"row group {number:,} is not as long as the footer says")
            self._last = last = number, group
        return last[1]

    def _sequences(self, table: pa.Table) -> Documents:
        ids, offsets = self._lists(table, self.columns.ids[0])
        mask = None
        for name in self.columns.masks:
            values, own_offsets = self._lists(table, name)
            if not np.array_equal(own_offsets, offsets):
                raise self._damaged(f"a row's {name} and {self.columns.ids[0]} differ in length")
            trained = values != (IGNORED if name == "labels" else 0)
            mask = trained if mask is None else mask & trained
        group = Documents(ids, offsets, mask)
        if not self.columns.lengths:
            return group
        lengths, firsts = self._lists(table, "seq_lengths")
        if (lengths < 0).any() or not np.array_equal(row_sums(lengths, firsts), group.lengths):
            raise self._damaged("a row's seq_lengths do not add up to its length")
        starts_row = np.zeros(len(lengths) + 1, np.bool_)
        starts_row[firsts] = True
        return replace(group, offsets=offsets_of(lengths), starts_row=starts_row[:-1])

    def _pairs(self, table: pa.Table) -> Documents:
        parts = [self._lists(table, name) for name in self.columns.ids]
        if len(parts) == 2:
            parts.insert(0, (np.zeros(0, self.dtype), np.zeros(len(table) + 1, np.int64)))
        lengths = np.stack([np.diff(offsets) for _, offsets in parts], axis=1)
        part_of = np.repeat(np.tile(np.arange(3, dtype=np.int8), len(table)), lengths.ravel())
        ids = np.empty(len(part_of), self.dtype)
        for part, (values, _) in enumerate(parts):
            ids[part_of == part] = values
        texts = table.select(self.columns.texts) if self.columns.texts else None
        pairs = Pairs(lengths[:, 0], lengths[:, 1], texts)
        return Documents(ids, offsets_of(lengths.sum(axis=1)), part_of > 0, pairs)

    def _lists(self, table: pa.Table, name: str) -> tuple[NDArray[Any], Ints]:
        column = table[name]
        if pa.types.is_fixed_size_list(column.type):
            column = column.cast(pa.large_list(column.type.value_type))
        if any(chunk.values.null_count for chunk in column.chunks):
            raise self._damaged(f"its column {name} holds nulls")
        return from_lists(column)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with store_of(self.path).open(self.path) as file:
                yield pq.ParquetFile(file, metadata=self._metadata, pre_buffer=False)
        except FileNotFoundError:
            raise self._damaged("it is missing") from None
        except (pa.ArrowException, OSError, UnicodeError, KeyError, StopIteration) as error:
            raise self._damaged(str(error).strip().rstrip(".") or "it is damaged") from error

    def _damaged(self, problem: str) -> DataError:
        return DataError(
            f"{shown(self.path)} cannot be read: {problem}.", "Restore it, or write it again."
        )
