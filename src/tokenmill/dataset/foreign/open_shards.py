"""Open shards that another tool wrote, with a manifest made up from what they show."""

from collections.abc import Iterator, Sequence

from tokenmill.core.errors import DataError
from tokenmill.core.manifest import InputRecord, Manifest, ShardRecord, SplitRecord, TokenizerRecord
from tokenmill.dataset.foreign.bounding import bound_all
from tokenmill.dataset.foreign.find_shards import Locations, Overrides
from tokenmill.dataset.foreign.identifying import Described, describe_all, mixed_widths
from tokenmill.dataset.split import FileFault, ShardEntry
from tokenmill.dataset.stored import Ready, StoredDataset
from tokenmill.formats import reader_named
from tokenmill.formats.boundaries import Separators
from tokenmill.formats.detection import ENDINGS
from tokenmill.formats.shard import MOST_TOKENS, Shard
from tokenmill.recipe.groups import SPLITS
from tokenmill.storage import for_each, is_url, shown
from tokenmill.tokenizer import Tokenizer


def open_foreign(
    path: str, found: Locations, given: Overrides, tokenizer: Tokenizer | None
) -> StoredDataset:
    if not found.shards:
        raise DataError(
            f"{shown(path)} is not a dataset: it has no {', '.join(ENDINGS)} file.",
            "Give a folder of token shards. To make one from text, use `tokenmill pack`.",
        )
    notes = list(found.left_out)
    format, files = describe_all(found, given, tokenizer.vocab_size if tokenizer else None, notes)
    _require_alike(files)
    leading = reader_named(format).leads_with_separator
    record = _named_tokenizer(files[0], given, tokenizer, leading, notes)
    known = Separators(record.bos_id, record.eos_id)
    shards, edges = bound_all(files, given, known, leading, notes)
    first = files[0].description
    if mixed := mixed_widths(files):
        notes.append(mixed)
    if any(shard.padded_ids for shard in shards):
        notes.append("Padding, where the attention mask is 0, is left out of the documents.")
    if tokenizer and edges.eos not in (None, record.eos_id, *tokenizer.special_tokens.values()):
        notes.append(f"To {tokenizer.name}, id {edges.eos} is plain text, and no separator.")
    manifest = Manifest(
        kind=first.kind,
        format=format,
        dtype=_widest(files),
        masked=first.mask_path is not None or first.kind != "text",
        tokenizer=_with_edges(record, edges, tokenizer),
        splits={},
        inputs=[
            InputRecord(shown(f.place.path), f.size, "", "", f.place.category, f.place.split)
            for f in files
        ],
        inferred=list(dict.fromkeys(notes + found.notes)),
    )
    entries: dict[str, list[ShardEntry]] = {}
    pairs = sorted(zip(files, shards, strict=True), key=lambda p: SPLITS.index(p[0].place.split))
    counts = for_each(lambda pair: _tokens(*pair), pairs, remote=is_url(files[0].place.path))
    for (file, shard), tokens in zip(pairs, counts, strict=True):
        documents = None if shard.needs_scan else shard.documents
        entry = ShardEntry(documents, tokens, Ready(shard), category=file.place.category)
        entries.setdefault(file.place.split, []).append(entry)
        split = manifest.splits.setdefault(file.place.split, SplitRecord(0, 0, []))
        names = list(map(shown, file.description.files))
        split.add([ShardRecord(names, "", documents or 0, tokens)], shard.packed_rows)
        damage = list(_damage(file, shard, tokens, found))
        manifest.warnings += damage
        entry.faults += (FileFault("wrong-size", message) for message in damage)
        # A file's tokens may all belong to a document that began in the one before.
        if not (tokens or damage or file.description.is_meant_empty or shard.straddles_files):
            entry.faults.append(FileFault("empty-file", f"{shown(file.place.path)} has no tokens."))
        entry.is_width_recorded = file.description.dtype is not None
    if mixed and reader_named(format).has_one_width:
        next(iter(entries.values()))[0].faults.append(FileFault("wrong-width", mixed))
    return StoredDataset(path, manifest, entries, Ready(tokenizer), is_foreign=True)


def _require_alike(files: Sequence[Described]) -> None:
    def holding(file: Described) -> str:
        found = file.description
        if found.kind in ("preference", "unpaired"):
            return "pairs" if found.kind == "preference" else "unpaired answers"
        is_packed = found.shard and found.shard.packed_rows is not None
        has_masks = found.mask_path is not None or found.kind == "chat"
        return f"{'packed rows' if is_packed else 'tokens'} with{'' if has_masks else 'out'} masks"

    examples = {holding(file): shown(file.place.path) for file in files}
    if len(examples) > 1:
        raise DataError(
            ", but ".join(f"{path} holds {what}" for what, path in examples.items()) + ".",
            "Restore what is missing, or open them apart.",
        )


def _widest(files: Sequence[Described]) -> str:
    dtype = max((file.dtype for file in files), key=lambda dtype: dtype.itemsize)
    return {"int8": "int32", "int16": "int32", "uint64": "int64"}.get(dtype.name, dtype.name)


def _named_tokenizer(
    file: Described, given: Overrides, tokenizer: Tokenizer | None, leading: bool, notes: list[str]
) -> TokenizerRecord:
    record = TokenizerRecord(None, None, None, None)
    if tokenizer is not None:
        ids = tokenizer.bos_id, tokenizer.eos_id, tokenizer.pad_id
        record = TokenizerRecord(tokenizer.name, tokenizer.vocab_size, *ids)
    elif file.description.tokenizer and not leading:
        record = file.description.tokenizer
        if record.name:
            # A file's say-so is no reason to download something.
            notes.append(f'The files name the tokenizer "{record.name}"; --tokenizer loads it.')
    record.bos_id = record.bos_id if given.bos_id is None else given.bos_id
    record.eos_id = record.eos_id if given.eos_id is None else given.eos_id
    return record


def _with_edges(
    record: TokenizerRecord, edges: Separators, tokenizer: Tokenizer | None
) -> TokenizerRecord:
    """Record what documents begin and end with, unless the tokenizer calls it plain text."""

    def is_special(id_: int | None, own: int | None) -> bool:
        if id_ is None or id_ == own or tokenizer is None:
            return id_ is not None
        return id_ in tokenizer.special_tokens.values()

    if is_special(edges.bos, record.bos_id):
        record.bos_id, record.bos_added = edges.bos, True
    if is_special(edges.eos, record.eos_id):
        record.eos_id, record.eos_added = edges.eos, True
    return record


def _tokens(file: Described, shard: Shard) -> int:
    """Count the tokens that an index promises, or else those that are there."""
    if (counted := shard.counted_tokens()) is not None:
        return counted
    recorded = file.description.tokens
    return file.stream.tokens if recorded is None or recorded >= MOST_TOKENS else recorded


def _damage(file: Described, shard: Shard, tokens: int, found: Locations) -> Iterator[str]:
    """Say what the sizes of the files alone show to be wrong."""
    if file.description.shard or shard.straddles_files:
        return
    description, width = file.description, file.dtype.itemsize
    for count in (tokens, tokens if description.tokens is None else description.tokens):
        if (size := description.header_bytes + count * width) != file.size:
            yield (
                f"{shown(shard.path)} has {file.size:,} bytes, but {count:,} tokens of "
                f"{file.dtype.name} take {size:,}."
            )
            return
    if (mask := description.mask_path) and (size := found.size_of(mask) or 0) != tokens:
        yield f"{shown(mask)} has {size:,} bytes of mask for {tokens:,} tokens."
