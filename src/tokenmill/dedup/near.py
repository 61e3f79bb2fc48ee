"""`--near-dedup`: drop a document if an earlier one that is kept is similar enough.

Bands meet in a partition and give candidate pairs. Each group of neighbouring parts then asks
for the sketches of the earlier documents of its pairs, and measures them. Last, the driver goes
through the confirmed pairs in input order, with one bit for each document: a dropped document
drops no other, so there are no chains.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenmill.core import drops
from tokenmill.core.arrays import Flags, Ints, offsets_of
from tokenmill.core.columns import (
    from_lists,
    keep_rows,
    take_rows,
    to_arrow,
    to_lists,
    to_numpy,
    to_strings,
)
from tokenmill.core.kernels import kernel
from tokenmill.dedup import minhash
from tokenmill.dedup.candidates import write_pairs
from tokenmill.dedup.corpus_step import CorpusStep, Decision, Keyable, PartKeys, Workplace
from tokenmill.parallel import partition
from tokenmill.parallel.blocks import Block, TableSource, grouped, read_all, write_blocks
from tokenmill.recipe.settings import Settings
from tokenmill.storage import join

DEFAULT_SIMILARITY = 0.8
_ORIGIN = ("file", "line", "piece")
_SKETCHES_AT_ONCE = 1 << 14
# A pair is one integer: its later document within its group, then its earlier one in the corpus.
_DOCUMENT_BITS = 40
_DETAILS = [f"similarity {hundredths / 100:.2f}" for hundredths in range(101)]


class _Numbered(NamedTuple):
    """A part's keys, with each `document` numbered through the whole corpus."""

    keys: PartKeys
    first: int

    @property
    def size(self) -> int:
        return self.keys.size

    def read(self) -> pa.Table:
        table = self.keys.read()
        numbers = to_numpy(table["row"]).astype(np.int64) + self.first
        return table.append_column("document", to_arrow(numbers))


class _Bands(NamedTuple):
    part: _Numbered
    size: int

    def read(self) -> pa.Table:
        table = self.part.read()
        keys, offsets = from_lists(table["bands"])
        documents = np.repeat(to_numpy(table["document"]), np.diff(offsets))
        return pa.table({"key": to_arrow(keys), "document": to_arrow(documents)})


class _GroupTask(NamedTuple):
    path: str
    parts: Sequence[_Numbered]
    received: Sequence[TableSource]
    pairs: Sequence[Block] = ()


