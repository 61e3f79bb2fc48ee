"""Account for every record: add up the parts, and list all that was dropped."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import pyarrow as pa
from msgspec.structs import replace

from tokenmill.build.corpus_stage import group_starts
from tokenmill.build.parts import Part
from tokenmill.build.segments import Segment
from tokenmill.core.manifest import FileRecord, FunnelRow, Manifest
from tokenmill.core.reporting import Reporter
from tokenmill.dataset.dropped import drops_name
from tokenmill.dataset.index import table_writer
from tokenmill.dataset.workspace import Workspace
from tokenmill.dataset.writing import FileMaker
from tokenmill.parallel.blocks import read_all, with_file_lines
from tokenmill.parallel.executor import Executor
from tokenmill.recipe.groups import SPLITS
from tokenmill.steps.chain import READ

# Rows of the funnel that no option asks for. They are shown only where they dropped something.
_UNASKED = ("readable", "empty", "storable", "encoding")


def segments_of(parts: Sequence[Part], split: str) -> list[Segment]:
    """Return what is kept of a split, in input order."""
    kept = (part for part in parts if split in part.documents)
    return [replace(part.documents[split], line_base=part.line_base) for part in kept]


def total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    summed: Counter[str] = Counter()
    for each in counts:
        summed.update(each)
    return dict(sorted(summed.items()))


def move_text_bytes_to_splits(manifest: Manifest) -> None:
    """Parts count each split's text as they do any other measure, so that drops are taken off."""
    for name in SPLITS:
        size = manifest.counts.pop(f"text_bytes.{name}", 0)
        if name in manifest.splits and manifest.kind == "text":
            manifest.splits[name].text_bytes = size


def funnel_of(parts: Sequence[Part]) -> list[FunnelRow]:
    """Add up parts whose sources may have different steps. One that lacks a step passes it."""
    order = [READ]
    for names in sorted(dict.fromkeys(tuple(part.funnel) for part in parts), key=len, reverse=True):
        for before, name in pairwise(names):
            if name not in order:
                order.insert(order.index(before) + 1, name)
    changes = {name: [0, 0] for name in order}
    for part in parts:
        for (_, had), (name, left) in pairwise([("", (0, 0)), *part.funnel.items()]):
            changes[name][0] += left[0] - had[0]
            changes[name][1] += left[1] - had[1]
    rows, documents, size = [], 0, 0
    for name, (more_documents, more_bytes) in changes.items():
        documents, size = documents + more_documents, size + more_bytes
        # A chat gains its template's bytes in encoding, which must not seem the next step's doing.
        is_step_next = any(later not in _UNASKED for later in order[order.index(name) + 1 :])
        if more_documents or (more_bytes and is_step_next) or name not in _UNASKED:
            rows.append(FunnelRow(name, documents, size))
    return rows


def list_dropped(
    executor: Executor, parts: Sequence[Part], workspace: Workspace, reporter: Reporter
) -> dict[str, FileRecord]:
    """Stage the tables of what was dropped, in input order."""
    parts = [part for part in parts if part.dropped]
    starts = group_starts([sum(block.rows for block in part.dropped) for part in parts]).tolist()
    tasks = [
        (drops_name(number), parts[start:stop])
        for number, (start, stop) in enumerate(pairwise(starts))
    ]
    files: dict[str, FileRecord] = {}
    if tasks:
        workspace.claim(name for name, _ in tasks)
        reporter.stage("Listing what was dropped", len(tasks), "steps")
    for written in executor.map(partial(_write_list, workspace.stage), tasks):
        files |= written
        reporter.advance(1)
    return files


def dropped_in(parts: Iterable[Part]) -> Iterator[pa.Table]:
    order = [(name, "ascending") for name in ("file", "line", "piece")]
    for part in parts:
        if part.dropped:
            yield with_file_lines(read_all(part.dropped), part.line_base).sort_by(order)


def _write_list(stage: str, task: tuple[str, Sequence[Part]]) -> dict[str, FileRecord]:
    name, parts = task
    maker = FileMaker(stage)
    with maker.create(name) as file, table_writer(file) as writer:
        for table in dropped_in(parts):
            writer.add(table)
    return maker.files
