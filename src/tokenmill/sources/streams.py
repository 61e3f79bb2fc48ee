"""Read a file from its start as UTF-8, through its compression and encoding."""

from collections.abc import Iterator
from contextlib import suppress

from tokenmill.core.decoding import decode_blocks
from tokenmill.sources.chunks import Layout
from tokenmill.sources.input_file import InputFile
from tokenmill.storage.compression import BLOCK_BYTES, DECOMPRESS, BrokenStream, compression_of


def stored_layout(file: InputFile) -> Layout:
    """Return the layout that undoes a file's compression, and leaves its bytes as they are."""
    return Layout("text", compression_of(file.read(0, 16)))


def utf8_blocks(file: InputFile, layout: Layout) -> Iterator[tuple[bytes, int]]:
    """Yield the text a block at a time, each with how much of the stored file has been read."""
    with file.open() as raw:
        blocks = DECOMPRESS[layout.compression](raw)
        if layout.encoding:
            blocks = _recoded(blocks, layout.encoding)
        if layout.cr_line_ends:
            blocks = _with_lf(blocks)
        for block in blocks:
            for start in range(0, len(block), BLOCK_BYTES):
                yield block[start : start + BLOCK_BYTES], raw.tell()


def head_of(file: InputFile, layout: Layout, size: int) -> bytes:
    """Return the first bytes of the text, fewer only where it ends or breaks."""
    head = bytearray()
    # The reader will meet the same damage, and can say on which line.
    with suppress(BrokenStream):
        for block, _ in utf8_blocks(file, layout):
            head += block
            if len(head) >= size:
                break
    return bytes(head[:size])


def _recoded(blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        yield from map(str.encode, decode_blocks(blocks, encoding))
    except UnicodeError as error:
        raise BrokenStream(
            f"the text is not valid {encoding}", "Name its real encoding with --encoding."
        ) from error


def _with_lf(blocks: Iterator[bytes]) -> Iterator[bytes]:
    after_cr = False
    for block in filter(None, blocks):
        rest = block.removeprefix(b"\n") if after_cr else block
        after_cr = block.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
