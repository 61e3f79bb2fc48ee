"""Parquet as `datasets` loads it and TRL and Axolotl train from it."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tokenmill.core.arrays import Ids, Ints, offsets_of, row_sums
from tokenmill.core.columns import to_arrow
from tokenmill.core.errors import UsageError
from tokenmill.core.manifest import Manifest
from tokenmill.formats.documents import IGNORED, PAIR_TEXTS, Documents, row_groups
from tokenmill.formats.format import Contents, Create, Description, Format, ShardPlan, SizeOf
from tokenmill.formats.parquet_shard import (
    CARRIED_KEY,
    GROUPS_KEY,
    PAIR_COLUMNS,
    RESERVED,
    UNMASKED_KEY,
    UNPAIRED_COLUMNS,
    ParquetShard,
    part_of_each_token,
)
from tokenmill.formats.shard import Boundaries, Shard
from tokenmill.storage import is_url, join

# One row group is decoded to read one document, so groups stay small.
GROUP_TOKENS = 1 << 16


class Parquet(Format):
    name = "parquet"
    ending = ".parquet"
    width_follows_vocabulary = False
    stores_bare_ids = False
    holds_columns = True
    holds_masks = True
    holds_pairs = True
    holds_packed_rows = True
    least_shard_tokens = 8_000_000

    def describe(self, path: str, size_of: SizeOf) -> Description:
        shard = ParquetShard(path)
        columns = shard.columns
        parts = {"Ids": columns.ids, "masks": columns.masks, "boundaries": columns.lengths}
        note = "; ".join(f"{part} from {', '.join(n)}" for part, n in parts.items() if n)
        return Description(
            [path],
            kind=columns.kind,
            dtype=shard.dtype.name,
            tokens=shard.counted_tokens(),
            shard=shard,
            notes=[note.replace("Ids from", "Ids are read from") + "."],
        )

    def dtype_for(self, vocab_size: int) -> str:
        return "int32"

    def require_columns(self, names: Iterable[str]) -> None:
        for name in sorted(RESERVED.intersection(names)):
            raise UsageError(
                f"A trainer would take a column named {name} for part of the tokens.",
                "Rename that field, or do not carry it.",
            )

    def file_names(self, contents: Contents, plan: ShardPlan) -> list[str]:
        return [f"{plan.split}-{plan.number:05d}.parquet"]

    def write(
        self, contents: Contents, plan: ShardPlan, batches: Iterable[Documents], create: Create
    ) -> None:
        groups = row_groups(batches, GROUP_TOKENS)
        first = next(groups)
        schema = _table(first, contents.kind).schema
        lists = [field.name for field in schema if pa.types.is_list(field.type)]
        with (
            create(self.file_names(contents, plan)[0]) as file,
            pq.ParquetWriter(
                file,
                schema,
                compression="zstd",
                use_dictionary=["attention_mask.list.element"],
                # They count each group's tokens for a reader that has no manifest.
                write_statistics=[f"{name}.list.element" for name in lists],
            ) as writer,
        ):
            counts = []
            for group in chain([first], groups):
                writer.write_table(_table(group, contents.kind), len(group))
                counts.append((len(group), len(group.ids)))
            writer.add_key_value_metadata({GROUPS_KEY: msgspec.json.encode(counts)})
            if contents.kind == "text" and not contents.masked:
                writer.add_key_value_metadata({UNMASKED_KEY: b"true"})
            if first.carried is not None:
                names = msgspec.json.encode(first.carried.column_names)
                writer.add_key_value_metadata({CARRIED_KEY: names})

    def open(self, paths: Sequence[str], dtype: str, index: Boundaries) -> Shard:
        return ParquetShard(paths[0], index)

    def trainer_hint(self, manifest: Manifest, folder: str) -> str:
        # `datasets` takes a bare name such as "text" or "csv" for one of its own loaders.
        folder = folder if "/" in folder else f"./{folder}"
        pattern = join(folder, "train-*.parquet")
        place = f"'parquet', data_files={pattern!r}" if is_url(folder) else repr(folder)
        data = f"train_dataset=datasets.load_dataset({place}, split='train')"
        # TRL cuts even tokenized rows at 1,024 tokens unless it is told not to.
        if trainer := {"preference": "DPO", "unpaired": "KTO"}.get(manifest.kind):
            # Truncated pairs keep their whole texts, which the trainer must cut as the ids were.
            limit = (
                manifest.settings.get("max_length") if manifest.counts.get("truncated") else None
            )
            return (
                f"TRL: {trainer}Trainer(model, args={trainer}Config(max_length={limit}),\n  {data})"
            )
        packed = manifest.is_packed
        options = "max_length=None" + (", packing=False, padding_free=True" if packed else "")
        return f"TRL: SFTTrainer(model, args=SFTConfig({options}),\n  {data})\n" + (
            "Axolotl ignores seq_lengths: use its sample_packing, not --pack-sequences."
            if packed
            else _axolotl(manifest, folder)
        )


def _axolotl(manifest: Manifest, folder: str) -> str:
    if is_url(folder):
        return "Axolotl needs a copy of this folder on disk."
    line = f"Axolotl: datasets: [{json.dumps({'path': folder, 'split': 'train'})}]"
    if longest := max(split.lengths.get("max", 0) for split in manifest.splits.values()):
        line += (
            f"\n  It drops a row longer than its sequence_len; the longest has {longest:,} tokens."
        )
    return line


def _table(group: Documents, kind: str) -> pa.Table:
    ids = group.ids.astype(np.int32, copy=False)
    carried = group.carried
    fields = {n: carried[n].combine_chunks() for n in carried.column_names} if carried else {}
    if pairs := group.pairs:
        rejected = group.lengths - pairs.prompt_tokens - pairs.chosen_tokens
        columns = _parts(ids, PAIR_COLUMNS[0], pairs.prompt_tokens, pairs.chosen_tokens, rejected)
        if pairs.texts is not None:
            columns |= {n: pairs.texts[n].cast(pa.string()).combine_chunks() for n in PAIR_TEXTS}
        return pa.table(columns | fields)
    if kind == "unpaired":
        # No `input_ids`, from which SFTTrainer would learn the bad answers too.
        assert group.mask is not None
        answers = row_sums(group.mask, group.offsets)
        return pa.table(_parts(ids, UNPAIRED_COLUMNS, group.lengths - answers, answers) | fields)
    firsts = np.arange(len(group) + 1)
    if group.starts_row is not None:
        firsts = firsts[np.append(group.starts_row, True)]
    offsets = group.offsets[firsts]
    columns = {
        "input_ids": _lists(ids, offsets),
        "attention_mask": _lists(np.ones(len(ids), np.int8), offsets),
    }
    # Axolotl takes no data for tokenized that lacks labels, so text has them too.
    labels = ids if group.mask is None else np.where(group.mask, ids, np.int32(IGNORED))
    columns["labels"] = _lists(labels, offsets)
    if group.starts_row is not None:
        columns["seq_lengths"] = _lists(group.lengths.astype(np.int32), firsts)
        places = to_arrow(firsts.astype(np.int32))
        fields = {name: pa.ListArray.from_arrays(places, each) for name, each in fields.items()}
    return pa.table(columns | fields)


def _parts(ids: Ids, names: Sequence[str], *lengths: Ints) -> dict[str, pa.Array]:
    part_of = part_of_each_token(np.stack(lengths, axis=1))
    return {name: _lists(ids[part_of == n], offsets_of(lengths[n])) for n, name in enumerate(names)}


def _lists(values: NDArray[Any], offsets: Ints) -> pa.Array:
    return pa.ListArray.from_arrays(to_arrow(offsets.astype(np.int32)), to_arrow(values))
