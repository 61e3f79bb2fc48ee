"""`tokenmill.diff`: what changed between two datasets.

Each document leaves a 128-bit key in a scratch file, and equal keys meet in buckets, so memory is
one bucket whatever the number of documents.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import xxhash

from tokenmill.checks.copies import key_width
from tokenmill.checks.findings import Cases
from tokenmill.checks.tokens import equal_at
from tokenmill.core.arrays import Ints, mix
from tokenmill.core.columns import to_arrow, to_numpy, to_strings
from tokenmill.core.manifest import CountRecord
from tokenmill.core.reporting import Reporter
from tokenmill.dataset.document import Source
from tokenmill.dataset.stored import StoredDataset
from tokenmill.dataset.writing import NameTally
from tokenmill.dedup.equal_keys import key_buckets, keys_of_spans
from tokenmill.formats.documents import Documents
from tokenmill.parallel import partition
from tokenmill.parallel.blocks import Block, TableSource, grouped, read_all, write_blocks
from tokenmill.query.categories import UNKNOWN
from tokenmill.query.token_pass import Speller, Stretch, executor_for, stretches
from tokenmill.recipe.on_datasets import MixOptions
from tokenmill.recipe.settings import DEFAULTS
from tokenmill.storage import join, shown

Basis: TypeAlias = Literal["tokens", "tokens and masks", "text"]
# A document's place is its split's number, shifted by this, plus its index.
_SPLIT_SHIFT = 48
_EXAMPLE_CHARS = 200


@dataclass(frozen=True)
class DiffExample:
    """A removed document of the first dataset, or an added or moved one of the second."""

    split: str
    index: int
    tokens: int
    source: Source | None
    excerpt: str


@dataclass(frozen=True)
class Difference:
    """What changed from one dataset to another. Each list of two is the old and the new value."""

    paths: list[str]
    added: int
    removed: int
    unchanged: int
    """The documents that both have. One that the first has thrice and the second twice counts as
    two unchanged and one removed."""
    moved: int
    """How many of the unchanged are in another split."""
    settings: dict[str, list[Any]]
    """Those that differ, the tokenizer among them."""
    splits: dict[str, dict[str, list[int]]]
    """The `documents` and `tokens` of each."""
    categories: dict[str, dict[str, list[int]]]
    examples: dict[str, list[DiffExample]]
    """The first few that were "removed", "added" and "moved"."""
    compared_by: str
    """By "tokens", "tokens and masks", or with different tokenizers by "text"."""
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class _DocumentKeys:
    """Makes keys that are equal for equal documents of either dataset."""

    basis: Basis
    width: int
    speller: Speller | None
    bos: int | None
    eos: int | None
    kind: str

    def of(self, batch: Documents) -> Ints:
        starts, stops = batch.offsets[:-1], batch.offsets[1:]
        if self.speller:
            data, places = self.speller.spell(batch.ids)
            spans = map(slice, places[starts].tolist(), places[stops].tolist())
            digests = (xxhash.xxh3_128_digest(data[span].strip()) for span in spans)
            keys = np.frombuffer(b"".join(digests), np.int64).reshape(-1, 2)
        else:
            starts = starts + equal_at(batch.ids, starts, self.bos, starts < stops)
            stops = stops - equal_at(batch.ids, stops - 1, self.eos, starts < stops)
            keys = keys_of_spans(batch.ids, starts, stops, self.width)
        if self.basis == "tokens and masks":
            mask = np.ones(len(batch.ids), np.bool_) if batch.mask is None else batch.mask
            masks = keys_of_spans(mask.view(np.uint8), starts, stops, 1)
            keys = keys ^ mix(masks.view(np.uint64)).view(np.int64)
        if self.kind == "unpaired":
            keys = keys ^ np.array(batch.answer_labels(self.kind), np.int64)[:, None]
        return keys


class _KeyTask(NamedTuple):
    path: str
    side: int
    group: int
    """The split's number, counting through those of the first dataset and then the second's."""
    stretch: Stretch
    category: str | None


def diff(
    names: Sequence[str],
    datasets: Sequence[StoredDataset],
    *,
    limit: int,
    workers: int | None,
    reporter: Reporter,
) -> Difference:
    """See `tokenmill.diff`."""
    splits = list(dict.fromkeys(name for dataset in datasets for name in dataset))
    basis, notes = _basis(names, datasets)
    makers = [_maker(dataset, basis, key_width(datasets)) for dataset in datasets]
    tokens = sum(dataset.manifest.tokens for dataset in datasets)
    categories, blocks = [NameTally(), NameTally()], []
    whole = {kind: Cases() for kind in ("removed", "added", "moved")}
    with (
        tempfile.TemporaryDirectory(prefix="tokenmill-diff-") as folder,
        executor_for(tokens, workers) as executor,
    ):
        reporter.stage("Reading documents", tokens, "tokens")
        tasks = _tasks(datasets, splits, folder)
        for side, block, tally in executor.map(partial(_write_keys, makers), tasks):
            blocks.append(block)
            categories[side].merge(tally)
            reporter.advance(sum(count.tokens for count in tally.counts.values()))
        buckets = key_buckets(executor, blocks, join(folder, "buckets"))
        for found in executor.map(partial(_compare, len(splits), limit), buckets):
            for kind, cases in found.items():
                whole[kind].add(cases.count, cases.first, limit)

    def example(place: int) -> DiffExample:
        side, split = divmod(place >> _SPLIT_SHIFT, len(splits))
        document = datasets[side][splits[split]][place & ((1 << _SPLIT_SHIFT) - 1)]
        head = replace(document, ids=document.ids[: 4 * _EXAMPLE_CHARS], fields=None)
        text = head.text if head.tokenizer else " ".join(map(str, head.ids.tolist()))
        excerpt = str(text)[:_EXAMPLE_CHARS]
        return DiffExample(document.split, document.index, len(document), document.source, excerpt)

    sizes = [
        {name: CountRecord(len(split), split.tokens) for name, split in dataset.items()}
        for dataset in datasets
    ]
    return Difference(
        paths=list(map(shown, names)),
        added=whole["added"].count,
        removed=whole["removed"].count,
        unchanged=datasets[0].manifest.documents - whole["removed"].count,
        moved=whole["moved"].count,
        settings=_changed_settings(*datasets, same_tokenizer=basis != "text"),
        splits=_side_by_side(sizes),
        categories=_side_by_side([tally.largest() for tally in categories]),
        examples={kind: list(map(example, found.first)) for kind, found in whole.items()},
        compared_by=basis,
        notes=notes,
    )


def _basis(names: Sequence[str], datasets: Sequence[StoredDataset]) -> tuple[Basis, list[str]]:
    first, second = (dataset.tokenizer for dataset in datasets)
    notes = [
        f"{shown(name)} does not record its tokenizer, so its ids were taken to mean the same."
        for name, dataset in zip(names, datasets, strict=True)
        if dataset.tokenizer is None
    ]
    if (
        first
        and second
        and first.hashes != second.hashes
        and first.token_bytes != second.token_bytes
    ):
        return "text", ["The tokenizers differ, so documents were compared by their text."]
    manifests = [dataset.manifest for dataset in datasets]
    has_masks = any(each.masked for each in manifests) and all(
        each.kind != "text" for each in manifests
    )
    return "tokens and masks" if has_masks else "tokens", notes


def _maker(dataset: StoredDataset, basis: Basis, width: int) -> _DocumentKeys:
    """BOS and EOS around a text are a setting, and no change to the document."""
    record, kind = dataset.manifest.tokenizer, dataset.manifest.kind
    bos = record.bos_id if kind == "text" and record.bos_added else None
    eos = record.eos_id if kind == "text" and record.eos_added else None
    speller = Speller.of(dataset.tokenizer) if basis == "text" else None
    return _DocumentKeys(basis, width, speller, bos, eos, kind)


def _tasks(datasets: Sequence[StoredDataset], splits: list[str], folder: str) -> Iterator[_KeyTask]:
    for side, dataset in enumerate(datasets):
        for name, split in dataset.items():
            group = side * len(splits) + splits.index(name)
            categories = {entry.shard.path: entry.category for entry in split.entries}
            for number, stretch in enumerate(stretches(split)):
                path = join(folder, f"keys-{group}-{number}")
                yield _KeyTask(path, side, group, stretch, categories[stretch.shard.path])


def _write_keys(makers: Sequence[_DocumentKeys], task: _KeyTask) -> tuple[int, Block, NameTally]:
    stretch, tables, tally = task.stretch, [], NameTally()
    unknown = to_strings([task.category or UNKNOWN])[0]
    for rows in stretch.shard.ranges(stretch.start, stretch.stop):
        batch = stretch.shard.read(rows.start, rows.stop)
        keys = makers[task.side].of(batch)
        places = (task.group << _SPLIT_SHIFT) + stretch.base + np.arange(rows.start, rows.stop)
        columns = {"high": keys[:, 0], "low": keys[:, 1], "place": places}
        tables.append(pa.table({name: to_arrow(values) for name, values in columns.items()}))
        names = pa.chunked_array([pa.nulls(len(rows), pa.string())])
        if stretch.index:
            names = stretch.index.read(rows.start, rows.stop, ("category",))["category"]
        tally.add_column(names.cast(pa.string()).fill_null(unknown), batch.lengths)
    [block] = write_blocks(task.path, [pa.concat_tables(tables)])
    return task.side, block, tally


def _compare(splits: int, limit: int, bucket: Sequence[TableSource]) -> dict[str, Cases]:
    """Match equal documents within their split first. Those that remain have moved, or changed."""
    high, low, place, count = _counted(bucket)
    is_new = (np.diff(high, prepend=~high[:1]) != 0) | (np.diff(low, prepend=low[:1]) != 0)
    key, group = np.cumsum(is_new) - 1, place >> _SPLIT_SHIFT
    counts = np.zeros((int(is_new.sum()), 2 * splits), np.int64)
    counts[key, group] = count
    surplus = counts[:, splits:] - counts[:, :splits]
    gained, lost = np.maximum(surplus, 0).sum(axis=1), np.maximum(-surplus, 0).sum(axis=1)
    moved, own = np.minimum(gained, lost), surplus[key, group % splits]
    in_first, in_second = (group < splits) & (own < 0), (group >= splits) & (own > 0)
    kinds = {
        "removed": (lost - moved, in_first),
        "added": (gained - moved, in_second),
        "moved": (moved, in_second),
    }
    return {
        kind: Cases(int(each.sum()), np.sort(place[here & (each[key] > 0)])[:limit].tolist())
        for kind, (each, here) in kinds.items()
    }


def _counted(bucket: Sequence[TableSource]) -> Sequence[Ints]:
    """Return a row for each key in each split, with its last document's place and their count.

    The bucket is read a part at a time, since one key repeated without end can overfill it.
    """
    rows = np.zeros((4, 0), np.int64)
    for some in grouped(bucket, partition.BUCKET_BYTES // 4):
        table = read_all(some)
        read = [
            *(to_numpy(table[name]) for name in ("high", "low", "place")),
            np.ones(len(table), np.int64),
        ]
        rows = np.concatenate([rows, read], axis=1)
        # Rows arrive in the order of their places, and the sort is stable.
        rows = rows[:, np.lexsort(rows[1::-1])]
        differs = np.diff(rows[:2]).any(axis=0) | (np.diff(rows[2] >> _SPLIT_SHIFT) != 0)
        lasts = np.flatnonzero(np.append(differs, True)[: rows.shape[1]])
        counts = np.diff(np.cumsum(rows[3])[lasts], prepend=0)
        rows = np.vstack([rows[:3, lasts], counts])
    return list(rows)


def _changed_settings(
    first: StoredDataset, second: StoredDataset, *, same_tokenizer: bool
) -> dict[str, list[Any]]:
    """What only one of them records, as another tool's shards do not, is no known change."""
    a, b = _settings_of(first), _settings_of(second)
    found = {name: [a[name], b[name]] for name in a if name in b and a[name] != b[name]}
    if same_tokenizer:
        return found
    names = [str(each.tokenizer and each.tokenizer.name) for each in (first, second)]
    if names[0] == names[1]:
        names = [f"{names[0]} (the copy in {each.path})" for each in (first, second)]
    return {"tokenizer": names} | found


