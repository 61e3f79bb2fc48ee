"""The texts of a corpus: all of them, or a seeded part to estimate from."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tokenmill.chat.conversation import Example
from tokenmill.chat.message_steps import ExampleBatch
from tokenmill.chat.record_reader import RecordReader
from tokenmill.core.arrays import offsets_of
from tokenmill.core.reporting import Reporter
from tokenmill.core.wording import listing
from tokenmill.corpus.chunk_reading import bad_record, cut, labels, lines_before, read
from tokenmill.corpus.finding import Corpus
from tokenmill.corpus.packed import SHARD, OpenShard
from tokenmill.formats.shard import overlaps
from tokenmill.inspector.weighted_sample import WeightedTexts
from tokenmill.inspector.windows import Windows
from tokenmill.recipe.groups import InputOptions
from tokenmill.sources.chunks import Chunk, Layout
from tokenmill.sources.records import Records
from tokenmill.steps.batch import Batch

# A sample is drawn from the whole input up to this many times its size, and beyond that from
# evenly spaced windows that add up to about as much.
READ_FACTOR = 25
# Low, so that the tokens drawn from a dataset are nearly always enough to fill the sample.
LOW_BYTES_PER_TOKEN = 3


class CorpusTexts:
    """Reads as `pack` does, before any cleaning."""

    def __init__(self, corpus: Corpus, name: str | None = None) -> None:
        self.name = name or listing((file.name for file in corpus.files), 3)
        self.skipped = 0
        self._corpus = corpus

    def batches(self, sample: int | None, seed: int, reporter: Reporter) -> Iterator[WeightedTexts]:
        corpus, total = self._corpus, self._corpus.size
        windows = Windows.over(total, total if sample is None else sample * READ_FACTOR, seed)
        shards = [file for file in corpus.files if isinstance(file, OpenShard)]
        tokens = None if sample is None else sample // LOW_BYTES_PER_TOKEN + 1
        if tokens and tokens < sum(shard.entry.tokens for shard in shards):
            chunks = _drawn(shards, tokens, seed, reporter)
        else:
            chunks = self._in_windows(windows, reporter)
        for chunk, weight in chunks:
            for records in read(chunk, corpus.options_of(chunk.file)):
                corpus.remarks.update(records.remarks)
                yield WeightedTexts(*self._texts(records, chunk, windows.chunk_bytes), weight)
        for remark, count in corpus.remarks.items():
            (reporter.warn if remark.is_warning else reporter.note)(remark.worded(count))

    def _in_windows(self, windows: Windows, reporter: Reporter) -> Iterator[tuple[Chunk, float]]:
        corpus, before = self._corpus, 0
        reporter.stage("Reading", corpus.size, "bytes")
        for file in corpus.files:
            if windows.weight(before, before + file.size):
                for chunk in cut(file, corpus.options_of(file), windows.chunk_bytes):
                    if weight := windows.chunk_weight(chunk, before):
                        yield chunk, weight
                    reporter.advance(chunk.stop - chunk.start)
            else:
                reporter.advance(file.size)
            before += file.size

    def _texts(
        self, records: Records, chunk: Chunk, size: int
    ) -> tuple[list[str], list[str | None]]:
        options = self._corpus.options_of(chunk.file)
        is_text = options.kind == "text"
        batch = Batch.of(records, options.text_field) if is_text else _said(records, options)
        problems = [(bad.line, bad.problem, bad.remedy) for bad in records.bad]
        problems += [(int(records.lines[d.record]), d.detail, d.remedy) for d in batch.dropped]
        _, found = labels(records, chunk.file, options)
        texts, categories = [], []
        for text, record in zip(batch.texts, batch.record.tolist(), strict=True):
            if problem := _fault(text, options.max_document_bytes):
                problems.append((int(records.lines[record]), *problem))
            elif text and not text.isspace():
                texts.append(text)
                categories.append(_printable(found[record] or ""))
        if problems and options.on_error == "stop":
            line, problem_words, remedy = min(problems)
            line += lines_before(chunk, options, size)
            raise bad_record(f"{chunk.file.name}:{line}", problem_words, remedy)
        self.skipped += len(problems)
        return texts, categories


def _drawn(
    shards: Sequence[OpenShard], tokens: int, seed: int, reporter: Reporter
) -> Iterator[tuple[Chunk, float]]:
    """Draw about so many tokens, in short runs of documents: those cost far less than single ones.

    A dataset knows its tokens, so the weight is exact however few are read.
    """
    total = sum(shard.entry.tokens for shard in shards)
    longest = tokens if shards[0].data.holds_tokens else total
    offsets = offsets_of([shard.entry.documents for shard in shards])
    run = max(1, int(offsets[-1]) * tokens // total // 1000)
    starts = range(0, offsets[-1], run)
    count = max(1, round(len(starts) * tokens / total))
    chunks, drawn = [], 0
    for start in sorted(random.Random(seed).sample(starts, count)):
        for number, low, high in overlaps(offsets, start, start + run):
            file = replace(shards[number], longest=longest)
            chunks.append(Chunk(file, Layout(SHARD), 0, 0, place=range(low, high)))
            drawn += int(np.minimum(np.diff(file.entry.shard.offsets(low, high)), longest).sum())
    reporter.stage("Decoding", len(chunks), "steps")
    for chunk in chunks:
        yield chunk, total / max(1, drawn)
        reporter.advance(1)


def _said(records: Records, options: InputOptions) -> Batch:
    """Take a chat's words, a turn a line. Each tokenizer has its own template, so none is used."""
    batch = ExampleBatch(records, RecordReader(options))
    batch.drop_refused()
    batch.texts = list(map(_words, batch.examples.values()))
    return batch


def _words(example: Example) -> str:
    if not (first := example.sides[0]).is_joined:
        return example.words(is_all=True)
    # A prompt and its completion are one text, and a pair's other answer follows.
    said, count = [message["content"] for message in example.messages], len(first.messages)
    return "\n".join(["".join(said[:count]), *said[count:]])


def _printable(label: str) -> str | None:
    return (label if label.isascii() else label.encode(errors="backslashreplace").decode()) or None


def _fault(text: str, limit: int) -> tuple[str, str] | None:
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        return f"character {error.start + 1} is half of a surrogate pair", "Repair the text"
    if size > limit:
        problem = f"the document has {size:,} bytes, and the limit is {limit:,}"
        return problem, "Raise --max-document-bytes"
    return None
