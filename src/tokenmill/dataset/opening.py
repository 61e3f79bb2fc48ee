"""Open a dataset. The cost does not depend on how many documents it has."""

import hashlib
import os
from functools import partial

from tokenmill.dataset.dataset import Dataset
from tokenmill.dataset.index import IndexTable
from tokenmill.dataset.split import ShardEntry
from tokenmill.dataset.workspace import is_publishing, is_unfinished
from tokenmill.errors import DataError
from tokenmill.formats import format_named
from tokenmill.formats.shard import Shard
from tokenmill.manifest import Manifest, ShardRecord, read_manifest
from tokenmill.storage import is_url, join, shown, store_of
from tokenmill.tokenizer import Tokenizer, TokenizerSource, load_tokenizer
from tokenmill.tokenizer.loading import from_files


def open(path: str | os.PathLike[str], *, tokenizer: TokenizerSource | None = None) -> Dataset:
    """Open a dataset for reading. `tokenizer` takes the place of the dataset's own copy."""
    folder = os.path.expanduser(os.fspath(path))
    manifest = None if is_publishing(folder) else read_manifest(folder)
    if manifest is not None:
        return open_with_manifest(folder, manifest, tokenizer)
    if is_unfinished(folder):
        raise DataError(
            f"{shown(folder)} holds an unfinished run.", "Run the same command again to finish it."
        )
    problem = "is not a dataset" if store_of(folder).is_folder(folder) else "is not a folder"
    raise DataError(f"{shown(folder)} {problem}.", "Give the folder that `tokenmill pack` wrote.")


def open_with_manifest(
    folder: str, manifest: Manifest, tokenizer: TokenizerSource | None = None
) -> Dataset:
    # Shards open later, perhaps after a change of directory.
    location = folder if is_url(folder) else os.path.abspath(folder)
    inputs = [entry.name for entry in manifest.inputs]

    def entry(shard: ShardRecord) -> ShardEntry:
        index = IndexTable(join(location, shard.index))
        sizes = {join(location, name): manifest.files[name].size for name in shard.files}
        opener = partial(_open_shard, manifest.format, manifest.dtype, sizes, index.path)
        return ShardEntry(shard.documents, shard.tokens, opener, index, inputs)

    entries = {name: list(map(entry, split.shards)) for name, split in manifest.splits.items()}
    if tokenizer is not None:
        return Dataset(
            location, manifest, entries, partial(load_tokenizer, load_tokenizer(tokenizer))
        )
    record = manifest.tokenizer
    return Dataset(
        location, manifest, entries, _StoredTokenizer(location, record.name, record.sha256)
    )


def _open_shard(format: str, dtype: str, sizes: dict[str, int], index: str) -> Shard:
    for path, size in sizes.items():
        stat = store_of(path).stat(path)
        if stat is None or stat.size != size:
            problem = f"has {stat.size:,} bytes, not {size:,}" if stat else "is missing"
            raise DataError(f"{shown(path)} {problem}.", "Restore it, or pack again.")
    return format_named(format).open(list(sizes), dtype, IndexTable(index))


class _StoredTokenizer:
    """Loads a dataset's copy of its tokenizer when it is first needed."""

    def __init__(self, folder: str, name: str | None, hashes: dict[str, str]) -> None:
        self._folder, self._name, self._hashes = folder, name, hashes
        self._loaded: Tokenizer | None = None

    def __call__(self) -> Tokenizer | None:
        if self._loaded is None and self._hashes:
            files = {file: self._read(file) for file in self._hashes}
            self._loaded = from_files(self._name or "tokenizer", files)
        return self._loaded

    def _read(self, file: str) -> bytes:
        path = join(self._folder, "tokenizer", file)
        data = store_of(path).read(path) if store_of(path).stat(path) else None
        if data is None or hashlib.sha256(data).hexdigest() != self._hashes[file]:
            raise DataError(
                f"{shown(path)} is missing or has changed.",
                "Restore it, or name the tokenizer with --tokenizer.",
            )
        return data
