"""Cut files whose records are lines. Only LF ends a line."""

import io
from collections.abc import Callable, Iterator
from itertools import islice

from tokenmill.core.decoding import UTF8_MARK, without_marks
from tokenmill.recipe.groups import InputOptions
from tokenmill.sources.chunks import (
    BATCH_BYTES,
    BATCH_RECORDS,
    CHUNK_RECORDS,
    Chunk,
    Layout,
    too_large,
)
from tokenmill.sources.input_file import InputFile
from tokenmill.sources.streams import utf8_blocks
from tokenmill.storage.compression import BrokenStream

PROBES = 8
PROBE_BYTES = 8 << 10


def cut_lines(file: InputFile, layout: Layout, options: InputOptions, size: int) -> Iterator[Chunk]:
    if not layout.is_plain:
        yield from _feed(file, layout, options, size)
        return
    count = -(-file.size // _within_record_limit(file, size))
    for number in range(count):
        yield Chunk(file, layout, file.size * number // count, file.size * (number + 1) // count)


def _within_record_limit(file: InputFile, size: int) -> int:
    """Shrink a chunk's size to suit the shortest lines found in a few places of the file."""
    if min(size, file.size) <= 2 * CHUNK_RECORDS:
        return size
    starts = range(0, file.size, max(size // 2, file.size // PROBES))
    probes = (file.read(start, PROBE_BYTES) for start in starts)
    lines = max(probe.count(b"\n") for probe in probes)
    return min(size, CHUNK_RECORDS * PROBE_BYTES // max(1, lines))


def cut_groups(
    file: InputFile,
    layout: Layout,
    options: InputOptions,
    size: int,
    whole_records: Callable[[bytearray], int],
    *,
    skip_lines: int = 0,
    hint: str = "",
) -> Iterator[Chunk]:
    """Cut a file whose records are groups of lines. A chunk's place is its count of earlier lines.

    `whole_records` gives the length of the records that are sure to be complete in some whole
    lines. Memory is bounded here; the exact size of a record is for the reader to check.
    """
    pending = bytearray()
    before = start = tried = 0
    limit = options.max_record_bytes + len(UTF8_MARK + b"\r\n")
    for chunk in _feed(file, layout, options, size):
        pending += chunk.data or b""
        # Waiting until there is twice as much keeps the search linear in a long record.
        if len(pending) < min(2 * tried, limit) or (
            before < skip_lines and pending.count(b"\n") < skip_lines
        ):
            continue
        # A title need not be well formed, so the search begins below it.
        title = b"" if before else b"".join(islice(io.BytesIO(pending), skip_lines))
        del pending[: len(title)]
        whole = whole_records(pending)
        if data := title + memoryview(pending)[:whole]:
            del pending[:whole]
            yield Chunk(file, layout, start, chunk.stop, data, before)
            before, start = before + data.count(b"\n"), chunk.stop
        if (tried := len(pending)) > limit:
            raise too_large(file, before + 1, options, hint)
    if pending:
        yield Chunk(file, layout, start, file.size, bytes(pending), before)


def line_blocks(chunk: Chunk, options: InputOptions) -> Iterator[bytes]:
    """Yield a chunk's whole lines as they are stored, about a batch at a time."""
    return (
        _blocks_in_range(chunk, options)
        if chunk.data is None
        else _slices(chunk.data, chunk.batch_bytes)
    )


def line_batches(chunk: Chunk, options: InputOptions) -> Iterator[tuple[int, list[bytes]]]:
    """Yield a chunk's lines, with how many came before them."""
    before = 0
    for block in line_blocks(chunk, options):
        lines = without_marks(block).removesuffix(b"\n").split(b"\n")
        for start in range(0, len(lines), BATCH_RECORDS):
            yield before + start, lines[start : start + BATCH_RECORDS]
        before += len(lines)


def _slices(data: bytes, size: int) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        stop = data.find(b"\n", start + size) + 1 or len(data)
        yield data[start:stop]
        start = stop


def _blocks_in_range(chunk: Chunk, options: InputOptions) -> Iterator[bytes]:
    """Yield the whole lines that begin within the chunk's range."""
    limit = options.max_record_bytes
    with chunk.file.open() as stream:
        if chunk.start:
            stream.seek(chunk.start - 1)
            stream.readline(chunk.stop - chunk.start + 1)
        while (start := stream.tell()) < chunk.stop:
            block = stream.read(min(chunk.batch_bytes, limit, chunk.stop - start))
            if not block:
                return
            if not block.endswith(b"\n"):
                begun = len(block) - block.rfind(b"\n") - 1
                rest = stream.readline(limit - begun + 1)
                if begun + len(rest) - rest.endswith(b"\n") > limit:
                    raise too_large(chunk.file, _line_at(chunk.file, start + len(block)), options)
                block, rest = block + rest, b""
            yield block


def _line_at(file: InputFile, position: int) -> int:
    line = 1
    with file.open() as stream:
        while block := stream.read(min(BATCH_BYTES, position - stream.tell())):
            line += block.count(b"\n")
    return line


def _feed(file: InputFile, layout: Layout, options: InputOptions, size: int) -> Iterator[Chunk]:
    """Read a file that cannot be entered in the middle, and hand it out in whole lines."""
    pending = bytearray()
    whole = lines = lines_out = start = 0
    limit = options.max_record_bytes
    step = min(size, limit)
    try:
        for block, position in utf8_blocks(file, layout):
            for stretch in (block[at : at + step] for at in range(0, len(block), step)):
                first_end = stretch.find(b"\n")
                if len(pending) - whole + (first_end if first_end >= 0 else len(stretch)) > limit:
                    raise too_large(file, lines_out + lines + 1, options)
                if first_end >= 0:
                    whole = len(pending) + stretch.rfind(b"\n") + 1
                pending += stretch
                lines += stretch.count(b"\n")
                if whole >= size or lines >= CHUNK_RECORDS:
                    data = bytes(memoryview(pending)[:whole])
                    del pending[:whole]
                    yield Chunk(file, layout, start, position, data)
                    whole, lines, lines_out, start = 0, 0, lines_out + lines, position
    except BrokenStream as error:
        raise error.after(file.name, lines_out + lines) from error
    if pending:
        yield Chunk(file, layout, start, file.size, bytes(pending))
