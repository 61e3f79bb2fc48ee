"""Documents, the rows of a training step and dropped records on a terminal."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import islice, pairwise
from typing import Any

import click
import numpy as np

from tokenmill.core.arrays import Flags, Ids, offsets_of
from tokenmill.core.wording import counted, visible
from tokenmill.dataset.document import Document, Source, json_values
from tokenmill.dataset.dropped import Dropped
from tokenmill.dataset.padding import SIDES, Row
from tokenmill.dataset.stored import StoredDataset
from tokenmill.render.terminal import one_line, print_heading, print_json, say, styled
from tokenmill.tokenizer import Tokenizer
from tokenmill.training.batches import RowPart

MAX_VALUE_CHARS = 200
# Brackets show what colour cannot: trained whitespace, and anything in a pipe or a log.
OPEN, CLOSE = "⟦", "⟧"
_SPELLED_OUT = {ord(mark): mark.encode("unicode_escape").decode() for mark in (OPEN, CLOSE)}


def print_how_read(dataset: StoredDataset) -> None:
    for sentence in dataset.inferred if dataset.is_foreign else ():
        say(sentence, label="Inferred")
    if dataset.tokenizer is None:
        say("No tokenizer is known, so these are ids. To see text, name one: --tokenizer gpt2")


def print_document(document: Document, *, with_ids: bool = False) -> None:
    print_heading(*_facts(document))
    # Decoding also refuses ids that the tokenizer does not have.
    text, tokenizer = document.text, document.tokenizer
    if document.signals:
        click.echo(_values("signals", document.signals))
    if others := _other_fields(json_values(document.fields), text):
        click.echo(_values("fields", others))
    for heading, (ids, trained, *_), shown in _parts(document):
        if heading:
            print_heading(heading, counted(len(ids[shown]), "token"), rule="─")
        if tokenizer and trained is not None:
            click.echo(_marked_text(tokenizer, ids, trained, shown))
        elif text is not None:
            click.echo(visible(text))
        if (with_ids and document.fields is None) or text is None:
            numbers = _marked_ids(ids[shown], None if trained is None else trained[shown])
            click.echo(styled(numbers, dim=True) if text and trained is None else numbers)
    click.echo()


def print_row(
    place: Mapping[str, int], parts: Sequence[RowPart], *, with_ids: bool, as_json: bool
) -> None:
    """Write one row of a training step: each document in it, with the text that the row has."""
    if as_json:
        for part in parts:
            print_json({**place, **part.to_json()})
        return
    print_heading(*(f"{name} {number}" for name, number in place.items()))
    for part in parts:
        tokens = f"tokens {part.start}:{part.stop} at {part.row_start}:{part.row_stop}"
        facts = [f"{part.split}:{part.index}", tokens, *source_facts(part.source)]
        print_heading(*facts, *["no loss"] * part.skipped, rule="─")
        if (text := part.text) is not None:
            click.echo(visible(text))
        if with_ids or text is None:
            click.echo(_marked_ids(part.ids, None))
    click.echo()


def print_dropped(
    dataset: StoredDataset, reason: str | None, limit: int | None, *, as_json: bool
) -> None:
    for entry in islice(dataset.dropped(reason), limit):
        print_json(asdict(entry)) if as_json else _print_entry(entry)
    counts = dataset.manifest.dropped
    if not (reason in counts if reason else counts):
        say(f"Nothing was dropped as {reason}." if reason else "Nothing was dropped.")


def _print_entry(entry: Dropped) -> None:
    heading = styled(one_line(f"{_record(entry.source)}  {entry.reason}"), bold=True)
    why = [entry.detail] if entry.detail else []
    if entry.survivor:
        why.append(f"{'kept:' if entry.detail else 'same as'} {_record(entry.survivor)}")
    step = f" at the step {entry.step}" if entry.step not in (None, entry.reason) else ""
    click.echo(heading + one_line(f" ({'; '.join(why)})" * bool(why) + step))
    if entry.signals:
        click.echo("    " + _values("signals", entry.signals))
    if entry.excerpt:
        click.echo(f"    {one_line(entry.excerpt)}")


def _record(source: Source) -> str:
    return f"{source}, piece {source.piece}" if source.piece else str(source)


def source_facts(source: Source) -> list[str]:
    labels = (f"{key} {value}" for key in ("id", "category") if (value := getattr(source, key)))
    return [_record(source), *labels]


def _facts(document: Document) -> Iterator[str]:
    yield f"{document.split}:{document.index}"
    yield counted(len(document), "token" if document.fields is None else "byte")
    if document.mask is not None and document.pair is None:
        yield f"{OPEN}{np.count_nonzero(document.mask):,} trained{CLOSE}"
    if document.label is not None:
        yield "good answer" if document.label else "bad answer"
    if document.source:
        yield from source_facts(document.source)


def _other_fields(record: object, text: str | None, prefix: str = "") -> dict[str, Any]:
    """Flatten a record's fields, less the one that is shown as its text."""
    found: dict[str, Any] = {}
    for name, value in record.items() if isinstance(record, dict) else ():
        if value and isinstance(value, dict):
            found |= _other_fields(value, text, f"{prefix}{name}.")
        elif value != text:
            found[prefix + name] = value
    return found


