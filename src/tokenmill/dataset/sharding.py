"""The one writer: make a dataset's files from its documents in order, a task for each shard."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol, Self, TypeVar

import msgspec
import numpy as np

from tokenmill.core.arrays import Ints, offsets_of
from tokenmill.core.manifest import Manifest
from tokenmill.core.reporting import Reporter
from tokenmill.dataset.damage import damage_in
from tokenmill.dataset.drafts import Draft
from tokenmill.dataset.workspace import Workspace
from tokenmill.dataset.writing import FileMaker, SplitTally, WrittenShard, index_name, write_shard
from tokenmill.formats import format_named
from tokenmill.formats.documents import Documents
from tokenmill.formats.format import Contents, ShardPlan
from tokenmill.parallel.executor import Executor, InProcess
from tokenmill.storage import join, store_of


class Measured(Protocol):
    """Neighbouring documents, as much as is needed to cut them into shards."""

    @property
    def documents(self) -> int: ...

    @property
    def tokens(self) -> int: ...

    def lengths(self) -> Ints:
        """A packed row counts wholly on its first document, so that no cut falls within it."""

    def between(self, start: int, stop: int, tokens: int) -> Self: ...


class Run(Measured, Protocol):
    """Neighbouring documents that any worker can read: from scratch, or from another dataset."""

    def batches(self) -> Iterator[Documents]:
        """Yield the documents with their origins."""


R = TypeVar("R", bound=Measured)


class _ShardTask(NamedTuple):
    plan: ShardPlan
    index_file: str
    runs: Sequence[Run]
    draft: Draft | None


def write_shards(
    executor: Executor,
    workspace: Workspace,
    manifest: Manifest,
    splits: Mapping[str, Sequence[Run]],
    shard_tokens: int | None,
    reporter: Reporter,
    *,
    resumes: bool = False,
    draft_of: Callable[[Sequence[Run]], Draft | None] = lambda shard: None,
) -> int:
    """Stage the shards that the manifest describes, and fill in its `splits` and `files`.

    If it `resumes`, finished shards wait in `workspace.parts`, and are not written again.
    Return the bytes of those that an earlier run had left there.
    """
    layout = format_named(manifest.format)
    contents = layout.contents_of(manifest, workspace.folder)
    tasks: list[_ShardTask] = []
    for split, runs in splits.items():
        most = layout.max_tokens(shard_tokens, sum(run.tokens for run in runs))
        groups = list(cut_at(runs, most))
        if layout.evens_last_shards and len(groups) > 1:
            groups[-2:] = _halves([*groups[-2], *groups[-1]])
        for number, group in enumerate(groups):
            size = sum(run.documents for run in group), sum(run.tokens for run in group)
            plan = ShardPlan(split, number, *size)
            tasks.append(_ShardTask(plan, index_name(len(tasks)), group, draft_of(group)))
    workspace.claim(n for t in tasks for n in (t.index_file, *layout.file_names(contents, t.plan)))
    reporter.stage("Writing shards", sum(task.plan.tokens for task in tasks), "tokens")
    tallies = {split: SplitTally() for split in splits}
    folder = workspace.parts if resumes and not workspace.remote else workspace.stage
    write = partial(_write, folder, manifest.format, contents)
    once = partial(_once, write, folder, workspace.parts if resumes else None)
    written: list[str] = []
    reused_bytes = 0
    for shard, was_reused in executor.map(once, tasks):
        written += shard.files
        reused_bytes += sum(file.size for file in shard.files.values()) if was_reused else 0
        tallies[shard.plan.split].add(shard)
        manifest.files |= shard.files
        reporter.advance(shard.plan.tokens)
    manifest.splits = {split: tally.finish() for split, tally in tallies.items()}
    for name in written if folder != workspace.stage else ():
        os.makedirs(os.path.dirname(join(workspace.stage, name)), exist_ok=True)
        os.replace(join(folder, name), join(workspace.stage, name))
    return reused_bytes


def write_small_files(workspace: Workspace, manifest: Manifest, files: Mapping[str, bytes]) -> None:
    """Stage the files that belong to the whole dataset, such as its tokenizer."""
    workspace.claim(files)
    maker = FileMaker(workspace.stage)
    maker.write(files)
    manifest.files = dict(sorted((manifest.files | maker.files).items()))


def _write(folder: str, format: str, contents: Contents, task: _ShardTask) -> WrittenShard:
    batches = (batch for run in task.runs for batch in run.batches())
    return write_shard(folder, format, contents, task.plan, task.index_file, batches, task.draft)


def _once(
    write: Callable[[_ShardTask], WrittenShard], folder: str, receipts: str | None, task: _ShardTask
) -> tuple[WrittenShard, bool]:
    """Write a shard, unless an earlier run left it whole and with a receipt. Say if one did."""
    if receipts is None:
        return write(task), False
    path = join(receipts, f"{task.index_file}.json")
    with suppress(FileNotFoundError, msgspec.DecodeError):
        shard = msgspec.json.decode(store_of(path).read(path), type=WrittenShard)
        if shard.plan == task.plan and not any(
            damage_in(InProcess(), folder, shard.files, Reporter())
        ):
            return shard, True
    shard = write(task)
    store_of(path).write(path, msgspec.json.encode(shard))
    return shard, False


def _halves(runs: Sequence[R]) -> list[list[R]]:
    """Cut what fits in two shards as evenly as its documents allow."""
    offsets = offsets_of(np.concatenate([run.lengths() for run in runs]))
    return list(cut_at(runs, int(np.maximum(offsets, offsets[-1] - offsets).min())))


def cut_at(runs: Sequence[R], max_tokens: int) -> Iterator[list[R]]:
    """Group documents, in order, as many as fit in `max_tokens` and at least one."""
    group: list[R] = []
    room = max_tokens
    for run in runs:
        if run.tokens <= room:
            group.append(run)
            room -= run.tokens
            continue
        offsets = offsets_of(run.lengths())
        start = 0
        while start < run.documents:
            limit = offsets[start] + room
            limit = limit if group else max(limit, offsets[start + 1])
            stop = int(np.searchsorted(offsets, limit, "right")) - 1
            if stop > start:
                tokens = int(offsets[stop] - offsets[start])
                group.append(run.between(start, stop, tokens))
                room, start = room - tokens, stop
            if start < run.documents:
                yield group
                group, room = [], max_tokens
    if group:
        yield group
