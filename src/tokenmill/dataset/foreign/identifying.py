"""Settle the format and the width of another tool's files, from their headers and samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenmill.core.errors import MissingFileError, UsageError
from tokenmill.core.wording import listing
from tokenmill.dataset.foreign.find_shards import Located, Locations, Overrides
from tokenmill.formats import reader_named
from tokenmill.formats.detection import detect_format, one_format
from tokenmill.formats.format import Description, Reader
from tokenmill.formats.inference import evident_width
from tokenmill.formats.shard import Extent, Stream
from tokenmill.storage import for_each, is_url, shown

BY_WIDTH = {1: "uint8", 2: "uint16", 4: "uint32", 8: "int64"}


@dataclass
class Described:
    place: Located
    description: Description
    size: int
    dtype: np.dtype[Any]

    @property
    def is_whole(self) -> bool:
        """Whether the file has as many tokens as is recorded, if that is."""
        tokens = self.description.tokens
        tokens = self.stream.tokens if tokens is None else tokens
        return self.description.header_bytes + tokens * self.dtype.itemsize == self.size

    @property
    def stream(self) -> Stream:
        """The tokens that the file really has."""
        skip = self.description.header_bytes
        tokens = max(0, self.size - skip) // self.dtype.itemsize
        return Stream(self.dtype, (Extent(self.place.path, skip, tokens),))


def describe_all(
    found: Locations, given: Overrides, vocab_size: int | None, notes: list[str]
) -> tuple[str, list[Described]]:
    """Return the format and the shards, and add to `notes` what was inferred."""
    remote = is_url(found.shards[0].path)
    format, places = _choose_format(found, given.format, notes, remote)
    reader = reader_named(format)
    sizes = [found.size_of(place.path) or 0 for place in places]
    descriptions = for_each(lambda p: reader.describe(p.path, found.size_of), places, remote=remote)
    for each in descriptions if given.dtype and descriptions[0].shard else ():
        if each.shard_as is None:
            raise UsageError(f"The {format} format records its own width.", "Leave out --dtype.")
        each.shard, each.notes = each.shard_as(str(given.dtype)), []
    dtypes = [given.dtype or description.dtype for description in descriptions]
    if unknown := [number for number, dtype in enumerate(dtypes) if dtype is None]:
        evidence = for_each(lambda n: _width(descriptions[n], sizes[n]), unknown, remote=remote)
        assumed = _assumed_width(reader, vocab_size)
        fallback = next(filter(None, evidence), None) or assumed
        # Bytes of tokens look like uint16.
        if assumed[0] == 1 and fallback[0] == 2:
            evidence, fallback = [None] * len(unknown), assumed
        for number, shown_width in zip(unknown, evidence, strict=True):
            width, reason = shown_width or fallback
            dtypes[number] = BY_WIDTH[width]
            notes.append(f"Tokens are read as {BY_WIDTH[width]}, {reason}; --dtype overrides.")
    notes += (note for description in descriptions for note in description.notes)
    shards = zip(places, descriptions, sizes, (np.dtype(str(name)) for name in dtypes), strict=True)
    return format, [Described(*shard) for shard in shards]


def mixed_widths(files: Sequence[Described]) -> str | None:
    """Name the files of each width, if there are several."""
    filled = [file for file in files if file.stream.tokens and not file.description.shard]
    if len({file.dtype.itemsize for file in filled}) < 2:
        return None
    names: dict[str, list[str]] = {}
    for file in filled:
        names.setdefault(file.dtype.name, []).append(shown(file.place.path))
    widths = "; ".join(f"{dtype} in {listing(paths, 3)}" for dtype, paths in names.items())
    return f"The files differ in width: {widths}."


def _choose_format(
    found: Locations, given: str | None, notes: list[str], remote: bool
) -> tuple[str, list[Located]]:
    def detect(place: Located) -> str | None:
        if found.size_of(place.path) is None:
            remedy = "Say where its paths start with --mix-base." if found.is_mix else "Restore it."
            raise MissingFileError(f"{shown(place.path)} is missing.", remedy)
        return detect_format(place.path, found.size_of)

    by_format: dict[str | None, list[Located]] = {}
    detected = for_each(detect, found.shards, remote=remote)
    for place, format in zip(found.shards, detected, strict=True):
        by_format.setdefault(format, []).append(place)
    if given is not None:
        ending = reader_named(given).ending
        alike = [place for place in found.shards if place.path.endswith(ending)]
        places = by_format.get(given) or alike or (found.shards if len(found.shards) == 1 else [])
        if not places:
            raise UsageError(f"None of the files ends in {ending}.", "Leave out --format.")
        if others := [shown(p.path) for p in set(found.shards).difference(places)]:
            notes.append(f"Left out, as not {given}: {listing(sorted(others), 3)}.")
        return given, places
    name = one_format({name: shown(places[0].path) for name, places in by_format.items()})
    notes.append(f"The format is {name}, by the files' names and first bytes; --format overrides.")
    return name, by_format[name]


def _width(description: Description, size: int) -> tuple[int, str] | None:
    width = evident_width(description.files[0], size)
    tokens = description.tokens
    # A wide file that lost half of its bytes would pass for a narrow one by its count alone.
    if tokens and size % tokens == 0 and size // tokens in BY_WIDTH and width in (None, 2):
        return size // tokens, "by the file's size and the count in its index"
    if width is None:
        return None
    return width, "by the pattern of their bytes"


def _assumed_width(reader: Reader, vocab_size: int | None) -> tuple[int, str]:
    if vocab_size is None:
        return 2, "the usual width, since nothing shows another"
    return np.dtype(reader.dtype_for(vocab_size)).itemsize, "by the size of the vocabulary"
