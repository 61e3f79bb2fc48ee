"""What a run left out, read back from the index."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tokenmill.core.manifest import Manifest
from tokenmill.dataset.document import Source
from tokenmill.dataset.index import IndexTable, signals_in
from tokenmill.storage import join


@dataclass(frozen=True)
class Dropped:
    """A record, or a piece of one, that is not in the dataset."""

    reason: str
    source: Source
    excerpt: str
    detail: str | None = None
    survivor: Source | None = None
    """For a duplicate, the copy that was kept."""
    step: str | None = None
    signals: dict[str, Any] = field(default_factory=dict, hash=False)
    """What the steps had measured of it, by name."""
    text: str | None = None
    """More of it: a near duplicate's beginning, or what surrounds a contaminated passage."""
    match: str | None = None
    """For a contaminated document, the test item's text around the shared words."""
    similarity: float | None = None
    """To its survivor, for a near duplicate."""


def drops_name(number: int) -> str:
    return f"index/dropped-{number:05d}.parquet"


def dropped_tables(folder: str, manifest: Manifest) -> list[IndexTable]:
    return [IndexTable(join(folder, name)) for name in manifest.dropped_files]


def read_dropped(
    folder: str, manifest: Manifest, column: str, value: str | None, start: int
) -> Iterator[Dropped]:
    """Yield the drops that have a value in a column, or all for None, from the `start`th on."""
    inputs = [entry.name for entry in manifest.inputs]
    for table in dropped_tables(folder, manifest):
        for first, group in table.groups(column):
            stop, wanted = first + len(group), np.arange(len(group))
            if value is not None:
                wanted = np.flatnonzero(np.array(group[column].to_pylist()) == value)
            if start < len(wanted):
                rows = table.read(first, stop).to_pylist()
                yield from (dropped_entry(rows[place], inputs) for place in wanted[start:].tolist())
            start = max(0, start - len(wanted))


def dropped_entry(row: dict[str, Any], inputs: Sequence[str]) -> Dropped:
    source = Source(inputs[row["file"]], row["line"], row["piece"], row["id"])
    survivor = None
    if (kept_in := row["survivor_file"]) is not None:
        survivor = Source(inputs[kept_in], row["survivor_line"], row.get("survivor_piece") or 0)
    detail, step = row["detail"] or None, row.get("step") or None
    more = {name: row.get(name) for name in ("text", "match", "similarity")}
    signals = signals_in(row)
    return Dropped(row["reason"], source, row["excerpt"], detail, survivor, step, signals, **more)
