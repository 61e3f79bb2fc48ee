"""Hold a dataset's files to the sizes and checksums in its manifest."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from tokenmill.core.errors import DataError
from tokenmill.core.manifest import FileRecord
from tokenmill.core.reporting import Reporter
from tokenmill.parallel.executor import Executor
from tokenmill.storage import join, shown, stat_all
from tokenmill.storage.checksums import checksum_of


class Damage(NamedTuple):
    name: str
    fault: Literal["missing-file", "wrong-size", "wrong-checksum"]
    problem: str


def damage_in(
    executor: Executor, folder: str, files: Mapping[str, FileRecord], reporter: Reporter
) -> Iterator[Damage]:
    """Yield what is wrong with some files: first of their sizes, which need no reading."""
    to_read = {}
    paths = [join(folder, name) for name in files]
    for (name, record), path, stat in zip(files.items(), paths, stat_all(paths), strict=True):
        if stat is None:
            yield Damage(name, "missing-file", f"{shown(path)} is missing")
        elif stat.size != record.size:
            sizes = f"{stat.size:,} bytes, not {record.size:,}"
            yield Damage(name, "wrong-size", f"{shown(path)} has {sizes}")
        else:
            to_read[name] = path
    if to_read:
        reporter.stage("Verifying", sum(files[name].size for name in to_read), "bytes")
    checksums = executor.map(checksum_of, to_read.values())
    for (name, path), checksum in zip(to_read.items(), checksums, strict=True):
        reporter.advance(files[name].size)
        if checksum != files[name].xxh128:
            yield Damage(name, "wrong-checksum", f"{shown(path)} has changed: its checksum differs")


def require_intact(
    executor: Executor,
    folder: str,
    files: Mapping[str, FileRecord],
    reporter: Reporter,
    remedy: str,
) -> None:
    for damage in damage_in(executor, folder, files, reporter):
        raise DataError(f"{damage.problem}.", remedy)
