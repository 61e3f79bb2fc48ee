"""Mosaic's MDS: a folder for each split, with shards of samples and an `index.json`.

We write one column, `tokens`, as llm-foundry does. A sample is a document, or with
`sample_tokens` a window of the shard's tokens, since llm-foundry cuts off a longer sample.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import Ids, Ints, offsets_of
from tokenmill.core.errors import UsageError
from tokenmill.core.manifest import Manifest
from tokenmill.formats.documents import Documents
from tokenmill.formats.format import Contents, Create, Description, Format, ShardPlan, SizeOf
from tokenmill.formats.mds_shard import MdsShard
from tokenmill.formats.shard import Boundaries, Shard
from tokenmill.storage import is_url

SETTINGS = {
    "column_encodings": ["ndarray:int32"],
    "column_names": ["tokens"],
    "column_sizes": [None],
    "compression": None,
    "format": "mds",
    "hashes": [],
    "size_limit": None,
    "version": 2,
}
# Offsets are uint32, and a sample of one token takes 14 bytes.
MOST_TOKENS = 256_000_000
# A reader downloads a whole shard to reach one sample.
MOST_DEFAULT_TOKENS = 64_000_000
SPOOL_BYTES = 80 << 20


class Mds(Format):
    name = "mds"
    ending = ".mds"
    width_follows_vocabulary = False
    holds_samples = True
    least_shard_tokens = 16_000_000

    def describe(self, path: str, size_of: SizeOf) -> Description:
        shard = MdsShard(path)
        kind = "chat" if shard.mask_columns else "text"
        found = Description([path], kind, shard.dtype.name, shard=shard)
        if shard.unread_columns:
            found.notes.append(f"These columns are not read: {', '.join(shard.unread_columns)}.")
        if not shard.records_width:
            found.shard_as = partial(MdsShard, path, None)
            found.notes.append("Tokens are read as int64, as llm-foundry does; --dtype overrides.")
        return found

    def max_tokens(self, shard_tokens: int | None, total: int = 0) -> int:
        most = MOST_TOKENS if shard_tokens else MOST_DEFAULT_TOKENS
        return min(most, super().max_tokens(shard_tokens, total))

    def dtype_for(self, vocab_size: int) -> str:
        return "int32"

    def file_names(self, contents: Contents, plan: ShardPlan) -> list[str]:
        return [f"{plan.split}/shard.{plan.number:05d}.mds"]

    def write(
        self, contents: Contents, plan: ShardPlan, batches: Iterable[Documents], create: Create
    ) -> None:
        settings, sizes = json.dumps(SETTINGS).encode(), []
        # The samples' places come first in the file, and it cannot seek.
        with tempfile.SpooledTemporaryFile(SPOOL_BYTES) as spool:
            for ids, lengths in _samples(batches, contents.settings.get("sample_tokens")):
                data, sample_bytes = _encoded(ids, lengths)
                spool.write(data.data)
                sizes.append(sample_bytes)
            count = sum(map(len, sizes))
            places = offsets_of(np.concatenate(sizes)) + 4 * (count + 2) + len(settings)
            if places[-1] >> 32:
                raise UsageError("An MDS shard holds less than 4 GiB.", "Lower --shard-tokens.")
            spool.seek(0)
            with create(self.file_names(contents, plan)[0]) as file:
                file.write(np.append(count, places).astype("<u4").tobytes() + settings)
                shutil.copyfileobj(spool, file, 1 << 20)

    def extra_files(self, manifest: Manifest) -> dict[str, bytes]:
        window, files = manifest.settings.get("sample_tokens"), {}
        for name, split in manifest.splits.items():
            shards = []
            for shard in split.shards:
                [path] = shard.files
                size, basename = manifest.files[path].size, os.path.basename(path)
                raw = {"basename": basename, "bytes": size, "hashes": {}}
                samples = -(-shard.tokens // window) if window else shard.documents
                shards.append(SETTINGS | {"raw_data": raw, "samples": samples, "zip_data": None})
            index = json.dumps({"shards": shards, "version": 2}, sort_keys=True)
            files[f"{name}/index.json"] = index.encode()
        return files

    def open(self, paths: Sequence[str], dtype: str, index: Boundaries) -> Shard:
        return MdsShard(paths[0], index)

    def trainer_hint(self, manifest: Manifest, folder: str) -> str:
        place = "remote" if is_url(folder) else "local"
        lines = [f"streaming: StreamingDataset({place}={folder!r}, split='train', batch_size=8)"]
        if window := manifest.settings.get("sample_tokens"):
            dataset = {place: folder, "split": "train", "max_seq_len": window}
            lines.append(f"llm-foundry: dataset: {json.dumps(dataset)}")
        else:
            lines.append(
                "Each sample is a document. llm-foundry drops what lies past its max_seq_len:\n"
                "  for it, give that length as --sample-tokens."
            )
        return "\n".join(lines)


def _samples(batches: Iterable[Documents], window: int | None) -> Iterator[tuple[Ids, Ints]]:
    """Yield tokens with the lengths of their samples. A shard's last window may be shorter."""
    rest: Ids = np.zeros(0, np.int32)
    for batch in batches:
        if window is None:
            yield batch.ids, batch.lengths
            continue
        ids = np.concatenate([rest, batch.ids])
        count = len(ids) // window
        rest = ids[count * window :]
        yield ids[: count * window], np.full(count, window if count else 0)
    if len(rest):
        yield rest, np.array([len(rest)])


def _encoded(ids: Ids, lengths: Ints) -> tuple[NDArray[Any], Ints]:
    """Each sample is its size, a byte that gives its length's width, its length and its ids."""
    widths = np.where(lengths < 1 << 8, 1, np.where(lengths < 1 << 16, 2, 4))
    sizes = 5 + widths + 4 * lengths
    heads = np.empty((len(lengths), 9), np.uint8)
    heads[:, :4] = (sizes - 4).astype("<u4")[:, None].view(np.uint8)
    heads[:, 4] = 4 + widths // 2
    heads[:, 5:] = lengths.astype("<u4")[:, None].view(np.uint8)
    is_used = np.arange(9) < (5 + widths)[:, None]
    places = (offsets_of(sizes)[:-1, None] + np.arange(9))[is_used]
    data, is_token = np.empty(sizes.sum(), np.uint8), np.ones(sizes.sum(), np.bool_)
    data[places], is_token[places] = heads[is_used], False
    data[is_token] = np.ascontiguousarray(ids, "<i4").view(np.uint8)
    return data, sizes
