"""The members of tar and zip archives, as input files.

A member is a stretch of one file: of a plain tar archive itself, or of a copy in the work folder
that holds all members decompressed. So every reader can read it, workers share a large one, and
a member's name never becomes a path.
"""

import lzma
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import BinaryIO, NamedTuple

from tokenmill.core.errors import DataError
from tokenmill.core.wording import listing
from tokenmill.recipe.groups import InputOptions
from tokenmill.sources.file_names import not_data, type_by_name
from tokenmill.sources.input_file import InputFile
from tokenmill.sources.sniffing import UnknownType, archive_type, sniff
from tokenmill.sources.spooling import spool
from tokenmill.sources.streams import head_of, stored_layout, utf8_blocks
from tokenmill.storage import shown
from tokenmill.storage.compression import BLOCK_BYTES, BrokenStream, damaged

# An archive can be made to hold itself.
MAX_ARCHIVES_DEEP = 3


class _ArchiveEntry(NamedTuple):
    name: str
    offset: int | None
    """None for a link, a device or the like."""
    size: int


class Archive(NamedTuple):
    members: dict[str, InputFile]
    """By their paths within it."""
    passed_over: list[str]

    def choose(self, pattern: str, name: str) -> "Archive":
        """Keep what a path or a glob within it stands for; with "", all. Errors call it `name`."""
        members = {path: file for path, file in self.members.items() if _matches(path, pattern)}
        passed_over = [path for path in self.passed_over if _matches(path, pattern)]
        if not members:
            passed = listing(f"{name}/{path}" for path in passed_over)
            raise DataError(
                f"{posixpath.join(name, pattern).rstrip('/')} holds no input "
                f"file{f' (passed over: {passed})' if passed else ''}.",
                "Check the path. To read members of other types as text, use --documents file.",
            )
        return Archive(members, passed_over)


def _matches(path: str, pattern: str) -> bool:
    if not pattern or f"{path}/".startswith(f"{pattern}/"):
        return True
    return fnmatchcase(path, pattern.replace("**/", "*"))


def is_archive(file: InputFile) -> bool:
    return type_by_name(file.name) == "archive" or _kind_of(file) is not None


def _kind_of(file: InputFile) -> str | None:
    return archive_type(head_of(file, stored_layout(file), tarfile.BLOCKSIZE))


def open_archive(
    file: InputFile, options: InputOptions, spool_path: Callable[[], str], depth: int = 1
) -> Archive:
    layout, kind = stored_layout(file), _kind_of(file)
    if depth > MAX_ARCHIVES_DEEP:
        raise DataError(f"{file.name} lies within too many archives.", "Unpack the outer ones.")
    try:
        whole = file
        if layout.compression:
            whole = _copy(file, spool_path(), (block for block, _ in utf8_blocks(file, layout)))
        entries: list[_ArchiveEntry] = []
        with whole.open() as stream:
            if kind == "zip":
                whole = _copy(file, spool_path(), _unzipped(stream, entries, file.name))
            elif kind == "tar" or not file.name.lower().endswith(".zip"):
                entries += _tar_entries(stream)
            else:
                raise damaged("zip", "it does not begin as one")
    except BrokenStream as error:
        raise DataError(f"{file.name}: {error.problem}.", error.remedy) from error

    members: dict[str, InputFile] = {}
    passed_over = []
    for entry in entries:
        name = "/".join(part for part in shown(entry.name).split("/") if part.strip(".")) or "_"
        member = _member(whole, name, entry)
        if name in members:
            passed_over.append(f"{name} (the earlier of two)")
        if entry.offset is None or not_data(name):
            passed_over.append(not_data(name) or name)
        elif type_by_name(name) == "archive":
            inner, passed = open_archive(member, options, spool_path, depth + 1)
            members |= {f"{name}/{path}": each for path, each in inner.items()}
            passed_over += [f"{name}/{path}" for path in passed]
        elif type_by_name(name) or _is_readable(member, options):
            members[name] = member
        else:
            passed_over.append(name)
    return Archive(members, passed_over)


def _member(whole: InputFile, name: str, entry: _ArchiveEntry) -> InputFile:
    offset = (whole.offset or 0) + (entry.offset or 0)
    return replace(
        whole,
        name=f"{whole.name}/{name}",
        size=entry.size,
        offset=offset,
        holder=whole.stored,
        stamp=whole.stamp and f"{whole.stamp}+{offset}",
        digest=whole.digest and f"{whole.digest}+{offset}",
    )


def _is_readable(member: InputFile, options: InputOptions) -> bool:
    try:
        sniff(member, options)
    except UnknownType:
        return False
    return True


def _copy(file: InputFile, path: str, blocks: Iterator[bytes]) -> InputFile:
    """Unlike other copies, it keeps the stamp and the digest of the archive."""
    copy = spool(blocks, path, file.name)
    return replace(file, path=path, size=copy.size, offset=None, holder=copy.holder)


def _unzipped(stream: BinaryIO, entries: list[_ArchiveEntry], name: str) -> Iterator[bytes]:
    """Yield the members' bytes one after another, and note in `entries` where each lies."""
    offset = 0
    try:
        with zipfile.ZipFile(stream) as archive:
            infos = archive.infolist()
            # Cut short, an archive that holds another would pass for that one.
            if min((info.header_offset for info in infos), default=0):
                raise zipfile.BadZipFile("its list of members is not its own")
            for info in (info for info in infos if not info.filename.endswith("/")):
                if stat.S_ISLNK(info.external_attr >> 16):
                    entries.append(_ArchiveEntry(info.filename, None, 0))
                    continue
                start = offset
                with archive.open(info) as member:
                    while block := member.read(BLOCK_BYTES):
                        offset += len(block)
                        yield block
                entries.append(
                    _ArchiveEntry(info.filename.replace("\\", "/"), start, offset - start)
                )
    except RuntimeError as error:
        raise DataError(
            f"{name} has a member that is encrypted, or compressed in a rare way.",
            "Unpack the archive, and give the folder.",
        ) from error
    except (zipfile.BadZipFile, EOFError, OSError, ValueError, zlib.error, lzma.LZMAError) as error:
        raise damaged("zip", error) from error


def _tar_entries(stream: BinaryIO) -> Iterator[_ArchiveEntry]:
    """`tarfile` takes a cut or damaged header for the end, so the true end is looked for here."""
    while True:
        try:
            with tarfile.TarFile(fileobj=stream) as archive:
                for info in (info for info in archive if not info.isdir()):
                    is_file = info.isreg() and not info.issparse()
                    yield _ArchiveEntry(info.name, info.offset_data if is_file else None, info.size)
                stream.seek(archive.offset)
        except (tarfile.TarError, ValueError, OverflowError, OSError) as error:
            raise damaged("tar", error) from error
        zeros = 0
        while (block := stream.read(tarfile.BLOCKSIZE)) == bytes(tarfile.BLOCKSIZE):
            zeros += 1
        if zeros < 2 or 0 < len(block) < tarfile.BLOCKSIZE:
            raise damaged("tar", "it lacks the blocks of zeros that end an archive")
        if not block:
            return
        # `cat` has joined another to it.
        stream.seek(-len(block), 1)
