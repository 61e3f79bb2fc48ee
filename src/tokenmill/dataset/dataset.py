"""An opened dataset: its splits, its tokenizer and what is known about it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from tokenmill.dataset.dropped import Dropped, read_dropped
from tokenmill.dataset.split import ShardEntry, Split
from tokenmill.drops import REASONS
from tokenmill.errors import UsageError
from tokenmill.manifest import Manifest
from tokenmill.storage import join, shown
from tokenmill.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tokenmill.dataset.queries.searching import SearchResult
    from tokenmill.dataset.queries.statistics import Statistics


class NoSuchSplit(UsageError, KeyError):
    pass


class Dataset(Mapping[str, Split]):
    """Splits by name: `data["train"][0]` is the first training document."""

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
            name: Split(name, shards, manifest, tokenizer) for name, shards in entries.items()
        }

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} {len(split):,}" for name, split in self.items())
        return f"<Dataset {shown(self.path)!r}: {self.format}, documents: {sizes}>"

    def __getitem__(self, name: str) -> Split:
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
    def format(self) -> str:
        return self._manifest.format

    @property
    def dtype(self) -> str:
        return self._manifest.dtype

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        return self._tokenizer()

    def dropped(self, reason: str | None = None, *, start: int = 0) -> Iterator[Dropped]:
        """Yield what was left out, in input order, from the `start`th on."""
        if reason is not None and reason not in {*REASONS, *self.manifest.dropped}:
            raise UsageError(
                f'There is no reason "{reason}".', f"Use one of: {', '.join(REASONS)}."
            )
        paths = [join(self.path, name) for name in self._manifest.dropped_files]
        inputs = [entry.name for entry in self._manifest.inputs]
        return read_dropped(paths, inputs, reason=reason, start=start)

    def search(
        self,
        text: str | None = None,
        *,
        ids: Iterable[int] | None = None,
        split: str | None = None,
        limit: int | None = 20,
        context: int = 60,
        timeout: float | None = None,
        workers: int | None = None,
    ) -> "SearchResult":
        """Count the matches of a text, however it was tokenized, or of `ids`.

        The result has up to `limit` documents, with `context` characters around each match.
        """
        from tokenmill.dataset.queries.searching import search

        return search(
            self,
            text,
            ids=ids,
            split=split,
            limit=limit,
            context=context,
            timeout=timeout,
            workers=workers,
        )

    def statistics(
        self,
        *,
        split: str | None = None,
        top: int = 20,
        exact: bool = False,
        workers: int | None = None,
    ) -> "Statistics":
        """Count tokens by category and source, the lengths, and the `top` commonest tokens."""
        from tokenmill.dataset.queries.statistics import statistics

        return statistics(self, split=split, top=top, exact=exact, workers=workers)

    def info(self) -> dict[str, Any]:
        """Return what the dataset holds and how it was made, as JSON values."""
        found: dict[str, Any] = msgspec.to_builtins(self.manifest)
        return {"path": shown(self.path)} | found
