"""Gather the drafts of a few batches, with their origins, and write them as a part."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tokenmill import drops
from tokenmill.arrays import row_sums
from tokenmill.columns import from_lists, keep_rows, list_lengths, to_arrow
from tokenmill.dataset.index import DROPPED_SCHEMA
from tokenmill.packing.drafts import Drafts
from tokenmill.packing.parts import Problem
from tokenmill.packing.segments import Segment
from tokenmill.packing.splits import assign_splits
from tokenmill.parallel.blocks import BlockWriter
from tokenmill.settings import SPLITS, Settings
from tokenmill.sources.fields import as_label
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.records import Records


class PartBuilder:
    def __init__(self, settings: Settings, unk_id: int | None) -> None:
        self._settings = settings
        self._unk_id = unk_id
        self._documents: dict[str, list[pa.Table]] = {}
        self._ledger: list[pa.Table] = []
        self._keys: list[pa.Table] = []
        self._dropped: list[pa.Table] = []
        self._problems: list[Problem] = []
        self._rows = self._records = 0
        self._counts: Counter[str] = Counter()
        self._dropped_counts: Counter[str] = Counter()

    def add(self, file: InputFile, records: Records, drafts: Drafts) -> None:
        is_accounted_for = np.zeros(len(records), np.bool_)
        is_accounted_for[drafts.record] = True
        is_accounted_for[[drop.record for drop in drafts.dropped]] = True
        if not is_accounted_for.all():
            raise RuntimeError(f"A record of {file.name} is neither stored nor dropped.")
        self._records += len(records) + len(records.bad)
        if self._unk_id is not None:
            tokens, offsets = from_lists(drafts.columns["ids"])
            drafts.measures["unknown_tokens"] = row_sums(tokens == self._unk_id, offsets)
        self._counts.update({name: int(values.sum()) for name, values in drafts.measures.items()})
        ids = self._labels(records, self._settings.id_field, None)
        if drafts.dropped or records.bad:
            self._add_dropped(file, records, drafts, ids)
        if len(drafts.record):
            self._add_documents(file, records, drafts, ids)

    def write(self, writer: BlockWriter) -> dict[str, Any]:
        """Write the blocks, and return the fields of `Part` that describe them."""
        tables = {"ledger": self._ledger, "keys": self._keys, "dropped": self._dropped}
        return {
            "documents": {
                split: Segment.write(writer, pa.concat_tables(found))
                for split, found in self._documents.items()
            },
            **{name: writer.add(pa.concat_tables(t)) for name, t in tables.items() if t},
            "records": self._records,
            "counts": dict(self._counts),
            "dropped_counts": dict(self._dropped_counts),
            "first_problem": min(self._problems, key=lambda p: (p.file, p.line), default=None),
        }

    def _add_documents(
        self, file: InputFile, records: Records, drafts: Drafts, ids: pa.Array
    ) -> None:
        count = len(drafts.record)
        categories = self._labels(records, self._settings.category_field, file.category)
        if not np.array_equal(drafts.record, np.arange(len(records))):
            ids, categories = (labels.take(drafts.record) for labels in (ids, categories))
        place = {
            "row": to_arrow(np.arange(self._rows, self._rows + count, dtype=np.uint32)),
            "file": to_arrow(np.full(count, file.number, np.int32)),
            "line": to_arrow(records.lines[drafts.record]),
        }
        origin = place | {"piece": to_arrow(drafts.piece.astype(np.int32)), "id": ids}
        table = pa.table(origin | {"category": categories} | drafts.columns)
        self._rows += count
        splits = assign_splits(drafts, records, self._settings, file.split)
        for code in np.flatnonzero(np.bincount(splits)).tolist():
            self._documents.setdefault(SPLITS[code], []).append(keep_rows(table, splits == code))
        if self._settings.dedup:
            high, low = np.frombuffer(drafts.content_keys, "<u8").reshape(-1, 2).T
            self._keys.append(pa.table(place | {"high": to_arrow(high), "low": to_arrow(low)}))
            figures: dict[str, Any] = {
                "split": splits,
                "tokens": list_lengths(table["ids"]),
            } | drafts.measures
            extra = {name: to_arrow(values) for name, values in figures.items()}
            self._ledger.append(pa.table(origin | extra | {"excerpt": _strings(drafts.excerpts)}))

    def _add_dropped(
        self, file: InputFile, records: Records, drafts: Drafts, ids: pa.Array
    ) -> None:
        lines, labels = records.lines.tolist(), ids.to_pylist()
        rows = [
            (d.reason, lines[d.record], d.piece, labels[d.record], d.excerpt, d.detail, d.remedy)
            for d in drafts.dropped
        ]
        rows += [
            (drops.INVALID, bad.line, 0, None, bad.excerpt, bad.problem, bad.remedy)
            for bad in records.bad
        ]
        reasons, line, piece, id_, excerpt, detail, remedy = zip(*rows, strict=True)
        self._dropped_counts.update(reasons)
        if errors := [place for place, text in enumerate(remedy) if text]:
            first = min(errors, key=line.__getitem__)
            problem, advice = _strings([detail[first], remedy[first]]).to_pylist()
            self._problems.append(Problem(file.number, line[first], problem, advice))
        nothing = [None] * len(rows)
        columns = [reasons, [file.number] * len(rows), line, piece, id_]
        columns += [_strings(excerpt), _strings(detail), nothing, nothing]
        self._dropped.append(pa.table(columns, schema=DROPPED_SCHEMA))

    @staticmethod
    def _labels(records: Records, field: str | None, default: str | None) -> pa.Array:
        if field is None:
            return pa.repeat(pa.scalar(default, pa.string()), len(records))
        values = records.field(field)
        if set(map(type, values)) - {str, type(None)}:
            values = list(map(as_label, values))
        labels = _strings(values)
        return labels.fill_null(default) if default and labels.null_count else labels


def _strings(values: Sequence[str | None]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except UnicodeError:
        escaped = [text and text.encode(errors="backslashreplace").decode() for text in values]
        return pa.array(escaped, pa.string())
