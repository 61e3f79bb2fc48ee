"""`pack --preview` on a terminal."""

import unicodedata
from collections.abc import Iterator

import click

from tokenmill.build.preview import Preview, PreviewedRecord
from tokenmill.build.rule_trial import Rule
from tokenmill.core.wording import counted, human_bytes, listing
from tokenmill.dataset.dropped import Dropped
from tokenmill.render.document_view import print_document, source_facts
from tokenmill.render.summary import funnel_lines
from tokenmill.render.terminal import one_line, print_heading, print_rows, tally

# An export can hold a whole corpus in one record; --json has all of it.
MAX_CHARS = 300
MAX_PIECES = 8


def print_preview(preview: Preview) -> None:
    is_text = preview.kind == "text"
    for record in preview.records:
        print_heading(*source_facts(record.source))
        print_rows(_record_rows(record, is_text, "token" if preview.tokenizer else "byte"))
        if is_text or not record.documents:
            click.echo()
        for document in [] if is_text else record.documents:
            print_document(document)
    print_rows(_total_rows(preview))
    if preview.funnel:
        click.echo()
        print_heading(f"On a sample of {counted(preview.funnel[0].documents, 'record')}")
        rules = "\n".join(line for rule in preview.rules for line in _rule_lines(rule))
        print_rows([("Steps", funnel_lines(preview.funnel)), *[("Rules", rules)] * bool(rules)])


def _rule_lines(rule: Rule) -> Iterator[str]:
    bounds = (("at least", rule.low), ("at most", rule.high))
    limit = ", ".join(f"{words} {value:g}" for words, value in bounds if value is not None)
    name = rule.name if rule.name == rule.step else f"{rule.step}: {rule.name}"
    yield one_line(f"{name}{f' ({limit})' if limit else ''} would drop {rule.dropped:,}")
    for entry in rule.examples:
        value = entry.signals.get(rule.name) if limit else None
        why = _why(entry) if value is None else f"{value:.3g}"
        yield "    " + one_line(f"{entry.source}{f' [{why}]' if why else ''} {entry.excerpt[:60]}")


def _why(entry: Dropped) -> str | None:
    return entry.detail or (f"same as {entry.survivor}" if entry.survivor else None)


def _record_rows(record: PreviewedRecord, is_text: bool, unit: str) -> Iterator[tuple[str, str]]:
    yield "Before", _shortened(record.before)
    if record.changes:
        yield "Changed", listing(map(_change, record.changes.items()), 12).replace(", ", "\n")
    pieces: list[tuple[int, str, str]] = []
    for text, document in zip(record.after, record.documents, strict=True) if is_text else ():
        assert document.source is not None
        facts = f"[{document.split}, {counted(len(document), unit)}]"
        shown = "unchanged" if text == record.before else _shortened(text)
        pieces.append((document.source.piece, "After", f"{facts} {shown}"))
    for entry in record.dropped:
        why = _why(entry)
        facts = one_line(f"[{entry.reason}: {why}]" if why else f"[{entry.reason}]")
        is_whole = len(record.dropped) == 1 and not record.documents
        shown = facts if is_whole else f"{facts} {one_line(entry.excerpt)}"
        pieces.append((entry.source.piece, "Dropped", shown))
    yield from ((label, text) for _, label, text in sorted(pieces)[:MAX_PIECES])
    if len(pieces) > MAX_PIECES:
        yield "", f"and {counted(len(pieces) - MAX_PIECES, 'more piece')}"


def _total_rows(preview: Preview) -> Iterator[tuple[str, str]]:
    documents = [document for record in preview.records for document in record.documents]
    field = f', text from "{one_line(preview.text_field)}"' if preview.text_field else ""
    size = sum(map(len, documents))
    amount = f"{counted(size, 'token')} of {preview.tokenizer}" if preview.tokenizer else ""
    yield "Read", f"{counted(len(preview.records), 'record')}{field}"
    yield "Dropped", tally(preview.dropped)
    yield "Kept", f"{counted(len(documents), 'document')}, {one_line(amount) or human_bytes(size)}"
    if preview.notes:
        yield "Notes", "\n".join(map(one_line, preview.notes))
    yield "Written", "nothing: this is a preview"


def _change(change: tuple[str, int]) -> str:
    character, count = change
    return f"{count:+d} U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()


def _shortened(text: str) -> str:
    if len(text) <= MAX_CHARS:
        return one_line(text)
    return f"{one_line(text[:MAX_CHARS])}… ({len(text):,} characters)"
