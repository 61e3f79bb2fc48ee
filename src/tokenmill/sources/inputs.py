"""Turn the inputs that a user names into a sorted list of files."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tokenmill.errors import DataError, UsageError, listing
from tokenmill.settings import Settings
from tokenmill.storage import FileStat, is_url, join, shown, store_of

Inputs: TypeAlias = str | os.PathLike[str] | Iterable[Any]

_GLOB = re.compile(r"[*?\[]")
_ABOUT_THE_DATA = re.compile(r"(readme|license|licence|sources)(\.(md|txt|rst))?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class InputFile:
    number: int
    path: str
    """Where any process can open it."""
    name: str
    """What messages and the manifest call it."""
    size: int
    stamp: str
    category: str | None = None
    split: str | None = None
    """Set if the file belongs to a ready-made split."""
    digest: str | None = None
    """Set if the content's identity is known without reading it, as from an object's ETag."""


@dataclass
class FoundInputs:
    files: list[InputFile] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    revisions: dict[str, str] = field(default_factory=dict)
    """The commit that each Hub input resolved to."""


def find_inputs(
    inputs: Inputs, settings: Settings, *, output: str | None, spool: str
) -> FoundInputs:
    """List the files to read. What can be read only once is first copied into `spool`.

    Ready-made test and validation sets come first, so that of equal documents, the copy in
    training is the one dropped.
    """
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not names:
        raise UsageError("There is no input.", "Name at least one file, folder or glob.")
    found = FoundInputs()
    groups = {"test": settings.test_input, "val": settings.val_input, None: names}
    seen: set[str] = set()
    for split, group in groups.items():
        arguments = [os.path.expanduser(os.fspath(name)) for name in group]
        files = dict(pair for name in arguments for pair in _expand(name, output, found))
        root = _common_folder(arguments)
        for path, stat in sorted(files.items()):
            if (real := _absolute(path, resolve=True)) not in seen:
                seen.add(real)
                found.files.append(_describe(len(found.files), path, stat, root, split))
    return found


def _describe(number: int, path: str, stat: FileStat, root: str, split: str | None) -> InputFile:
    location = _absolute(path)
    folder = os.path.dirname(location).removeprefix(root).strip("/" + os.sep)
    return InputFile(
        number,
        location,
        shown(path),
        stat.size,
        stat.stamp,
        category=shown(folder.replace(os.sep, "/")) or None,
        split=split,
        digest=f"stamp:{stat.stamp}" if is_url(path) and stat.stamp else None,
    )


def _expand(name: str, output: str | None, found: FoundInputs) -> Iterator[tuple[str, FileStat]]:
    store = store_of(name)
    if stat := store.stat(name):
        yield name, stat
        return
    if store.is_folder(name):
        matches = [name]
    elif not (matches := store.glob(name) if _GLOB.search(name) else []):
        problem = "matches no file" if _GLOB.search(name) else "does not exist"
        raise DataError(f"{shown(name)} {problem}.", "Check the path.")
    files: dict[str, FileStat] = {}
    for match in matches:
        if stat := store.stat(match):
            files[match] = stat
        else:
            below = store.walk(match).items()
            hidden = [path for path, _ in below if re.search(r"(^|/)\.", path)]
            found.passed_over += [shown(join(match, path)) for path in hidden]
            files |= {join(match, path): stat for path, stat in below if path not in hidden}
    ours = join(_absolute(output), "") if output else None
    files = {p: stat for p, stat in files.items() if not (ours and _absolute(p).startswith(ours))}
    about = [path for path in files if _ABOUT_THE_DATA.fullmatch(os.path.basename(path))]
    found.passed_over += map(shown, about)
    if len(about) == len(files):
        passed = f" (passed over: {listing(found.passed_over)})" if found.passed_over else ""
        raise DataError(f"{shown(name)} holds no input file{passed}.", "Check the path.")
    yield from ((path, stat) for path, stat in files.items() if path not in about)


def _absolute(path: str, *, resolve: bool = False) -> str:
    if is_url(path):
        return path
    return os.path.realpath(path) if resolve else os.path.abspath(path)


def _common_folder(arguments: list[str]) -> str:
    """Return the folder below which sub-folders count as categories."""
    folders = []
    for name in map(_absolute, arguments):
        is_folder = store_of(name).is_folder(name)
        folders.append(name.rstrip("/") if is_folder else os.path.dirname(_GLOB.split(name)[0]))
    # `commonpath` would fold the two slashes of a URL into one.
    return os.path.dirname(os.path.commonprefix([join(f, "") for f in folders]))  # noqa: RUF071
