"""What the steps did to a stored dataset, read from its index a row group at a time."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenmill.core.errors import UsageError
from tokenmill.core.wording import listing
from tokenmill.dataset.dropped import Dropped, dropped_entry, dropped_tables, read_dropped
from tokenmill.dataset.index import SIGNAL_PREFIX, IndexTable
from tokenmill.dataset.split import StoredSplit
from tokenmill.dataset.stored import StoredDataset
from tokenmill.query.browsing import find_stored
from tokenmill.query.differences import differences, shared_words
from tokenmill.query.excerpts import excerpts
from tokenmill.query.histogram import Bound, Judged, Readings, histogram, label_counts
from tokenmill.steps.step import Signal

EXCERPT_CHARS = 400
COMPARED_BYTES = 2000


def funnel(data: StoredDataset) -> list[dict[str, Any]]:
    """Return what was left after each step, how much it dropped, and the names of its signals."""
    dropped = Counter[str]()
    for table in dropped_tables(data.path, data.manifest):
        for _, steps in _blocks(table, "step"):
            counts = steps.value_counts().to_pylist()
            dropped.update({each["values"]: each["counts"] for each in counts})
    signals: dict[str, list[str]] = {}
    for step in data.manifest.steps:
        signals.setdefault(step.name, []).extend(signal.name for signal in step.signals)
    return [
        {"step": row.step, "documents": row.documents, "bytes": row.bytes}
        | {"dropped": dropped[row.step], "signals": list(dict.fromkeys(signals.get(row.step, ())))}
        for row in data.manifest.funnel
    ]


def dropped_by(
    data: StoredDataset, reason: str | None, step: str | None, start: int
) -> Iterator[Dropped]:
    """Yield what was dropped for a reason or by a step, from the `start`th on."""
    if step is None:
        return data.dropped(reason, start=start)
    steps = [row.step for row in data.manifest.funnel]
    if reason is not None:
        raise UsageError("A reason does not go with a step.", "Leave one out.")
    if step not in steps:
        remedy = f"Use one of: {listing(steps)}." if steps else "Choose by reason."
        raise UsageError(f'There is no step "{step[:100]}".', remedy)
    return read_dropped(data.path, data.manifest, "step", step, start)


def side_by_side(
    data: StoredDataset, reason: str | None, step: str | None, rank: int
) -> dict[str, Any]:
    """Set a dropped text beside the test item that it matched, or the survivor that it resembles.

    Each text comes in parts, of which every second is shared with the item, or differs.
    """
    entry = next(dropped_by(data, reason, step, rank), None)
    if entry is None or not (entry.match or entry.survivor):
        raise UsageError("This is neither a duplicate nor contaminated.", "Choose another.")
    text = entry.text or entry.excerpt
    if entry.survivor is None:
        return dict(zip(("dropped", "other"), shared_words(text, entry.match or ""), strict=True))
    split, index = find_stored(data, entry.survivor)
    other = start_of(data, data[split], index, 2 * len(text) + 1)
    # The last character that was stored can lack three bytes.
    is_cut = len(text.encode()) >= COMPARED_BYTES - 3 if entry.text else len(other) > len(text)
    dropped, kept = differences(text, other, are_cut=is_cut)
    return {"dropped": dropped, "other": kept, "is_cut": is_cut, "split": split, "index": index}


def signal_spread(data: StoredDataset, name: str) -> dict[str, Any]:
    """Describe one signal over kept and dropped documents. Sources may differ in its limits."""
    declared = [(step, signal) for step in data.manifest.steps for signal in step.signals]
    if not (own := [(step, signal) for step, signal in declared if signal.name == name]):
        known = listing(dict.fromkeys(signal.name for _, signal in declared))
        remedy = f"Use one of: {known}." if known else "No step of this dataset measured anything."
        raise UsageError(f'There is no signal "{name[:100]}".', remedy)
    step, first = own[0]
    read = partial(_readings, data, SIGNAL_PREFIX + name, is_label=first.kind == "label")
    bounds = dict.fromkeys(b for _, s in own for b in bounds_of(Signal(name, s.low, s.high)))
    found = label_counts(read()) if first.kind == "label" else histogram(read, list(bounds))
    return {"name": name, "step": step.name} | found


def bounds_of(signal: Signal) -> list[Bound]:
    low = [] if signal.low is None else [Bound("low", signal.low)]
    return low + ([] if signal.high is None else [Bound("high", signal.high)])


def start_of(data: StoredDataset, split: StoredSplit, index: int, characters: int) -> str:
    """Return the start of a document's text. Special tokens show only in chats and pairs."""
    # One for BOS, and a character takes at most four tokens.
    [found] = excerpts(split, data.tokenizer, [index], limit=4 * characters + 1)
    parts: list[str] = []
    for turn in (turn for section in found.sections for turn in section.turns):
        special = turn.spans.marks.get("special") if data.manifest.kind == "text" else None
        texts = enumerate(turn.spans.texts)
        parts += (text for place, text in texts if special is None or not special[place])
    return "".join(parts)[:characters]


def _readings(data: StoredDataset, column: str, *, is_label: bool) -> Iterator[Readings]:
    def values(found: pa.ChunkedArray) -> NDArray[Any]:
        return np.array(found.to_pylist(), object) if is_label else found.to_numpy()

    for split in data.values():
        for entry, base in split.numbered_entries():
            # A table of its own, since the shard's would keep its last block in memory.
            blocks = _blocks(IndexTable(entry.index.path), column) if entry.index else ()
            for start, found in blocks:
                yield Readings(values(found), True, partial(_kept, data, split, base + start))
    for table in dropped_tables(data.path, data.manifest):
        for start, found in _blocks(table, column):
            yield Readings(values(found), False, partial(_dropped, data, table.path, start))


def _kept(data: StoredDataset, split: StoredSplit, start: int, row: int) -> Judged:
    index = start + row
    text = start_of(data, split, index, EXCERPT_CHARS)
    return Judged(split.source_of(index), text, split=split.name, index=index)


def _dropped(data: StoredDataset, path: str, start: int, row: int) -> Judged:
    [found] = IndexTable(path).read(start + row, start + row + 1).to_pylist()
    entry = dropped_entry(found, [each.name for each in data.manifest.inputs])
    return Judged(entry.source, entry.excerpt, entry.reason, entry.detail)


def _blocks(table: IndexTable, column: str) -> Iterator[tuple[int, pa.ChunkedArray]]:
    for start, group in table.groups(column) if column in table.columns else ():
        yield start, group[column]
