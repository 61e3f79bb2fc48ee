"""An inspection on a terminal."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import cycle

import click

from tokenmill.core.wording import counted, listing, visible
from tokenmill.inspector.from_ids import Decoding
from tokenmill.inspector.inspection import Inspection, Result, TokenSpans
from tokenmill.inspector.round_trip import Change
from tokenmill.inspector.text_language import language_label
from tokenmill.render.figures import Column, bar, bars, figure, figures, names, print_table
from tokenmill.render.terminal import one_line, print_heading, print_rows

# Black on light backgrounds, which reads on dark and light terminals alike.
_COLOURS = [f"\x1b[38;5;16;48;5;{colour}m" for colour in (153, 223, 157, 183)]
_MARKS = {"special": "\x1b[1;48;5;250m", "unknown": "\x1b[48;5;203m", "fragmented": "\x1b[4m"}
_RESET = "\x1b[0m"
_WHITESPACE = str.maketrans({" ": "·", "\t": "→", "\n": "↵\n", "\xa0": "⍽", "\u3000": "□"})
_SCORES = {
    "log-probability": "Log-probability, out of context. The bar is full for the likeliest piece.",
    "merge rank": "Merge rank, not a probability. The bar is full for the first merge.",
    "none": "This tokenizer has no scores.",
}


@dataclass(frozen=True)
class Views:
    whitespace: bool
    ids: bool
    raw: bool
    scores: bool


def print_inspection(inspection: Inspection, views: Views) -> None:
    for result in inspection.results:
        _print_tokens(result, views)
        print_rows(_facts(result, inspection))
        click.echo()
    language, english = inspection.language, inspection.english
    origin = " (detected)" if language.detected and language.code != "unknown" else ""
    print_rows([("Language", one_line(language_label(language.code)) + origin)])
    if inspection.normalize:
        print_rows([("Normalised", f"by the {inspection.normalize} profile, as pack would")])
    if english and english.machine_translated:
        made = f"machine-translated by {one_line(english.model or 'the endpoint')}:"
        print_rows([("English", f"{made}\n{english.text}")])
    if len(inspection.results) > 1:
        _print_side_by_side(inspection)


def print_decoding(decoding: Decoding, views: Views) -> None:
    for result in decoding.results:
        _print_tokens(result, views)
        print_rows([("Text", result.text)])


def _print_tokens(result: TokenSpans, views: Views) -> None:
    tokenizer = result.tokenizer
    print_heading(f"{result.name} · {tokenizer.family} · {tokenizer.vocab_size:,} ids")
    click.echo(_coloured(result, views.whitespace) + "\n")
    if views.ids:
        click.echo(" ".join(map(str, result.ids)) + "\n")
    if views.raw:
        _print_raw(result)
    if views.scores:
        _print_scores(result)


def _coloured(result: TokenSpans, whitespace: bool) -> str:
    """Colour the spans, or where there is no colour put a rule between them."""
    spans, pieces = result.spans, result.tokenizer.pieces
    texts = spans.texts.copy()
    for place in (0, -1) if texts else ():
        # BOS and EOS stand for no text.
        if not texts[place]:
            first = spans.offsets[:-1][place]
            texts[place] = pieces[spans.ids[first]]

    @cache
    def readable(text: str) -> str:
        return visible(text.translate(_WHITESPACE) if whitespace else text)

    @cache
    def painted(text: str, colour: str, marks: frozenset[str]) -> str:
        style = colour + "".join(code for name, code in _MARKS.items() if name in marks)
        # A colour that runs over a line's end would fill the rest of the row.
        return "\n".join(style + line + _RESET for line in readable(text).split("\n"))

    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return "│".join(map(readable, texts)).replace("\n│", "│\n")
    has_tokens = (spans.offsets[1:] > spans.offsets[:-1]).tolist()
    colours = (colour if has else "\x1b[2m" for colour, has in zip(cycle(_COLOURS), has_tokens))
    return "".join(map(painted, texts, colours, spans.mark_sets()))


def _print_raw(result: TokenSpans) -> None:
    pieces, spellings = result.tokenizer.pieces, result.tokenizer.token_bytes
    rows = [
        (token, "" if place else _quoted(text))
        for text, ids in zip(result.spans.texts, result.spans.id_lists(), strict=True)
        for place, token in enumerate(ids)
    ]
    columns = [
        Column("Id", lambda row: str(row[0])),
        Column("Piece", lambda row: pieces[row[0]], is_figure=False),
        Column("Bytes", lambda row: spellings[row[0]].hex(" "), is_figure=False),
        Column("Span", lambda row: row[1], is_figure=False),
    ]
    print_table(columns, rows)
    click.echo()


def _print_scores(result: TokenSpans) -> None:
    meaning = result.tokenizer.scores.meaning
    heading, form = (
        ("Merge rank", ",.0f") if meaning == "merge rank" else ("Log-probability", ".3f")
    )
    columns = [
        Column("Piece", lambda piece: piece.piece, is_figure=False),
        Column("Id", lambda piece: str(piece.id)),
        Column("Count", lambda piece: f"{piece.count:,}"),
        Column("Score" if meaning == "none" else heading, lambda piece: figure(piece.score, form)),
        Column("", lambda piece: piece.kind if piece.bar is None else bar(piece.bar), False),
    ]
    print_table(columns, result.pieces)
    click.echo(_SCORES[meaning] + "\n")


def _facts(result: Result, inspection: Inspection) -> Iterator[tuple[str, str]]:
    metrics = result.metrics
    per_word, per_token = (
        figure(metrics[k], ".2f") for k in ("tokens_per_word", "bytes_per_token")
    )
    yield "Tokens", f"{metrics['tokens']:,}; {per_word} per word; {per_token} bytes per token"
    yield "Context", f"{figure(metrics['context_use'], '.2%')} of {inspection.window:,}"
    unknown, lost = metrics["unknown_tokens"], counted(metrics["lost_characters"], "character")
    yield "Unknown", f"{counted(unknown, 'token')}, losing {lost}" if unknown else "none"
    split, share = metrics["split_characters"], figure(metrics["split_share"], ".1%")
    yield "Split", f"{counted(split, 'character')} ({share})" if split else "no character"
    changes = map(_change, result.round_trip.changes)
    yield "Round trip", "exact" if result.round_trip.exact else f"changed: {listing(changes)}"
    words = listing(f"{one_line(w.word[:40])} ({w.tokens})" for w in result.fragmented_words)
    yield "Fragmented", words or f"no word of {inspection.threshold} or more tokens"
    if cost := result.english:
        text = (
            f"{figure(cost.premium, '.2f')} against {counted(cost.english_tokens, 'token')} in "
            f"English; efficiency {figure(cost.efficiency, '.0%')}; "
            f"byte premium {figure(cost.byte_premium, '.2f')}"
        )
        yield "Premium", text
        if cost.cost_band:
            caveat = "; too low, since text is lost" if unknown else ""
            yield "Cost band", f"{cost.cost_band} (a rule of thumb{caveat})"


def _print_side_by_side(inspection: Inspection) -> None:
    rows = [
        {"tokenizer": result.name, "text": "kept" if result.lossless else "lost or changed"}
        | result.metrics
        | (result.english.to_json() if result.english else {})
        for result in inspection.results
    ]
    columns = [
        names("Tokenizer", "tokenizer"),
        figures("Tokens", "tokens"),
        bars("tokens", rows),
        figures("Per word", "tokens_per_word", ".2f"),
        figures("Bytes/token", "bytes_per_token", ".2f"),
        *([figures("Premium", "premium", ".2f")] if inspection.english else []),
        figures("Unknown", "unknown_tokens"),
        names("Text", "text"),
    ]
    click.echo()
    print_table(columns, rows)
    click.echo(one_line(inspection.verdict.reason))


def _change(change: Change) -> str:
    unseen = f" ({listing(change.unseen)})" if change.unseen else ""
    return f"{_quoted(change.before)} → {_quoted(change.after)}{unseen}"


def _quoted(text: str) -> str:
    return f'"{one_line(text[:60])}"'
