"""Read a file from its start as UTF-8, through its compression and encoding."""

import codecs
import zlib
from collections.abc import Callable, Iterator
from gzip import BadGzipFile
from typing import BinaryIO

from tokenmill.sources.chunks import Layout

BLOCK_BYTES = 256 << 10


class BrokenStream(Exception):
    """The bytes stop making sense here. Readers add the line that they had reached."""

    def __init__(self, problem: str, remedy: str) -> None:
        self.problem, self.remedy = problem, remedy


def _plain(raw: BinaryIO) -> Iterator[bytes]:
    while block := raw.read(BLOCK_BYTES):
        yield block


def _gzip(raw: BinaryIO) -> Iterator[bytes]:
    from isal import igzip, isal_zlib

    try:
        with igzip.open(raw) as stream:  # type: ignore[no-untyped-call]
            while block := stream.read1(BLOCK_BYTES):
                yield block
    except (EOFError, BadGzipFile, zlib.error, isal_zlib.error) as error:  # type: ignore[misc]
        raise _damaged("gzip", error) from error


def _zstd(raw: BinaryIO) -> Iterator[bytes]:
    import zstandard

    # The stream reader takes a file that is cut short for a whole one, so frames are followed
    # here. Small pieces bound what one step can expand to: 1 KiB gives at most 32 MiB.
    context = zstandard.ZstdDecompressor(max_window_size=1 << 31)
    frame = None
    try:
        while piece := raw.read(1 << 10):
            while piece:
                frame = frame or context.decompressobj()
                yield frame.decompress(piece)
                piece, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    except zstandard.ZstdError as error:
        raise _damaged("zstd", error) from error
    if frame is not None:
        raise _damaged("zstd", EOFError("it ends within a frame"))


def _damaged(compression: str, error: Exception) -> BrokenStream:
    return BrokenStream(
        f"the {compression} data is cut short or damaged ({error})",
        "Copy or download the file again.",
    )


_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
_DECOMPRESS: dict[str | None, Callable[[BinaryIO], Iterator[bytes]]] = {
    None: _plain,
    "gzip": _gzip,
    "zstd": _zstd,
}


def compression_of(head: bytes) -> str | None:
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def decompressed(raw: BinaryIO, compression: str | None) -> Iterator[bytes]:
    return _DECOMPRESS[compression](raw)


def utf8_blocks(raw: BinaryIO, layout: Layout) -> Iterator[bytes]:
    blocks = decompressed(raw, layout.compression)
    if layout.encoding is None:
        yield from blocks
        return
    decoder = codecs.getincrementaldecoder(layout.encoding)()
    try:
        for block in blocks:
            yield decoder.decode(block).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        raise BrokenStream(
            f"the text is not valid {layout.encoding}", "Name its real encoding with --encoding."
        ) from error
