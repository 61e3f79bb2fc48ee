"""Neighbouring documents in memory: what every reader returns and every writer takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Flags, Ids, Ints
from tokenmill.columns import from_lists, to_numpy

PAIR_TEXTS = ("prompt", "chosen", "rejected")
_CONTENT = ("ids", "mask", "prompt_tokens", "chosen_tokens", "row_tokens", *PAIR_TEXTS)


@dataclass(frozen=True)
class Pairs:
    """A pair's ids are its prompt, its chosen answer and its rejected answer, end to end."""

    prompt_tokens: Ints
    chosen_tokens: Ints
    texts: pa.Table | None = None
    """The rendered `prompt`, `chosen` and `rejected`, for trainers that read only text."""


@dataclass(frozen=True)
class Documents:
    ids: Ids
    offsets: Ints
    """Document `i` is `ids[offsets[i]:offsets[i + 1]]`; the first offset is 0."""
    mask: Flags | None = None
    """For each id, whether it is trained. None means that all are."""
    pairs: Pairs | None = None
    starts_row: Flags | None = None
    """In packed data, whether each document is the first of its row."""
    origins: pa.Table | None = None
    """A row per document for the index: `file`, `line`, `piece`, `id`, `category`, and any more."""

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Read the pipeline's table of documents.

        It has `ids`, and may have `mask`; for pairs `prompt_tokens`, `chosen_tokens` and the
        three texts; when packed, `row_tokens`, which is a row's length on its first document
        and 0 on the others. All other columns are origins.
        """
        names = table.column_names
        ids, offsets = from_lists(table["ids"])
        pairs = None
        if "prompt_tokens" in names:
            lengths = (to_numpy(table[name]) for name in ("prompt_tokens", "chosen_tokens"))
            pairs = Pairs(next(lengths), next(lengths), table.select(PAIR_TEXTS))
        return cls(
            ids,
            offsets,
            mask=from_lists(table["mask"])[0] if "mask" in names else None,
            pairs=pairs,
            starts_row=to_numpy(table["row_tokens"]) > 0 if "row_tokens" in names else None,
            origins=table.select([name for name in names if name not in _CONTENT]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)
