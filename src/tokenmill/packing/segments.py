"""A split in progress is a list of segments: runs of documents that lie in scratch files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Ints, offsets_of
from tokenmill.columns import from_lists, keep_rows, to_numpy
from tokenmill.packing.parts import with_file_lines
from tokenmill.parallel.blocks import Block


@dataclass(frozen=True, slots=True)
class Segment:
    block: Block
    documents: int
    tokens: int
    line_base: int = 0
    removed: Block | None = None
    """The `row` of each duplicate to leave out."""
    skipped: int = 0
    """How many of the block's kept documents come before this segment."""

    @classmethod
    def of(cls, block: Block, table: pa.Table) -> "Segment":
        """Describe a block that was just written from a table."""
        return cls(block, len(table), len(from_lists(table["ids"])[0]))

    @property
    def size(self) -> int:
        return self.block.size

    def read(self) -> pa.Table:
        table = self.block.read()
        if self.removed is not None:
            is_removed = np.isin(to_numpy(table["row"]), to_numpy(self.removed.read()["row"]))
            table = keep_rows(table, ~is_removed)
        table = table.select([name for name in table.column_names if name != "row"])
        return with_file_lines(table.slice(self.skipped, self.documents), self.line_base)

    def sizes(self) -> Ints:
        """Return each document's tokens; a packed row counts wholly on its first document."""
        table = self.read()
        if "row_tokens" in table.column_names:
            return to_numpy(table["row_tokens"])
        return np.diff(from_lists(table["ids"])[1])


def cut_at(segments: Sequence[Segment], max_tokens: int) -> Iterator[list[Segment]]:
    """Group documents, in order, as many as fit in `max_tokens` and at least one.

    Only a segment in which a cut falls is read.
    """
    group: list[Segment] = []
    room = max_tokens
    for segment in segments:
        if segment.tokens <= room:
            group.append(segment)
            room -= segment.tokens
            continue
        offsets = offsets_of(segment.sizes())
        start = 0
        while start < segment.documents:
            limit = (
                offsets[start] + room if group else max(offsets[start] + room, offsets[start + 1])
            )
            stop = int(np.searchsorted(offsets, limit, "right")) - 1
            if stop > start:
                tokens = int(offsets[stop] - offsets[start])
                skipped = segment.skipped + start
                group.append(
                    replace(segment, documents=stop - start, tokens=tokens, skipped=skipped)
                )
                room, start = room - tokens, stop
            if start < segment.documents:
                yield group
                group, room = [], max_tokens
    if group:
        yield group
