"""Give each of another tool's shards its documents: from an index, a separator, or by length."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tokenmill.core.errors import DataError, UsageError
from tokenmill.dataset.foreign.find_shards import Overrides
from tokenmill.dataset.foreign.identifying import Described
from tokenmill.formats.boundaries import (
    STRETCH_TOKENS,
    EvenCuts,
    Separators,
    SeparatorScan,
    StraddlingShard,
)
from tokenmill.formats.inference import (
    SAMPLE_TOKENS,
    guess_delimiter,
    guess_separator,
    sample_of,
    usual_edges,
)
from tokenmill.formats.shard import BinaryShard, Boundaries, Extent, Shard, Stream
from tokenmill.storage import for_each, is_url, shown

SAMPLED_FILES = 4
SAMPLED_DOCUMENTS = 128


def bound_all(
    files: Sequence[Described], given: Overrides, known: Separators, leading: bool, notes: list[str]
) -> tuple[list[Shard], Separators]:
    """Return the shards, and the special tokens that their documents begin and end with.

    `known` has the ids that the tokenizer or a header names. `leading` says that by the format's
    convention the separator comes first, and that documents run on from file to file.
    """
    by_index = given.boundaries in (None, "index")
    if files[0].description.shard:
        if not by_index:
            raise UsageError("These files' rows are their documents.", "Leave out --boundaries.")
        shards = [file.description.shard for file in files if file.description.shard]
        return shards, _edges(shards, known, notes)
    for file in files:
        if by_index and file.description.index_error:
            raise file.description.index_error
    indexes = [file.description.boundaries if by_index else None for file in files]
    unindexed = [file for file, index in zip(files, indexes, strict=True) if index is None]
    if not unindexed:
        shards = [_shard(file, index) for file, index in zip(files, indexes, strict=True) if index]
        return shards, _edges(shards, known, notes)
    if given.boundaries == "index":
        raise DataError(
            f"{shown(unindexed[0].place.path)} has no index.", "Leave out --boundaries."
        )
    separators = _separators(unindexed, given, known, leading)
    where = f"{shown(unindexed[0].place.path)} has no index. " * (len(unindexed) < len(files))
    notes.append(where + _explained(separators))
    straddles = leading and separators.bos is not None and separators.eos is None
    streams = _joined_up(files, separators) if straddles else [file.stream for file in files]
    shards = []
    for file, index, stream in zip(files, indexes, streams, strict=True):
        if stream != file.stream:
            shards.append(StraddlingShard(stream, separators))
        elif index is not None:
            shards.append(_shard(file, index))
        elif separators == Separators():
            shards.append(_shard(file, EvenCuts(stream.tokens, is_cut_arbitrarily=True)))
        else:
            shards.append(_shard(file, SeparatorScan(stream, separators)))
    return shards, separators


def _shard(file: Described, boundaries: Boundaries) -> Shard:
    skip, mask = file.description.header_bytes, file.description.mask_path
    return BinaryShard(file.place.path, file.dtype, boundaries, header_bytes=skip, mask_path=mask)


def _separators(
    files: Sequence[Described], given: Overrides, known: Separators, leading: bool
) -> Separators:
    if given.boundaries == "none":
        return Separators()
    if given.boundaries is None and (given.bos_id, given.eos_id) != (None, None):
        return Separators(given.bos_id, given.eos_id)
    streams = [file.stream for file in files if file.stream.tokens][:SAMPLED_FILES]
    samples = list(map(sample_of, streams))
    guess = guess_separator(samples, known) if samples else Separators()
    if leading and given.boundaries is None:
        header = files[0].description.tokenizer
        usual = header.bos_id if header else None
        return guess_delimiter(samples, [known.bos, known.eos, usual, guess.bos, guess.eos])
    if given.boundaries is None:
        return guess
    role = given.boundaries
    other = known.eos if role == "bos" else None
    choices = (getattr(known, role), getattr(guess, role), other, guess.bos, guess.eos)
    if (id_ := next((choice for choice in choices if choice is not None), None)) is None:
        raise UsageError(
            f"It is not known which id is {role.upper()}.", f"Give --{role}-id or --tokenizer."
        )
    return Separators(**{role: id_})


def _explained(separators: Separators) -> str:
    bos, eos = separators.bos, separators.eos
    if bos is None and eos is None:
        return (
            f"No separator is known, so pieces of {STRETCH_TOKENS:,} tokens stand for documents; "
            "name one with --eos-id or --bos-id."
        )
    rule = f"begins at each id {bos}" if eos is None else f"ends with each id {eos}"
    rule += f" that id {bos} follows" if None not in (bos, eos) else ""
    return f"A document {rule}; --eos-id, --bos-id and --boundaries override."


def _joined_up(files: Sequence[Described], separators: Separators) -> list[Stream]:
    """Move what comes before a file's first separator to the file whose document it ends."""

    def head(number: int) -> int:
        stream = files[number].stream
        if not number or not stream.tokens or not _follows(files[number - 1], files[number]):
            return 0
        if stream.read(0, 1)[0] == separators.bos:
            return 0
        return int(SeparatorScan(stream, separators).offsets(0, 1)[1])

    heads = for_each(head, range(len(files)), remote=is_url(files[0].place.path))
    streams: list[Stream] = []
    owner = 0
    for file, size in zip(files, heads, strict=True):
        [(path, skip, tokens)] = file.stream.extents
        if size:
            extents = (*streams[owner].extents, Extent(path, skip, size))
            streams[owner] = replace(streams[owner], extents=extents)
        if size < tokens or not size:
            owner = len(streams)
        rest = Extent(path, skip + size * file.dtype.itemsize, tokens - size)
        streams.append(Stream(file.dtype, (rest,)))
    return streams


def _follows(earlier: Described, later: Described) -> bool:
    first, second = (re.fullmatch(r"(.*?)(\d+)\.bin", f.place.path) for f in (earlier, later))
    if first is None or second is None or earlier.dtype != later.dtype:
        return False
    if not (earlier.is_whole and later.is_whole):
        return False
    return first[1] == second[1] and int(first[2]) + 1 == int(second[2])


def _edges(shards: Sequence[Shard], known: Separators, notes: list[str]) -> Separators:
    """Look at the first documents. Damage is left for whoever reads them, or for `check`."""
    edges = Separators()
    with suppress(DataError):
        if shard := next((shard for shard in shards if shard.documents_up_to(1)), None):
            offsets = shard.offsets(0, shard.documents_up_to(SAMPLED_DOCUMENTS))
            offsets = offsets[offsets - offsets[0] <= 8 * SAMPLE_TOKENS]
            ids = shard.read_tokens(int(offsets[0]), int(offsets[-1]))
            edges = usual_edges(ids, offsets - offsets[0], known)
    for id_, expected, verb in ((edges.bos, known.bos, "begin"), (edges.eos, known.eos, "end")):
        if id_ is not None and id_ != expected:
            notes.append(f"Documents {verb} with id {id_}, going by the first ones.")
    return edges
