"""XXH3-128 checksums, as `xxh128sum` prints them. They find accidents, not forgeries."""

import io
from typing import Any, BinaryIO

import xxhash

from tokenmill.storage import store_of

BLOCK_BYTES = 8 << 20


class ChecksumWriter(io.RawIOBase):
    """Passes writes on to a file, and keeps their size and checksum."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._hash = xxhash.xxh3_128()
        self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._hash.update(data)
        written = self._file.write(data)
        self.size += written
        return written

    def tell(self) -> int:
        return self.size

    @property
    def checksum(self) -> str:
        return self._hash.hexdigest()


def checksum_of(path: str) -> str:
    digest = xxhash.xxh3_128()
    with store_of(path).open(path) as file:
        while block := file.read(BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()
