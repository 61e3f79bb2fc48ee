"""A dataset as an input: each shard is a file of records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from tokenmill.core.errors import UsageError
from tokenmill.core.reporting import Remark, Reporter
from tokenmill.dataset.damage import require_intact
from tokenmill.dataset.index import SIGNAL_PREFIX
from tokenmill.dataset.split import ShardEntry
from tokenmill.dataset.stored import StoredDataset
from tokenmill.formats.documents import Documents
from tokenmill.parallel.executor import InProcess
from tokenmill.sources.chunks import BATCH_RECORDS, Chunk, Layout, numbered
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.records import ObjectRecords
from tokenmill.steps.step import Signal
from tokenmill.storage import shown, store_of
from tokenmill.tokenizer import Tokenizer

SHARD = "shard"
"""The `type` of such a file."""
_BYTES_PER_TOKEN = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class OpenShard(InputFile):
    """A shard of a dataset that is open already, and may be another tool's or one of chats."""

    data: StoredDataset
    entry: ShardEntry
    longest: int | None = None
    """If set, only so many tokens of each document are decoded."""


class PackedRecords(ObjectRecords):
    """Documents, which keep the ids and categories of their dataset's index."""

    ids: list[str | None]
    categories: list[str | None]
    indexed: set[str]
    """The fields that those came from."""

    def survey(self) -> Counter[str]:
        return Counter({n: size for n, size in super().survey().items() if n not in self.indexed})


def open_as_input(folder: str) -> tuple[StoredDataset, list[Remark]]:
    """Refuse a dataset whose text cannot be had back, and say what reading it decides."""
    from tokenmill.dataset.opening import open_stored  # Most runs read no dataset.

    data, name = open_stored(folder), shown(folder)
    manifest = data.manifest
    if manifest.kind != "text" and not manifest.text_field:
        raise UsageError(
            f"{name} is a dataset of chats or pairs, and its tokens do not give the messages back.",
            "Read its source files; `tokenmill convert`, `mix` and `remove` work on the tokens.",
        )
    tokenizer = _tokenizer(data, name, "Give it one with `tokenmill convert --tokenizer`.")
    remedy = "Restore it, or read the dataset's source files."
    require_intact(InProcess(), data.path, manifest.files, Reporter(), remedy)
    if not data.holds_tokens:
        return data, []
    remarks = [Remark(f"{name} is a packed dataset: its tokens were decoded, less BOS and EOS.")]
    probe = "Two  Lines,\nand\ta café."
    changes_text = tokenizer.decode(tokenizer.encode(probe)).strip() != probe
    if changes_text or manifest.counts.get("unknown_tokens"):
        lost = f"{tokenizer.name} did not keep the text of {name} exactly"
        remarks.append(Remark(f"{lost}. For the original text, read its source files.", True))
    return data, remarks


def open_shards(data: StoredDataset) -> list[InputFile]:
    name = shown(data.path)
    _tokenizer(data, name, "In Python, give it as tokenmill.open(path, tokenizer=...).")
    entries = [entry for entry in data.entries if entry.tokens]
    return [
        OpenShard(n, data.path, name, _text_bytes(data, e), "", type=SHARD, data=data, entry=e)
        for n, e in enumerate(entries)
    ]


def _tokenizer(data: StoredDataset, name: str, remedy: str) -> Tokenizer:
    if data.tokenizer is None:
        problem = f"{name} does not say which tokenizer made it, so it cannot be decoded."
        raise UsageError(problem, remedy)
    return data.tokenizer


def _text_bytes(data: StoredDataset, entry: ShardEntry) -> int:
    return entry.tokens * (_BYTES_PER_TOKEN if data.holds_tokens else 1)


def stored_signals(file: InputFile) -> list[Signal]:
    """Return what a dataset's index holds of its steps' measures. They stay with the documents."""
    index = _opened(file)[1].index
    assert index is not None
    return [
        Signal(
            field.name.removeprefix(SIGNAL_PREFIX),
            kind="label" if field.type == "string" else "score",
        )
        for field in index.read(0, 1).schema
        if field.name.startswith(SIGNAL_PREFIX)
    ]


def cut_shard(file: InputFile, size: int) -> Iterator[Chunk]:
    data, entry = _opened(file)
    wanted = max(_text_bytes(data, entry) // size, entry.documents // (8 * BATCH_RECORDS)) + 1
    count = min(entry.documents, wanted)
    layout = Layout(SHARD)
    chunks = (
        Chunk(
            file,
            layout,
            file.size * number // count,
            file.size * (number + 1) // count,
            place=range(entry.documents * number // count, entry.documents * (number + 1) // count),
        )
        for number in range(count)
    )
    return numbered(file, layout, chunks)


def read_shard(chunk: Chunk) -> Iterator[PackedRecords]:
    """A record's line is the document's place in its shard, from 1."""
    data, entry = _opened(chunk.file)
    index = entry.index
    measured = [name for name in index.columns if name.startswith(SIGNAL_PREFIX)] if index else []
    for run in entry.shard.ranges(chunk.place.start, chunk.place.stop):
        origins: dict[str, Any] = {"id": [None] * len(run), "category": [entry.category] * len(run)}
        if index:
            origins = index.read(run.start, run.stop, ("id", "category", *measured)).to_pydict()
        if data.holds_tokens:
            texts = _decoded(chunk.file, data, entry.shard.read(run.start, run.stop))
            rows = zip(texts, origins["id"], origins["category"], strict=True)
            values = [{"text": text, "id": id_, "category": group} for text, id_, group in rows]
        else:
            values = entry.shard.read_with_fields(run.start, run.stop)[1]
        lines = np.arange(run.start, run.stop) - chunk.place.start + 1
        records = PackedRecords(values, lines, last_line=int(lines[-1]))
        records.ids, records.categories = origins["id"], origins["category"]
        records.signals = {name.removeprefix(SIGNAL_PREFIX): origins[name] for name in measured}
        named = (data.manifest.settings.get(f"{role}_field") for role in ("id", "category"))
        records.indexed = {"id", "category", *filter(None, named)}
        yield records


def _decoded(file: InputFile, data: StoredDataset, batch: Documents) -> Iterator[str]:
    tokenizer, frame = data.tokenizer, data.manifest.tokenizer
    assert tokenizer is not None
    for start, stop in pairwise(batch.offsets.tolist()):
        if isinstance(file, OpenShard):
            # Templates and other tools put special tokens anywhere in a document.
            ids = batch.ids[start:stop][: file.longest]
            is_special = tokenizer.is_control.take(ids, mode="clip")
            yield tokenizer.decode(ids[~is_special | (ids.astype("int64") >= tokenizer.vocab_size)])
        else:
            start += bool(frame.bos_added and stop > start and batch.ids[start] == frame.bos_id)
            stop -= bool(frame.eos_added and stop > start and batch.ids[stop - 1] == frame.eos_id)
            yield tokenizer.decode(batch.ids[start:stop])


def _opened(file: InputFile) -> tuple[StoredDataset, ShardEntry]:
    if isinstance(file, OpenShard):
        return file.data, file.entry
    return _opened_as_it_is(file.path, store_of(file.path).stat(file.path))


@lru_cache(maxsize=2)
def _opened_as_it_is(path: str, stat: object) -> tuple[StoredDataset, ShardEntry]:
    from tokenmill.dataset.opening import open_stored

    data = open_stored(path)
    [entry] = data.entries
    return data, entry
