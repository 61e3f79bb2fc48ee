"""`tokenmill.open`, and a stored dataset with the queries and batches that users ask of it."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

from numpy.typing import DTypeLike

from tokenmill.dataset.foreign.find_shards import BoundaryRule
from tokenmill.dataset.opening import open_stored
from tokenmill.dataset.split import StoredSplit
from tokenmill.dataset.stored import StoredDataset
from tokenmill.tokenizer import TokenizerSource
from tokenmill.training.batches import Batches
from tokenmill.training.evaluation import Evaluation, TextSize, text_size

if TYPE_CHECKING:
    from tokenmill.query.searching import SearchResult
    from tokenmill.query.statistics import Statistics


class Split(StoredSplit):
    """A read-only sequence of documents. Only what is asked for is read."""

    def batches(
        self,
        *,
        batch_size: int,
        seq_len: int | None = None,
        seed: int | None = None,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start_step: int = 0,
        drop_last: bool | None = None,
        positions: bool = False,
        skip: Iterable[int] = (),
        resume: Mapping[str, Any] | None = None,
    ) -> Batches:
        """Return one epoch of NumPy batches, shuffled if there is a `seed`. See `Batches`.

        `positions` adds `position_ids` that start again at each document. The documents whose
        indexes are in `skip` carry no loss, and nothing else changes. `resume` takes a saved
        `Batches.position`, and refuses it if the data or the order has changed.
        """
        return Batches(
            self,
            batch_size=batch_size,
            seq_len=seq_len,
            seed=seed,
            epoch=epoch,
            rank=rank,
            world_size=world_size,
            start_step=start_step,
            drop_last=drop_last,
            positions=positions,
            skip=skip,
            resume=resume,
        )

    def evaluation(
        self,
        seq_len: int,
        *,
        stride: int | None = None,
        batch_size: int = 8,
        rank: int = 0,
        world_size: int = 1,
        allow_lossy: bool = False,
    ) -> Evaluation:
        """Return batches of text whose labels, over all ranks, score every token exactly once.

        Each window begins `stride` tokens after the one before: a smaller stride gives tokens
        more context. A tokenizer that lost text is refused, unless `allow_lossy` is set.
        """
        batches = Evaluation(
            self, seq_len, stride=stride, batch_size=batch_size, rank=rank, world_size=world_size
        )
        if self.tokenizer and not allow_lossy:
            self._text_size.require_whole()
        return batches

    @property
    def text_bytes(self) -> int:
        """The UTF-8 bytes of its text, special tokens aside: the divisor for bits per byte.

        The first use reads the split. It raises `DataError` if the tokenizer lost text.
        """
        return self._text_size.require_whole()

    @cached_property
    def _text_size(self) -> TextSize:
        return text_size(self)


class Dataset(StoredDataset):
    """Splits by name: `data["train"][0]` is the first training document."""

    split_type = Split

    @classmethod
    def of(cls, stored: StoredDataset) -> Self:
        entries = {name: split.entries for name, split in stored.items()}
        return cls(
            stored.path, stored._manifest, entries, stored._tokenizer, is_foreign=stored.is_foreign
        )

    def __getitem__(self, name: str) -> Split:
        return cast(Split, super().__getitem__(name))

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
        from tokenmill.query.searching import search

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
        from tokenmill.query.statistics import statistics

        return statistics(self, split=split, top=top, exact=exact, workers=workers)


def open(
    path: str | os.PathLike[str],
    *,
    tokenizer: TokenizerSource | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
    boundaries: BoundaryRule | None = None,
    bos_id: int | None = None,
    eos_id: int | None = None,
    mix_base: str | os.PathLike[str] | None = None,
    mix_tokenizer: str | None = None,
) -> Dataset:
    """Open token shards for reading, whichever tool wrote them.

    `path` is a folder, a file, a prefix of files, a glob or one of OLMo's mix files, on disk or
    at a URL. `tokenizer` decodes, and takes the place of a dataset's own copy.

    What the files do not record is inferred, and listed in `Dataset.inferred`. To override it,
    give `format`, `dtype`, `bos_id`, `eos_id`, or `boundaries`: whether documents are found by
    the "index", end at "eos", begin at "bos", or there are "none". A mix file's paths start at
    `mix_base`, by default its folder, and have `mix_tokenizer` in place of `{TOKENIZER}`.
    """
    stored = open_stored(
        path,
        tokenizer=tokenizer,
        format=format,
        dtype=dtype,
        boundaries=boundaries,
        bos_id=bos_id,
        eos_id=eos_id,
        mix_base=mix_base,
        mix_tokenizer=mix_tokenizer,
    )
    return Dataset.of(stored)
