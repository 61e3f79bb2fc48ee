"""Find the datasets of ours that some shards belong to, so that no manifest is passed by."""

import os
from collections.abc import Collection, Iterable, Iterator

import msgspec

from tokenmill.core.errors import DataError
from tokenmill.core.manifest import MANIFEST, FileRecord, Manifest, SplitRecord
from tokenmill.dataset.stored import StoredDataset
from tokenmill.dataset.workspace import is_publishing, is_unfinished, read_manifest, why_unfinished
from tokenmill.dataset.writing import index_name
from tokenmill.formats import format_named
from tokenmill.storage import is_url, join, shown, stat_all, store_of


def own_manifest(folder: str, name: str) -> Manifest | None:
    """Return the manifest of a dataset that tokenmill wrote; other tools use that name too."""
    store = store_of(folder)
    if store.stat(folder):
        return None
    try:
        manifest = None if is_publishing(folder) else read_manifest(folder)
    except DataError:
        head = store.read(join(folder, MANIFEST), 0, 4096)
        if b'"tokenmill"' in head or store.stat(join(folder, index_name(0))):
            raise
        return None
    if manifest is None and is_unfinished(folder):
        if cause := why_unfinished(folder):
            problem, _, remedy = cause.partition("\n")
            raise DataError(
                f"{shown(name)} holds an unfinished run, which stopped: {problem}", remedy
            )
        raise DataError(
            f"{shown(name)} holds an unfinished run.", "Run the same command again to finish it."
        )
    return manifest


def folders_above(paths: Iterable[str]) -> list[str]:
    """Return the folders with an index of ours. A dataset's shards lie at most one folder down."""
    parents = set(map(os.path.dirname, paths))
    above = {os.path.dirname(p) for p in parents if is_url(os.path.dirname(p)) == is_url(p)}
    folders = sorted(parents | above)
    stats = stat_all([join(folder, index_name(0)) for folder in folders])
    return [folder for folder, stat in zip(folders, stats, strict=True) if stat]


def part_of(folder: str, manifest: Manifest, paths: Collection[str]) -> Manifest:
    """Narrow a manifest to those of its shards that are among some paths, which may be none."""
    splits, files = {}, dict(manifest.files)
    for name, split in manifest.splits.items():
        shards = []
        for shard in split.shards:
            if join(folder, shard.files[0]) in paths:
                shards.append(shard)
            else:
                for file in (*shard.files, shard.index):
                    files.pop(file, None)
        if len(shards) == len(split.shards) and shards:
            splits[name] = split
        elif shards:
            packed = (_rows_in(manifest.format, join(folder, s.files[0])) for s in shards)
            splits[name] = SplitRecord(0, 0, [])
            splits[name].add(shards, None if split.rows is None else sum(packed))
    note = f"These are some of the shards of {shown(folder)}; its other figures are the whole's."
    notes = [note] if len(files) < len(manifest.files) else []
    return msgspec.structs.replace(
        manifest,
        splits=splits,
        files=files,
        inferred=manifest.inferred + notes,
        part_of=shown(folder),
    )


def checksums_of(dataset: StoredDataset) -> Iterator[tuple[str, dict[str, FileRecord]]]:
    """Yield what is recorded of a dataset's files, by folder, even if it was opened as foreign."""
    if not dataset.is_foreign:
        yield dataset.path, dataset.manifest.files
        return
    shards = (shard for split in dataset.manifest.splits.values() for shard in split.shards)
    read = {file for shard in shards for file in shard.files}
    for folder in folders_above(entry.shard.path for entry in dataset.entries):
        if manifest := own_manifest(folder, folder):
            files = {n: r for n, r in manifest.files.items() if shown(join(folder, n)) in read}
            yield folder, files


def _rows_in(format: str, path: str) -> int:
    shard = format_named(format).describe(path, lambda _: None).shard
    return (shard and shard.packed_rows) or 0
