"""Several datasets of ours read as one. Each document keeps its source and its checksums."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tokenmill.core.columns import to_arrow, to_numpy
from tokenmill.core.errors import UsageError
from tokenmill.core.manifest import Manifest, ShardRecord, SplitRecord
from tokenmill.core.wording import listing
from tokenmill.dataset.index import IndexTable
from tokenmill.dataset.split import ShardEntry
from tokenmill.dataset.stored import Ready, StoredDataset
from tokenmill.recipe.groups import SPLITS
from tokenmill.storage import shown
from tokenmill.tokenizer import Tokenizer
from tokenmill.tokenizer.extending import first_changed_id


class _MemberIndex(IndexTable):
    """An index whose inputs come after others, and whose folder stands in for no category."""

    def __init__(self, path: str, first_file: int, category: str | None) -> None:
        super().__init__(path)
        self._first_file, self._category = first_file, category

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self._first_file, self._category)

    def read(self, start: int, stop: int, columns: Sequence[str] | None = None) -> pa.Table:
        table = super().read(start, stop, columns)
        for place, name in enumerate(table.column_names):
            if name == "file":
                files = to_arrow(to_numpy(table[name]) + self._first_file)
                table = table.set_column(place, name, files)
            elif name == "category" and self._category:
                table = table.set_column(place, name, table[name].fill_null(self._category))
        return table


def widest_tokenizer(datasets: Mapping[str, StoredDataset]) -> StoredDataset | None:
    """Return the dataset whose tokenizer reads the ids of all that have one, or refuse them."""
    by_files: dict[tuple[str, ...], tuple[str, StoredDataset]] = {}
    for name, dataset in datasets.items():
        if hashes := dataset.manifest.tokenizer.sha256:
            by_files.setdefault(tuple(sorted(hashes.values())), (name, dataset))
    if not by_files:
        return None
    name, widest = max(
        by_files.values(), key=lambda pair: pair[1].manifest.tokenizer.vocab_size or 0
    )
    for other_name, other in by_files.values():
        if other is not widest:
            require_same_ids(name, _loaded(widest), other_name, _loaded(other))
    return widest


def require_same_ids(path: str, widest: Tokenizer, other_path: str, other: Tokenizer) -> None:
    """Refuse two datasets unless the first one's tokenizer reads the ids of both."""
    if other.hashes != widest.hashes and (changed := first_changed_id(other, widest)) is not None:
        raise UsageError(
            f"{shown(path)} and {shown(other_path)} have different tokenizers ({widest.name} and "
            f"{other.name}): the id {changed:,} is not the same text in both.",
            "Name one of them, or tokenize them alike with `tokenmill pack`.",
        )


def are_alike(datasets: Sequence[StoredDataset]) -> bool:
    """Whether one manifest can describe them."""
    manifests = (dataset.manifest for dataset in datasets)
    shapes = {(m.format, m.kind, m.masked, m.is_packed, not m.tokenizer.sha256) for m in manifests}
    return len(shapes) == 1


def joined(
    datasets: Mapping[str, StoredDataset], tokenizer: Tokenizer | None, notes: Sequence[str]
) -> StoredDataset:
    """Join datasets that `are_alike`, as a dataset in the nearest folder above them all."""
    members = list(datasets.values())
    widest = widest_tokenizer(datasets) or members[0]
    prefix = os.path.commonprefix([member.path + "/" for member in members]).rpartition("/")[0]  # noqa: RUF071
    records, first = [member.manifest.tokenizer for member in members], members[0].manifest
    record = widest.manifest.tokenizer
    note = (
        f"These are {len(members):,} datasets, read as one: {listing(list(datasets), 3)}. A "
        "document with no category has its folder's name. Open each to see what it dropped."
    )
    manifest = Manifest(
        kind=first.kind,
        format=first.format,
        dtype=max((member.dtype for member in members), key=lambda name: np.iinfo(name).max),
        masked=first.masked,
        tokenizer=msgspec.structs.replace(
            record,
            bos_added=all(each.bos_added and each.bos_id == record.bos_id for each in records),
            eos_added=all(each.eos_added and each.eos_id == record.eos_id for each in records),
        ),
        sources=[source for member in members for source in member.manifest.sources],
        splits={},
        inferred=[note, *notes],
        joins=list(datasets),
    )
    entries: dict[str, list[ShardEntry]] = {}
    inputs = [each.name for member in members for each in member.manifest.inputs]
    for member in members:
        folder = member.path.removeprefix(prefix).strip("/")
        below, own = folder + "/" if folder else "", member.manifest
        manifest.files |= {below + name: file for name, file in own.files.items()}
        for name, split in own.splits.items():
            shards = [
                ShardRecord([below + f for f in s.files], below + s.index, s.documents, s.tokens)
                for s in split.shards
            ]
            manifest.splits.setdefault(name, SplitRecord(0, 0, [])).add(shards, split.rows)
            for entry in member[name].entries:
                assert entry.index is not None
                index = _MemberIndex(entry.index.path, len(manifest.inputs), shown(folder))
                renumbered = ShardEntry(entry.documents, entry.tokens, entry.opener, index, inputs)
                entries.setdefault(name, []).append(renumbered)
        manifest.inputs += own.inputs
    manifest.splits = {name: manifest.splits[name] for name in SPLITS if name in manifest.splits}
    in_order = {name: entries.get(name, []) for name in manifest.splits}
    return StoredDataset(prefix or "/", manifest, in_order, Ready(tokenizer or widest.tokenizer))


def _loaded(dataset: StoredDataset) -> Tokenizer:
    assert dataset.tokenizer is not None
    return dataset.tokenizer
