"""Copy documents into a layout: how they are opened, framed, typed and described there."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import msgspec
import numpy as np
import xxhash

from tokenmill.build import fitting
from tokenmill.core.arrays import offsets_of
from tokenmill.core.errors import TokenmillError, UsageError
from tokenmill.core.manifest import FORMAT_VERSION, Manifest, TokenizerRecord
from tokenmill.core.reporting import Reporter
from tokenmill.core.version import __version__
from tokenmill.core.wording import listing
from tokenmill.dataset.opening import OpenOptions, open_stored
from tokenmill.dataset.owners import own_manifest
from tokenmill.dataset.selection import Selector
from tokenmill.dataset.stored import StoredDataset
from tokenmill.formats import FORMATS, format_named, reader_named
from tokenmill.formats.documents import Documents
from tokenmill.formats.format import Format
from tokenmill.recipe.groups import OutputOptions
from tokenmill.storage import store_of
from tokenmill.tokenizer import TokenizerSource
from tokenmill.tokenizer.extending import same_meaning


@dataclass(frozen=True)
class Delimiter:
    """Puts a token before each document, in place of the same token after it."""

    id: int

    def __call__(self, batch: Documents) -> Documents:
        filled = batch.lengths > 0
        ends, begins = np.zeros((2, len(batch)), np.bool_)
        ends[filled] = batch.ids[batch.offsets[1:][filled] - 1] == self.id
        # A document that is only the delimiter ends with it, and does not also begin with it.
        longer = batch.lengths > ends
        begins[longer] = batch.ids[batch.offsets[:-1][longer]] == self.id
        ends &= ~begins
        bodies = np.delete(batch.ids, batch.offsets[1:][ends] - 1).astype(np.int64)
        ids = np.insert(bodies, offsets_of(batch.lengths - ends)[:-1][~begins], self.id)
        return replace(batch, ids=ids, offsets=offsets_of(batch.lengths - ends + ~begins))


class Copy:
    """A dataset as a layout will hold it."""

    def __init__(self, source: StoredDataset, layout: Format, output: OutputOptions) -> None:
        """Refuse what the source's manifest shows not to fit."""
        layout.require_output(output)
        if layout.holds_tokens:
            fitting.require_structure_fits(source, layout)
        self.source, self.delimiter = source, _delimiter(source, layout)
        old, tokenizer = source.manifest, source.tokenizer
        record = msgspec.structs.replace(old.tokenizer)
        if layout.holds_tokens and tokenizer is not None and tokenizer.hashes != record.sha256:
            record.name, record.vocab_size = tokenizer.name, tokenizer.vocab_size
            record.sha256 = tokenizer.hashes
        settings: dict[str, Any] = {"format": layout.name, "shard_tokens": output.shard_tokens}
        if output.sample_tokens or old.settings.get("sample_tokens"):
            settings["sample_tokens"] = output.sample_tokens
        self.changes: list[str] = []
        """What the layout's conventions change, a sentence each."""
        if delimiter := self.delimiter:
            moved = "moved from the end of each document to its start"
            change = moved if record.eos_added else "was added at the start of each document"
            self.changes.append(f"The delimiter {delimiter.id} {change}.")
            record.bos_id, record.bos_added, record.eos_added = delimiter.id, True, False
            settings |= {"bos": True, "eos": False}
        self.fingerprint = _fingerprint(source, record, settings)
        self.manifest = msgspec.structs.replace(
            old,
            format_version=FORMAT_VERSION,
            tokenmill=__version__,
            format=layout.name,
            masked=old.masked and layout.holds_masks,
            tokenizer=record,
            settings=old.settings | settings if old.settings or output.sample_tokens else {},
            records=old.records or old.documents,
            part_of=msgspec.UNSET,
            joins=msgspec.UNSET,
            files={},
        )
        """The source's, with what is known beforehand to change."""


def open_source(
    path: str | os.PathLike[str] | StoredDataset,
    *,
    tokenizer: TokenizerSource | None = None,
    source_format: str | None = None,
    **options: Unpack[OpenOptions],
) -> StoredDataset:
    """Like `open_stored`, but refuse a tokenizer that would give our own ids another meaning."""
    if isinstance(path, StoredDataset):
        return path
    try:
        source = open_stored(path, format=source_format, tokenizer=tokenizer, **options)
    except TokenmillError as error:
        # The readers advise as for `info`. Here --format is the layout to write.
        error.remedy = error.remedy.replace("--format", "--source-format")
        raise
    if tokenizer is not None and not source.is_foreign:
        return _relabelled(open_stored(path, format=source_format, **options), source)
    return source


