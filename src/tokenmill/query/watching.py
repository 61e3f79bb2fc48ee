"""Keep a dataset or an input open for a long time. One that changes is opened again."""

import glob
import tempfile
import threading
import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import xxhash

from tokenmill.core.errors import TokenmillError, UsageError
from tokenmill.core.manifest import MANIFEST
from tokenmill.dataset.opening import open_stored
from tokenmill.dataset.stored import StoredDataset
from tokenmill.dataset.workspace import is_publishing, is_unfinished
from tokenmill.dataset.writing import index_name
from tokenmill.query.sample_file import SampleFile
from tokenmill.recipe.settings import DEFAULTS
from tokenmill.sources.inputs import find_inputs
from tokenmill.storage import join, store_of

# Shards with no manifest must be listed to see a change, which is too slow for every request.
LISTING_SECONDS = 1.0
_SAMPLE_SUFFIXES = (".jsonl", ".ndjson")
_SHARD_SUFFIXES = (".bin", ".idx", ".npy", ".ds")


class RawInput(NamedTuple):
    """Files that `pack` would read, and that are neither a dataset nor a sample."""

    files: int
    size: int


Data: TypeAlias = StoredDataset | SampleFile | RawInput


@dataclass(frozen=True)
class Location:
    """All that a worker process needs to open a dataset."""

    path: str
    tokenizer: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """This and the tokenizer apply only to shards that another tool wrote."""

    def open(self) -> Data:
        store = store_of(self.path)
        is_pattern = glob.has_magic(self.path) and not store.stat(self.path)
        is_file = not is_pattern and not store.is_folder(self.path)
        if is_file and self.path.lower().endswith(_SAMPLE_SUFFIXES):
            sample = SampleFile(self.path)
            return sample if sample.begins_with_texts() else RawInput(1, sample.size)
        try:
            return self._open_shards()
        except TokenmillError:
            with suppress(TokenmillError):
                if raw := self._as_raw_input():
                    return raw
            raise

    def _as_raw_input(self) -> RawInput | None:
        """Shards that do not open must show their own error, not pass for an input."""
        if store_of(self.path).stat(join(self.path, index_name(0))) or is_unfinished(self.path):
            return None
        with tempfile.TemporaryDirectory(prefix="tokenmill-") as spool:
            found = find_inputs(self.path, DEFAULTS, output=None, spool=spool)
        names = [*found.passed_over, *(file.name for file in found.files)]
        if not found.files or any(name.endswith(_SHARD_SUFFIXES) for name in names):
            return None
        return RawInput(len(found.files), sum(file.size for file in found.files))

    def _open_shards(self) -> StoredDataset:
        options = {} if store_of(self.path).stat(join(self.path, MANIFEST)) else self.options
        if self.tokenizer is None:
            return open_stored(self.path, **options)
        # A tokenizer that is merely on offer must never replace the one that made the shards.
        with suppress(TokenmillError):
            found = open_stored(self.path, **options)
            if found.tokenizer if found.is_foreign else found.manifest.tokenizer.sha256:
                return found
        return open_stored(self.path, tokenizer=self.tokenizer, **options)

    def version(self) -> tuple[str, bool]:
        """Return what changes whenever the data is rebuilt, and whether it took a listing."""
        store = store_of(self.path)
        if manifest := store.stat(join(self.path, MANIFEST)):
            return _digest((manifest, is_publishing(self.path))), False
        if file := store.stat(self.path):
            return _digest(file), False
        return self.files_version(), True

    def files_version(self) -> str:
        """List every file, and so notice also a shard that is damaged or deleted."""
        store, path = store_of(self.path), self.path
        if store.is_folder(path):
            return _digest(store.walk(path))
        # One file, a pattern, or the prefix that names a pair of Megatron files.
        names = [path, *store.glob(path if glob.has_magic(path) else f"{path}.*")]
        return _digest({name: store.stat(name) for name in names})


class Rebuilt(TokenmillError):
    """The dataset is no longer the one whose reading had begun."""


class Snapshot(NamedTuple):
    name: str
    version: str
    location: Location
    data: Data

    @property
    def browsable(self) -> StoredDataset | SampleFile:
        if isinstance(self.data, RawInput):
            raise UsageError(f"{self.name} is an input, not yet packed.", "Try a recipe on it.")
        return self.data

    @property
    def stored(self) -> StoredDataset:
        if isinstance(data := self.browsable, SampleFile):
            raise UsageError(f"{self.name} is a sample, with no shards.", "Browse or search it.")
        return data

    def key(self, *more: Hashable) -> Hashable:
        """Under which to remember something that was found in it."""
        return self.name, self.version, *more


class Watched:
    def __init__(self, name: str, location: Location) -> None:
        self.name, self.location = name, location
        self._snapshot: Snapshot | None = None
        self._trusted_until = 0.0
        self._lock = threading.Lock()

    def current(self) -> Snapshot:
        if self._snapshot and time.monotonic() < self._trusted_until:
            return self._snapshot
        version, is_listed = self.location.version()
        with self._lock:
            if self._snapshot is None or self._snapshot.version != version:
                self._snapshot = Snapshot(self.name, version, self.location, self.location.open())
            self._trusted_until = time.monotonic() + LISTING_SECONDS * is_listed
            return self._snapshot

    @contextmanager
    def reading(self, version: str | None = None) -> Iterator[Snapshot]:
        """Refuse what was read during a rebuild, or would continue a page from before one."""
        snapshot = self.current()
        self._require(version or snapshot.version, snapshot)
        try:
            yield snapshot
        finally:
            self._require(snapshot.version, self.current())

    def _require(self, version: str, snapshot: Snapshot) -> None:
        if version != snapshot.version:
            raise Rebuilt(f"{self.name} has been rebuilt.", "Reload the page to see the new data.")


def _digest(stamps: object) -> str:
    return xxhash.xxh64_hexdigest(ascii(stamps).encode())
