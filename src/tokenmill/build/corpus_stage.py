"""Run a step over the corpus, and carry its decision back to the parts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tokenmill.build.parts import Part
from tokenmill.core.arrays import Ints, offsets_of
from tokenmill.core.columns import take_rows, to_numpy
from tokenmill.core.reporting import Remark
from tokenmill.dataset.index import drop_rows
from tokenmill.dedup.corpus_step import CorpusStep, PartKeys, Workplace
from tokenmill.parallel import partition
from tokenmill.parallel.blocks import BlockWriter, TableSource, read_all
from tokenmill.recipe.groups import SPLITS
from tokenmill.storage import join, store_of

# One task looks after neighbouring parts with about this many rows.
GROUP_ROWS = 1 << 19


@dataclass
class Reports:
    """What the steps over the corpus have to say, for the manifest."""

    by_step: dict[str, dict[str, Any]] = field(default_factory=dict)
    remarks: Counter[Remark] = field(default_factory=Counter)


class _Group(NamedTuple):
    first: int
    parts: Sequence[Part]
    decided: Sequence[TableSource]


def apply_step(
    step: CorpusStep, parts: list[Part], place: Workplace, reports: Reports
) -> list[Part]:
    executor, folder = place.executor, place.folder
    keys = [
        PartKeys(
            block, n, part.line_base, part.removed, tuple(s.block for s in part.documents.values())
        )
        for n, part in enumerate(parts)
        if (block := part.keys.get(step.name))
    ]
    decision = step.decide(keys, place._replace(folder=join(folder, "deciding")))
    reports.remarks.update(decision.remarks)
    if decision.report is not None:
        reports.by_step[step.name] = decision.report
    if decision.tables:
        starts = group_starts([part.ledger.rows if part.ledger else 0 for part in parts])
        buckets = partition.by_range(
            executor, decision.tables, "part", starts, join(folder, "by-part")
        )
        groups = (
            _Group(start, parts[start:stop], bucket)
            for (start, stop), bucket in zip(pairwise(starts.tolist()), buckets, strict=True)
        )
        settle = partial(_settle, step, folder)
        parts = [part for group in executor.map(settle, groups) for part in group]
    if step.reason and not step.edits:
        parts = [replace(part, funnel=part.funnel | {step.name: _left(part)}) for part in parts]
    return parts


def group_starts(rows: Sequence[int]) -> Ints:
    """Divide parts of so many rows into tasks: return where each starts, and then their count."""
    # Parts of long documents have few rows, but each still costs a task some requests.
    weights = offsets_of(np.maximum(np.array(rows, np.int64), GROUP_ROWS // 256))[:-1]
    return np.append(np.unique(weights // GROUP_ROWS, return_index=True)[1], len(rows))


def _left(part: Part) -> tuple[int, int]:
    return sum(each.documents for each in part.documents.values()), part.counts.get("text_bytes", 0)


def _settle(step: CorpusStep, folder: str, group: _Group) -> list[Part]:
    """Drop the decided rows of each part; or keep them as its edits."""
    parts = list(group.parts)
    if not group.decided:
        return parts
    table = read_all(group.decided)
    table = take_rows(table, np.lexsort((to_numpy(table["row"]), to_numpy(table["part"]))))
    found = np.unique(to_numpy(table["part"]) - group.first, return_index=True, return_counts=True)
    path = join(folder, f"settled-{group.first}")
    with store_of(path).create(path) as file:
        writer = BlockWriter(path, file)
        for place, start, count in zip(*(each.tolist() for each in found), strict=True):
            part, own = parts[place], table.slice(start, count).drop_columns("part")
            if step.edits:
                parts[place] = replace(part, edits=writer.add(own))
            else:
                parts[place] = _without(part, own, step, writer)
    return parts


def _without(part: Part, decided: pa.Table, step: CorpusStep, writer: BlockWriter) -> Part:
    assert part.ledger is not None
    gone, count = part.ledger.read().take(decided["row"]), len(decided)
    columns, reason = {name: gone[name] for name in gone.column_names}, step.reason
    if not step.shown_bytes:
        columns.pop("text", None)
    columns |= {name: decided[name] for name in decided.column_names}
    columns |= {"reason": pa.repeat(reason, count), "step": pa.repeat(step.name, count)}
    removed = (*part.removed, writer.add(decided.select(["row"])))
    splits, tokens = to_numpy(gone["split"]), to_numpy(gone["tokens"])
    documents = {}
    for split, segment in part.documents.items():
        lengths = tokens[splits == SPLITS.index(split)]
        if left := segment.documents - len(lengths):
            documents[split] = replace(
                segment,
                documents=left,
                tokens=segment.tokens - int(lengths.sum()),
                removed=removed if len(lengths) else segment.removed,
            )
    return replace(
        part,
        documents=documents,
        removed=removed,
        dropped=(*part.dropped, writer.add(drop_rows(columns))),
        dropped_counts=part.dropped_counts | {reason: part.dropped_counts.get(reason, 0) + count},
        counts={name: n - int(to_numpy(gone[name]).sum()) for name, n in part.counts.items()},
    )
