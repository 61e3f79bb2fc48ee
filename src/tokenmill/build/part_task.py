"""What a worker does to chunks: read, clean, tokenize and verify them, and write a part."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import xxhash
from msgspec.structs import replace

from tokenmill.build.drafting import Ask, Asker
from tokenmill.build.job import Job
from tokenmill.build.new_documents import DocumentMaker
from tokenmill.build.part_builder import Origins, PartBuilder
from tokenmill.build.parts import EngineUse, Part, read_part, write_summary
from tokenmill.build.splits import splits_after_edit
from tokenmill.build.tasks import Task, chunks_by_part
from tokenmill.build.text_documents import TextMaker
from tokenmill.core.columns import (
    from_lists,
    list_lengths,
    take_rows,
    to_arrow,
    to_numpy,
)
from tokenmill.core.errors import TokenmillError
from tokenmill.core.texts import JoinedUtf8
from tokenmill.corpus.chunk_reading import read
from tokenmill.dataset.index import SIGNAL_PREFIX
from tokenmill.formats.documents import CARRY
from tokenmill.parallel.blocks import BlockWriter
from tokenmill.recipe.groups import SPLITS
from tokenmill.sources.chunks import Chunk, batch_ranges
from tokenmill.sources.digests import partial_digest
from tokenmill.sources.records import ObjectRecords
from tokenmill.steps.batch import Batch
from tokenmill.storage import join, store_of
from tokenmill.tokenizer.verified import VerifiedEncoder

# Loading a vocabulary or a model takes seconds, so a worker keeps its maker from task to task.
_makers: dict[tuple[str, int], DocumentMaker] = {}


class LibraryChanged(TokenmillError):
    pass


def make_maker(job: Job) -> DocumentMaker:
    if job.contents.kind == "text":
        return TextMaker(job)
    if job.clean_field:
        from tokenmill.build.cleaned_chats import ChatCleaner

        return ChatCleaner(job)
    from tokenmill.build.chat_documents import ChatMaker  # Text never pays for Jinja.

    return ChatMaker(job)


@dataclass(frozen=True)
class PartTask:
    attempt: str
    job: Job
    fingerprint: str
    folder: str
    chunk_bytes: int

    @classmethod
    def in_memory(cls, job: Job) -> Self:
        """For a preview, which reads its own records and goes on past a bad one."""
        sources = [settings.with_values(on_error="skip") for settings in job.sources]
        return cls(os.urandom(8).hex(), dataclasses.replace(job, sources=sources), "", "", 0)

    def drafting(self, numbered: tuple[int, Task]) -> list[Part]:
        number, task = numbered
        asker = Asker(number, has_one_part=isinstance(task, Chunk))
        parts = self(task, asker)
        asker.end()
        return parts

    def __call__(self, task: Task, ask: Ask | None = None) -> list[Part]:
        source = (task.file if isinstance(task, Chunk) else task[0]).source
        options = self.job.sources[source].input
        parts = []
        for chunks in chunks_by_part(task, options, self.chunk_bytes):
            parts.append(self._part(chunks, source, ask))
            if parts[-1].first_problem and options.on_error == "stop":
                break
        return parts

    def load(self, source: int) -> None:
        """Load what the first tasks need, so that forked workers share it."""
        maker = self.maker(source)
        self._encoder(maker)
        for step in maker.chain.steps if isinstance(maker, TextMaker) else ():
            step.load()

    def edited(self, task: tuple[str, Part]) -> Part:
        """Make a part again from its own texts, as a step over the corpus has edited them."""
        path, part = task
        job, maker = self.job.for_source(part.source), self.maker(part.source)
        assert isinstance(maker, TextMaker)
        encoder, step = None if job.clean_field else maker.encoder, job.corpus_steps[-1]
        work = partial(_edit, part, job, maker)
        builder = encoder.checked(work, part.key) if encoder else work()
        with store_of(path).create(path) as file:
            new = builder.write(BlockWriter(path, file))
        counts = {n: part.dropped_counts.get(n, 0) + c for n, c in new.dropped_counts.items()}
        # Texts that were only bytes so far had nothing to lose in encoding but bad records.
        funnel = {("storable" if n == "encoding" else n): left for n, left in part.funnel.items()}
        return replace(
            part,
            documents=new.documents,
            removed=(),
            dropped=part.dropped + new.dropped,
            dropped_counts=part.dropped_counts | counts,
            counts=new.counts,
            funnel=funnel
            | {name: new.funnel.get(name, (0, 0)) for name in (step.name, "encoding")},
            first_problem=new.first_problem,
            engine=_use_of(encoder),
        )

    def _part(self, chunks: Sequence[Chunk], source: int, ask: Ask | None) -> Part:
        name = f"{chunks[0].file.number:06d}-{chunks[0].number:06d}"
        path, key = join(self.folder, name), _key(self.fingerprint, chunks)
        job, maker = self.job.for_source(source), self.maker(source)
        part, encoder = read_part(path, key), self._encoder(maker)
        if part and part.engine and encoder and part.engine.probe != encoder.probe_digest:
            raise LibraryChanged(
                f"{job.tokenizer.library} gives other ids for the probe text than it did when "
                "this run began, so its version has changed. The two will not be mixed.",
                "Go back to that version, or start over with --rebuild.",
            )
        if part and (part.engine and part.engine.name) == (encoder and encoder.engine):
            return part
        work = partial(_read, chunks, job, maker)
        is_first = chunks[0].file.number == chunks[0].number == 0
        builder, lines = encoder.checked(work, name, is_first=is_first) if encoder else work()
        with store_of(path).create(path) as file:
            part = replace(
                builder.write(BlockWriter(path, file), ask),
                key=key,
                source=source,
                continues_file=chunks[0].number > 0,
                lines=lines,
                input_bytes=sum(chunk.stop - chunk.start for chunk in chunks),
                digests={c.file.number: partial_digest(c.file, c.start, c.stop) for c in chunks},
                engine=_use_of(encoder),
            )
            write_summary(file, part)
        return part

    def maker(self, source: int) -> DocumentMaker:
        if (self.attempt, source) not in _makers:
            _makers.clear()
            _makers[self.attempt, source] = make_maker(self.job.for_source(source))
        return _makers[self.attempt, source]

    def _encoder(self, maker: DocumentMaker) -> VerifiedEncoder | None:
        return maker.encoder if self.job.tokenizes_at_once else None


def _read(chunks: Sequence[Chunk], job: Job, maker: DocumentMaker) -> tuple[PartBuilder, int]:
    """Return the documents of some chunks, and how many lines the last one has."""
    builder, lines = PartBuilder(job, job.corpus_steps), 0
    in_bulk = job.is_large_and_plain and not (job.tokenizes_at_once and maker.encoder.needs_strings)
    for chunk in chunks:
        for records in read(dataclasses.replace(chunk, in_bulk=in_bulk), job.settings.input):
            builder.add_records(chunk.file, records, maker.make(records))
            lines = records.last_line
    return builder, lines


def _edit(part: Part, job: Job, maker: TextMaker) -> PartBuilder:
    builder, step = PartBuilder(job, ()), job.corpus_steps[-1]
    edits = part.edits.read() if part.edits else None
    for table in _in_batches(part):
        batch = _batch_of(table, job)
        if edits is not None:
            batch.texts = step.edit(batch.texts, to_numpy(table["row"]), edits)
        batch.step = step.name
        batch.drop_blank()
        left, batch.step = (len(batch), batch.utf8().size), ""
        made = maker.as_bytes(batch) if job.clean_field else maker.tokenized(batch)
        carried = (name for name in table.column_names if name.startswith(CARRY))
        made.columns |= {n: table[n].chunk(0).take(to_arrow(made.record)) for n in carried}
        made.funnel = {step.name: left}
        files, lines = to_numpy(table["file"]), to_numpy(table["line"])
        origins = Origins(files, lines, table["id"].chunk(0), table["category"].chunk(0))
        before = to_numpy(table["split"])[made.record]
        builder.add(origins, made, splits_after_edit(made, before, job.settings))
    return builder


def _use_of(encoder: VerifiedEncoder | None) -> EngineUse | None:
    if encoder is None:
        return None
    return EngineUse(
        encoder.engine, encoder.probe_digest, encoder.checked_bytes, encoder.passed_over
    )


def _key(fingerprint: str, chunks: Sequence[Chunk]) -> str:
    digest = xxhash.xxh3_128(fingerprint.encode())
    for chunk in chunks:
        file = chunk.file
        identity = (file.number, file.size, file.digest or file.stamp, file.category, file.split)
        place = (file.source, chunk.layout, chunk.start, chunk.stop, chunk.place)
        digest.update(ascii((identity, place)).encode())
        digest.update(chunk.data or b"")
    return digest.hexdigest()


def _in_batches(part: Part) -> Iterable[pa.Table]:
    """Yield a part's documents in input order, with their `row` and `split`."""
    tables = []
    for split, segment in part.documents.items():
        table = segment.kept_rows(segment.block)
        codes = np.full(len(table), SPLITS.index(split), np.uint8)
        tables.append(table.append_column("split", to_arrow(codes)))
    if tables:
        table = pa.concat_tables(tables)
        table = take_rows(table, np.argsort(to_numpy(table["row"]))).combine_chunks()
        yield from (table[rows] for rows in batch_ranges(list_lengths(table["ids"]).tolist()))


def _batch_of(table: pa.Table, job: Job) -> Batch:
    texts = JoinedUtf8(*from_lists(table["ids"]))
    batch = Batch(texts, np.arange(len(texts)), ObjectRecords([], [], last_line=0))
    batch.piece = to_numpy(table["piece"]).astype(np.int64)
    for signal in job.signals:
        values = table[SIGNAL_PREFIX + signal.name].to_pylist()
        batch.signals[signal.name] = np.array(values, signal.unmeasured(0).dtype)
    return batch
