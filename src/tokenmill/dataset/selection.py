"""Documents of opened datasets as runs for the one writer, with all that is known of each.

A run covers a few million tokens and keeps at most a bit for each document, so a plan stays
small however large its datasets are.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from tokenmill.core.arrays import Flags, Ints, row_sums
from tokenmill.core.columns import to_arrow, to_numpy
from tokenmill.core.manifest import InputRecord
from tokenmill.dataset.split import ShardEntry
from tokenmill.dataset.stored import StoredDataset
from tokenmill.formats.documents import Documents
from tokenmill.storage import shown

_ORIGINS = pa.schema(
    {
        "file": pa.int32(),
        "line": pa.int64(),
        "piece": pa.int32(),
        "id": pa.string(),
        "category": pa.string(),
    }
)


@dataclass(frozen=True)
class SourceShard:
    """Reads a shard's documents as the new dataset will store them."""

    entry: ShardEntry
    files: int | dict[str, int]
    """Where its index's inputs begin among the new ones; with no index, each one's number."""
    origins: pa.Schema
    carried: pa.Schema
    masked: bool
    edit: Callable[[Documents], Documents] | None = None

    def read_tokens(self, start: int, stop: int) -> Documents:
        """Spare the index, where only the tokens are wanted."""
        batch = self.entry.shard.read(start, stop)
        return self.edit(batch) if self.edit else batch

    def read(self, start: int, stop: int) -> Documents:
        batch = self.entry.shard.read_to_copy(start, stop)
        mask = batch.mask if self.masked else None
        if self.masked and mask is None:
            mask = np.ones(len(batch.ids), np.bool_)
        batch = replace(
            batch,
            mask=mask,
            labels=None,
            origins=_with_columns(self._origins(start, stop), self.origins, len(batch)),
            carried=_with_columns(batch.carried, self.carried, len(batch)),
        )
        return self.edit(batch) if self.edit else batch

    def column(self, name: str, start: int, stop: int) -> pa.ChunkedArray:
        """Read one column of the origins."""
        if (index := self.entry.index) and name != "file":
            return index.read(start, stop, (name,))[name]
        known = _with_columns(self._origins(start, stop), self.origins, stop - start)
        assert known is not None
        return known[name]

    def _origins(self, start: int, stop: int) -> pa.Table:
        entry, count = self.entry, stop - start
        if isinstance(self.files, int):
            assert entry.index is not None
            table = entry.index.read(start, stop)
            files = to_arrow(to_numpy(table["file"]) + self.files)
            return table.set_column(table.column_names.index("file"), "file", files)
        known = entry.shard.origins(start, stop) or pa.table({"file": pa.nulls(count, pa.string())})
        names = known["file"].combine_chunks().dictionary_encode(null_encoding="encode")
        own_name = shown(entry.shard.path)
        numbers = np.array([self.files[name or own_name] for name in names.dictionary.to_pylist()])
        columns = {
            "file": to_arrow(numbers).take(names.indices),
            "piece": to_arrow(np.zeros(count, np.int32)),
            "category": pa.repeat(pa.scalar(entry.category, pa.string()), count),
        }
        return pa.table({name: known[name] for name in known.column_names} | columns)


@dataclass(frozen=True, slots=True)
class ShardRun:
    """Some of the documents `start` to `stop` of a shard, in their order."""

    source: SourceShard
    start: int
    stop: int
    documents: int
    tokens: int
    kept: bytes | None = None
    """A bit for each of those documents, unless all are kept."""

    @property
    def rows(self) -> Ints:
        """The places of its documents in their shard."""
        if self.kept is None:
            return np.arange(self.start, self.stop)
        return self.start + np.flatnonzero(np.unpackbits(np.frombuffer(self.kept, np.uint8)))

    @property
    def is_packed(self) -> bool:
        return self.source.entry.shard.packed_rows is not None

    def column(self, name: str) -> pa.ChunkedArray:
        column = self.source.column(name, self.start, self.stop)
        return column if self.kept is None else column.take(to_arrow(self.rows - self.start))

    def where(self, wanted: Flags, own_lengths: Ints | None = None) -> Self | None:
        """Keep the documents that are flagged; None if there is none."""
        if not wanted.any():
            return None
        lengths = self.own_lengths() if own_lengths is None else own_lengths
        return self._of(self.rows[wanted], int(lengths[wanted].sum()))

    def lengths(self) -> Ints:
        if not self.is_packed:
            return self.own_lengths()
        batch = self.read()
        assert batch.starts_row is not None
        firsts, lengths = np.flatnonzero(batch.starts_row), np.zeros(len(batch), np.int64)
        lengths[firsts] = row_sums(batch.lengths, np.append(firsts, len(batch)))
        return lengths

    def between(self, start: int, stop: int, tokens: int) -> Self:
        return self._of(self.rows[start:stop], tokens)

    def read(self) -> Documents:
        batch = self.read_all()
        return batch if self.kept is None else batch.take(self.rows - self.start)

    def read_all(self) -> Documents:
        """Read its documents together with those between them that are not kept."""
        batch = self.source.read(self.start, self.stop)
        if batch.starts_row is None:
            return batch
        # The documents before it in its packed row may have been left out.
        return replace(batch, starts_row=np.append(True, batch.starts_row[1:]))

    def read_tokens(self) -> Documents:
        batch = self.source.read_tokens(self.start, self.stop)
        return batch if self.kept is None else batch.take(self.rows - self.start)

    def batches(self) -> Iterator[Documents]:
        yield self.read()

    def own_lengths(self) -> Ints:
        """Unlike `lengths`, this takes no account of packed rows."""
        if self.source.edit:
            return self.read_tokens().lengths
        offsets = self.source.entry.shard.offsets(self.start, self.stop)
        return np.diff(offsets)[self.rows - self.start]

    def _of(self, rows: Ints, tokens: int) -> Self:
        start, stop = int(rows[0]), int(rows[-1]) + 1
        flags = np.zeros(stop - start, np.bool_)
        flags[rows - start] = True
        kept = None if len(rows) == stop - start else np.packbits(flags).tobytes()
        return type(self)(self.source, start, stop, len(rows), tokens, kept)


