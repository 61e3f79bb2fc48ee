"""Expand a path, folder or glob, here or in an object store, into the files that hold data."""

import glob
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tokenmill.core.errors import DataError
from tokenmill.core.manifest import MANIFEST
from tokenmill.core.wording import listing
from tokenmill.sources.file_names import not_data, type_by_name
from tokenmill.sources.input_file import InputFile
from tokenmill.storage import FileStat, is_http, is_url, join, shown, store_of

_GLOB = re.compile(r"[*?\[]")
# A corpus can have a manifest.json of its own.
_IN_EVERY_DATASET = (MANIFEST, "index/documents-00000.parquet")


class NoSuchInput(DataError):
    def __init__(self, problem: str, remedy: str = "Check the path.") -> None:
        super().__init__(problem, remedy)


@dataclass
class Expansion:
    """What one input stands for."""

    files: list[InputFile]
    root: str | None = None
    """The folder in which the files were found, if they have a place among the user's own."""
    passed_over: list[str] = field(default_factory=list)
    members: str = ""
    """The files are archives, and this path or glob chooses among their members."""
    datasets: list[str] = field(default_factory=list)
    """The folders of our datasets, if it stands for those and for no file."""


def absolute(path: str, *, resolve: bool = False) -> str:
    if is_url(path):
        return path
    return os.path.realpath(path) if resolve else os.path.abspath(path)


def is_dataset(path: str) -> bool:
    store = store_of(path)
    return store.is_folder(path) and all(store.stat(join(path, name)) for name in _IN_EVERY_DATASET)


def expand(name: str, output: str | None) -> Expansion:
    """What is named is always read; folders and globs pass over what is not data."""
    for slash in re.finditer("/(?=.)", name.partition("?")[0] if is_url(name) else name):
        outer = name[: slash.start()]
        if type_by_name(outer) == "archive" and _are_files(outer):
            return replace(expand(outer, output), members=name[slash.end() :].rstrip("/"))
    if stat := _stat(name):
        return Expansion([_located(name, stat)], os.path.dirname(absolute(name)))
    if is_dataset(name):
        return Expansion([], datasets=[name])
    root, matches = (name, [name]) if store_of(name).is_folder(name) else _matches(name)
    ours = join(absolute(output, resolve=True), "") if output else None
    if ours and absolute(root, resolve=True).rstrip("/").startswith(ours):
        ours = None  # The user keeps this input in a folder below the output's.

    def is_output(path: str) -> bool:
        return ours is not None and join(absolute(path, resolve=True), "").startswith(ours)

    found: dict[str, FileStat] = {}
    unwanted: dict[str, str] = {}
    for match in matches:
        for path, stat, label in _below(match, root):
            found[path] = stat
            if ours and is_output(path):
                label = join(ours if is_url(ours) else os.path.relpath(ours), "")
            if label or _is_special(path, stat):
                unwanted[path] = shown(label or path)
    files = [_located(path, stat) for path, stat in found.items() if path not in unwanted]
    datasets = [] if files else [m for m in matches if is_dataset(m) and not is_output(m)]
    read = {shown(join(folder, "")) for folder in datasets}
    passed = [label for label in dict.fromkeys(unwanted.values()) if label not in read]
    if not files and not datasets:
        which = f" (passed over: {listing(passed)})" if passed else ""
        raise DataError(
            f"{shown(name)} holds no input file{which}.",
            "Check the path. The output folder, hidden files and a README are not input, and a "
            "dataset is read only if it is named itself, as by FOLDER/*.",
        )
    root_of_files = absolute(root).rstrip("/") if files else None
    return Expansion(files, root_of_files, passed, datasets=datasets)


def _are_files(pattern: str) -> bool:
    """A folder, a bucket or a host can be named as an archive is."""
    if is_url(pattern) and pattern.count("/") < 3:
        return False
    matches = store_of(pattern).glob(pattern) if _GLOB.search(pattern) else []
    return all(map(_stat, matches or [pattern]))


def _matches(pattern: str) -> tuple[str, list[str]]:
    """Return the folder in which a glob starts, and what it matches."""
    if not _GLOB.search(shown(pattern) if is_http(pattern) else pattern):
        raise NoSuchInput(f"{shown(pattern)} does not exist.")
    store = store_of(pattern)
    if is_url(pattern):
        root, matches = os.path.dirname(_GLOB.split(pattern)[0]), store.glob(pattern)
    else:
        # A folder that exists is meant as it is spelled, brackets and all.
        root = os.path.dirname(pattern)
        while _GLOB.search(root) and not os.path.isdir(root):
            root = os.path.dirname(root)
        matches = store.glob(glob.escape(root) + pattern[len(root) :])
    if not matches:
        raise DataError(f"{shown(pattern)} matches no file.", "Check the path.")
    return root or ".", matches


def _below(match: str, root: str) -> Iterator[tuple[str, FileStat, str | None]]:
    """Yield the files at or below a path, each with what to report if it is not data."""
    store = store_of(match)
    if stat := _stat(match):
        yield match, stat, match if not_data(match.removeprefix(join(root, ""))) else None
        return
    if not store.is_folder(match):
        yield match, FileStat(0, ""), None
        return
    files = store.walk(match)
    saved = _saved_by_datasets(match, files)
    folders = [path.removesuffix(MANIFEST) for path in files if path.endswith(MANIFEST)]
    packed = [f for f in sorted(folders) if all(f + name in files for name in _IN_EVERY_DATASET)]
    for path, stat in files.items():
        unwanted = not_data(path)
        folder, _, base = path.rpartition("/")
        if folder in saved and base not in saved[folder]:
            unwanted = unwanted or path
        unwanted = next(filter(path.startswith, packed), unwanted)
        yield join(match, path), stat, None if unwanted is None else join(match, unwanted)


def _saved_by_datasets(root: str, files: dict[str, FileStat]) -> dict[str, set[str]]:
    """Return the data files of each folder that `save_to_disk` wrote. The rest are its caches."""
    saved = {}
    for path in files:
        folder, slash, base = path.rpartition("/")
        if base != "state.json" or f"{folder}{slash}dataset_info.json" not in files:
            continue
        state = join(root, path)
        try:
            entries = json.loads(store_of(state).read(state))["_data_files"]
            saved[folder] = {str(entry["filename"]) for entry in entries}
        except (ValueError, KeyError, TypeError, RecursionError):
            raise DataError(f"{shown(state)} is damaged.", "Save the dataset again.") from None
        if missing := sorted(n for n in saved[folder] if f"{folder}{slash}{n}" not in files):
            raise DataError(
                f"{shown(state)} lists {listing(missing)}, which is not there.",
                "Copy or save the dataset again.",
            )
    return saved


def _is_special(path: str, stat: FileStat) -> bool:
    """A pipe or a socket in a folder would never come to an end."""
    if stat.size or is_url(path):
        return False
    if not os.path.exists(path):
        raise DataError(f"{shown(path)} is a link to nothing.", "Mend it or remove it.")
    return not os.path.isfile(path)


def _stat(path: str) -> FileStat | None:
    if not is_http(path):
        return store_of(path).stat(path)
    from tokenmill.storage.http import HttpStore

    # A file whose size the server does not say will be measured as it is copied.
    served = HttpStore().describe(path)
    return served and FileStat(served.size or 0, served.stamp)


def _located(path: str, stat: FileStat) -> InputFile:
    digest = f"stamp:{stat.stamp}" if is_url(path) and stat.stamp else None
    return InputFile(0, absolute(path), shown(path), *stat, digest=digest)
