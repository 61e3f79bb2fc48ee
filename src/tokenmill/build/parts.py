"""A part is the documents of a chunk, or of a few small files: the unit that a run resumes at.

It is one file, so that it appears whole on any store: blocks, then this summary as JSON, then
the summary's length. Only its ids may lie elsewhere, in drafts of shards. Its lines count from the
start of its chunk, since a worker cannot know how many came before; the driver fills in
`line_base`.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import msgspec
import xxhash

from tokenmill.build.segments import Segment
from tokenmill.core.errors import DataError
from tokenmill.core.reporting import Remark
from tokenmill.parallel.blocks import Block
from tokenmill.storage import store_of

_TRAILER = struct.Struct("<QQ")


class Problem(msgspec.Struct, frozen=True, order=True):
    """A record that stops the run, unless `--on-error skip` is given."""

    file: int
    line: int
    problem: str
    remedy: str


class EngineUse(msgspec.Struct, frozen=True):
    name: str
    probe: str
    checked_bytes: int
    passed_over: Sequence[str] = ()


class Part(msgspec.Struct, kw_only=True, gc=False):
    key: str = ""
    """Identifies the input, the settings and the code that it was made from."""
    source: int = 0
    continues_file: bool = False
    lines: int = 0
    input_bytes: int = 0
    digests: dict[int, str] = {}
    """Its share of the digest of each input, by number."""
    documents: dict[str, Segment] = {}
    """By split: the documents, with their `row` in the part."""
    ledger: Block | None = None
    """What is needed of each row to account for dropping it later."""
    keys: dict[str, Block] = {}
    """By the name of a step over the corpus."""
    removed: tuple[Block, ...] = ()
    """The rows that such steps have dropped."""
    edits: Block | None = None
    dropped: tuple[Block, ...] = ()
    dropped_counts: dict[str, int] = {}
    counts: dict[str, int] = {}
    funnel: dict[str, tuple[int, int]] = {}
    """The documents and bytes that were left after each step."""
    remarks: list[tuple[Remark, int]] = []
    survey: dict[str, int] = {}
    """The fields of its records, each with an estimate of its prose."""
    field_types: bytes = b""
    first_problem: Problem | None = None
    engine: EngineUse | None = None
    line_base: int = 0
    reused: bool = False

    def blocks(self) -> Iterable[Block]:
        stored = [block for each in self.documents.values() for block in (each.block, each.sizes)]
        return filter(None, [*stored, self.ledger, *self.keys.values(), *self.dropped])

    def drafted(self) -> Iterable[Block]:
        return filter(None, (each.drafted for each in self.documents.values()))


def write_summary(file: BinaryIO, part: Part) -> None:
    summary = msgspec.json.encode(part)
    file.write(summary + _TRAILER.pack(len(summary), xxhash.xxh3_64_intdigest(summary)))


def read_part(path: str, key: str) -> Part | None:
    """Return the part at a path if it is whole and was made from the same input."""
    store = store_of(path)
    stat = store.stat(path)
    if stat is None or stat.size < _TRAILER.size:
        return None
    end = stat.size - _TRAILER.size
    size, checksum = _TRAILER.unpack(store.read(path, end))
    summary = store.read(path, end - size, size) if size <= end else b""
    if xxhash.xxh3_64_intdigest(summary) != checksum:
        return None
    try:
        part = msgspec.json.decode(summary, type=Part)
        # A block's path differs if the folder has been moved.
        if part.key != key or any(block.path != path for block in part.blocks()):
            return None
        for block in (*part.blocks(), *part.drafted()):
            block.read_bytes()
    except (msgspec.DecodeError, DataError):
        return None
    return msgspec.structs.replace(part, reused=True)
