"""A draft is a shard's file of tokens that workers began to fill before the shard was planned."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple, cast

from tokenmill.parallel.blocks import Block
from tokenmill.storage.disk import start_write_back


class Draft(NamedTuple):
    path: str
    blocks: Sequence[Block]
    """What it holds already. Between them there may be gaps."""

    @contextmanager
    def finished_as(self, path: str) -> Iterator[BinaryIO]:
        """Yield a file to write from its start, as if it were new, and then give it a name."""
        with open(self.path, "r+b") as file:
            yield cast(BinaryIO, _GapFiller(file, self.blocks))
            file.truncate()
            os.fsync(file.fileno())
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            # Until the dataset is published, a run that resumes needs the draft too.
            os.link(self.path, path)
        except OSError:  # Not every file system has links.
            os.replace(self.path, path)


class _GapFiller(io.RawIOBase):
    """Passes over a write if a block with that checksum lies in that place."""

    def __init__(self, file: BinaryIO, blocks: Sequence[Block]) -> None:
        self._file, self._blocks = file, {block.start: block for block in blocks}

    def write(self, data: Any) -> int:
        start = self._file.tell()
        if (block := self._blocks.get(start)) and block.holds(data):
            self._file.seek(start + block.size)
            return block.size
        written = self._file.write(data)
        start_write_back(self._file.fileno(), start, written)
        return written
