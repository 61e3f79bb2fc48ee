"""Turn the inputs that a user gives into a sorted list of files."""

import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.recipe.option import flag
from tokenmill.recipe.settings import Settings
from tokenmill.sources.arguments import AS_TEXTS, Given, interpret
from tokenmill.sources.file_names import held_out, suffix_of, type_by_name
from tokenmill.sources.input_file import InputFile
from tokenmill.sources.locating import Expansion, NoSuchInput, absolute, expand
from tokenmill.sources.spooling import spool_download, spool_stdin, spool_stream
from tokenmill.storage import is_url, join, shown

if TYPE_CHECKING:
    from tokenmill.sources.archives import Archive

__all__ = ["FoundInputs", "InputFile", "Inputs", "find_inputs"]

Inputs: TypeAlias = str | os.PathLike[str] | Iterable[Any]
"""A path, folder, glob, URL, hf: address or "-"; several of them; or texts or records."""
ShardsOf: TypeAlias = Callable[[str, str | None], Iterable[tuple[str | None, str]]]
"""From a dataset's folder and the split that it was given as, to each shard's split and path."""


@dataclass
class FoundInputs:
    files: list[InputFile] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    revisions: dict[str, str] = field(default_factory=dict)
    """The commit that each Hub input resolved to."""
    remarks: Counter[Remark] = field(default_factory=Counter)


def find_inputs(
    inputs: Inputs,
    settings: Settings,
    *,
    output: str | None,
    spool: str,
    shards_of: ShardsOf = lambda folder, split: (),
) -> FoundInputs:
    """List the files to read. What can be read only once is first copied into `spool`.

    Ready-made test and validation sets come first, so that of equal documents, the copy in
    training is the one dropped. Without an `output` nothing will be trained on, so a test set
    among the inputs is let through.
    """
    finder = _Finder(settings, output, spool)
    test, val = settings.splits.test_input, settings.splits.val_input
    # Beside a recipe's sources, the ready-made splits are a source with no inputs of its own.
    has_none = (test or val) and isinstance(inputs, tuple) and not inputs
    given = Given([]) if has_none else interpret(inputs)
    _check_names([*test, *val, *given.names], settings)
    by_split: dict[str | None, list[Expansion]] = {
        "test": [finder.expand(name, "test") for name in test],
        "val": [finder.expand(name, "val") for name in val],
    }
    try:
        by_split[None] = [finder.expand(name, None) for name in given.names]
    except NoSuchInput as error:
        advice = f" {AS_TEXTS}" * isinstance(inputs, list)
        raise DataError(error.problem, error.remedy + advice) from None
    if given.copy_to:
        by_split[None].append(Expansion([given.copy_to(finder.spool_path())]))
    finder.found.remarks.update(given.remarks)
    for given_as, expansions in by_split.items():
        for folder in [folder for each in expansions for folder in each.datasets]:
            for split, path in shards_of(folder, given_as):
                by_split[split].append(expand(path, output))
    for split, expansions in by_split.items():
        finder.add(expansions, split)
    return finder.found


def _is_hub(name: str) -> bool:
    return name.startswith("hf:") and not is_url(name)


def _check_names(names: Sequence[str], settings: Settings) -> None:
    if names.count("-") > 1:
        raise UsageError("Standard input (-) is named twice.", "It can be read only once.")
    unused = [flag(name) for name in settings.input.changed() if name.startswith("hf_")]
    if unused and not any(map(_is_hub, names)):
        raise UsageError(f"{listing(unused)}: no input is an hf: address.", "Leave that out.")


class _Candidate(NamedTuple):
    file: InputFile
    key: tuple[str, str]
    """Equal for two mentions of one file."""
    folder: str
    """Below the inputs' common folder, as if archives were unpacked where they lie."""
    path: str
    """Likewise, but with an archive's name, which may be a split's."""


