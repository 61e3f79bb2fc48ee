"""A run on a few records, through the same code, with nothing written but scratch files."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec

from tokenmill.build.accounting import dropped_in, funnel_of, segments_of
from tokenmill.build.job import Job, make_job
from tokenmill.build.part_builder import PartBuilder
from tokenmill.build.part_stage import after_reading
from tokenmill.build.part_task import PartTask
from tokenmill.build.parts import Part
from tokenmill.build.rule_trial import Rule, try_rules
from tokenmill.build.run_warnings import remarks_in
from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.manifest import FunnelRow
from tokenmill.core.reporting import Reporter, notes_and_warnings
from tokenmill.corpus.chunk_reading import Sample, bad_record, first_records, labels, spread_records
from tokenmill.corpus.finding import Corpus, find_corpus
from tokenmill.dataset.document import Document, Source
from tokenmill.dataset.dropped import Dropped, dropped_entry
from tokenmill.dataset.index import signals_in
from tokenmill.dataset.split import content_of
from tokenmill.formats.documents import Documents
from tokenmill.parallel.blocks import BlockWriter
from tokenmill.parallel.executor import InProcess
from tokenmill.recipe.groups import SPLITS
from tokenmill.recipe.request import Request
from tokenmill.sources.fields import as_label
from tokenmill.steps.normalize import Normalizer
from tokenmill.tokenizer import load_tokenizer

DEFAULT_LIMIT = 10
MAX_LIMIT = 1_000_000
SAMPLE_RECORDS = 1000


@dataclass
class PreviewedRecord:
    source: Source
    before: str
    """The record's text; for a chat or a pair, the record as JSON."""
    after: list[str] = field(default_factory=list)
    """Each document's cleaned text; for a chat or a pair, what its ids decode to."""
    documents: list[Document] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    changes: dict[str, int] = field(default_factory=dict)
    """How many of each character normalising added, or took away; many are hard to see."""

    def to_json(self) -> dict[str, Any]:
        return {
            "source": asdict(self.source),
            "before": self.before,
            "after": self.after,
            "changes": self.changes,
            "documents": [document.to_json() for document in self.documents],
            "dropped": [asdict(entry) for entry in self.dropped],
        }


@dataclass(frozen=True)
class Preview:
    kind: str
    text_field: str | None
    tokenizer: str | None
    records: list[PreviewedRecord]
    warnings: list[str]
    notes: list[str]
    funnel: list[FunnelRow]
    """What each step leaves of a larger sample. Empty if no step was asked for."""
    rules: list[Rule]
    """What each rule would drop of that sample."""

    @property
    def dropped(self) -> dict[str, int]:
        reasons = Counter(entry.reason for record in self.records for entry in record.dropped)
        return dict(sorted(reasons.items()))

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "records": [record.to_json() for record in self.records],
            "dropped": self.dropped,
            "funnel": msgspec.to_builtins(self.funnel),
            "rules": list(map(asdict, self.rules)),
        }


def preview_of(request: Request, limit: int) -> Preview:
    if not isinstance(limit, int) or not 1 <= limit <= MAX_LIMIT:
        raise UsageError(
            f"limit cannot be {limit!r}.", f"It is a number of records, from 1 to {MAX_LIMIT:,}."
        )
    with tempfile.TemporaryDirectory(prefix="tokenmill-") as folder:
        corpus = find_corpus(request.sources, output=request.output, spool=folder)
        job = make_job(corpus, load_tokenizer(request.tokenizer), request.settings, folder)
        job.load_steps()
        task = PartTask.in_memory(job)
        first = first_records(corpus.files, corpus.options_of, limit)
        shown = _DryRun(task, corpus, first, folder)
        if not (records := shown.records()):
            raise DataError("The input holds no record.", "Check that the files are not empty.")
        judged, rules = shown, []
        if any(own.cleaning.changed() for own in job.sources) or job.settings.dedup.changed():
            sample = spread_records(corpus.files, corpus.options_of, max(limit, SAMPLE_RECORDS))
            judged = _DryRun(task, corpus, sample, folder)
            rules = try_rules(job, sample, judged.dropped())
        if job.settings.dedup.changed():
            # What becomes of a record then depends on the others, so the more of them the better.
            among_more = {record.source: record for record in judged.records()}
            if all(record.source in among_more for record in records):
                records = [among_more[record.source] for record in records]
        remarks = judged.remarks + corpus.remarks + Counter([*request.remarks, *job.remarks])
    notes, warnings = notes_and_warnings(remarks)
    return Preview(
        job.contents.kind,
        job.settings.input.text_field,
        None if job.clean_field else job.tokenizer.name,
        records,
        warnings=[*shown.errors(job)[:1], *warnings],
        notes=notes,
        funnel=funnel_of(judged.parts) if judged is not shown else [],
        rules=rules,
    )


