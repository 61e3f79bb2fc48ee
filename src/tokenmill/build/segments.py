"""A split in progress is a list of segments: runs of documents that lie in scratch files."""

from collections.abc import Iterator
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tokenmill.core.arrays import Flags, Ints, gather, offsets_of
from tokenmill.core.columns import (
    from_lists,
    keep_rows,
    list_lengths,
    to_arrow,
    to_lists,
    to_numpy,
    values_in,
)
from tokenmill.formats.documents import Documents
from tokenmill.parallel.blocks import (
    Block,
    BlockWriter,
    with_file_lines,
    without_rows,
    write_within,
)
from tokenmill.storage import store_of


class Segment(msgspec.Struct, frozen=True, gc=False):
    block: Block
    documents: int
    tokens: int
    sizes: Block
    """The tokens of each row of the block, kept apart so that planning reads no ids."""
    line_base: int = 0
    removed: tuple[Block, ...] = ()
    """The `row` of each document to leave out."""
    skipped: int = 0
    """How many of the block's kept documents come before this segment."""
    drafted: Block | None = None
    """The ids that lie in a shard's draft. The block has only the others."""

    @classmethod
    def write(cls, writer: BlockWriter, table: pa.Table) -> Self:
        if "row_tokens" in table.column_names:
            # A packed row counts wholly on its first document, so no cut falls within it.
            lengths = to_numpy(table["row_tokens"])
        else:
            lengths = list_lengths(table["ids"])
        return cls._write(writer, table, lengths)

    @classmethod
    def _write(cls, writer: BlockWriter, table: pa.Table, lengths: Ints) -> Self:
        sizes = {"tokens": to_arrow(lengths.astype(np.int32))}
        if "row" in table.column_names:
            sizes["row"] = table["row"]
        return cls(writer.add(table), len(table), int(lengths.sum()), writer.add(pa.table(sizes)))

    @classmethod
    def write_to_draft(
        cls,
        writer: BlockWriter,
        table: pa.Table,
        rows: Flags,
        drafted: Flags,
        place: tuple[str, int],
    ) -> Self:
        """Write some rows, with the ids of the `drafted` among them from a token of a draft on."""
        ids, (path, start) = table["ids"], place
        lengths = list_lengths(ids)
        away, here = (lengths * drafted)[rows], (lengths * ~drafted)[rows]
        others = np.concatenate(list(values_in(ids, rows & ~drafted)))
        pieces = (values.data for values in values_in(ids, rows & drafted))
        block = write_within(path, start * others.itemsize, int(np.count_nonzero(away)), pieces)
        table = keep_rows(table.drop_columns("ids"), rows).combine_chunks()
        table = table.append_column("ids", to_lists(others, offsets_of(here)))
        table = table.append_column("draft_start", to_arrow(offsets_of(away)[:-1]))
        table = table.append_column("draft_tokens", to_arrow(away))
        return replace(cls._write(writer, table, lengths[rows]), drafted=block)

    @property
    def size(self) -> int:
        return self.block.size + (self.drafted.size if self.drafted else 0)

    def read(self) -> pa.Table:
        table = with_file_lines(self._own_rows(self.block), self.line_base)
        return _with_ids_from(self.drafted, table) if self.drafted else table

    def lengths(self) -> Ints:
        return to_numpy(self._own_rows(self.sizes)["tokens"])

    def between(self, start: int, stop: int, tokens: int) -> Self:
        return replace(self, documents=stop - start, tokens=tokens, skipped=self.skipped + start)

    def batches(self) -> Iterator[Documents]:
        # Batch by batch, so that tokens go from the scratch file to the shard without a copy.
        for batch in filter(len, self.read().to_batches()):
            yield Documents.from_table(pa.Table.from_batches([batch]))

    def kept_rows(self, block: Block) -> pa.Table:
        return without_rows(block.read(), self.removed)

    def _own_rows(self, block: Block) -> pa.Table:
        table = self.kept_rows(block)
        table = table.select([name for name in table.column_names if name != "row"])
        return table.slice(self.skipped, self.documents)


def _with_ids_from(drafted: Block, table: pa.Table) -> pa.Table:
    here, offsets = from_lists(table["ids"])
    ids, lengths = np.frombuffer(drafted.read_bytes(), here.dtype), to_numpy(table["draft_tokens"])
    if len(here) or lengths.sum() < len(ids):  # The run has kept others than were foreseen.
        starts = np.where(lengths, to_numpy(table["draft_start"]), len(ids) + offsets[:-1])
        lengths = lengths + np.diff(offsets)
        ids = gather(np.concatenate([ids, here]), starts, lengths)
    table = table.drop_columns(["ids", "draft_start", "draft_tokens"])
    return table.append_column("ids", to_lists(ids, offsets_of(lengths)))


def write_segment(path: str, table: pa.Table) -> Segment:
    with store_of(path).create(path) as file:
        return Segment.write(BlockWriter(path, file), table)
