"""Write one shard with its index, and add up the figures of a split's shards."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO, cast

import numpy as np
import pyarrow as pa

from tokenmill.core.arrays import Ints
from tokenmill.core.columns import to_arrow, to_numpy
from tokenmill.core.manifest import CountRecord, FileRecord, ShardRecord, SplitRecord
from tokenmill.dataset.drafts import Draft
from tokenmill.dataset.index import TableWriter, table_writer
from tokenmill.formats import format_named
from tokenmill.formats.documents import Documents
from tokenmill.formats.format import Contents, ShardPlan
from tokenmill.storage import join, store_of
from tokenmill.storage.checksums import ChecksumWriter

# A category may differ for every document, so only so many names are counted, and fewer are kept.
COUNTED_NAMES = 10_000
KEPT_NAMES = 200
OTHER = "(other)"


class FileMaker:
    """Creates a dataset's files, and remembers the size and checksum of each."""

    def __init__(self, folder: str, drafts: Mapping[str, Draft] | None = None) -> None:
        self._folder, self._drafts = folder, drafts or {}
        self.files: dict[str, FileRecord] = {}

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        path, draft = join(self._folder, name), self._drafts.get(name)
        with (
            draft.finished_as(path) if draft else store_of(path).create(path, durable=True) as file
        ):
            writer = ChecksumWriter(file)
            yield cast(BinaryIO, writer)
        self.files[name] = FileRecord(writer.size, writer.checksum)

    def write(self, files: Mapping[str, bytes]) -> None:
        for name, data in files.items():
            with self.create(name) as file:
                file.write(data)


@dataclass
class NameTally:
    """Documents and tokens by a name, such as their category."""

    counts: dict[str, CountRecord] = field(default_factory=dict)

    def add_column(self, names: pa.ChunkedArray, lengths: Ints) -> None:
        if names.null_count == len(names):
            return
        encoded = names.combine_chunks().cast(pa.string()).dictionary_encode("encode")
        numbers = to_numpy(encoded.indices)
        documents, tokens = np.bincount(numbers).tolist(), np.bincount(numbers, lengths).tolist()
        distinct = encoded.dictionary.to_pylist()
        for name, count, size in zip(distinct, documents, tokens, strict=True):
            if name is not None:
                self._add(name, count, int(size))

    def merge(self, other: "NameTally") -> None:
        for name, count in other.counts.items():
            self._add(name, count.documents, count.tokens)

    def largest(self) -> dict[str, CountRecord]:
        kept = NameTally()
        ranked = sorted(self.counts.items(), key=lambda item: (-item[1].tokens, item[0]))
        for name, count in ranked:
            kept._add(name, count.documents, count.tokens, KEPT_NAMES)
        return kept.counts

    def _add(self, name: str, documents: int, tokens: int, most: int = COUNTED_NAMES) -> None:
        has_room = name in self.counts or len(self.counts) < most
        count = self.counts.setdefault(name if has_room else OTHER, CountRecord(0, 0))
        count.documents += documents
        count.tokens += tokens


@dataclass
class WrittenShard:
    plan: ShardPlan
    record: ShardRecord
    files: dict[str, FileRecord]
    lengths: dict[int, int] = field(default_factory=dict)
    """How many documents have each length."""
    trained_tokens: int | None = None
    rows: int | None = None
    categories: NameTally = field(default_factory=NameTally)
    languages: NameTally = field(default_factory=NameTally)


def index_name(position: int) -> str:
    # No split's name: `datasets.load_dataset` would take the file for that split's data.
    return f"index/documents-{position:05d}.parquet"


def write_shard(
    folder: str,
    format: str,
    contents: Contents,
    plan: ShardPlan,
    index: str,
    batches: Iterable[Documents],
    draft: Draft | None = None,
) -> WrittenShard:
    layout = format_named(format)
    record = ShardRecord(layout.file_names(contents, plan), index, plan.documents, plan.tokens)
    maker = FileMaker(folder, {record.files[0]: draft} if draft else {})
    written = WrittenShard(plan, record, maker.files)
    with maker.create(index) as file, table_writer(file) as rows:
        layout.write(contents, plan, _recorded(batches, rows, written), maker.create)
    return written


def _recorded(
    batches: Iterable[Documents], rows: TableWriter, written: WrittenShard
) -> Iterator[Documents]:
    """Pass batches on to a format, and note each in the index and in the shard's figures."""
    documents = tokens = 0
    written.lengths = tally = Counter[int]()
    for batch in batches:
        assert batch.origins is not None
        places = batch.origins.append_column("start", to_arrow(tokens + batch.offsets[:-1]))
        rows.add(places.append_column("tokens", to_arrow(batch.lengths)))
        lengths, counts = np.unique(batch.lengths, return_counts=True)
        tally.update(dict(zip(lengths.tolist(), counts.tolist(), strict=True)))
        written.categories.add_column(places["category"], batch.lengths)
        if "signal.language" in places.column_names:
            written.languages.add_column(places["signal.language"], batch.lengths)
        if batch.mask is not None:
            trained = int(np.count_nonzero(batch.mask))
            written.trained_tokens = (written.trained_tokens or 0) + trained
        if batch.starts_row is not None:
            written.rows = (written.rows or 0) + int(batch.starts_row.sum())
        documents, tokens = documents + len(batch), tokens + len(batch.ids)
        yield batch
    if (documents, tokens) != (written.plan.documents, written.plan.tokens):
        raise RuntimeError(f"Got {documents} documents and {tokens} tokens for {written.plan}.")


class SplitTally:
    """Adds up a split's shards as they are written."""

    def __init__(self) -> None:
        self._record = SplitRecord(0, 0, [])
        self._lengths: Counter[int] = Counter()
        self._categories, self._languages = NameTally(), NameTally()

    def add(self, shard: WrittenShard) -> None:
        record = self._record
        record.add([shard.record], shard.rows)
        if shard.trained_tokens is not None:
            record.trained_tokens = (record.trained_tokens or 0) + shard.trained_tokens
        self._lengths.update(shard.lengths)
        self._categories.merge(shard.categories)
        self._languages.merge(shard.languages)

    def finish(self) -> SplitRecord:
        self._record.lengths = percentiles(self._lengths)
        self._record.categories = self._categories.largest()
        self._record.languages = self._languages.largest()
        return self._record


def percentiles(counts: Mapping[int, int]) -> dict[str, int]:
    """Return the nearest-rank percentiles of values given with their counts."""
    if not counts:
        return {}
    values: Sequence[int] = sorted(counts)
    seen = np.cumsum([counts[value] for value in values])
    shares = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
    return {name: values[np.searchsorted(100 * seen, p * seen[-1])] for name, p in shares.items()}
