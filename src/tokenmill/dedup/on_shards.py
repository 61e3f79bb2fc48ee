"""Run a step over the corpus on documents that are already stored, ours or another tool's.

Their text is spelled from their tokens' bytes. In the keys, a document's `file` is a place in a
list of splits and its `line` is its index, so a report's "train:7" is what `show` takes. Its
`piece` is a hash that documents of equal tokens share.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from tokenmill.core.arrays import Flags, Ints
from tokenmill.core.columns import keep_rows, to_arrow, to_numpy
from tokenmill.dedup.corpus_step import CorpusStep, Decision, Keyable, PartKeys, Workplace
from tokenmill.formats.documents import Documents
from tokenmill.parallel.blocks import Block, write_blocks
from tokenmill.query.token_pass import Speller, Stretch, TokenBatch


def _keyable(speller: Speller, documents: Documents, preambles: Ints) -> Keyable:
    offsets = documents.offsets
    data, places = speller.spell(documents.ids)
    bounds = places[offsets]
    texts = [data[start:stop] for start, stop in pairwise(bounds.tolist())]
    return Keyable(texts, b"", [], (places[offsets[:-1] + preambles] - bounds[:-1]).tolist())


def _before_first_user(stretch: Stretch, batch: TokenBatch) -> Ints:
    if stretch.index is None or "turn_roles" not in stretch.index.columns or batch.skipped:
        return np.zeros(len(batch.documents), np.int64)
    turns = stretch.index_of(batch, ("turn_starts", "turn_roles")).to_pydict()
    chats = zip(turns["turn_starts"], turns["turn_roles"], strict=True)
    return np.array([at[roles.index("user")] if "user" in roles else 0 for at, roles in chats])


class ShardTask(NamedTuple):
    stretch: Stretch
    speller: int
    """A place in the list of spellers."""
    file: int
    split: int


def keys_of(
    step: CorpusStep,
    tasks: Sequence[ShardTask],
    spellers: Sequence[Speller],
    place: Workplace,
    wanted: Callable[[Documents], Flags] | None = None,
) -> list[Block]:
    """Return a block for each task that has keys. `wanted` picks the documents to key."""
    if not tasks:
        return []
    # A second call, for other splits, must not write over these.
    found = place.map(f"keys-{tasks[0].file}", partial(_keys, step, spellers, wanted), tasks)
    return list(chain.from_iterable(found))


def decide(
    step: CorpusStep, keys: Sequence[Block], place: Workplace
) -> tuple[Decision, Iterator[pa.Table]]:
    """Also yield the decided rows a part at a time, each with its `file`, `line` and `piece`."""
    decision = step.decide([PartKeys(block, part) for part, block in enumerate(keys)], place)

    def located() -> Iterator[pa.Table]:
        for table in (source.read() for source in decision.tables):
            parts = to_numpy(table["part"])
            for part in np.unique(parts).tolist():
                own, origins = keep_rows(table, parts == part), keys[part].read()
                rows = to_arrow(np.searchsorted(to_numpy(origins["row"]), to_numpy(own["row"])))
                for name in ("file", "line", "piece"):
                    own = own.append_column(name, origins[name].take(rows))
                yield own

    return decision, located()


def _keys(
    step: CorpusStep,
    spellers: Sequence[Speller],
    wanted: Callable[[Documents], Flags] | None,
    path: str,
    task: ShardTask,
) -> list[Block]:
    tables = []
    for batch in task.stretch.batches():
        speller, stored = spellers[task.speller], batch.documents
        places = np.flatnonzero(wanted(stored)) if wanted else np.arange(len(stored))
        if not len(places):
            continue
        preambles = _before_first_user(task.stretch, batch)[places]
        documents = _keyable(speller, stored.take(places) if wanted else stored, preambles)
        keys = step.keys(documents)
        has_rows = "row" in keys.column_names
        rows = to_numpy(keys["row"]) if has_rows else np.arange(len(keys))
        keys = keys.select([name for name in keys.column_names if name != "row"])
        keys = keys.append_column("line", to_arrow(places[rows] + batch.first))
        hashes = [xxhash.xxh32_intdigest(t.strip(), len(speller.data)) for t in documents.texts]
        keys = keys.append_column("piece", to_arrow(np.array(hashes, np.uint32)[rows]))
        # With a key for each document, a very long one is judged by its first portion.
        if has_rows or not batch.skipped:
            tables.append(keys)
    if not sum(map(len, tables)):
        return []
    table = pa.concat_tables(tables).combine_chunks()
    rows = np.unique(to_numpy(table["line"]), return_inverse=True)[1]
    table = table.append_column("row", to_arrow(rows.astype(np.uint32)))
    for name, value in (("file", task.file), ("split", task.split)):
        table = table.append_column(name, to_arrow(np.full(len(table), value, np.int32)))
    return write_blocks(path, [table])
