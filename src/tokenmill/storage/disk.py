"""The local file system, where a rename makes a write atomic."""

import glob
import io
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from tokenmill.storage.store import FileStat, Store

WRITE_BACK_BYTES = 4 << 20


def start_write_back(descriptor: int, start: int, size: int) -> None:
    """Have the disk start on a stretch, so that the final sync is short.

    The same advice frees the pages that it has finished, which are quicker to use than new ones.
    """
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, start, size, os.POSIX_FADV_DONTNEED)


class _WrittenBack(io.FileIO):
    _started = 0

    def write(self, data: Any, /) -> int:
        written = super().write(data)
        if self.tell() - self._started >= WRITE_BACK_BYTES:
            self._started = self.tell()
            start_write_back(self.fileno(), 0, self._started)
        return written


class LocalStore(Store):
    def stat(self, path: str) -> FileStat | None:
        try:
            found = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(found.st_mode):
            return None
        # Unlike mtime, ctime cannot be set back by `cp -p` or `touch -r`.
        stamp = f"{found.st_ino}-{found.st_mtime_ns}-{found.st_ctime_ns}"
        return FileStat(found.st_size, stamp)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def walk(self, folder: str) -> dict[str, FileStat]:
        files = {}
        visited = set()
        for parent, folders, names in os.walk(folder, followlinks=True, onerror=_raise_if_there):
            if (real := os.path.realpath(parent)) in visited:
                folders.clear()  # A link back to a folder already seen.
                continue
            visited.add(real)
            folders.sort()
            for path in (os.path.join(parent, name) for name in names):
                # A broken link is listed too, so that its reader reports it.
                found = self.stat(path) or FileStat(0, "")
                files[os.path.relpath(path, folder).replace(os.sep, "/")] = found
        return dict(sorted(files.items()))

    def glob(self, pattern: str) -> list[str]:
        # `glob` takes a folder that it cannot read for an empty one.
        parts = pattern.split(os.sep)
        for depth in range(1, len(parts)):
            above = os.sep.join([*parts[:depth], ""])
            for folder in glob.glob(above, recursive=True):
                os.stat(os.path.join(folder, "."))
                if glob.has_magic(parts[depth]) or parts[depth - 1] == "**":
                    os.scandir(folder).close()
        return sorted(glob.glob(pattern, recursive=True))

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes:
        with open(path, "rb") as file:
            # A size from a corrupt header must not become an allocation.
            left = os.fstat(file.fileno()).st_size - start
            if start < 0 or left <= 0:
                return b""
            file.seek(start)
            return file.read(left if size is None else max(0, min(size, left)))

    @contextmanager
    def create(self, path: str, *, durable: bool = False) -> Iterator[BinaryIO]:
        folder, name = os.path.split(os.path.abspath(path))
        os.makedirs(folder, exist_ok=True)
        partial = os.path.join(folder, f".{name}.{os.urandom(6).hex()}.partial")
        try:
            raw = _WrittenBack(partial, "wb") if durable else io.FileIO(partial, "wb")
            with io.BufferedWriter(raw) as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(partial, path)
        except BaseException as error:
            with suppress(OSError):
                os.remove(partial)
            if isinstance(error, OSError) and error.errno and error.filename is None:
                error.filename = path
            raise

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.remove(path)


def sync_folder(folder: str) -> None:
    """Make renames in a folder survive a power cut, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _raise_if_there(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
