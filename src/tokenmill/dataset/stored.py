"""An opened dataset: its splits, its tokenizer and what is known about it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec

from tokenmill.core.drops import REASONS
from tokenmill.core.errors import UsageError, whole_number
from tokenmill.core.manifest import Manifest
from tokenmill.dataset.dropped import Dropped, read_dropped
from tokenmill.dataset.split import ShardEntry, StoredSplit
from tokenmill.formats import reader_named
from tokenmill.storage import join, shown
from tokenmill.tokenizer import Tokenizer

T = TypeVar("T")


@dataclass(frozen=True)
class Ready(Generic[T]):
    """Gives a value that is already there. Unlike a lambda, it can be pickled."""

    value: T

    def __call__(self) -> T:
        return self.value


class NoSuchSplit(UsageError, KeyError):
    pass


class StoredDataset(Mapping[str, StoredSplit]):
    """Splits by name. Users get it as a `tokenmill.Dataset`, which adds the queries."""

    split_type = StoredSplit

    def __init__(
        self,
        path: str,
        manifest: Manifest,
        entries: Mapping[str, Sequence[ShardEntry]],
        tokenizer: Callable[[], Tokenizer | None],
        *,
        is_foreign: bool = False,
    ) -> None:
        self.path = path
        self.is_foreign = is_foreign
        """Whether another tool wrote it, so that its manifest is made up from its files."""
        self.inferred = manifest.inferred
        """What the files do not record and was worked out, a sentence each."""
        self._manifest = manifest
        self._tokenizer = tokenizer
        self._splits = {
            name: self.split_type(name, shards, manifest, tokenizer)
            for name, shards in entries.items()
        }

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} {len(split):,}" for name, split in self.items())
        return f"<Dataset {shown(self.path)!r}: {self.format}, documents: {sizes}>"

    def __getitem__(self, name: str) -> StoredSplit:
        if name not in self._splits:
            raise NoSuchSplit(f'There is no split "{name}".', f"Use one of: {', '.join(self)}.")
        return self._splits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    @cached_property
    def manifest(self) -> Manifest:
        """What is known of it. Foreign shards without an index are scanned to count documents."""
        if self.is_foreign:
            for name, split in self._manifest.splits.items():
                for record, entry in zip(split.shards, self[name].entries, strict=True):
                    record.documents = entry.documents
                split.documents = len(self[name])
        return self._manifest

    @property
    def entries(self) -> list[ShardEntry]:
        """The shards of all splits."""
        return [entry for split in self.values() for entry in split.entries]

    @property
    def shard_files(self) -> frozenset[str]:
        """Tells it from another: a shell's pattern names a shard once for each of its files."""
        names = (s.files[0] for split in self._manifest.splits.values() for s in split.shards)
        return frozenset(join("" if self.is_foreign else self.path, name) for name in names)

    @property
    def format(self) -> str:
        return self._manifest.format

    @property
    def holds_tokens(self) -> bool:
        """False for what `clean` wrote, whose "ids" and "tokens" are the bytes of its text."""
        return reader_named(self.format).holds_tokens

    @property
    def dtype(self) -> str:
        return self._manifest.dtype

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        return self._tokenizer()

    def dropped(self, reason: str | None = None, *, start: int = 0) -> Iterator[Dropped]:
        """Yield what was left out, in input order, from the `start`th on."""
        known = {*REASONS, *self._manifest.dropped, *(step.name for step in self._manifest.steps)}
        if reason is not None and reason not in known:
            reasons = ", ".join(self._manifest.dropped or REASONS)
            raise UsageError(f'There is no reason "{reason}".', f"Use one of: {reasons}.")
        start = whole_number("start", start)
        return read_dropped(self.path, self._manifest, "reason", reason, start)

    def info(self) -> dict[str, Any]:
        """Return what the dataset holds and how it was made, as JSON values."""
        found: dict[str, Any] = msgspec.to_builtins(self.manifest)
        return {"path": shown(self.path)} | found
