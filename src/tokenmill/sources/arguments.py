"""Tell the names of inputs from the data itself, when both can be lists of strings."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

from tokenmill.core.errors import UsageError
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import listing
from tokenmill.sources.file_names import type_by_name
from tokenmill.sources.input_file import InputFile
from tokenmill.sources.spooling import rows_of, spool_records, spool_stream
from tokenmill.storage import shown

JUDGED_ITEMS = 100
AS_TEXTS = 'To read strings as texts, give them as records: [{"text": text} for text in texts].'

_ADDRESS = re.compile(r"hf:\S+/\S+|[a-zA-Z][\w+.-]+://\S+|(\.{0,2}|~)/\S.*|[A-Za-z]:\\.+")
_NAME = re.compile(r"[^\s?]{1,40}( [^\s?]{1,40}){0,4}")
_SENTENCE = re.compile(r"[，、。！？؟۔।]|[^./][.!]$")


class Given(NamedTuple):
    names: list[str]
    copy_to: Callable[[str], InputFile] | None = None
    """If the data itself was given, what writes it to a path."""
    remarks: tuple[Remark, ...] = ()


def interpret(inputs: Any) -> Given:
    """A string, a path or a tuple of them names inputs. Other iterables are judged by their items.

    In a list, strings that are plainly texts are texts; where that is in doubt they are taken for
    paths or refused, so that a mistyped path fails and is never packed.
    """
    if isinstance(inputs, str | os.PathLike):
        return Given([os.fsdecode(inputs)])
    if hasattr(inputs, "read"):
        name = getattr(inputs, "name", None)
        name = shown(name) if isinstance(name, str) else "<stream>"
        return Given([], partial(spool_stream, inputs, name=name))
    if isinstance(inputs, Mapping):
        raise UsageError(
            f"The input is a mapping (its keys: {listing(inputs)}).",
            'Give one of its splits or columns, such as data["train"], or a list of records.',
        )
    if isinstance(inputs, bytes | bytearray) or not (
        isinstance(inputs, Iterable) or hasattr(inputs, "__getitem__")
    ):
        raise UsageError(
            f"The input cannot be of type {type(inputs).__name__}.",
            "Give a path, a list of paths, or an iterable of texts or records.",
        )
    is_set = isinstance(inputs, set | frozenset)
    rest = iter(sorted(inputs, key=str) if is_set else rows_of(inputs))
    first = list(islice(rest, JUDGED_ITEMS))
    is_listed = is_set or isinstance(inputs, list | tuple)
    if is_listed and not first:
        raise UsageError("There is no input.", "Name at least one file, folder or glob.")
    items = chain(first, rest)
    has_schema = hasattr(inputs, "column_names") or hasattr(inputs, "iter_rows")
    copy_to = partial(spool_records, items, has_schema=has_schema)
    if not first or not all(isinstance(item, str | os.PathLike) for item in first):
        if any(isinstance(item, os.PathLike) for item in first):
            raise UsageError("The input mixes paths and records.", "Give one or the other.")
        return Given([], copy_to)
    if isinstance(inputs, tuple) or _are_paths(first, is_listed):
        return Given([os.fsdecode(item) for item in items])
    return Given([], copy_to, (_taken_as_texts(first),))


def _taken_as_texts(items: list[Any]) -> Remark:
    """Warn where strings could as well be the names of inputs."""
    paths = [item for item in items if _kind(item) == "path"]
    names = [item for item in items if _NAME.fullmatch(item) and not _SENTENCE.search(item)]
    are_few = len(items) < JUDGED_ITEMS
    if 10 * len(paths) <= len(items) and not (are_few and 2 * len(names) > len(items)):
        return Remark("The strings were taken as texts, not as paths.")
    return Remark(
        f"The strings were taken as texts, though {(paths or names)[0][:60]!r} could name an "
        "input. Give paths as a tuple or as Paths, and texts as texts=[...].",
        is_warning=True,
    )


def _are_paths(items: list[Any], is_listed: bool) -> bool:
    if any(isinstance(item, os.PathLike) for item in items):
        return True
    kinds = list(map(_kind, items))
    counts = Counter(kinds)
    if not is_listed:
        # Words from a generator are texts, even if one is a folder's name; `glob.iglob`'s are not.
        return counts["path"] == len(items)
    if not counts["text"]:
        return True
    if 10 * counts["path"] > len(items):
        path, text = (items[kinds.index(kind)][:60] for kind in ("path", "text"))
        raise UsageError(
            f"In the list of inputs, {path!r} looks like a path, but {text!r} does not exist.",
            f"Check the paths. {AS_TEXTS}",
        )
    return len(items) < 10 and any(map(_is_nearly_a_file, items))


def _kind(item: str) -> Literal["path", "text", "word"]:
    if not item.strip() or len(item) > 1024 or re.search(r"[\n\0\ud800-\udc7f]", item):
        return "text"
    folder = os.path.dirname(item)
    has_space = re.search(r"\s", item) is not None
    if (
        item == "-"
        or os.path.lexists(item)
        or _ADDRESS.fullmatch(item)
        or type_by_name(item)
        or (folder and os.path.isdir(folder))
    ):
        return "path"
    return "text" if has_space or _SENTENCE.search(item) else "word"


def _is_nearly_a_file(item: str) -> bool:
    """A folder's name can have spaces, and then only a near miss tells it from a text."""
    return len(item) < 256 and bool(difflib.get_close_matches(item, os.listdir(), 1, 0.8))
