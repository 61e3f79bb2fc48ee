"""nanoGPT's layout: `train.bin`, `val.bin` and `test.bin` of bare tokens.

`meta.json` describes them, and `meta.pkl` gives nanoGPT the size of the vocabulary.
"""

import json
import os
import pickle
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec

from tokenmill.core.drops import TEXT_REASONS
from tokenmill.core.manifest import Manifest, TokenizerRecord
from tokenmill.formats.documents import Documents
from tokenmill.formats.format import Contents, Create, Description, Format, ShardPlan, SizeOf
from tokenmill.formats.shard import BinaryShard, Boundaries, Shard
from tokenmill.recipe.groups import SPLITS
from tokenmill.recipe.settings import OPTIONS
from tokenmill.storage import is_url, join, store_of

MAX_META_BYTES = 16 << 20
GPT2_SIZE_AND_EOS = 50257, 50256
BLOCK_SIZE = 1024

_Id = Annotated[int, msgspec.Meta(ge=0, le=1 << 32)]


class _Meta(msgspec.Struct):
    dtype: Literal["uint8", "uint16", "int32", "uint32", "int64"] | None = None
    vocab_size: _Id | None = None
    bos_id: _Id | None = None
    eos_id: _Id | None = None
    counts: Any = None


class Flat(Format):
    name = "flat"
    ending = ".bin"
    is_ids_end_to_end = True
    has_one_width = True
    assumes_uint16 = True
    counts_words = True
    needs_separators = True
    one_file_per_split = True

    def describe(self, path: str, size_of: SizeOf) -> Description:
        found, folder = Description([path]), os.path.dirname(path)
        if size_of(meta_path := join(folder, "meta.json")):
            # The name is common, so a file of another shape is simply not about these tokens.
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                data = store_of(meta_path).read(meta_path, 0, MAX_META_BYTES)
                meta = msgspec.json.decode(data, type=_Meta)
                found.dtype = meta.dtype
                found.tokenizer = TokenizerRecord(None, meta.vocab_size, meta.bos_id, meta.eos_id)
                counts = meta.counts if isinstance(meta.counts, dict) else {}
                split = os.path.basename(path).removesuffix(self.ending)
                found.is_meant_empty = counts.get(split) == 0
        elif size_of(join(folder, "meta.pkl")):
            found.notes.append("meta.pkl was not read, since a pickle can run code.")
        return found

    def file_names(self, contents: Contents, plan: ShardPlan) -> list[str]:
        return [f"{plan.split}.bin"]

    def write(
        self, contents: Contents, plan: ShardPlan, batches: Iterable[Documents], create: Create
    ) -> None:
        with create(self.file_names(contents, plan)[0]) as file:
            for batch in batches:
                file.write(batch.id_bytes(contents.dtype))

    def extra_files(self, manifest: Manifest) -> dict[str, bytes]:
        tokens = dict.fromkeys(SPLITS, 0) | {n: s.tokens for n, s in manifest.splits.items()}
        content_bytes, words = manifest.counts.get("text_bytes"), manifest.counts.get("words")
        cleaning = (name for name, option in OPTIONS.items() if option.step == "normalize")
        meta = {
            "vocab_size": manifest.tokenizer.vocab_size,
            "bos_id": manifest.tokenizer.bos_id,
            "eos_id": manifest.tokenizer.eos_id,
            "dtype": manifest.dtype,
            "counts": tokens,
            "bytes_per_word": content_bytes / words if content_bytes and words else None,
            "stats": {
                "raw": manifest.documents + sum(manifest.dropped.values()),
                "kept": manifest.documents,
                "content_bytes": content_bytes,
                "words": words,
                **dict.fromkeys(TEXT_REASONS, 0),
                **manifest.dropped,
            },
            "normalization": {name: manifest.settings.get(name) for name in cleaning},
            "source": [entry.name for entry in manifest.inputs],
        }
        files = {f"{split}.bin": b"" for split, count in tokens.items() if not count}
        if _needs_pickle(manifest.tokenizer):
            files["meta.pkl"] = pickle.dumps({"vocab_size": manifest.tokenizer.vocab_size}, 4)
        return files | {"meta.json": json.dumps(meta, indent=2).encode() + b"\n"}

    def open(self, paths: Sequence[str], dtype: str, index: Boundaries) -> Shard:
        return BinaryShard(paths[0], dtype, index)

    def trainer_hint(self, manifest: Manifest, folder: str) -> str:
        path, record = join(folder, "train.bin"), manifest.tokenizer
        tokens = {name: split.tokens for name, split in manifest.splits.items() if name != "test"}
        # nanoGPT looks below its own data/ for any path that is not absolute.
        flags, notes = [f"--dataset={'DIR' if is_url(folder) else os.path.abspath(folder)}"], []
        if (shortest := min(filter(None, tokens.values()), default=2)) <= BLOCK_SIZE:
            flags.append(f"--block_size={max(1, shortest - 1)}")
        if not tokens.get("val"):
            flags.append("--eval_iters=0")
            notes.append("val.bin is empty, so nothing is evaluated; --val fills it.")
        if is_url(folder):
            notes.append("DIR is the full path of a copy on disk.")
        if manifest.dtype != "uint16":
            notes.append(
                "nanoGPT's own loader assumes uint16: change it, or it will misread these ids."
            )
        if "meta.pkl" not in manifest.files and (
            record.vocab_size is None or _needs_pickle(record)
        ):
            notes.append("With no meta.pkl, nanoGPT assumes the vocabulary of GPT-2.")
        memmap = f'NumPy: np.memmap({path!r}, dtype=np.{manifest.dtype}, mode="r")'
        return "\n".join([f"nanoGPT: python train.py {shlex.join(flags)}", *notes, memmap])


def _needs_pickle(record: TokenizerRecord) -> bool:
    """nanoGPT assumes GPT-2 without one, and only then can its `sample.py` decode GPT-2."""
    return record.vocab_size is not None and (record.vocab_size, record.eos_id) != GPT2_SIZE_AND_EOS
