"""Decide, before anything is written, whether a dataset's documents fit a format."""

from dataclasses import dataclass, field

import numpy as np

from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.reporting import Reporter
from tokenmill.core.wording import listing
from tokenmill.dataset.split import ShardEntry
from tokenmill.dataset.stored import StoredDataset
from tokenmill.formats import formats_that, reader_named
from tokenmill.formats.boundaries import LONGEST_DOCUMENT
from tokenmill.formats.documents import Documents
from tokenmill.formats.format import Format
from tokenmill.storage import shown

CHECK_IT = "Run `tokenmill check` on it. If it is misread, give --dtype or --boundaries."
NAME_SEPARATOR = "Name the token between documents with --eos-id or --bos-id, or tokenize again."
KINDS = {
    "text": "text",
    "chat": "chats",
    "preference": "preference pairs",
    "unpaired": "labelled answers",
}
"""As a message names them."""


@dataclass
class Survey:
    """What reading a dataset through has shown."""

    lowest: int = 0
    highest: int = 0
    has_untrained: bool = False
    lengths: set[int] = field(default_factory=set)
    """Some of the documents' lengths: more than one, if they differ."""
    warnings: list[str] = field(default_factory=list)


def require_structure_fits(source: StoredDataset, layout: Format) -> None:
    """Refuse what the manifest alone shows not to fit."""
    manifest = source.manifest
    if not source.holds_tokens:
        raise UsageError(
            f"{shown(source.path)} holds text, not tokens.", "Tokenize it with `tokenmill pack`."
        )
    if manifest.kind in ("preference", "unpaired"):
        _require(source, layout, KINDS[manifest.kind], "holds_pairs")
    if manifest.is_packed:
        _require(source, layout, "packed rows", "holds_packed_rows")
    if source.is_foreign and manifest.warnings:
        raise DataError(manifest.warnings[0], CHECK_IT)
    if not manifest.documents:
        raise DataError(f"{shown(source.path)} has no documents.", "There is nothing to copy.")


def survey(
    source: StoredDataset, layout: Format, reporter: Reporter, *, adds_token: bool = False
) -> Survey:
    """Read what the manifest does not vouch for, and refuse what would be lost or made up."""
    found, manifest = Survey(), source.manifest
    trained = [(split.trained_tokens, split.tokens) for split in manifest.splits.values()]
    found.has_untrained = any(count not in (None, total) for count, total in trained)
    uncounted_mask = manifest.masked and any(count is None for count, _ in trained)
    has_unknown_ids = source.is_foreign or not manifest.tokenizer.sha256
    if has_unknown_ids or (uncounted_mask and not layout.holds_masks):
        reporter.stage("Reading shards", manifest.tokens, "tokens")
        for entry in source.entries:
            _read_through(entry, found, reporter, adds_token)
    if found.has_untrained:
        _require(source, layout, "loss masks", "holds_masks")
    is_windows = len(found.lengths) == 1 and manifest.documents >= 4
    if adds_token and source.is_foreign and is_windows and not manifest.tokenizer.eos_added:
        raise UsageError(
            f"The rows of {shown(source.path)} have one length and no EOS at their ends, so they "
            "are windows of a stream, and a delimiter before each would fall inside documents.",
            "Convert to a format that adds no token.",
        )
    return found


def dtype_for(source: StoredDataset, layout: Format, found: Survey, added_id: int = 0) -> str:
    record, highest = source.manifest.tokenizer, max(found.highest, added_id)
    size = source.tokenizer.vocab_size if source.tokenizer else record.vocab_size
    if size is None:
        # The trainer will expect the width of the real vocabulary, which the source's shows.
        is_telling = reader_named(source.format).width_follows_vocabulary
        was_wide = is_telling and source.dtype in ("int32", "uint32")
        least = (1 << 16) + 1 if was_wide else 1 if source.dtype == "uint8" else (1 << 8) + 1
        size = max(highest + 1, least)
    dtype = layout.dtype_for(size)
    if found.lowest < 0 or highest >= min(size, np.iinfo(dtype).max + 1):
        wrong = found.lowest if found.lowest < 0 else highest
        holder = record.name or "the vocabulary" if wrong >= size else f"the {layout.name} format"
        raise DataError(
            f"{shown(source.path)} has the id {wrong:,}, which {holder} cannot hold.",
            "Name the tokenizer that made it. If it is misread, give --dtype.",
        )
    return dtype


def _require(source: StoredDataset, layout: Format, what: str, ability: str) -> None:
    if not getattr(layout, ability):
        raise UsageError(
            f"{shown(source.path)} has {what}, which the trainers of {layout.name} cannot use.",
            f"Use --format {formats_that(ability)}.",
        )


def _read_through(entry: ShardEntry, found: Survey, reporter: Reporter, adds_token: bool) -> None:
    shard, name = entry.shard, shown(entry.shard.path)
    # One stretch is the whole stream, which can be written as it is.
    if shard.is_cut_arbitrarily and shard.documents > (0 if adds_token else 1):
        raise UsageError(
            f"{name} has no index and no known separator, so converting it would make up where "
            "its documents end.",
            NAME_SEPARATOR,
        )
    covered = 0
    for rows in shard.ranges():
        batch = shard.read(rows.start, rows.stop)
        _note(found, batch, name)
        covered += len(batch.ids)
        reporter.advance(len(batch.ids))
    if covered != entry.tokens:
        problem = f"{name} has {entry.tokens:,} tokens, but its index covers {covered:,}."
        raise DataError(problem, CHECK_IT)
    if shard.padded_ids:
        found.warnings.append(f"{shard.padded_ids:,} ids of padding in {name} were left out.")
    unread = f"The source's other columns were left out: {listing(shard.unread_columns)}."
    if shard.unread_columns and unread not in found.warnings:
        found.warnings.append(unread)
    if shard.has_forced_cuts:
        raise UsageError(
            f"{name} has a stretch of over {LONGEST_DOCUMENT:,} tokens with no separator, so "
            "converting it would make up where a document ends.",
            NAME_SEPARATOR,
        )


def _note(found: Survey, batch: Documents, name: str) -> None:
    found.lowest = min(found.lowest, int(batch.ids.min(initial=0)))
    found.highest = max(found.highest, int(batch.ids.max(initial=0)))
    found.has_untrained |= batch.mask is not None and not batch.mask.all()
    found.lengths |= {int(batch.lengths.min()), int(batch.lengths.max())}
    if batch.mislabelled().any():
        raise UsageError(
            f"{name} has labels that differ from the ids, which no format that tokenmill writes "
            "can hold.",
            "Store labels unshifted, or pack its source again.",
        )