def _settings_of(dataset: StoredDataset) -> dict[str, Any]:
    manifest, record = dataset.manifest, dataset.manifest.tokenizer
    found: dict[str, Any] = dict(manifest.settings)
    if "dedup" in found:
        # An option that is newer than the dataset was at its default.
        found = DEFAULTS.affecting_output() | found
        # Files count through their content, so the recipe has their names and the steps a digest.
        found |= {n: manifest.recipe.get(n) for n in ("block_urls", "steps", "decontaminate")}
        found |= {f"content of {step.name}": step.digest for step in manifest.steps}
    found |= {"kind": manifest.kind, "format": manifest.format, "dtype": manifest.dtype}
    if manifest.kind == "text" and dataset.holds_tokens:
        found |= {"bos": record.bos_added, "eos": record.eos_added}
    if manifest.template:
        found["template"] = "+".join(d[:8] for d in manifest.template["sha256"].values())
    if manifest.is_mixture:
        asked = manifest.reworked[0].recipe
        found |= {n: asked.get(n, d) for n, d in vars(MixOptions()).items()}
        found["shares"] = {source.name: source.share for source in manifest.sources}
    return found


def _side_by_side(sides: Sequence[dict[str, CountRecord]]) -> dict[str, dict[str, list[int]]]:
    found = {}
    for name in sides[0] | sides[1]:
        counts = [side.get(name, CountRecord(0, 0)) for side in sides]
        found[name] = {
            "documents": [c.documents for c in counts],
            "tokens": [c.tokens for c in counts],
        }
    return found
