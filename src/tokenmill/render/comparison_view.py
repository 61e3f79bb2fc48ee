"""A comparison on a terminal."""

from itertools import groupby

import click

from tokenmill.core.wording import counted, human_bytes, listing
from tokenmill.inspector.comparison import Row
from tokenmill.inspector.on_corpus import CorpusComparison
from tokenmill.inspector.on_parallel import ParallelComparison
from tokenmill.inspector.text_language import language_label
from tokenmill.render.figures import Column, bars, figure, figures, names, print_table
from tokenmill.render.terminal import one_line, print_heading

SHOWN_WORDS = 10


def print_comparison(comparison: CorpusComparison | ParallelComparison) -> None:
    if isinstance(comparison, ParallelComparison):
        _print_parallel(comparison)
    else:
        _print_corpus(comparison)


def _print_corpus(comparison: CorpusComparison) -> None:
    rows, first = comparison.rows, comparison.rows[0]
    size = f"{counted(first['documents'], 'document')}, {human_bytes(first['bytes'])}"
    if comparison.sampled:
        size = f"a sample of {size}, from about {human_bytes(first['estimated_bytes'])}"
    print_heading(f"{comparison.corpus}: {size}")
    tokenizer = names("Tokenizer", "tokenizer")
    total = figures("Est. tokens" if comparison.sampled else "Tokens", "estimated_tokens")
    rates = [
        figures("Per word", "tokens_per_word", ".2f"),
        figures("Bytes/token", "bytes_per_token", ".2f"),
        figures("Unknown", "unknown_rate", ".2%"),
    ]
    print_table([tokenizer, total, bars("estimated_tokens", rows), *rates], rows)
    click.echo()
    details = [
        figures("Lost chars", "lost_characters"),
        figures("Split chars", "split_share", ".1%"),
        Column("Round trip", lambda row: figure(_floor(row["round_trip_share"]), ".1%")),
        figures("Vocabulary", "vocab_size"),
        figures("Used", "vocabulary_use", ".1%"),
        figures(f"Rényi (α={first['renyi_alpha']})", "renyi_efficiency", ".3f"),
    ]
    print_table([tokenizer, *details], rows)
    if categories := sorted(comparison.categories, key=lambda row: row["category"]):
        click.echo()
        print_heading("By category")
        columns = [names("Category", "category"), tokenizer, figures("Documents", "documents")]
        print_table([*columns, total, bars("estimated_tokens", categories), *rates], categories)
    click.echo()
    print_heading(f"Words of {comparison.threshold} or more tokens, by the tokens spent on them")
    for row in rows:
        top = row["fragmented_words"][:SHOWN_WORDS]
        words = ", ".join(f"{w['word'][:40]} ({w['tokens']}, ×{w['count']:,})" for w in top)
        click.echo(one_line(f"{row['tokenizer']}: {words or 'none'}"))
    if reason := comparison.verdict.reason:
        click.echo("\n" + one_line(reason))


def _floor(share: float) -> float:
    """Round down, so that 100% means all."""
    return int(share * 1000) / 1000


def _print_parallel(comparison: ParallelComparison) -> None:
    columns = [
        Column("Language", lambda row: language_label(row["language"]), is_figure=False),
        figures("Tokens", "tokens"),
        figures("Premium", "premium", ".2f"),
        bars("premium", comparison.rows),
        figures("Byte premium", "byte_premium", ".2f"),
        names("Cost band", "cost_band"),
        Column("", _loss, is_figure=False),
    ]
    for name, rows in groupby(comparison.rows, key=lambda row: row["tokenizer"]):
        print_heading(name)
        print_table(columns, sorted(rows, key=lambda row: row["premium"] or 0))
        click.echo()
    print_heading(f"{comparison.corpus}: {counted(comparison.summary[0]['languages'], 'language')}")
    summary = [
        names("Tokenizer", "tokenizer"),
        figures("Tokens", "tokens"),
        figures("Gini", "gini", ".3f"),
        figures("Median premium", "median_premium", ".2f"),
        figures("Highest", "highest_premium", ".2f"),
        Column("In", lambda row: language_label(row["costliest_language"] or ""), is_figure=False),
        Column("Loses text in", lambda row: listing(row["lossy_languages"], 3), is_figure=False),
    ]
    print_table(summary, comparison.summary)
    click.echo("Cost bands are a rule of thumb. Lost text makes a premium look lower than it is.")


def _loss(row: Row) -> str:
    share = figure(row["lost_share"], ".1%")
    return f"! {share} of characters lost to unknown tokens" if row["lossy"] else ""
