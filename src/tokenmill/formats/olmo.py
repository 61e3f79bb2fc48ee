"""Dolma's and OLMo's layout: bare tokens in a `.npy` with no header, and a `.csv.gz` of places.

Fine-tuning data has other names, and a byte of mask for each token in a file of its own.
"""

import csv
import gzip
import io
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import numpy as np

from tokenmill.core.errors import DataError
from tokenmill.core.manifest import Manifest
from tokenmill.formats.detection import OLMO_MASK, OLMO_TOKENS
from tokenmill.formats.documents import Documents
from tokenmill.formats.format import Contents, Create, Description, Format, ShardPlan, SizeOf
from tokenmill.formats.olmo_csv import CsvIndex
from tokenmill.formats.shard import BinaryShard, Boundaries, Shard
from tokenmill.storage import join

# OLMo-core reads the CSV line by line, whatever is quoted.
_ONE_LINE = str.maketrans("\r\n", "  ")


class Olmo(Format):
    name = "olmo"
    ending = ".npy"
    has_one_width = True
    holds_masks = True

    def describe(self, path: str, size_of: SizeOf) -> Description:
        found = Description([path])
        if (size := size_of(table := path.removesuffix(".npy") + ".csv.gz")) is not None:
            found.files.append(table)
            found.boundaries = index = CsvIndex(table, size)
            try:
                found.tokens = index.tokens_if_small()
            except DataError as error:
                found.index_error = error
        folder, name = os.path.split(path)
        mask = join(folder, name.replace(OLMO_TOKENS, OLMO_MASK))
        if OLMO_TOKENS in name and size_of(mask) is not None:
            found.files.append(mask)
            found.kind, found.mask_path = "chat", mask
        return found

    def dtype_for(self, vocab_size: int) -> str:
        # OLMo-core derives the width from the vocabulary in this way; nothing records it.
        return "uint8" if vocab_size <= 1 << 8 else super().dtype_for(vocab_size)

    def file_names(self, contents: Contents, plan: ShardPlan) -> list[str]:
        # A folder for each split, so that the globs in OLMo's scripts find one split.
        if not contents.masked:
            return [f"{plan.split}/part-0-{plan.number:05d}.{end}" for end in ("npy", "csv.gz")]
        names = ((OLMO_TOKENS, "npy"), (OLMO_TOKENS, "csv.gz"), (OLMO_MASK, "npy"))
        return [f"{plan.split}/{stem}_part_{plan.number:04d}.{end}" for stem, end in names]

    def write(
        self, contents: Contents, plan: ShardPlan, batches: Iterable[Documents], create: Create
    ) -> None:
        inputs = [name.translate(_ONE_LINE) for name in contents.inputs]
        with ExitStack() as stack:
            names = self.file_names(contents, plan)
            data, table, *masks = (stack.enter_context(create(name)) for name in names)
            packed = stack.enter_context(gzip.GzipFile("", "wb", 4, table, mtime=0))
            before = 0
            for batch in batches:
                data.write(batch.id_bytes(contents.dtype))
                for file in masks:
                    mask = np.ones(len(batch.ids), np.bool_) if batch.mask is None else batch.mask
                    file.write(mask.view(np.uint8).data)
                packed.write(_csv_rows(batch, before, inputs))
                before += len(batch.ids)

    def open(self, paths: Sequence[str], dtype: str, index: Boundaries) -> Shard:
        return BinaryShard(paths[0], dtype, index, mask_path=paths[2] if paths[2:] else None)

    def trainer_hint(self, manifest: Manifest, folder: str) -> str:
        def pattern(stem: str) -> list[str]:
            return [join(folder, "train", f"{stem}*.npy")]

        paths = f"paths={pattern(OLMO_TOKENS if manifest.masked else 'part')}"
        lines = [f"OLMo-core: {paths}, expand_glob=True, dtype={manifest.dtype!r}"]
        if manifest.masked:
            lines.append(f"  label_mask_paths={pattern(OLMO_MASK)}")
        if manifest.kind != "text" or not manifest.tokenizer.eos_added:
            lines.append(
                "OLMo-core cuts local files at each EOS, which is not where these documents end:\n"
                "  give NumpyPackedFSLDatasetConfig use_array_if_local=False, to read the .csv.gz."
            )
        return "\n".join(lines)


def _csv_rows(batch: Documents, before: int, inputs: Sequence[str]) -> bytes:
    assert batch.origins is not None
    offsets = (before + batch.offsets).tolist()
    ids, files, lines = (batch.origins[name].to_pylist() for name in ("id", "file", "line"))
    labels = (label and label.translate(_ONE_LINE) for label in ids)
    sources = map(inputs.__getitem__, files)
    places = (line or 0 for line in lines)
    text = io.StringIO()
    csv.writer(text).writerows(zip(offsets[:-1], offsets[1:], labels, sources, places, strict=True))
    return text.getvalue().encode()