class _Finder:
    def __init__(self, settings: Settings, output: str | None, spool: str) -> None:
        self._settings, self._output, self._spool = settings, output, spool
        self._split_of: dict[tuple[str, str], str | None] = {}
        self._contents: dict[str, InputFile | Archive] = {}
        self._spooled = 0
        self.found = FoundInputs()

    def spool_path(self) -> str:
        self._spooled += 1
        return join(absolute(self._spool), f"input-{self._spooled}")

    def expand(self, name: str, split: str | None) -> Expansion:
        if name == "-":
            return Expansion([spool_stdin(self.spool_path())])
        if _is_hub(name):
            from tokenmill.sources.hub import fetch

            fetched = fetch(name, self._settings.input, split, self.found.revisions)
            self.found.revisions[fetched.repository] = fetched.commit
            return Expansion(fetched.files)
        if "\0" in name:
            raise NoSuchInput(f"{name!r} does not exist.")
        name = os.path.expanduser(name)
        if _is_pipe(name):
            with open(name, "rb") as stream:
                return Expansion([spool_stream(stream, self.spool_path(), shown(name))])
        return expand(name, self._output)

    def add(self, expansions: Sequence[Expansion], split: str | None) -> None:
        """Add one split's files, less those that an earlier split has taken."""
        root = _common_folder([each.root for each in expansions if each.root is not None])
        own: dict[tuple[str, str], _Candidate] = {}
        local: list[list[_Candidate]] = []
        for expansion in expansions:
            self.found.passed_over += expansion.passed_over
            files = list(self._files_of(expansion, root))
            for found in files:
                if (taken := self._split_of.setdefault(found.key, split)) == split:
                    own.setdefault(found.key, found)
                elif split is not None:
                    raise UsageError(
                        f"{found.file.name} is in both --{taken}-input and --{split}-input.",
                        "A file can be in only one split.",
                    )
            local += [files] * (expansion.root is not None)
        if split is None and not own and any(each.files for each in expansions):
            raise UsageError(
                "Every input is also given as a validation or test set.",
                "Name the training data as the input.",
            )
        if split is None and self._output is not None:
            _refuse_held_out([[found for found in files if found.key in own] for files in local])
        # An archive usually has one folder around all that it holds, which says nothing.
        are_members = all(found.file.offset is not None for found in own.values())
        top = _common_folder([found.folder for found in own.values()]) if are_members else ""
        for found in sorted(own.values(), key=lambda found: found.file.name):
            category = shown(found.folder.removeprefix(top).strip("/")) or None
            number = len(self.found.files)
            self.found.files.append(
                replace(found.file, number=number, category=category, split=split)
            )

    def _files_of(self, expansion: Expansion, root: str) -> Iterator[_Candidate]:
        """Yield what can be read where it is: each file, its copy, or its members."""
        for file, path in zip(expansion.files, _inner_paths(expansion, root), strict=True):
            # Equal files on the Hub are links to one blob, and are still separate files.
            key = file.name if expansion.root is None else absolute(file.path, resolve=True)
            if key not in self._contents:
                self._contents[key] = self._opened(file, is_alone=len(expansion.files) == 1)
            content = self._contents[key]
            folder = posixpath.dirname(path)
            if isinstance(content, InputFile):
                yield _Candidate(content, (key, ""), folder, path)
                continue
            chosen = content.choose(expansion.members, file.name)
            self.found.passed_over += [f"{file.name}/{name}" for name in chosen.passed_over]
            stem = path.partition(".tar")[0].removesuffix(f".{suffix_of(path)}")
            for name, member in chosen.members.items():
                inner = posixpath.dirname(posixpath.join(folder, name))
                yield _Candidate(member, (key, name), inner, f"{stem}/{name}")

    def _opened(self, file: InputFile, is_alone: bool) -> "InputFile | Archive":
        file = spool_download(file, self.spool_path)
        # Looking into each of a million files would be slow, but standard input has no name.
        if type_by_name(file.name) == "archive" or (is_alone and not suffix_of(file.name)):
            from tokenmill.sources.archives import is_archive, open_archive

            if is_archive(file):
                return open_archive(file, self._settings.input, self.spool_path)
        return file


def _refuse_held_out(inputs: Sequence[Sequence[_Candidate]]) -> None:
    files = list({found.key: found for files in inputs for found in files}.values())
    splits = {files[place].key: split for place, split in held_out([f.path for f in files]).items()}
    # A shell expands a glob into names, so it takes naming one twice to insist on it.
    mentions = Counter(found.key for files in inputs for found in files)
    for named in [files for files in inputs if all(found.key in splits for found in files)]:
        splits |= {found.key: "" for found in named if mentions[found.key] > 1}
    suspects = {found.file.name: splits[found.key] for found in files if splits.get(found.key)}
    if suspects:
        options = " and ".join(f"--{split}-input" for split in sorted(set(suspects.values())))
        raise DataError(
            "The training input holds what looks like a test or validation set: "
            f"{listing(sorted(suspects), 4)}.",
            f"Give it with {options}, or name only the training files. To train on such a "
            "file all the same, name it or its folder once more as an input.",
        )


def _is_pipe(name: str) -> bool:
    """As in `<(command)`. /dev/stdin can be a plain file, but one that workers cannot open."""
    if name == "/dev/stdin" or name.startswith("/dev/fd/"):
        return os.path.exists(name)
    return not is_url(name) and os.path.exists(name) and Path(name).is_fifo()


def _inner_paths(expansion: Expansion, root: str) -> list[str]:
    """Return the files' paths below the inputs' common folder; their folders are categories."""
    if expansion.root is None:
        root = _common_folder([os.path.dirname(file.name) for file in expansion.files])
    paths = (file.name if expansion.root is None else file.path for file in expansion.files)
    return [path.removeprefix(root).replace(os.sep, "/").lstrip("/") for path in paths]


def _common_folder(folders: Sequence[str]) -> str:
    # `commonpath` would fold the two slashes of a URL into one.
    return os.path.dirname(os.path.commonprefix([join(f, "") for f in folders]))  # noqa: RUF071
