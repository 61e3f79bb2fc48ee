"""The layout that datatrove writes and nanotron reads.

`x.ds` holds bare tokens, `x.ds.index` each document's end as uint64, and `x.ds.metadata` the
tokenizer's name, the width and the count. `x.ds.loss` is a mask, which both of them ignore.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from tokenmill.core.arrays import Ints
from tokenmill.core.errors import DataError
from tokenmill.core.manifest import Manifest, TokenizerRecord
from tokenmill.formats.documents import Documents
from tokenmill.formats.format import Contents, Create, Description, Format, ShardPlan, SizeOf
from tokenmill.formats.shard import BinaryShard, Boundaries, Shard, read_array, stored_size
from tokenmill.storage import is_url, join, shown, store_of
from tokenmill.tokenizer.names import KNOWN_NAMES

WIDTHS = {"2": "uint16", "4": "uint32"}
UNNAMED = "Unknown Tokenizer"


@dataclass
class EndsIndex(Boundaries):
    path: str
    size: int

    @property
    def documents(self) -> int:
        return self.size // 8

    def offsets(self, start: int, stop: int) -> Ints:
        ends: Ints = read_array(self.path, "<i8", max(0, start - 1), stop)
        return ends if start else np.append(0, ends)


class Datatrove(Format):
    name = "datatrove"
    ending = ".ds"
    is_ids_end_to_end = True
    has_one_width = True

    def describe(self, path: str, size_of: SizeOf) -> Description:
        found = Description([path])
        if (size := size_of(index := path + ".index")) is not None:
            found.files.append(index)
            found.boundaries = EndsIndex(index, size)
            if size % 8:
                remedy = "Restore it, or find the documents without it: --boundaries eos."
                found.index_error = DataError(f"{shown(index)} is cut short.", remedy)
        if size_of(mask := path + ".loss"):
            found.files.append(mask)
            found.mask_path = mask
        if size_of(metadata := path + ".metadata"):
            found.files.append(metadata)
            text = store_of(metadata).read(metadata, 0, 4096).decode(errors="replace")
            first_line, _, rest = text.partition("\n")
            name, _, widths = first_line.strip().partition("|")
            found.dtype = WIDTHS.get(widths.rpartition("|")[2])
            if name and name != UNNAMED:
                found.tokenizer = TokenizerRecord(name, None, None, None)
            if (count := rest.partition("\n")[0].strip()).isdecimal() and len(count) < 18:
                found.tokens = int(count)
        return found

    def contents_of(self, manifest: Manifest, folder: str) -> Contents:
        """nanotron hands the tokenizer's name to transformers, after splitting its line at "|"."""
        record = manifest.tokenizer
        name = record.name or UNNAMED
        if record.sha256:
            name = _hub_name(manifest) or shown(join(folder, "tokenizer"))
        named = msgspec.structs.replace(record, name=" ".join(name.replace("|", " ").splitlines()))
        return replace(super().contents_of(manifest, folder), tokenizer=named)

    def file_names(self, contents: Contents, plan: ShardPlan) -> list[str]:
        # Their readers take every .ds below a folder, so splits must not share one.
        stem = f"{plan.split}/{plan.number:05d}_{plan.split}.ds"
        return [stem, f"{stem}.index", f"{stem}.metadata"]

    def write(
        self, contents: Contents, plan: ShardPlan, batches: Iterable[Documents], create: Create
    ) -> None:
        data_name, index_name, metadata_name = self.file_names(contents, plan)
        with create(data_name) as data, create(index_name) as index:
            before = 0
            for batch in batches:
                data.write(batch.id_bytes(contents.dtype))
                index.write((before + batch.offsets[1:]).astype("<u8").data)
                before += len(batch.ids)
        lines = [f"{contents.tokenizer.name}|{np.dtype(contents.dtype).itemsize}", str(plan.tokens)]
        with create(metadata_name) as metadata:
            metadata.write("\n".join([*lines, _in_metric(plan.tokens)]).encode())

    def open(self, paths: Sequence[str], dtype: str, index: Boundaries) -> Shard:
        own_index = EndsIndex(paths[1], stored_size(paths[1])) if paths[1:] else index
        return BinaryShard(paths[0], dtype, own_index)

    def trainer_hint(self, manifest: Manifest, folder: str) -> str:
        train, width = join(folder, "train"), np.dtype(manifest.dtype).itemsize
        lines = [
            f"nanotron: dataset_folder: {train}",
            f"datatrove: DatatroveFolderDataset({train!r}, seq_len, token_size={width})",
        ]
        if not manifest.tokenizer.sha256:
            lines.append("nanotron loads the tokenizer that .ds.metadata names: give --tokenizer.")
        elif is_url(folder):
            lines.append(
                "At a URL, give nanotron tokenizer_name, vocab_size and token_size_in_bytes."
            )
        elif not _hub_name(manifest):
            lines.append(
                ".ds.metadata gives nanotron the full path of tokenizer/, so leave it in place."
            )
        return "\n".join(lines)


def _hub_name(manifest: Manifest) -> str | None:
    """Return a name that loads this vocabulary on any machine, if there is one."""
    name = manifest.tokenizer.name or ""
    if manifest.settings.get("add_special_token") or os.path.exists(name):
        return None
    if known := KNOWN_NAMES.get(name):
        return known.address if known.origin == "hub" else None
    from huggingface_hub import try_to_load_from_cache

    # A relative path, or a name with a revision, is not in the Hub's cache.
    with suppress(ValueError):
        cached = (try_to_load_from_cache(name, file) for file in manifest.tokenizer.sha256)
        return name if any(isinstance(path, str) for path in cached) else None
    return None


def _in_metric(tokens: int) -> str:
    power = min(4, (len(str(tokens)) - 1) // 3)
    return f"{tokens / 1000**power:.3g} {' kMGT'[power].strip()}T"
