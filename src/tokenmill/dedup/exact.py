"""`--dedup`: of documents with equal 128-bit content keys, the first in input order survives."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import xxhash

from tokenmill.core import drops
from tokenmill.core.columns import to_arrow, to_numpy
from tokenmill.core.reporting import Remark
from tokenmill.dedup.corpus_step import CorpusStep, Decision, Keyable, PartKeys, Workplace
from tokenmill.dedup.equal_keys import copies_in
from tokenmill.parallel import partition
from tokenmill.parallel.blocks import Block, TableSource, write_blocks
from tokenmill.recipe.groups import SPLITS
from tokenmill.recipe.settings import Settings


class ExactDuplicates(CorpusStep):
    name = "dedup"
    reason = drops.DUPLICATE

    def keys(self, documents: Keyable) -> pa.Table:
        return _halves(documents.content_keys)

    def decide(self, keys: Sequence[PartKeys], place: Workplace) -> Decision:
        found = place.map_buckets("Finding duplicates", _duplicates, keys, "low")
        return Decision([block for blocks in found for block in blocks])


def step(settings: Settings, spool: str) -> CorpusStep:
    return ExactDuplicates()


class SharedWithHeldOut(CorpusStep):
    """Drops nothing. It warns of ready-made splits that share a text, or a prompt, with train."""

    name = "held_out"

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def keys(self, documents: Keyable) -> pa.Table:
        return _halves(b"".join(map(xxhash.xxh3_128_digest, documents.split_keys)))

    def decide(self, keys: Sequence[PartKeys], place: Workplace) -> Decision:
        place.reporter.stage("Comparing the splits", 1, "steps")
        buckets = partition.by_key(place.executor, keys, "low", place.folder)
        count = sum(place.executor.map(_count_shared, buckets))
        what, advice = (
            ("the text", "--dedup keeps only the held-out copy")
            if self._kind == "text"
            else ("the prompt", "Take them out of one input, or let --val make the split")
        )
        warning = f"Training documents with {what} of a val or test document: {count:,}. {advice}."
        return Decision(remarks=[Remark(warning, is_warning=True)] if count else [])


def _halves(digests: bytes) -> pa.Table:
    high, low = np.frombuffer(digests, "<u8").reshape(-1, 2).T
    return pa.table({"high": to_arrow(high), "low": to_arrow(low)})


def _duplicates(path: str, bucket: Sequence[TableSource]) -> list[Block]:
    tables = (
        pa.table(
            {name: to_arrow(to_numpy(table[name])[copies]) for name in ("part", "row")}
            | {
                f"survivor_{name}": to_arrow(to_numpy(table[name])[originals])
                for name in ("file", "line", "piece")
            }
        )
        for table, copies, originals in copies_in(bucket)
        if len(copies)
    )
    return write_blocks(path, tables)


def _count_shared(bucket: Sequence[TableSource]) -> int:
    count = 0
    for table, copies, originals in copies_in(bucket):
        is_train = to_numpy(table["split"]) == SPLITS.index("train")
        count += int(np.count_nonzero(is_train[copies] & ~is_train[originals]))
    return count
