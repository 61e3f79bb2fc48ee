"""`--dedup-lines N`: remove each line that N documents or more have, such as a menu's."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tokenmill.core.arrays import Ints, offsets_of
from tokenmill.core.columns import joined_bytes, keep_rows, to_arrow, to_numpy
from tokenmill.core.reporting import Remark
from tokenmill.core.wording import counted
from tokenmill.dedup.corpus_step import CorpusStep, Decision, Keyable, PartKeys, Workplace
from tokenmill.parallel import partition
from tokenmill.parallel.blocks import Block, TableSource, grouped, read_all, write_blocks
from tokenmill.recipe.settings import Settings

COMMONEST = 20
SHOWN_CHARS = 200
SHORT_BYTES = 40
_NO_WORD = r"^[^\pL\pN]*$"
# Short lines that hold code, markup or a list together, and mean nothing without their neighbours.
_STRUCTURE = "|".join(
    [
        r"^\PL*$",
        r"^(?:[)\]}<@]|#[a-z!]|```|~~~|/\*|\*/|\\)",
        r"[{(\[;,\\]$",
        r"^[a-z_].*(?::|\w\(.*\))$",
        r"^[A-Za-z_][\w.]* = ",
        r"^(?:else|end\w*|END|fi|do|done|then|esac|begin|BEGIN|pass|break|continue|raise|yield)$",
        r"^(?:return(?: \S+)?|(?:import|package|end) \S+(?: as \w+)?|from \S+ import .+)$",
    ]
)


class _Lines(NamedTuple):
    whole: pa.Array
    """A list of lines for each text."""
    places: Ints
    """Of the lines that may be removed, among all."""
    texts: Ints
    hashes: Ints


class _Common(NamedTuple):
    documents: int
    line: int
    part: int
    row: int


class RepeatedLines(CorpusStep):
    name = "dedup_lines"
    edits = True
    needs_origins = False

    def __init__(self, least_documents: int) -> None:
        self._least = least_documents

    def keys(self, documents: Keyable) -> pa.Table:
        lines = _lines_of(documents.texts)
        # A line counts once however often a document has it.
        order = np.argsort(lines.hashes, kind="stable")
        rows, hashes = lines.texts[order], lines.hashes[order]
        is_first = np.append(True, (np.diff(rows) != 0) | (np.diff(hashes) != 0))[: len(rows)]
        return pa.table({"hash": to_arrow(hashes[is_first]), "row": to_arrow(rows[is_first])})

    def decide(self, keys: Sequence[PartKeys], place: Workplace) -> Decision:
        found, commonest, total = list[Block](), list[_Common](), 0
        stage, search = "Finding repeated lines", partial(_repeated, self._least)
        for blocks, common, count in place.map_buckets(stage, search, keys, "hash"):
            found, total = [*found, *blocks], total + count
            commonest = sorted([*commonest, *common], reverse=True)[:COMMONEST]
        parts = {each.part: each for each in keys}
        shown = [(_spelled(each, parts[each.part]), each.documents) for each in commonest]
        top = "; ".join(f'"{line[:60]}" in {count:,}' for line, count in shown[:3])
        note = f"Removed {counted(total, 'distinct line')} that many documents have: {top}."
        report = {"lines": total, "commonest": [{"line": t, "documents": n} for t, n in shown]}
        return Decision(found, [Remark(note)] if total else [], report)

    def edit(self, texts: list[str], rows: Ints, found: pa.Table) -> list[str]:
        places = np.flatnonzero(np.isin(rows, to_numpy(found["row"]))).tolist()
        lines = _lines_of([texts[place].encode() for place in places])
        every = lines.whole.flatten()
        is_kept = np.ones(len(every), np.bool_)
        is_kept[lines.places[np.isin(lines.hashes, to_numpy(found["hash"]))]] = False
        offsets = offsets_of(is_kept)[to_numpy(lines.whole.offsets)]
        kept = pa.LargeListArray.from_arrays(to_arrow(offsets), every.filter(to_arrow(is_kept)))
        texts, newline = list(texts), pa.scalar("\n", pa.large_string())
        for place, text in zip(places, pc.binary_join(kept, newline).to_pylist(), strict=True):
            texts[place] = text
        return texts


def step(settings: Settings, spool: str) -> CorpusStep:
    assert settings.dedup.dedup_lines is not None
    return RepeatedLines(settings.dedup.dedup_lines)


def _lines_of(texts: Sequence[bytes]) -> _Lines:
    """Lines are compared without the white space around them."""
    whole = pc.split_pattern(joined_bytes(pa.large_string(), texts), "\n")
    encoded = pc.utf8_trim_whitespace(whole.flatten()).dictionary_encode()
    distinct, numbers = encoded.dictionary, to_numpy(encoded.indices)
    stays = to_numpy(pc.match_substring_regex(distinct, _NO_WORD))
    short = np.flatnonzero(to_numpy(pc.binary_length(distinct)) <= SHORT_BYTES)
    stays[short] |= to_numpy(pc.match_substring_regex(distinct.take(to_arrow(short)), _STRUCTURE))
    digests = map(xxhash.xxh3_64_digest, distinct.cast(pa.large_binary()).to_pylist())
    hashes = np.frombuffer(b"".join(digests), np.int64)
    places = np.flatnonzero(~stays[numbers])
    owners = to_numpy(pc.list_parent_indices(whole))[places]
    return _Lines(whole, places, owners, hashes[numbers[places]])


def _repeated(
    least: int, path: str, bucket: Sequence[TableSource]
) -> tuple[list[Block], list[_Common], int]:
    """Count, and then read the bucket again: one line can be in more documents than fit."""
    stretches = list(grouped(bucket, 2 * partition.BUCKET_BYTES))
    hashes, counts = np.zeros((2, 0), np.int64)
    for stretch in stretches:
        new = to_numpy(read_all(stretch)["hash"])
        hashes, which = np.unique(np.append(hashes, new), return_inverse=True)
        counts = np.bincount(which, np.append(counts, np.ones(len(new)))).astype(np.int64)
    hashes, counts = hashes[counts >= least], counts[counts >= least]
    unseen = {int(hashes[n]): int(counts[n]) for n in np.lexsort((hashes, counts))[-COMMONEST:]}
    commonest = []

    def holders() -> Iterator[pa.Table]:
        for table in map(read_all, stretches if len(hashes) else ()):
            table = keep_rows(table, np.isin(to_numpy(table["hash"]), hashes))
            for line in list(unseen):
                for at in np.flatnonzero(to_numpy(table["hash"]) == line)[:1].tolist():
                    where = table["part"][at].as_py(), table["row"][at].as_py()
                    commonest.append(_Common(unseen.pop(line), line, *where))
            yield table

    return write_blocks(path, holders()), commonest, len(hashes)


def _spelled(common: _Common, part: PartKeys) -> str:
    lines = _lines_of([part.text_at(common.row).encode()])
    place = lines.places[lines.hashes == common.line][0]
    return str(lines.whole.flatten()[place].as_py()).strip()[:SHOWN_CHARS]
