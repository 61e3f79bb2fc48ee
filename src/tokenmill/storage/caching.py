"""Keep on disk what is slow to work out, and is the same every time.

An entry's name covers everything that it was made from, the code included, so it cannot be stale.
It ends with a checksum of its name and content, so a damaged or misplaced one is made again.
"""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import xxhash

from tokenmill.storage.downloads import cache_folder

CHECKSUM_BYTES = 16
# The entries that were used last are kept, up to this size in all.
MOST_BYTES = 256 << 20


def cached(key: object, make: Callable[[], bytes], folder: Path | None = None) -> bytes:
    """Return what `make` gave for an equal key before, or call it. Keys compare by `repr`.

    The key of a tokenizer's entry is its `cache_key`, which has a `source_digest`.
    """
    name = xxhash.xxh3_128_hexdigest(repr(key).encode())
    path = (folder or cache_folder() / "prepared") / name
    with suppress(OSError):
        stored = path.read_bytes()
        data = stored[:-CHECKSUM_BYTES]
        if stored[-CHECKSUM_BYTES:] == _checksum(name, data):
            with suppress(OSError):
                path.touch()
            return data
    data = make()
    # A cache that is read-only or full costs only time.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as partial:
            Path(partial, name).write_bytes(data + _checksum(name, data))
            os.replace(Path(partial, name), path)
        _trim(path.parent)
    return data


def _checksum(name: str, data: bytes) -> bytes:
    return xxhash.xxh3_128_digest(data, seed=int(name[:16], 16))


def _trim(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.iterdir() if path.is_file()]
    total = 0
    for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (total := total + stat.st_size) > MOST_BYTES:
            path.unlink()


@cache
def source_digest(package: Path) -> str:
    sources = sorted(package.rglob("*.py"))
    return xxhash.xxh3_128_hexdigest(b"".join(path.read_bytes() for path in sources))
