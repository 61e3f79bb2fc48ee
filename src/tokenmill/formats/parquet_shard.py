"""Read tokenized Parquet, ours or another tool's, a row group at a time.

The footer counts each group's values, so a document or a token is found without a scan. In a
packed file the documents are the conversations, not the rows. Padding is in no document.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tokenmill.core.arrays import Flags, Ids, Ints, offsets_of, row_sums
from tokenmill.core.columns import from_lists, to_arrow
from tokenmill.core.errors import DataError, MissingFileError
from tokenmill.core.wording import listing
from tokenmill.formats.documents import MASK_COLUMNS, PAIR_TEXTS, Documents, Pairs, mask_of
from tokenmill.formats.shard import RESTORE, Boundaries, Shard, overlaps
from tokenmill.storage import shown, store_of

ID_COLUMNS = ("input_ids", "token_ids", "tokens", "ids")
# Ours first. In the last two, which reward models train from, each side holds the prompt.
PAIR_COLUMNS = (
    ("prompt_ids", "chosen_completion_ids", "rejected_completion_ids"),
    ("prompt_ids", "chosen_ids", "rejected_ids"),
    ("prompt_input_ids", "chosen_input_ids", "rejected_input_ids"),
    ("chosen_ids", "rejected_ids"),
    ("chosen_input_ids", "rejected_input_ids"),
)
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType
UNPAIRED_COLUMNS = ("prompt_ids", "completion_ids")
# What a trainer, or `find_columns`, would take for part of the tokens.
RESERVED = {*ID_COLUMNS, *MASK_COLUMNS, *UNPAIRED_COLUMNS, *chain(*PAIR_COLUMNS), *PAIR_TEXTS[1:]}
RESERVED |= {"attention_mask", "seq_lengths", "position_ids"}
GROUPS_KEY = "tokenmill.row_groups"
"""In our own footers: the documents and the tokens of each row group, as JSON."""
CARRIED_KEY = "tokenmill.carried"
"""Likewise, the names of the carried columns. In a packed file, each is a list for each row."""
UNMASKED_KEY = "tokenmill.unmasked"
"""Likewise, that the labels are only a copy of the ids."""


@dataclass(frozen=True)
class Columns:
    """The columns that a file's documents are made of."""

    ids: tuple[str, ...]
    """One, or the parts of a pair or of an unpaired answer."""
    masks: tuple[str, ...] = ()
    lengths: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    attention: dict[str, str] = field(default_factory=dict)
    """For a column of ids, the one whose zeros mark its padding."""
    carried: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [*self.ids, *self.masks, *self.lengths, *self.texts, *self.carried]

    @property
    def kind(self) -> str:
        if self.ids == UNPAIRED_COLUMNS:
            return "unpaired"
        return "preference" if len(self.ids) > 1 else "chat" if self.masks else "text"


def find_columns(schema: pa.Schema) -> Columns | None:
    types = dict(zip(schema.names, schema.types, strict=True))
    values = {name: kind.value_type for name, kind in types.items() if isinstance(kind, _LISTS)}
    numbers = {name for name, kind in values.items() if pa.types.is_integer(kind)}
    flags = numbers | {name for name, kind in values.items() if pa.types.is_boolean(kind)}
    partners = {n: re.sub(r"(input_|token_)?ids$|^tokens$", "attention_mask", n) for n in numbers}
    attention = {n: partner for n, partner in partners.items() if partner in flags - {n}}
    for parts in PAIR_COLUMNS:
        if numbers.issuperset(parts):
            has_texts = all(types.get(n) in (pa.string(), pa.large_string()) for n in PAIR_TEXTS)
            return Columns(parts, texts=PAIR_TEXTS if has_texts else (), attention=attention)
    if numbers.issuperset(UNPAIRED_COLUMNS) and types.get("label") == pa.bool_():
        carried = tuple(name for name in ("prompt", "completion", "label") if name in types)
        return Columns(UNPAIRED_COLUMNS, attention=attention, carried=carried)
    ids = next((name for name in ID_COLUMNS if name in numbers), None)
    masks = tuple(name for name in MASK_COLUMNS if name in (numbers if name == "labels" else flags))
    lengths = ("seq_lengths",) if "seq_lengths" in numbers else ()
    return None if ids is None else Columns((ids,), masks, lengths, attention=attention)


def part_of_each_token(lengths: Ints) -> NDArray[np.int8]:
    """`lengths` has a row for each document, and a column for each of its parts."""
    documents, parts = lengths.shape
    return np.repeat(np.tile(np.arange(parts, dtype=np.int8), documents), lengths.ravel())


