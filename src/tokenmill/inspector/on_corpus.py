"""Compare tokenizers on the user's own text."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from tokenmill.core.errors import DataError
from tokenmill.core.reporting import Reporter
from tokenmill.inspector.comparison import Comparison, Row
from tokenmill.inspector.corpus_texts import CorpusTexts
from tokenmill.inspector.meter import Detail, Meter, read_closely
from tokenmill.inspector.metrics import RENYI_ALPHA, Counts, renyi_efficiency
from tokenmill.inspector.several_tokenizers import Candidates, Recommendation, Standing, recommend
from tokenmill.inspector.weighted_sample import Grouped, Sample
from tokenmill.recipe.settings import Settings
from tokenmill.steps.spelling_options import speller
from tokenmill.tokenizer import Tokenizer

DEFAULT_SAMPLE_BYTES = 10_000_000
# Split characters, round trips and fragmented words come from a random part of this size.
DETAIL_BYTES = 2_000_000
MAX_DETAIL_DOCUMENTS = 10_000
MAX_DETAIL_CHARS = 200_000
LISTED_WORDS = 50
NO_CATEGORY = "(none)"


@dataclass(frozen=True, eq=False)
class CorpusComparison(Comparison):
    """`rows` has one row per tokenizer; `categories` one per tokenizer and category, if any."""

    categories: list[Row] = field(repr=False)
    sampled: bool
    skipped: int
    """Bad records met and left out."""
    threshold: int

    @property
    def verdict(self) -> Recommendation:
        return recommend([Standing(r["tokenizer"], r["tokens"], r["lossless"]) for r in self.rows])

    @property
    def best(self) -> str | None:
        return self.verdict.best

    def to_json(self) -> dict[str, Any]:
        figures = {"sampled": self.sampled, "skipped": self.skipped, "threshold": self.threshold}
        return (
            super().to_json() | {"categories": self.categories} | figures | self.verdict.to_json()
        )

    def _flat_rows(self) -> list[Row]:
        return self.rows + self.categories


class _Tally:
    """Counts by category, for each tokenizer that still works."""

    def __init__(self, candidates: Candidates, settings: Settings, expected_bytes: float) -> None:
        self._candidates = candidates
        self.meters = candidates.each(lambda _, each: Meter(each, settings, expected_bytes))
        self.counts = {name: defaultdict[str | None, Counts](Counts) for name in self.meters}

    def add(self, grouped: Grouped) -> int:
        sizes = {category: Counts.of_texts(texts) for category, texts in grouped.items()}

        def count(name: str, tokenizer: Tokenizer) -> None:
            for category, texts in grouped.items():
                self.counts[name][category] += sizes[category] + self.meters[name].count(texts)

        self._candidates.each(count)
        return sum(each.bytes for each in sizes.values())


def compare_on_corpus(
    corpus: CorpusTexts,
    candidates: Candidates,
    settings: Settings,
    *,
    size: int | None,
    threshold: int,
    reporter: Reporter,
) -> CorpusComparison:
    """Measure a sample of `size` bytes, or with None everything. Memory is flat either way."""
    sample = Sample(size or DETAIL_BYTES, settings.output.seed)
    spell, read = speller(settings.values()), corpus.batches(size, settings.output.seed, reporter)
    batches = (sample.add(each._replace(texts=list(map(spell, each.texts)))) for each in read)
    if size is None:
        tally = _Tally(candidates, settings, float("inf"))
        for grouped in batches:
            tally.add(grouped)
    else:
        for _ in batches:
            pass
        tally = _Tally(candidates, settings, sample.size)
        reporter.stage("Encoding", sample.size, "bytes")
        for grouped in sample.groups(DETAIL_BYTES, MAX_DETAIL_DOCUMENTS):
            reporter.advance(tally.add(grouped))
    if not sample.size:
        skipped = f" ({corpus.skipped:,} bad records were skipped)" if corpus.skipped else ""
        raise DataError(f"{corpus.name} holds no text{skipped}.", "Check --text-field.")
    if corpus.skipped:
        reporter.warn(f"Bad records left out of the comparison: {corpus.skipped:,}.")
    part = {
        category: [text[:MAX_DETAIL_CHARS] for text in texts]
        for category, texts in next(sample.groups(DETAIL_BYTES, MAX_DETAIL_DOCUMENTS)).items()
    }

    def rows_of(name: str, tokenizer: Tokenizer) -> list[Row]:
        return _rows(name, tally.meters[name], tally.counts[name], sample, part, threshold)

    found = list(candidates.each(rows_of).values())
    return CorpusComparison(
        corpus.name,
        [rows[0] for rows in found],
        candidates.failures,
        categories=[row for rows in found for row in rows[1:]],
        sampled=size is not None and not sample.is_whole,
        skipped=corpus.skipped,
        threshold=threshold,
    )


def _rows(
    name: str,
    meter: Meter,
    counts: dict[str | None, Counts],
    sample: Sample,
    part: Grouped,
    threshold: int,
) -> list[Row]:
    """Return a tokenizer's overall row, and then those of its categories."""
    detail, details, words = read_closely(meter, part, threshold)

    everything = sum(counts.values(), Counts())

    def estimate(category: str | None) -> float:
        # Tokens per byte vary far less within a category than the documents' lengths do.
        seen = counts.get(category, everything)
        return seen.tokens * sample.total_bytes[category] / seen.bytes

    def row(category: str | None, members: list[str | None], detail: Detail) -> Row:
        found = sum((counts.get(member, Counts()) for member in members), Counts())
        total_bytes = sum(sample.total_bytes[member] for member in members)
        is_lossless = not found.unknown_tokens and detail.lossless == detail.documents
        return {
            "tokenizer": name,
            "category": category,
            "documents": found.documents,
            **found.to_json(),
            "estimated_tokens": round(sum(map(estimate, members))) if found.bytes else None,
            "estimated_documents": round(sum(sample.total_documents[m] for m in members)),
            "estimated_bytes": round(total_bytes),
            **detail.to_json(),
            "lossless": is_lossless if found.documents else None,
        }

    categories = sorted(sample.total_bytes, key=lambda category: (category is None, category))
    vocab_size = meter.tokenizer.vocab_size
    overall = row(None, categories, detail) | {
        "vocab_size": vocab_size,
        "vocabulary_use": int(np.count_nonzero(meter.frequencies)) / vocab_size,
        "renyi_efficiency": renyi_efficiency(meter.frequencies, vocab_size),
        "renyi_alpha": RENYI_ALPHA,
        # Every comparison's rows have these two, which only parallel text can fill.
        "language": None,
        "premium": None,
        "fragmented_words": list(map(asdict, words[:LISTED_WORDS])),
    }
    if categories == [None]:
        return [overall]
    return [overall, *(row(c or NO_CATEGORY, [c], details.get(c, Detail())) for c in categories)]
