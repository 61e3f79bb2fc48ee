"""The texts of a corpus or of a stored dataset: all of them, or a seeded part to estimate from."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from tokenmill.dataset import Dataset, Document
from tokenmill.errors import DataError, UsageError, listing
from tokenmill.packing.splits import as_label
from tokenmill.reporting import Reporter
from tokenmill.settings import Settings
from tokenmill.sources import fields
from tokenmill.sources.chunks import BATCH_BYTES, Chunk
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.reading import cut, read, sample_records
from tokenmill.sources.records import Records
from tokenmill.storage import shown
from tokenmill.text.cleaning import read_texts

# A sample is drawn from the whole input up to this many times its size, and beyond that from
# evenly spaced windows that add up to about as much.
READ_FACTOR = 25
WINDOWS = 200
MAX_CHUNKS = 50_000
LOW_BYTES_PER_TOKEN = 3


class Batch(NamedTuple):
    texts: list[str]
    categories: list[str | None]
    weight: float
    """How many documents of the corpus each of these stands for."""


class FileCorpus:
    """Reads files as `pack` does, before any cleaning."""

    def __init__(self, files: Sequence[InputFile], settings: Settings) -> None:
        self.name = listing((file.name for file in files), 3)
        self.skipped = 0
        self._files = files
        sample = sample_records(files, settings)
        named = settings.category_field
        if named and sample and not fields.has_field(sample, named):
            present = dict.fromkeys(name for record in sample for name, _ in fields.leaves(record))
            raise DataError(
                f'None of the first records has the field "{named}" that --category-field names.',
                f"They have: {listing(present, 20) or 'no fields'}.",
            )
        self._settings = replace(
            settings,
            text_field=settings.text_field or fields.find_text_field(sample),
            category_field=named or fields.find_named_field(sample, fields.CATEGORY_NAMES),
        )

    def batches(self, sample: int | None, seed: int, reporter: Reporter) -> Iterator[Batch]:
        total = sum(file.size for file in self._files)
        windows = _Windows.over(total, total if sample is None else sample * READ_FACTOR, seed)
        size = min(BATCH_BYTES, max(windows.width // 4, 1024))
        size = max(size, total // MAX_CHUNKS)
        reporter.stage("Reading", total, "bytes")
        before = 0
        for file in self._files:
            if windows.weight(before, before + file.size):
                for chunk in cut(file, self._settings, size):
                    if weight := windows.weight(before + chunk.start, before + chunk.stop):
                        for records in read(chunk, self._settings):
                            yield Batch(*self._texts(records, chunk, size), weight)
                    reporter.advance(chunk.stop - chunk.start)
            else:
                reporter.advance(file.size)
            before += file.size

    def _texts(
        self, records: Records, chunk: Chunk, size: int
    ) -> tuple[list[str], list[str | None]]:
        pieces = read_texts(records, self._settings.text_field)
        problems = [(bad.line, bad.problem, bad.remedy) for bad in records.bad]
        problems += [(int(records.lines[d.record]), d.detail, d.remedy) for d in pieces.dropped]
        field = self._settings.category_field
        labels = records.field(field) if field else [None] * len(records)
        texts, categories = [], []
        for text, record in zip(pieces.texts, pieces.record.tolist(), strict=True):
            if problem := _fault(text, self._settings.max_document_bytes):
                problems.append((int(records.lines[record]), *problem))
            elif text and not text.isspace():
                texts.append(text)
                categories.append(as_label(labels[record]) or chunk.file.category)
        if problems and self._settings.on_error == "stop":
            line, what, remedy = min(problems)
            raise DataError(
                f"{chunk.file.name}:{self._lines_before(chunk, size) + line}: {what}.",
                f"{remedy}, or use --on-error skip to leave such records out.",
            )
        self.skipped += len(problems)
        return texts, categories

    def _lines_before(self, chunk: Chunk, size: int) -> int:
        """Sampling may have passed over earlier chunks, so they are read for an error's sake."""
        earlier = islice(cut(chunk.file, self._settings, size), chunk.number)
        lines = ((records.last_line for records in read(each, self._settings)) for each in earlier)
        return sum(max(ends, default=0) for ends in lines)


def _fault(text: str, limit: int) -> tuple[str, str] | None:
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        return f"character {error.start + 1} is half of a surrogate pair", "Repair the text"
    if size > limit:
        problem = f"the document has {size:,} bytes, and the limit is {limit:,}"
        return problem, "Raise --max-document-bytes"
    return None


@dataclass(frozen=True)
class _Windows:
    """Stretches of `width` bytes, one every `step`, over the files laid end to end."""

    step: int
    width: int
    offset: int

    @classmethod
    def over(cls, total: int, wanted: int, seed: int) -> "_Windows":
        if wanted >= total:
            return cls(1, 4 * BATCH_BYTES, 0)
        step = total // WINDOWS + 1
        return cls(step, wanted // WINDOWS + 1, random.Random(seed).randrange(step))

    def weight(self, start: int, stop: int) -> float:
        """Return 0 if a range touches no window, and else one over the chance that it does."""
        reach = stop - start + self.width
        return max(1.0, self.step / reach) if (stop - self.offset) % self.step < reach else 0.0


class StoredCorpus:
    """Decodes a dataset's documents, without their special tokens."""

    skipped = 0

    def __init__(self, dataset: Dataset) -> None:
        self.name = shown(dataset.path)
        if dataset.tokenizer is None:
            raise UsageError(
                f"{self.name} does not say which tokenizer made it, so it cannot be decoded.",
                "In Python, compare tokenmill.open(path, tokenizer=...).",
            )
        self._splits = list(dataset.values())
        self._tokenizer = dataset.tokenizer

    def batches(self, sample: int | None, seed: int, reporter: Reporter) -> Iterator[Batch]:
        total = sum(split.tokens for split in self._splits)
        wanted = total if sample is None else sample // LOW_BYTES_PER_TOKEN + 1
        reporter.stage("Decoding", min(total, wanted), "tokens")
        if wanted >= total:
            documents, weight = (document for split in self._splits for document in split), 1.0
        else:
            chosen = [replace(d, ids=d.ids[:wanted]) for d in self._some(wanted / total, seed)]
            documents, weight = (d for d in chosen), total / max(1, sum(map(len, chosen)))
        while group := list(islice(documents, 256)):
            texts = {place: self._text(document) for place, document in enumerate(group)}
            kept = [place for place, text in texts.items() if text and not text.isspace()]
            sources = (group[place].source for place in kept)
            categories = [source.category if source else None for source in sources]
            yield Batch([texts[place] for place in kept], categories, weight)
            reporter.advance(sum(map(len, group)))

    def _text(self, document: Document) -> str:
        is_special = self._tokenizer.is_control.take(document.ids, mode="clip")
        is_special &= document.ids.astype("int64") < self._tokenizer.vocab_size
        return self._tokenizer.decode(document.ids[~is_special])

    def _some(self, share: float, seed: int) -> Iterator[Document]:
        """Yield short runs of neighbours, which cost far less to read than single documents."""
        generator = random.Random(seed)
        count = sum(map(len, self._splits))
        run = max(1, int(count * share) // 1000)
        starts = [range(0, len(split), run) for split in self._splits]
        runs = sum(map(len, starts))
        for number in sorted(generator.sample(range(runs), max(1, round(runs * share)))):
            for split, firsts in zip(self._splits, starts, strict=True):
                if 0 <= number < len(firsts):
                    yield from split[firsts[number] : firsts[number] + run]
                number -= len(firsts)