class ParquetShard(Shard):
    def __init__(self, path: str, index: Boundaries | None = None) -> None:
        """An `index` comes with our own files, and gives boundaries without decoding tokens."""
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
            footer = parquet.metadata.metadata or {}
            if carried := footer.get(CARRIED_KEY.encode()):
                names = msgspec.json.decode(carried, type=list[str])
                columns = replace(columns, carried=tuple(n for n in names if n in schema.names))
            known = {*columns.names, *columns.attention.values()}
            self.unread_columns = [name for name in schema.names if name not in known]
            is_unmasked = UNMASKED_KEY.encode() in footer
            self.columns = replace(columns, masks=()) if is_unmasked else columns
            self.dtype = np.result_type(
                *(str(schema.field(name).type.value_type) for name in columns.ids)
            )
            groups = range(parquet.metadata.num_row_groups)
            rows = [parquet.metadata.row_group(number).num_rows for number in groups]
            self.padding = [0] * len(rows)
            """How many ids of each row group have an attention mask of 0."""
            if index is not None and (recorded := footer.get(GROUPS_KEY.encode())):
                sizes = msgspec.json.decode(recorded, type=list[tuple[int, int]])
                documents, tokens = [size[0] for size in sizes], [size[1] for size in sizes]
            else:
                documents, tokens = self._counted(parquet, rows)
        counts = [*rows, *documents, *tokens]
        is_sound = len(documents) == len(rows) and all(0 <= count < 1 << 40 for count in counts)
        if not is_sound or self.dtype.kind not in "iu":
            raise self._damaged("its footer is damaged")
        self.padded_ids = sum(self.padding)
        self.packed_rows = sum(rows) if columns.lengths else None
        self._documents, self._tokens = offsets_of(documents), offsets_of(tokens)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_last": None}

    @property
    def documents(self) -> int:
        return int(self._documents[-1])

    def counted_tokens(self) -> int:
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
        touched = self._overlaps(self._tokens, start, stop)
        parts = [self._group(number).ids[low:high] for number, low, high in touched]
        return np.concatenate(parts) if parts else np.zeros(0, self.dtype)

    def read(self, start: int, stop: int) -> Documents:
        touched = self._overlaps(self._documents, start, stop)
        parts = [self._group(number).slice(low, high) for number, low, high in touched]
        return Documents.joined(parts or [Documents(np.zeros(0, self.dtype), offsets_of([]))])

    def origins(self, start: int, stop: int) -> pa.Table | None:
        if self.columns.lengths:
            return None
        unknown, rows = pa.nulls(stop - start, pa.string()), np.arange(start + 1, stop + 1)
        return pa.table({"file": unknown, "line": to_arrow(rows), "id": unknown})

    def ranges(self, start: int = 0, stop: int | None = None) -> Iterator[range]:
        if self.packed_rows is None:
            return super().ranges(start, stop)
        # A group ends where a row does.
        touched = overlaps(self._documents, start, self.documents if stop is None else stop)
        return (range(*self._documents[number] + span) for number, *span in touched)

    def masks_its_padding(self) -> bool:
        """Go by the first group with some padding."""
        if not self.columns.masks:
            return False
        with self._opened() as parquet:
            number = next(number for number, count in enumerate(self.padding) if count)
            table = parquet.read_row_group(number, use_threads=False)
            attended, mask = self._attended(table, self.columns.ids[0]), mask_of(self._masks(table))
        return attended is None or mask is None or not mask[~attended].any()

    def _overlaps(self, offsets: Ints, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        if stop > offsets[-1]:
            raise self._damaged("it is shorter than its index says")
        return overlaps(offsets, start, stop)

    def _counted(self, parquet: pq.ParquetFile, rows: list[int]) -> tuple[list[int], list[int]]:
        names = [*self.columns.ids, *self.columns.lengths, *self.columns.attention.values()]
        # Asking Arrow about a damaged column chunk aborts the process. Starting a buffered read
        # makes it look at every chunk in a place where it raises instead.
        with self._opened(pre_buffer=True) as probe:
            next(probe.iter_batches(1, columns=names, use_threads=False), None)
        parts = [self._values_in(parquet, name) for name in self.columns.ids]
        documents = self._values_in(parquet, "seq_lengths") if self.columns.lengths else rows
        for name in filter(None, map(self.columns.attention.get, self.columns.ids)):
            for number, known in self._statistics(parquet, name):
                if known is None or not known.has_min_max or known.min <= 0:
                    self.padding[number] += int((self._values(parquet, number, name) == 0).sum())
        return documents, [
            sum(n) - padding for padding, *n in zip(self.padding, *parts, strict=True)
        ]

    def _values_in(self, parquet: pq.ParquetFile, name: str) -> list[int]:
        """Count a list column's values by group. A chunk's own count takes [] for one value."""
        return [
            known.num_values
            if known is not None and known.has_null_count
            else len(self._values(parquet, number, name))
            for number, known in self._statistics(parquet, name)
        ]

    def _statistics(self, parquet: pq.ParquetFile, name: str) -> Iterator[tuple[int, Any]]:
        """Yield each row group's number, and what the footer says of a list column in it."""
        leaves = [parquet.schema.column(leaf) for leaf in range(len(parquet.schema))]
        leaf = [column.path.partition(".")[0] for column in leaves].index(name)
        for number in range(parquet.num_row_groups):
            chunk = parquet.metadata.row_group(number).column(leaf)
            if chunk.physical_type != leaves[leaf].physical_type:
                raise self._damaged("its footer is damaged")
            yield number, chunk.statistics

    def _values(self, parquet: pq.ParquetFile, number: int, name: str) -> NDArray[Any]:
        return self._lists(parquet.read_row_group(number, [name], use_threads=False), name)[0]

    def _group(self, number: int) -> Documents:
        last = self._last
        if last is None or last[0] != number:
            columns = self.columns
            names = [*columns.names, *(columns.attention.values() if self.padding[number] else ())]
            with self._opened() as parquet:
                table = parquet.read_row_group(number, names, use_threads=False)
                group = self._parts(table) if len(columns.ids) > 1 else self._sequences(table)
                if columns.carried:
                    carried = {name: table[name].combine_chunks() for name in columns.carried}
                    if columns.lengths:
                        carried = {name: lists.flatten() for name, lists in carried.items()}
                    group = replace(group, carried=pa.table(carried))
            expected = [ends[number + 1] - ends[number] for ends in (self._documents, self._tokens)]
            if [len(group), len(group.ids)] != expected:
                raise self._damaged(f"row group {number:,} is not as long as the footer says")
            self._last = last = number, group
        return last[1]

    def _beside(self, table: pa.Table, name: str, ids: str) -> NDArray[Any]:
        """Return the values of a column that has one for each id of another."""
        values, offsets = self._lists(table, name)
        if not np.array_equal(offsets, self._lists(table, ids)[1]):
            raise self._damaged(f"a row's {name} and {ids} differ in length")
        return values

    def _masks(self, table: pa.Table) -> dict[str, Ids]:
        return {name: self._beside(table, name, self.columns.ids[0]) for name in self.columns.masks}

    def _attended(self, table: pa.Table, name: str) -> Flags | None:
        """Flag the ids of a column that are not padding, if its attention mask was read."""
        partner = self.columns.attention.get(name, "")
        return self._beside(table, partner, name) != 0 if partner in table.column_names else None

    def _unpadded(self, table: pa.Table, name: str) -> tuple[NDArray[Any], Ints]:
        ids, offsets = self._lists(table, name)
        if (attended := self._attended(table, name)) is None:
            return ids, offsets
        return ids[attended], offsets_of(row_sums(attended, offsets))

    def _sequences(self, table: pa.Table) -> Documents:
        [name] = self.columns.ids
        stored, attended = self._lists(table, name)[1], self._attended(table, name)
        kept = slice(None) if attended is None else attended
        masks = {column: values[kept] for column, values in self._masks(table).items()}
        labels = masks.get("labels") if self._index is None else None
        group = Documents(*self._unpadded(table, name), mask_of(masks), labels=labels)
        if not self.columns.lengths:
            return group
        lengths, firsts = self._lists(table, "seq_lengths")
        is_sound = not (lengths < 0).any()
        counts_padding = np.array_equal(row_sums(lengths, firsts), np.diff(stored))
        if is_sound and counts_padding and attended is not None:
            lengths = row_sums(attended, offsets_of(lengths))
        if not is_sound or not np.array_equal(row_sums(lengths, firsts), group.lengths):
            raise self._damaged("a row's seq_lengths do not add up to its length")
        starts_row = np.zeros(len(lengths) + 1, np.bool_)
        starts_row[firsts] = True
        return replace(group, offsets=offsets_of(lengths), starts_row=starts_row[:-1])

    def _parts(self, table: pa.Table) -> Documents:
        parts = [self._unpadded(table, name) for name in self.columns.ids]
        is_pair = self.columns.kind == "preference"
        if is_pair and len(parts) == 2:
            parts.insert(0, (np.zeros(0, self.dtype), np.zeros(len(table) + 1, np.int64)))
        lengths = np.stack([np.diff(offsets) for _, offsets in parts], axis=1)
        part_of = part_of_each_token(lengths)
        ids = np.empty(len(part_of), self.dtype)
        for part, (values, _) in enumerate(parts):
            ids[part_of == part] = values
        texts = table.select(self.columns.texts) if self.columns.texts else None
        pairs = Pairs(lengths[:, 0], lengths[:, 1], texts) if is_pair else None
        return Documents(ids, offsets_of(lengths.sum(axis=1)), part_of > 0, pairs)

    def _lists(self, table: pa.Table, name: str) -> tuple[NDArray[Any], Ints]:
        column = table[name]
        if pa.types.is_fixed_size_list(column.type):
            column = column.cast(pa.large_list(column.type.value_type))
        if any(chunk.values.null_count for chunk in column.chunks):
            raise self._damaged(f"its column {name} holds nulls")
        return from_lists(column)

    @contextmanager
    def _opened(self, *, pre_buffer: bool = False) -> Iterator[pq.ParquetFile]:
        try:
            with store_of(self.path).open(self.path) as file:
                yield pq.ParquetFile(file, metadata=self._metadata, pre_buffer=pre_buffer)
        except FileNotFoundError:
            raise MissingFileError(f"{shown(self.path)} is missing.", RESTORE) from None
        except (pa.ArrowException, OSError, ValueError, LookupError, msgspec.DecodeError) as error:
            raise self._damaged(error) from error