def _values(label: str, values: Mapping[str, Any]) -> str:
    spelled = {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()}
    items = (
        f"{name}={text[:MAX_VALUE_CHARS]}" + "…" * (len(text) > MAX_VALUE_CHARS)
        for name, text in spelled.items()
    )
    return styled(one_line(f"{label}: {', '.join(items)}"), dim=True)


def _parts(document: Document) -> Iterator[tuple[str, Row, slice]]:
    """Yield a heading, a sequence that the model sees, and which of its tokens to show."""
    rows = document.rows()
    if document.pair is None:
        yield "", rows[0], slice(0, len(document))
        return
    prompt = len(document.pair.prompt)
    yield "prompt", rows[0], slice(0, prompt)
    for side, row in zip(SIDES, rows, strict=True):
        yield side, row, slice(prompt, len(row.ids))


def _marked_text(tokenizer: Tokenizer, ids: Ids, trained: Flags, shown: slice) -> str:
    """Spell some tokens, with every character whole.

    A character that is split over tokens is marked if any of them is trained, and is shown
    with the last of them.
    """
    spellings = list(map(tokenizer.token_bytes.__getitem__, ids.tolist()))
    data, offsets = b"".join(spellings), offsets_of(list(map(len, spellings)))
    begins_character = np.frombuffer(data, np.uint8) & 0xC0 != 0x80
    begins_character[:1] = True
    starts = np.flatnonzero(begins_character)
    marked = np.logical_or.reduceat(np.repeat(trained, np.diff(offsets)), starts)
    edges = np.append(starts, len(data))
    first, last = np.searchsorted(edges, offsets[[shown.start, shown.stop]], "right") - 1
    edges = edges[first : last + 1]
    stretches = []
    for start, stop, is_trained in _runs(marked[first:last]):
        text = data[edges[start] : edges[stop]].decode(errors="backslashreplace")
        stretches.append(_marked(visible(text).translate(_SPELLED_OUT), is_trained))
    return "".join(stretches)


def _marked_ids(ids: Ids, trained: Flags | None) -> str:
    runs = [(0, len(ids), False)] if trained is None else _runs(trained)
    return " ".join(
        _marked(" ".join(map(str, ids[start:stop].tolist())), is_trained)
        for start, stop, is_trained in runs
    )


def _runs(flags: Flags) -> list[tuple[int, int, bool]]:
    """Return the start, end and value of each stretch of equal flags."""
    edges = [0, *(np.flatnonzero(np.diff(flags)) + 1).tolist(), len(flags)]
    return [(start, stop, bool(flags[start])) for start, stop in pairwise(edges) if start < stop]


def _marked(text: str, is_trained: bool) -> str:
    if not is_trained:
        return text
    # Line by line, since pagers forget a colour at the end of a line.
    return "\n".join(styled(line, fg="green") for line in (OPEN + text + CLOSE).split("\n"))
