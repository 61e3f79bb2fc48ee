"""Gather the documents of a few batches, with their origins, and write them as a part."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tokenmill.build.cleaned_records import FieldTypes, merged_types, types_to_bytes
from tokenmill.build.drafting import Ask, Outline
from tokenmill.build.job import Job
from tokenmill.build.new_documents import NewDocuments
from tokenmill.build.parts import Part, Problem
from tokenmill.build.segments import Segment
from tokenmill.build.splits import assign_splits, records_in_two_splits
from tokenmill.core.arrays import Ints, row_sums
from tokenmill.core.columns import (
    from_bytes,
    from_lists,
    keep_rows,
    list_lengths,
    to_arrow,
    to_numpy,
    to_strings,
)
from tokenmill.core.drops import EXCERPT_CHARS, Drop
from tokenmill.core.reporting import Remark
from tokenmill.core.texts import Utf8
from tokenmill.corpus.chunk_reading import labels
from tokenmill.dataset.index import SIGNAL_PREFIX, drop_rows
from tokenmill.dedup.corpus_step import CorpusStep, Keyable
from tokenmill.dedup.exact import ExactDuplicates
from tokenmill.parallel.blocks import BlockWriter
from tokenmill.recipe.groups import SPLITS
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.records import Records
from tokenmill.sources.survey import bounded
from tokenmill.steps.batch import READABLE
from tokenmill.steps.chain import READ
from tokenmill.steps.step import Signal

_CUT_ACROSS = Remark(
    "The pieces of {count} record{s} lie in more than one split, so held-out text has close "
    "relatives in training. --split-by record keeps a record's pieces together.",
    is_warning=True,
)


class Origins(NamedTuple):
    """Where each record of a batch came from."""

    files: NDArray[np.int32]
    lines: Ints
    ids: pa.Array
    categories: pa.Array


class PartBuilder:
    """Keeps columns in slices and makes its tables once, which is too slow to do per batch."""

    def __init__(self, job: Job, steps: Sequence[CorpusStep]) -> None:
        """`steps` are those that have yet to see the corpus."""
        self._job, self._steps = job, steps
        self._rows = 0
        self._numbers: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._measures: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._columns: dict[str, list[pa.Array]] = defaultdict(list)
        self._excerpts: dict[str, list[pa.Array]] = defaultdict(list)
        self._keys: dict[str, list[pa.Table]] = defaultdict(list)
        self._dropped: list[pa.Table] = []
        self._dropped_counts: Counter[str] = Counter()
        self._problems: list[Problem] = []
        self._funnel: dict[str, tuple[int, int]] = {READ: (0, 0)}
        self._remarks: Counter[Remark] = Counter()
        self._survey: Counter[str] = Counter()
        self._field_types: list[FieldTypes] = []

    def add_records(self, file: InputFile, records: Records, made: NewDocuments) -> None:
        settings = self._job.settings
        is_accounted_for = np.zeros(len(records), np.bool_)
        is_accounted_for[made.record] = True
        is_accounted_for[[drop.record for drop in made.dropped]] = True
        if not is_accounted_for.all():
            raise RuntimeError(f"A record of {file.name} is neither stored nor dropped.")
        ids, categories = labels(records, file, settings.input)
        lines = records.lines
        if records.bad:
            made.dropped += [
                Drop.bad_record(place, bad.problem, bad.remedy, bad.excerpt)._replace(step=READABLE)
                for place, bad in enumerate(records.bad, len(records))
            ]
            lines = np.append(lines, [bad.line for bad in records.bad])
            ids, categories = ([*each, *[None] * len(records.bad)] for each in (ids, categories))
        for signal in self._job.signals:
            if signal.name in records.signals and signal.name not in made.signals:
                earlier = np.array(records.signals[signal.name], signal.unmeasured(0).dtype)
                made.signals[signal.name] = earlier[made.record]
        splits = assign_splits(made, records, settings, file.split)
        if not settings.splits.split_by and (cut := records_in_two_splits(made.record, splits)):
            made.remarks[_CUT_ACROSS] += cut
        if settings.input.kind == "text" and not self._job.clean_field:
            self._survey.update(records.survey())
        self._survey.update(made.unread)
        self._survey = bounded(self._survey)
        self._remarks.update(records.remarks)
        steps = dict(made.funnel)
        readable = steps.pop(READ, (len(records), 0))
        made.funnel = {READ: (len(lines), readable[1]), READABLE: readable} | steps
        files = np.full(len(lines), file.number, np.int32)
        self.add(Origins(files, lines, _strings(ids), _strings(categories)), made, splits)

    def add(self, origins: Origins, made: NewDocuments, splits: NDArray[np.uint8]) -> None:
        stored = len(made.record), int(made.measures["text_bytes"].sum())
        for name, (documents, size) in (made.funnel | {"encoding": stored}).items():
            before = self._funnel.get(name, (0, 0))
            self._funnel[name] = before[0] + documents, before[1] + size
        self._remarks.update(made.remarks)
        if made.dropped:
            self._add_dropped(origins, made.dropped)
        if len(made.record):
            self._add_documents(origins, made, splits)

    def write(self, writer: BlockWriter, ask: Ask | None = None) -> Part:
        """Tokens go straight to the places in drafts, if any, that `ask` gives."""
        measures = {name: np.concatenate(slices) for name, slices in self._measures.items()}
        part = Part(
            dropped=(writer.add(pa.concat_tables(self._dropped)),) if self._dropped else (),
            dropped_counts=dict(self._dropped_counts),
            counts={name: int(values.sum()) for name, values in measures.items()},
            funnel=self._funnel,
            remarks=list(self._remarks.items()),
            survey=dict(self._survey),
            field_types=types_to_bytes(merged_types(self._field_types)),
            first_problem=min(self._problems, default=None),
        )
        if self._rows:
            self._write_documents(writer, part, measures, ask)
        return part

    def _add_documents(self, origins: Origins, made: NewDocuments, splits: NDArray[Any]) -> None:
        record, count, job = made.record, len(made.record), self._job
        ids, categories = origins.ids, origins.categories
        if not np.array_equal(record, np.arange(len(ids))):
            ids, categories = ids.take(to_arrow(record)), categories.take(to_arrow(record))
        columns = {"id": ids, "category": categories} | made.columns
        measures = dict(made.measures)
        for code, name in enumerate(SPLITS):
            measures[f"text_bytes.{name}"] = made.measures["text_bytes"] * (splits == code)
        for signal in job.signals:
            values = made.signals.get(signal.name, signal.unmeasured(count))
            columns[SIGNAL_PREFIX + signal.name] = _signal_column(signal, values)
            if signal.kind == "count":
                measures[signal.name] = np.nan_to_num(values).astype(np.int64)
        if job.tokenizer.unk_id is not None and (job.tokenizes_at_once or not self._steps):
            tokens, offsets = from_lists(made.columns["ids"])
            measures["unknown_tokens"] = row_sums(tokens == job.tokenizer.unk_id, offsets)
        numbers = {"file": origins.files[record], "line": origins.lines[record]}
        numbers |= {"piece": made.piece.astype(np.int32), "split": splits}
        _gather(self._columns, columns)
        _gather(self._measures, measures)
        _gather(self._numbers, numbers)
        if self._steps:
            self._excerpts["excerpt"].append(_excerpts(made.split_keys))
        if shown := max((step.shown_bytes for step in self._steps), default=0):
            heads = [text[:shown].decode(errors="ignore") for text in made.texts]
            self._excerpts["text"].append(_strings(heads))
        for step in self._steps:
            keys = step.keys(
                Keyable(made.texts, made.content_keys, made.split_keys, made.preambles)
            )
            names = [name for name in keys.column_names if name != "row"]
            rows = to_numpy(keys["row"]) if "row" in keys.column_names else np.arange(count)
            rows = to_arrow((rows + self._rows).astype(np.uint32))
            self._keys[step.name].append(keys.select(names).append_column("row", rows))
        self._field_types.append(made.field_types)
        self._rows += count

    def _write_documents(
        self, writer: BlockWriter, part: Part, measures: dict[str, NDArray[Any]], ask: Ask | None
    ) -> None:
        numbers = {name: np.concatenate(slices) for name, slices in self._numbers.items()}
        table = pa.table(
            {"row": to_arrow(np.arange(self._rows, dtype=np.uint32))}
            | {name: to_arrow(values) for name, values in numbers.items() if name != "split"}
            | {name: pa.chunked_array(slices) for name, slices in self._columns.items()}
        )
        places = ask(self._outline(table, numbers["split"])) if ask else None
        table = table if places else table.combine_chunks()
        for code in np.flatnonzero(np.bincount(numbers["split"])).tolist():
            split, rows = SPLITS[code], numbers["split"] == code
            if places and (start := places.starts.get(split)):
                segment = Segment.write_to_draft(writer, table, rows, places.is_kept, start)
            else:
                segment = Segment.write(writer, keep_rows(table, rows).combine_chunks())
            part.documents[split] = segment
        for step in self._steps:
            keys = pa.concat_tables(self._keys[step.name]).combine_chunks()
            for name, values in numbers.items() if step.needs_origins else ():
                keys = keys.append_column(name, to_arrow(values[to_numpy(keys["row"])]))
            if len(keys):
                part.keys[step.name] = writer.add(keys)
        if self._steps:
            counts = measures | {"tokens": list_lengths(table["ids"])}
            narrow = {name: _narrowed(values) for name, values in counts.items()}
            ledger = {name: to_arrow(values) for name, values in (numbers | narrow).items()}
            ledger |= {n: table[n] for n in table.column_names if n.startswith(SIGNAL_PREFIX)}
            ledger |= {name: pa.chunked_array(slices) for name, slices in self._excerpts.items()}
            ledger["id"] = table["id"]
            part.ledger = writer.add(pa.table(ledger).combine_chunks())

    def _outline(self, table: pa.Table, splits: NDArray[np.uint8]) -> Outline:
        keys = [to_numpy(each["low"]) for each in self._keys.get(ExactDuplicates.name, ())]
        return Outline(list_lengths(table["ids"]), splits, np.concatenate(keys) if keys else None)

    def _add_dropped(self, origins: Origins, dropped: Sequence[Drop]) -> None:
        record = np.array([drop.record for drop in dropped])
        files, lines = origins.files[record], origins.lines[record]
        self._dropped_counts.update(drop.reason for drop in dropped)
        if fatal := [place for place, drop in enumerate(dropped) if drop.is_fatal]:
            first = min(fatal, key=lambda place: (files[place], lines[place]))
            problem, remedy = _strings([dropped[first].detail, dropped[first].remedy]).to_pylist()
            self._problems.append(Problem(int(files[first]), int(lines[first]), problem, remedy))
        if self._job.settings.cleaning.mask_pii:
            from tokenmill.steps.personal_data import masked_drops  # It loads Numba.

            dropped = masked_drops(dropped)
        columns = {
            "file": to_arrow(files),
            "line": to_arrow(lines),
            "piece": to_arrow(np.array([drop.piece for drop in dropped], np.int32)),
            "id": origins.ids.take(to_arrow(record)),
        }
        for name in ("reason", "excerpt", "detail"):
            columns[name] = _strings([getattr(drop, name) for drop in dropped])
        columns["step"] = _strings([drop.step or "encoding" for drop in dropped])
        for signal in self._job.signals:
            found = [drop.signals.get(signal.name) if drop.signals else None for drop in dropped]
            values = np.array(found, signal.unmeasured(0).dtype)
            columns[SIGNAL_PREFIX + signal.name] = _signal_column(signal, values)
        self._dropped.append(drop_rows(columns))


def _narrowed(counts: Ints) -> NDArray[Any]:
    """With short documents, scratch files would be mostly the zeros of 64-bit numbers."""
    return counts.astype(np.min_scalar_type(-np.abs(counts).max() - 1))


def _excerpts(texts: Utf8) -> pa.Array:
    whole = from_bytes(pa.large_string(), texts.data, texts.offsets)
    return pc.utf8_slice_codeunits(whole, 0, EXCERPT_CHARS).cast(pa.string())


def _signal_column(signal: Signal, values: NDArray[Any]) -> pa.Array:
    if signal.kind == "label":
        return _strings([value if value is None else str(value) for value in values.tolist()])
    return to_arrow(values.astype(np.float32))


def _gather(gathered: dict[str, list[Any]], new: dict[str, Any]) -> None:
    for name, values in new.items():
        gathered[name].append(values)


def _strings(values: Sequence[str | None]) -> pa.Array:
    """Arrow's own conversion from Python would import pandas, which doubles a small run."""
    is_one = values and values[0] is values[-1] and values.count(values[0]) == len(values)
    if is_one:
        if values[0] is None:
            return pa.nulls(len(values), pa.string())
        return pa.repeat(to_strings([values[0]])[0], len(values))
    if None not in values:
        return to_strings(cast(Sequence[str], values))
    strings = to_strings([value or "" for value in values])
    is_present = to_arrow(np.array([value is not None for value in values])).buffers()[1]
    return pa.Array.from_buffers(pa.string(), len(values), [is_present, *strings.buffers()[1:]])
