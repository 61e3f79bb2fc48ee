"""Cut each split into shards and write them, a task per shard."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from tokenmill.dataset.workspace import Workspace
from tokenmill.dataset.writing import (
    SplitTally,
    WrittenShard,
    index_name,
    write_shard,
)
from tokenmill.formats import format_named
from tokenmill.formats.base import Contents, ShardPlan
from tokenmill.formats.documents import Documents
from tokenmill.manifest import FileRecord, SplitRecord
from tokenmill.packing.segments import Segment, cut_at
from tokenmill.parallel.blocks import read_ahead
from tokenmill.parallel.executor import Executor
from tokenmill.reporting import Reporter


class _ShardTask(NamedTuple):
    plan: ShardPlan
    index_file: str
    segments: list[Segment]


def assemble(
    executor: Executor,
    splits: Mapping[str, Sequence[Segment]],
    workspace: Workspace,
    reporter: Reporter,
    *,
    format: str,
    contents: Contents,
    shard_tokens: int | None,
) -> tuple[dict[str, SplitRecord], dict[str, FileRecord]]:
    layout = format_named(format)
    tasks: list[_ShardTask] = []
    for split, segments in splits.items():
        max_tokens = layout.max_tokens(shard_tokens, sum(segment.tokens for segment in segments))
        groups = list(cut_at(segments, max_tokens))
        for number, group in enumerate(groups):
            documents, tokens = sum(s.documents for s in group), sum(s.tokens for s in group)
            plan = ShardPlan(split, number, len(groups), documents, tokens)
            tasks.append(_ShardTask(plan, index_name(len(tasks)), group))
    workspace.claim(n for t in tasks for n in (t.index_file, *layout.file_names(contents, t.plan)))
    reporter.stage("Writing shards", sum(task.plan.tokens for task in tasks), "tokens")
    tallies = {split: SplitTally() for split in splits}
    files: dict[str, FileRecord] = {}
    for shard in executor.map(partial(_write, workspace.stage, format, contents), tasks):
        tallies[shard.plan.split].add(shard)
        files |= shard.files
        reporter.advance(shard.plan.tokens)
    return {split: tally.finish() for split, tally in tallies.items()}, files


def _write(folder: str, format: str, contents: Contents, task: _ShardTask) -> WrittenShard:
    return write_shard(
        folder, format, contents, task.plan, task.index_file, _batches(task.segments)
    )


def _batches(segments: Sequence[Segment]) -> Iterator[Documents]:
    # Batch by batch, so that tokens go from the scratch file to the shard without a copy.
    for table in read_ahead(segments, 2):
        for batch in table.to_batches():
            if len(batch):
                yield Documents.from_table(pa.Table.from_batches([batch]))
