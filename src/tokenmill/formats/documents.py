"""Neighbouring documents in memory: what every reader returns and every writer takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, itemgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tokenmill.core.arrays import Flags, Ids, Ints, gather, offsets_of, row_sums
from tokenmill.core.columns import from_lists, to_arrow, to_numpy

IGNORED = -100
"""The label of a token that is not trained."""
MASK_COLUMNS = ("labels", "completion_mask", "assistant_masks", "loss_mask")
"""In other tools' tables. As in TRL's collator, a token is trained only if all of them agree."""
PAIR_TEXTS = ("prompt", "chosen", "rejected")
CARRY = "carry."
_CONTENT = ("ids", "mask", "prompt_tokens", "chosen_tokens", "row_tokens", *PAIR_TEXTS)
_BY_TOKEN = ("ids", "mask", "labels")
_BY_DOCUMENT = ("starts_row", "origins", "carried")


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
    labels: Ids | None = None
    """As another tool stored them. Nothing but this says whether they equal the ids."""
    carried: pa.Table | None = None
    """A row per document of the fields that are stored with it, such as an answer's `label`."""

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Read the pipeline's table of documents.

        It has `ids`, and may have `mask`; for pairs `prompt_tokens`, `chosen_tokens` and the
        three texts; when packed, `row_tokens`, which is a row's length on its first document
        and 0 on the others. A column `carry.NAME` is carried as NAME; all others are origins.
        """
        names = table.column_names
        ids, offsets = from_lists(table["ids"])
        carried = {n.removeprefix(CARRY): table[n] for n in names if n.startswith(CARRY)}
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
            origins=table.select(
                [n for n in names if n not in _CONTENT and not n.startswith(CARRY)]
            ),
            carried=pa.table(carried) if carried else None,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put batches of the same kind end to end."""
        if len(parts) == 1:
            return parts[0]

        def whole(items: Sequence[Any], name: str) -> Any:
            values = [getattr(item, name) for item in items]
            if values[0] is None:
                return None
            is_table = isinstance(values[0], pa.Table)
            return pa.concat_tables(values) if is_table else np.concatenate(values)

        pairs = [part.pairs for part in parts if part.pairs]
        return cls(
            offsets=offsets_of(whole(parts, "lengths")),
            pairs=Pairs(*(whole(pairs, name) for name in vars(pairs[0]))) if pairs else None,
            **{name: whole(parts, name) for name in (*_BY_TOKEN, *_BY_DOCUMENT)},
        )

    def slice(self, start: int, stop: int) -> Self:
        """Return documents `start` to `stop`, without copying their tokens."""
        rows, tokens = slice(start, stop), slice(self.offsets[start], self.offsets[stop])
        offsets = self.offsets[start : stop + 1] - self.offsets[start]
        return self._picked(offsets, itemgetter(rows), itemgetter(tokens))

    def take(self, rows: Ints) -> Self:
        """Return some documents. Those that shared a packed row still do."""
        starts, lengths = self.offsets[rows], self.lengths[rows]
        taken = self._picked(
            offsets_of(lengths),
            lambda values: values.take(to_arrow(rows) if isinstance(values, pa.Table) else rows),
            lambda values: gather(values, starts, lengths),
        )
        if self.starts_row is None:
            return taken
        return replace(taken, starts_row=np.diff(np.cumsum(self.starts_row)[rows], prepend=-1) != 0)

    def _picked(self, offsets: Ints, rows: Callable[..., Any], tokens: Callable[..., Any]) -> Self:
        def pick(how: Callable[..., Any], owner: object, *names: str) -> dict[str, Any]:
            return {n: how(values) for n in names if (values := getattr(owner, n)) is not None}

        return type(self)(
            offsets=offsets,
            pairs=self.pairs and Pairs(**pick(rows, self.pairs, *vars(self.pairs))),
            **pick(tokens, self, *_BY_TOKEN),
            **pick(rows, self, *_BY_DOCUMENT),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def id_bytes(self, dtype: str) -> memoryview:
        """Return the ids as a file of bare tokens holds them."""
        return self.ids.astype(np.dtype(dtype).newbyteorder("<"), copy=False).data

    def answer_labels(self, kind: str) -> list[bool | None]:
        """Return whether each unpaired answer is a good one; None for any other kind."""
        if kind != "unpaired" or self.carried is None:
            return [None] * len(self)
        return list(self.carried["label"].to_pylist())

    def mislabelled(self, shift: int = 0) -> Flags:
        """Flag documents with a trained label that is not the id `shift` places after it."""
        if self.labels is None:
            return np.zeros(len(self), np.bool_)
        differs = (self.labels != IGNORED) & (self.labels != np.roll(self.ids, -shift))
        if shift and len(differs):
            # The label at this edge would be of a token outside the document.
            edges = self.offsets[1:] - 1 if shift > 0 else self.offsets[:-1]
            differs[edges[self.lengths > 0]] = False
        return np.asarray(row_sums(differs, self.offsets) > 0)


def mask_of(columns: Mapping[str, Ids]) -> Flags | None:
    """Flag the tokens that are trained, given the values of a table's `MASK_COLUMNS`."""
    masks = [values != (IGNORED if name == "labels" else 0) for name, values in columns.items()]
    return reduce(and_, masks) if masks else None


def row_groups(batches: Iterable[Documents], size: int) -> Iterator[Documents]:
    """Group the rows that begin in the same `size` tokens of a shard, however they arrive."""
    pending: list[Documents] = []
    tokens = last_group = 0
    for batch in batches:
        firsts = np.arange(len(batch))
        if batch.starts_row is not None:
            firsts = firsts[batch.starts_row]
        groups = (tokens + batch.offsets[firsts]) // size
        start = 0
        for cut in firsts[np.diff(groups, prepend=last_group) > 0].tolist():
            yield Documents.joined([*pending, batch.slice(start, cut)])
            pending, start = [], cut
        pending.append(batch.slice(start, len(batch)))
        tokens, last_group = tokens + len(batch.ids), int(groups.max(initial=last_group))
    yield Documents.joined(pending)
