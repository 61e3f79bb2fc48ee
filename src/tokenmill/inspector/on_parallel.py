"""Compare what tokenizers charge for the same sentences in many languages."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tokenmill.core.reporting import Reporter
from tokenmill.inspector.comparison import Comparison, Row
from tokenmill.inspector.meter import Meter
from tokenmill.inspector.metrics import Counts, Premium, gini, ratio
from tokenmill.inspector.parallel_text import ParallelText
from tokenmill.inspector.several_tokenizers import Candidates
from tokenmill.inspector.text_language import codes_for, language_name
from tokenmill.recipe.settings import Settings
from tokenmill.steps.spelling_options import speller
from tokenmill.tokenizer import Tokenizer


@dataclass(frozen=True, eq=False)
class ParallelComparison(Comparison):
    """`rows` has one row per tokenizer and language, English first; `summary` one per tokenizer."""

    summary: list[Row] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"summary": self.summary}

    def _flat_rows(self) -> list[Row]:
        summaries = {each["tokenizer"]: each for each in self.summary}
        # Programs may count a CSV's columns, so new ones go at the end.
        last = ("gini", "median_premium", "highest_premium", "costliest_language", "language_name")
        joined = ((row, summaries[row["tokenizer"]] | row) for row in self.rows)
        return [{key: both[key] for key in [*list(row)[:-1], *last]} for row, both in joined]


def compare_on_parallel(
    title: str,
    text: ParallelText,
    wanted: Sequence[str],
    candidates: Candidates,
    settings: Settings,
    reporter: Reporter,
) -> ParallelComparison:
    languages = text.choose(list(codes_for(wanted, text.languages)))
    size = sum(map(text.size, languages))
    meters = candidates.each(lambda _, tokenizer: Meter(tokenizer, settings, size))

    def count(lines: list[str], sizes: Counts, name: str, tokenizer: Tokenizer) -> Counts:
        # One text, as in the published totals: line by line, a premium moves by up to 1.3%.
        return sizes + meters[name].count(lines, as_one=True)

    reporter.stage("Encoding", size, "bytes")
    counts, spell = {}, speller(settings.values())
    for language in languages:
        lines = list(map(spell, text.lines(language)))
        sizes = Counts.of_texts([" ".join(lines)])
        counts[language] = candidates.each(partial(count, lines, sizes))
        reporter.advance(text.size(language))
    rows = {
        name: [_row(name, each, counts[each][name], counts[text.english][name]) for each in counts]
        for name in counts[languages[-1]]
    }
    flat = [row for own in rows.values() for row in own]
    return ParallelComparison(title, flat, candidates.failures, list(map(_summary, rows.values())))


def _row(name: str, language: str, counts: Counts, english: Counts) -> Row:
    return {
        "tokenizer": name,
        "language": language,
        "tokens": counts.tokens,
        **Premium.of(counts, english).to_json(),
        **counts.to_json(),
        "lost_share": ratio(counts.lost_characters, counts.characters),
        # A run of unknown characters can collapse into one token, and so look cheap.
        "lossy": counts.unknown_tokens > 0,
        "language_name": language_name(language),
    }


def _summary(rows: list[Row]) -> Row:
    others = [row for row in rows[1:] if row["premium"] is not None]
    worst = max(others, key=lambda row: row["premium"], default={})
    return {
        "tokenizer": rows[0]["tokenizer"],
        "languages": len(rows),
        "tokens": sum(row["tokens"] for row in rows),
        "gini": gini([row["tokens"] for row in rows]),
        "median_premium": statistics.median(row["premium"] for row in others) if others else None,
        "highest_premium": worst.get("premium"),
        "costliest_language": worst.get("language"),
        "lossy_languages": [row["language"] for row in rows if row["lossy"]],
    }
