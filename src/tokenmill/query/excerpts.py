"""A bounded part of a document, as spans: by section for a pair, and by turn for a chat."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tokenmill.core.arrays import Flags, Ids, offsets_of
from tokenmill.dataset.document import Document, Pair, Source
from tokenmill.dataset.index import IndexTable
from tokenmill.dataset.split import ShardEntry, StoredSplit
from tokenmill.tokenizer import Tokenizer
from tokenmill.tokenizer.spans import Spans, spans_of_ids

# How far an excerpt's edge may move so as not to cut a character in two.
_SLACK_TOKENS = 16
_NEAR_ROWS = 8

Roles = Sequence[tuple[int, str]]
"""The token at which each turn begins, and its role."""


class Turn(NamedTuple):
    role: str | None
    start: int
    spans: Spans
    continues: bool = False
    """Whether the turn, or the text, began before `start`."""


@dataclass(frozen=True)
class Section:
    """A whole text or chat, or one of a pair's three parts. Places count from the document's."""

    name: str | None
    start: int
    end: int
    shown_start: int
    shown_end: int
    turns: list[Turn]


@dataclass(frozen=True)
class Excerpt:
    split: str
    index: int
    tokens: int | None
    trained: int | None
    source: Source
    sections: list[Section]
    unit: str = "tokens"
    """What the sections' places count."""
    label: bool | None = None
    """Of an unpaired answer, whether it is a good one."""


def excerpts(
    split: StoredSplit,
    tokenizer: Tokenizer | None,
    indexes: Iterable[int],
    *,
    start: int = 0,
    limit: int,
) -> Iterator[Excerpt]:
    """Yield about `limit` tokens of each section of some documents, from the `start`th token on.

    Of plain text nothing more is read, since a file with no separators is one document.
    """
    # A table remembers one set of columns, so turns are read through tables of their own.
    tables = cache(IndexTable)
    for entry, base, rows in _neighbours(split, indexes):
        low, high = rows[0], rows[-1] + 1
        if not split.manifest.is_plain_text:
            documents = split[base + low : base + high]
            table = entry.index and tables(entry.index.path)
            for row in rows:
                yield _of_whole(documents[row - low], _stored_roles(table, row), start, limit)
            continue
        offsets, sources = entry.shard.offsets(low, high).tolist(), entry.sources(low, high)
        for row in rows:
            first, last = offsets[row - low : row - low + 2]
            begin = min(first + max(0, start - _SLACK_TOKENS), last)
            ids = entry.shard.read_tokens(begin, min(last, first + start + limit + _SLACK_TOKENS))
            cutter, size = _Cutter(tokenizer, ids, None, (), skipped=begin - first), last - first
            sections = [cutter.section(None, 0, size, start, limit)]
            yield Excerpt(split.name, base + row, size, None, sources[row - low], sections)


def _neighbours(
    split: StoredSplit, indexes: Iterable[int]
) -> list[tuple[ShardEntry, int, list[int]]]:
    """Group rows that lie close in one shard, which then share their reads of its index."""
    groups: list[tuple[ShardEntry, int, list[int]]] = []
    for index in indexes:
        entry, row = split.locate(index)
        if groups and groups[-1][0] is entry and 0 < row - groups[-1][2][-1] <= _NEAR_ROWS:
            groups[-1][2].append(row)
        else:
            groups.append((entry, index - row, [row]))
    return groups


def _of_whole(document: Document, roles: Roles, start: int, limit: int) -> Excerpt:
    assert document.source is not None
    ids, mask, pair = document.ids, document.mask, document.pair
    roles = roles or ([] if pair else _roles_of_mask(mask))
    sections = sections_of(document.tokenizer, ids, mask, roles, pair, start, limit)
    trained = None if mask is None else int(np.count_nonzero(mask))
    place = document.split, document.index
    return Excerpt(*place, len(ids), trained, document.source, sections, label=document.label)


def sections_of(
    tokenizer: Tokenizer | None,
    ids: Ids,
    mask: Flags | None,
    roles: Roles,
    pair: Pair | None = None,
    start: int = 0,
    limit: int | None = None,
) -> list[Section]:
    names: Sequence[str | None] = Pair._fields if pair else [None]
    edges = offsets_of(list(map(len, pair or [ids]))).tolist()
    cutter = _Cutter(tokenizer, ids, mask, roles)
    return [
        cutter.section(name, low, high, start, len(ids) if limit is None else limit)
        for name, (low, high) in zip(names, pairwise(edges), strict=True)
    ]


@dataclass(frozen=True)
class _Cutter:
    tokenizer: Tokenizer | None
    ids: Ids
    mask: Flags | None
    roles: Roles
    skipped: int = 0
    """How many of the document's tokens come before `ids`."""

    def section(self, name: str | None, low: int, high: int, start: int, limit: int) -> Section:
        wanted = min(max(low, start), high)
        first = self._edge(wanted, -1, lambda place: low < place < high)
        last = self._edge(min(high, wanted + limit), 1, lambda place: place < high)
        roles = dict(self.roles if name in (None, "prompt") else ())
        role = next((roles[at] for at in reversed(roles) if at <= first), None)
        edges = [first, *(at for at in roles if first < at < last), last]
        turns = [
            Turn(roles.get(at, role), at, self._spans(at, end), at > low and at not in roles)
            for at, end in pairwise(edges)
            if at < end
        ]
        return Section(name, low, high, first, last, turns)

    def _edge(self, place: int, step: int, may_move: Callable[[int], bool]) -> int:
        """Return the nearest place in one direction at which a character begins."""
        spellings = self.tokenizer.token_bytes if self.tokenizer else []
        for moved in range(place, place + step * _SLACK_TOKENS, step):
            token = int(self.ids[moved - self.skipped]) if may_move(moved) else -1
            if not 0 <= token < len(spellings) or not b"\x80" <= spellings[token][:1] <= b"\xbf":
                return moved
        return place

    def _spans(self, start: int, stop: int) -> Spans:
        ids = self.ids[start - self.skipped : stop - self.skipped]
        mask = None if self.mask is None else self.mask[start:stop]
        if self.tokenizer:
            return spans_of_ids(self.tokenizer, ids, mask)
        texts = [f"{token} " for token in ids.tolist()]
        return Spans(texts, ids, np.arange(len(ids) + 1), {} if mask is None else {"trained": mask})


def _stored_roles(table: IndexTable | None, row: int) -> Roles:
    if table is None:
        return []
    found = table.read(row, row + 1, ("turn_starts", "turn_roles")).to_pydict()
    starts, roles = (found.get(name, [None])[0] or [] for name in ("turn_starts", "turn_roles"))
    return list(zip(starts, roles, strict=False))


def _roles_of_mask(mask: Flags | None) -> Roles:
    """Another tool's shards record no turns, and a mask tells only what is trained."""
    if mask is None or not len(mask):
        return []
    starts = [0, *(np.flatnonzero(mask[1:] != mask[:-1]) + 1).tolist()]
    return [(at, "trained" if mask[at] else "context") for at in starts]