class NearDuplicates(CorpusStep):
    name = "near_dedup"
    reason = drops.NEAR_DUPLICATE
    shown_bytes = 2000

    def __init__(self, similarity: float | None, apart: Sequence[str] = ()) -> None:
        """Documents that agree in all the columns `apart` are never taken for copies."""
        self._similarity, self._apart = similarity or DEFAULT_SIMILARITY, tuple(apart)
        self._rows = minhash.band_rows(self._similarity)

    def load(self) -> None:
        self.keys(Keyable([b"Compile once, and not in every worker."], b"", []))
        sketch = minhash.Sketches(np.frombuffer(bytes(4), np.uint32), np.arange(2))
        minhash.similarities(sketch, np.arange(1), sketch, np.arange(1))

    def keys(self, documents: Keyable) -> pa.Table:
        texts = documents.texts
        if any(documents.preambles):  # Chats that share a long system prompt are not copies.
            texts = [text[skip:] for text, skip in zip(texts, documents.preambles, strict=True)]
        bands, sketches = minhash.summarize(texts, self._rows)
        offsets = np.arange(len(bands) + 1) * bands.shape[1]
        return pa.table({"bands": to_lists(bands.ravel(), offsets), "sketch": to_lists(*sketches)})

    def decide(self, keys: Sequence[PartKeys], place: Workplace) -> Decision:
        firsts = offsets_of([each.rows for each in keys]).tolist()
        parts = list(map(_Numbered, keys, firsts))
        if not (candidates := self._candidates(parts, place)):
            return Decision()
        groups = list(grouped(parts, partition.BUCKET_BYTES))
        starts = np.array([group[0].first for group in groups] + firsts[-1:])

        def for_groups(blocks: Sequence[Block], column: str) -> Iterator[_GroupTask]:
            folder = join(place.folder, column)
            buckets = partition.by_range(place.executor, blocks, column, starts, folder)
            paths = (join(folder, f"group-{number}") for number in range(len(groups)))
            return map(_GroupTask, paths, groups, buckets)

        place.reporter.stage("Confirming near duplicates", len(groups), "steps")
        asked = list(place.executor.map(_ask, for_groups(candidates, "later")))
        requests = [block for blocks in asked for block in blocks[1:]]
        sent = list(chain.from_iterable(place.executor.map(_send, for_groups(requests, "wanted"))))
        tasks = (
            task._replace(pairs=blocks[:1])
            for task, blocks in zip(for_groups(sent, "asker"), asked, strict=True)
        )
        dropped, found = np.zeros(firsts[-1] // 8 + 1, np.uint8), []
        for blocks in place.executor.map(partial(_confirm, self._similarity, self._apart), tasks):
            tables = (_decided(block.read(), dropped) for block in blocks)
            found += write_blocks(f"{blocks[0].path}-decided", tables) if blocks else []
            place.reporter.advance(1)
        return Decision(found)

    def _candidates(self, parts: Sequence[_Numbered], place: Workplace) -> list[Block]:
        row_bytes = 16 * (minhash.HASHES // self._rows)
        bands = [_Bands(part, part.keys.rows * row_bytes) for part in parts]
        found = place.map_buckets("Finding near duplicates", write_pairs, bands, "key")
        return list(chain.from_iterable(found))


def step(settings: Settings, spool: str) -> CorpusStep:
    # With --train-on each, the documents of one conversation are meant to overlap.
    apart = () if settings.input.kind == "text" else ("file", "line")
    return NearDuplicates(settings.dedup.similarity, apart)


def _distinct(values: Ints) -> Ints:
    values = np.sort(values)
    return np.compress(np.diff(values, prepend=-1) != 0, values)


def _ask(task: _GroupTask) -> list[Block]:
    """Return a group's distinct pairs, and then the documents whose sketches it wants."""
    first, pairs = task.parts[0].first, np.zeros(0, np.int64)
    for group in grouped(task.received, partition.BUCKET_BYTES):
        table = read_all(group)
        new = to_numpy(table["later"]) - first << _DOCUMENT_BITS | to_numpy(table["earlier"])
        pairs = _distinct(np.append(pairs, new))
    wanted = _distinct(pairs & (1 << _DOCUMENT_BITS) - 1)
    request = {"wanted": to_arrow(wanted), "asker": to_arrow(np.full(len(wanted), first))}
    tables = [pa.table({"pair": to_arrow(pairs)}), pa.table(request)]
    return write_blocks(task.path, tables) if len(pairs) else []


def _send(task: _GroupTask) -> list[Block]:
    if not task.received:
        return []
    own = read_all(task.parts).select(["document", "sketch", "split", *_ORIGIN]).combine_chunks()
    requests = (each.read() for each in task.received)
    slices = (batch for table in requests for batch in table.to_batches(_SKETCHES_AT_ONCE))
    replies = (
        take_rows(own, _rows_of(own, to_numpy(asked["wanted"]))).append_column(
            "asker", asked["asker"]
        )
        for asked in slices
    )
    return write_blocks(task.path, replies)


def _rows_of(table: pa.Table, documents: Ints) -> Ints:
    return np.searchsorted(to_numpy(table["document"]), documents)


def _confirm(similarity: float, apart: Sequence[str], task: _GroupTask) -> list[Block]:
    """Return the pairs that are similar enough, in the order of both their documents."""
    if not task.pairs:
        return []
    own = read_all(task.parts).drop_columns("bands").combine_chunks()
    laters, earliers = np.divmod(to_numpy(task.pairs[0].read()["pair"]), 1 << _DOCUMENT_BITS)
    laters, confirmed = laters + task.parts[0].first, []
    # Sketches arrive in the order of their documents, since owners answer in that order.
    for group in grouped(task.received, partition.BUCKET_BYTES):
        sent = read_all(group).combine_chunks()
        arrived = to_numpy(sent["document"])
        here = (earliers >= arrived[0]) & (earliers <= arrived[-1])
        ours, theirs = _rows_of(own, laters[here]), _rows_of(sent, earliers[here])
        left, right = (minhash.Sketches(*from_lists(table["sketch"])) for table in (own, sent))
        measured = minhash.similarities(left, ours, right, theirs)
        is_copy = measured >= similarity
        if apart:
            differs = [to_numpy(own[n])[ours] != to_numpy(sent[n])[theirs] for n in apart]
            is_copy &= np.any(differs, axis=0)
        ours, theirs = to_arrow(ours[is_copy]), to_arrow(theirs[is_copy])
        columns = {name: own[name].take(ours) for name in ("document", "part", "row")}
        columns |= {f"survivor_{n}": sent[n].take(theirs) for n in ("document", *_ORIGIN)}
        confirmed.append(pa.table(columns | {"similarity": to_arrow(measured[is_copy].round(3))}))
    table = pa.concat_tables(confirmed)
    table = take_rows(table, np.argsort(to_numpy(table["document"]), kind="stable"))
    return write_blocks(task.path, [table] if len(table) else [])


def _decided(pairs: pa.Table, dropped: NDArray[np.uint8]) -> pa.Table:
    documents = to_numpy(pairs["document"]), to_numpy(pairs["survivor_document"])
    table = keep_rows(pairs, _drop_in_order(*documents, dropped))
    hundredths = (100 * to_numpy(table["similarity"])).round().astype(np.int64)
    table = table.append_column("detail", to_strings(_DETAILS).take(to_arrow(hundredths)))
    return table.drop_columns(["document", "survivor_document"])


@kernel
def _drop_in_order(laters: Ints, earliers: Ints, dropped: NDArray[np.uint8]) -> Flags:
    """Flag each document's first pair with one that is kept, and set the document's bit."""
    chosen = np.zeros(len(laters), np.bool_)
    for pair in range(len(laters)):
        later, earlier = laters[pair], earliers[pair]
        if not (dropped[later >> 3] >> (later & 7) | dropped[earlier >> 3] >> (earlier & 7)) & 1:
            chosen[pair] = True
            dropped[later >> 3] |= 1 << (later & 7)
    return chosen
