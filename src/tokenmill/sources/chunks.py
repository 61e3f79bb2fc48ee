"""A chunk is a stretch of a file that one worker can read without the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from tokenmill.core.errors import DataError
from tokenmill.recipe.groups import InputOptions
from tokenmill.sources.input_file import InputFile
from tokenmill.sources.records import Records

# Records are parsed, encoded and stored about this much at a time.
BATCH_BYTES = 1 << 20
# Very short records cost memory by their number, not their bytes.
BATCH_RECORDS = 16_384
CHUNK_RECORDS = 8 * BATCH_RECORDS
# Likewise a parsed record costs up to 64 bytes for each value, however short it is in the file.
VALUE_BYTES = 64
MAX_VALUES = InputOptions().max_record_bytes // VALUE_BYTES


@dataclass(frozen=True, slots=True)
class Layout:
    """How a file was saved, as its first bytes tell."""

    type: str
    compression: str | None = None
    encoding: str | None = None
    """None for UTF-8."""
    cr_line_ends: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether the stored bytes are the text itself, so that a reader can start anywhere."""
        return not (self.compression or self.encoding or self.cr_line_ends)


@dataclass(frozen=True, slots=True)
class Chunk:
    file: InputFile
    layout: Layout
    start: int
    stop: int
    """The chunks' ranges tile the file as stored. They measure progress, and what each hashes."""
    data: bytes | None = None
    """The content, if the file could not be cut and a feeder had to read it."""
    place: Any = None
    """Whatever else the reader needs, such as row groups; its `repr` must identify it."""
    number: int = 0
    is_last: bool = False
    in_bulk: bool = False
    """Whether it is part of a large run that needs its texts only as bytes."""

    @property
    def batch_bytes(self) -> int:
        """Each batch costs a few milliseconds, but steps and chats need many times its memory."""
        return 4 * BATCH_BYTES if self.in_bulk else BATCH_BYTES

    @property
    def is_whole_file(self) -> bool:
        return self.number == 0 and self.is_last


class FileReader(NamedTuple):
    cut: Callable[[InputFile, Layout, InputOptions, int], Iterator[Chunk]]
    """Divide a file into chunks of about so many bytes, in a way that depends on nothing else."""
    read: Callable[[Chunk, InputOptions], Iterator[Records]]


def numbered(file: InputFile, layout: Layout, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Number a file's chunks, and stretch the last to the file's end. There is always one."""
    stream = iter(chunks)
    previous = next(stream, Chunk(file, layout, 0, 0, data=b""))
    for number, chunk in enumerate(stream, 1):
        yield previous
        previous = replace(chunk, number=number)
    yield replace(previous, stop=file.size, is_last=True)


def batch_ranges(sizes: Sequence[int]) -> Iterator[slice]:
    """Divide records of these sizes into batches."""
    ends = np.cumsum(np.maximum(sizes, BATCH_BYTES // BATCH_RECORDS))
    starts = np.unique(ends // BATCH_BYTES, return_index=True)[1].tolist()
    return starmap(slice, pairwise([*starts, len(sizes)]))


def most_values(options: InputOptions) -> int:
    return max(MAX_VALUES, options.max_record_bytes // VALUE_BYTES)


def count_unquoted(data: bytes | memoryview, marks: bytes) -> int:
    """Count the bytes that are among `marks`, outside double quotes."""
    count = in_quotes = 0
    for start in range(0, len(data), BATCH_BYTES):
        stretches = bytes(data[start : start + BATCH_BYTES]).split(b'"')
        count += sum(map(b"".join(stretches[in_quotes::2]).count, marks))
        in_quotes ^= (len(stretches) - 1) % 2
    return count


def too_large(file: InputFile, line: int, options: InputOptions, hint: str = "") -> DataError:
    return DataError(
        f"{file.name}:{line}: the record is larger than {options.max_record_bytes:,} bytes.",
        f"{hint or 'Check that this is the right kind of file'}, or raise --max-record-bytes.",
    )