class Selector:
    """Gives the runs of some datasets, numbered and shaped for one new dataset.

    An index column or a carried field that only some of them have is null in the others, and a
    document with no mask is trained throughout.
    """

    def __init__(
        self,
        datasets: Sequence[StoredDataset],
        *,
        masked: bool,
        carries: bool,
        edit: Callable[[Documents], Documents] | None = None,
    ) -> None:
        """`edit` changes each batch's tokens, and must keep its documents."""
        self._datasets = datasets
        self.inputs_by_dataset = list(map(_inputs_of, datasets))
        self.inputs = [record for inputs in self.inputs_by_dataset for record in inputs]
        """For the new manifest."""
        origins, carried = [_ORIGINS], [pa.schema([])]
        for entry in _one_shard_of_each(datasets):
            if entry.index is not None:
                origins.append(entry.index.read(0, 1).drop_columns(["start", "tokens"]).schema)
            if (fields := entry.shard.read_to_copy(0, 1).carried) is not None:
                carried.append(fields.schema)
        columns, fields = (
            pa.unify_schemas(s, promote_options="permissive") for s in (origins, carried)
        )
        self.left_out: list[str] = [] if carries else fields.names
        """The carried fields that the new dataset has no place for."""
        self._shape = columns, fields if carries else carried[0], masked, edit

    def runs(self, dataset: int, split: str) -> Iterator[ShardRun]:
        """Yield all the documents of a split of the dataset with this number, in order."""
        first = sum(map(len, self.inputs_by_dataset[:dataset]))
        by_name = {each.name: n for n, each in enumerate(self.inputs_by_dataset[dataset], first)}
        for entry in self._datasets[dataset][split].entries:
            source = SourceShard(entry, by_name if entry.index is None else first, *self._shape)
            shard = entry.shard
            for rows in shard.ranges():
                if source.edit:
                    tokens = len(source.read_tokens(rows.start, rows.stop).ids)
                else:
                    tokens = int(np.ptp(shard.offsets(rows.start, rows.stop)))
                yield ShardRun(source, rows.start, rows.stop, len(rows), tokens)


def _inputs_of(dataset: StoredDataset) -> list[InputRecord]:
    """Those of foreign shards are what their documents name."""
    if not dataset.is_foreign:
        return dataset.manifest.inputs
    shards = {record.name: record for record in dataset.manifest.inputs}
    names = dict.fromkeys(name for entry in dataset.entries for name in _files_named_by(entry))
    return [shards.get(name, InputRecord(name, 0, "")) for name in names]


def _one_shard_of_each(datasets: Sequence[StoredDataset]) -> list[ShardEntry]:
    """Shards that were written together have the same columns."""
    found: dict[str, ShardEntry] = {}
    for dataset in datasets:
        for entry in dataset.entries:
            if entry.documents:
                key = os.path.dirname(entry.index.path) if entry.index else dataset.path
                found.setdefault(key, entry)
    return list(found.values())


def _files_named_by(entry: ShardEntry) -> Iterator[str]:
    for rows in entry.shard.ranges():
        origins = entry.shard.origins(rows.start, rows.stop)
        for name in [None] if origins is None else origins["file"].unique().to_pylist():
            yield name or shown(entry.shard.path)


def _with_columns(table: pa.Table | None, schema: pa.Schema, rows: int) -> pa.Table | None:
    if not len(schema):
        return None
    known = {name: table[name] for name in table.column_names} if table else {}
    columns = [known.get(field.name, pa.nulls(rows, field.type)) for field in schema]
    return pa.table(columns, names=schema.names).cast(schema)