class _DryRun:
    """Makes a part of each batch of a sample, and reads back what became of the records."""

    def __init__(self, task: PartTask, corpus: Corpus, sample: Sample, folder: str) -> None:
        self._job, self._sample = task.job, sample
        self._names = [file.name for file in corpus.files]
        self._texts: dict[tuple[int, int, int], bytes] = {}
        folder, parts = tempfile.mkdtemp(dir=folder), list[Part]()
        for file, records in sample:
            made = task.maker(file.source).make(records)
            builder = PartBuilder(task.job.for_source(file.source), task.job.corpus_steps)
            builder.add_records(file, records, made)
            places = zip(records.lines[made.record].tolist(), made.piece.tolist(), strict=True)
            keys = ((file.number, *place) for place in places)
            self._texts.update(zip(keys, made.split_keys, strict=True))
            path = os.path.join(folder, str(len(parts)))
            with open(path, "wb") as stored:
                parts.append(builder.write(BlockWriter(path, stored)))
            parts[-1].source = file.source
        self._read = parts
        self.parts, reports = after_reading(InProcess(), task, parts, corpus, folder, Reporter())
        self.remarks = reports.remarks + remarks_in(task.job, parts)

    def errors(self, job: Job) -> list[str]:
        places = (
            (f"A run would stop at {self._names[found.file]}:{found.line}", found)
            for part in self._read
            if (found := part.first_problem) and job.sources[part.source].input.on_error == "stop"
        )
        return [str(bad_record(where, found.problem, found.remedy)) for where, found in places]

    def dropped(self) -> list[Dropped]:
        rows = (row for table in dropped_in(self.parts) for row in table.to_pylist())
        return [dropped_entry(row, self._names) for row in rows]

    def records(self) -> list[PreviewedRecord]:
        shown = {(record.source.file, record.source.line): record for record in self._as_read()}
        for entry in self.dropped():
            record = shown[entry.source.file, entry.source.line]
            source = replace(record.source, piece=entry.source.piece)
            record.dropped.append(replace(entry, source=source))
        stored = [found for split in SPLITS for found in self._stored(split)]
        for place, document in sorted(stored, key=lambda found: found[0]):
            record = shown[self._names[place[0]], place[1]]
            record.documents.append(document)
            record.after.append(self._text(document, place))
        return list(shown.values())

    def _as_read(self) -> Iterator[PreviewedRecord]:
        for file, records in self._sample:
            settings = self._job.sources[file.source]
            is_text = settings.input.kind == "text"
            normalizer = Normalizer(settings.cleaning)
            texts = records.texts(settings.input.text_field) if is_text else [None] * len(records)
            found = [PreviewedRecord(Source(file.name, b.line), b.excerpt) for b in records.bad]
            rows = zip(records.lines.tolist(), *labels(records, file, settings.input), strict=True)
            for place, (line, id_, category) in enumerate(rows):
                source = Source(file.name, line, 0, id_, category)
                if isinstance(text := texts[place], str):
                    found.append(PreviewedRecord(source, text, changes=_changes(text, normalizer)))
                else:
                    found.append(PreviewedRecord(source, as_label(records.record(place)) or "null"))
            yield from sorted(found, key=lambda record: record.source.line or 0)

    def _stored(self, split: str) -> Iterator[tuple[tuple[int, int, int], Document]]:
        batches = [batch for each in segments_of(self.parts, split) for batch in each.batches()]
        if not batches:
            return
        batch = Documents.joined(batches)
        assert batch.origins is not None
        for row, at in enumerate(batch.origins.to_pylist()):
            ids, mask, pair = content_of(batch, row)
            place = at["file"], at["line"], at["piece"]
            source = Source(self._names[at["file"]], *place[1:], at["id"], at["category"])
            tokenizer = self._job.tokenizer
            yield place, Document(split, row, ids, mask, source, pair, tokenizer, signals_in(at))

    def _text(self, document: Document, place: tuple[int, int, int]) -> str:
        job = self._job
        if job.contents.kind != "text":
            return document.text or ""
        if job.tokenizes_at_once:  # A lossy tokenizer would not give it back.
            return self._texts[place].decode()
        own = slice(job.bos is not None, len(document.ids) - (job.eos is not None))
        return job.tokenizer.decode(document.ids[own])


def _changes(text: str, normalizer: Normalizer) -> dict[str, int]:
    if (normal := normalizer(text)) == text:
        return {}
    counts = Counter(normal)
    counts.subtract(Counter(text))
    return {character: count for character, count in sorted(counts.items()) if count}