def open_one_of_several(
    given: str | os.PathLike[str] | StoredDataset, opening: Mapping[str, Any], relabels: bool = True
) -> StoredDataset:
    """What is said about another tool's shards does not apply to ours.

    Unless it `relabels`, neither does the tokenizer, if a dataset has its own.
    """
    if isinstance(given, StoredDataset):
        return given
    if not (manifest := own_manifest(os.path.expanduser(given), os.fspath(given))):
        return open_source(given, **opening)
    keeps_own = manifest.tokenizer.sha256 and not relabels
    return open_source(given, tokenizer=None if keeps_own else opening.get("tokenizer"))


def layout_for(sources: Sequence[StoredDataset], asked: str | None) -> Format:
    """Unless one is asked for, keep the sources' own. Failing that, choose as `pack` does."""
    own = {source.format for source in sources}
    if asked or (len(own) == 1 and own <= FORMATS.keys()):
        return format_named(asked or own.pop())
    is_plain = all(source.manifest.is_plain_text for source in sources)
    return format_named("megatron" if is_plain else "parquet")


def select(
    copies: Sequence[Copy], manifest: Manifest, reporter: Reporter
) -> tuple[Selector, list[str]]:
    """Read what no manifest vouches for, and fill in the new one's `dtype` and `inputs`.

    Also return the warnings.
    """
    layout, warnings, dtypes = format_named(manifest.format), [], []
    for copy in copies if layout.holds_tokens else ():
        source, added = copy.source, copy.delimiter
        survey = fitting.survey(source, layout, reporter, adds_token=added is not None)
        dtypes.append(fitting.dtype_for(source, layout, survey, added.id if added else 0))
        warnings += survey.warnings
    manifest.dtype = max(dtypes, key=lambda name: np.iinfo(name).max, default=manifest.dtype)
    selector = Selector(
        [copy.source for copy in copies],
        masked=manifest.masked,
        carries=layout.holds_columns or not layout.holds_tokens,
        edit=next((copy.delimiter for copy in copies if copy.delimiter), None),
    )
    manifest.inputs, record = selector.inputs, manifest.tokenizer
    if selector.left_out:
        fields = listing(selector.left_out)
        warnings.append(f"The {layout.name} format has no place for {fields}: left out.")
    is_separated = record.bos_added or record.eos_added or manifest.kind != "text"
    if layout.needs_separators and not is_separated:
        warnings.append(
            f"These documents have no separator, so a trainer that reads the {layout.name} "
            "files cannot tell them apart. Their boundaries are kept in index/ alone."
        )
    return selector, warnings


def digest_of(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(values))


def _relabelled(stored: StoredDataset, relabelled: StoredDataset) -> StoredDataset:
    """Another tokenizer may only add to the vocabulary that made the ids."""
    record, new = stored.manifest.tokenizer, relabelled.tokenizer
    if new is None or new.hashes in (record.sha256, record.source_sha256):
        return stored
    if new.vocab_size < (record.vocab_size or 0):
        problem = f"{new.name} has fewer ids than {record.name}, which made these tokens."
    elif (old := stored.tokenizer) and not same_meaning(old, new):
        problem = f"These tokens were made by {record.name}, and mean other text in {new.name}."
    else:
        return relabelled
    raise UsageError(problem, "Leave out --tokenizer. To tokenize anew, use `tokenmill pack`.")


def _delimiter(source: StoredDataset, layout: Format) -> Delimiter | None:
    record = source.manifest.tokenizer
    has_one = record.bos_added or reader_named(source.format).leads_with_separator
    # As in `pack`, a chat's special tokens are its template's.
    if not layout.leads_with_separator or has_one or source.manifest.template is not None:
        return None
    if record.eos_id is None:
        raise UsageError(
            f"The {layout.name} format puts a delimiter before each document, and none is known.",
            "Name it with --eos-id, or give --tokenizer.",
        )
    return Delimiter(record.eos_id)


def _fingerprint(source: StoredDataset, record: TokenizerRecord, settings: dict[str, Any]) -> str:
    """What goes in is fixed, or the conversions of earlier releases would be out of date."""
    old = source.manifest
    shards = (shard for split in old.splits.values() for shard in split.shards)
    paths = [path for shard in shards for path in shard.files] if source.is_foreign else []
    stamps = [(path, store_of(path).stat(path)) for path in paths]
    tokenizer = msgspec.structs.asdict(record)
    del tokenizer["source_sha256"]
    return digest_of(old.files, stamps, old.dtype, old.inferred, old.splits, tokenizer, settings)
