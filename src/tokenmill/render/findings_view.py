"""What `check` and `search` found, on a terminal."""

import shlex
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from tokenmill.core.wording import counted
from tokenmill.recipe.option import flag
from tokenmill.render.terminal import one_line, styled

if TYPE_CHECKING:
    from tokenmill.checks import Report
    from tokenmill.query.searching import Hit, SearchResult

_COLOURS = {"error": "red", "warning": "yellow", "note": None}


def print_report(report: "Report", opening: Mapping[str, Any], *, names_datasets: bool) -> None:
    """`opening` holds the options that `show` needs to open a dataset as `check` did."""
    flags = [f"{flag(name)}={value}" for name, value in opening.items()]
    for found in report.findings:
        heading = styled(f"{found.severity} {found.code}", fg=_COLOURS[found.severity], bold=True)
        where = f" in {one_line(found.dataset)}" if names_datasets and found.dataset else ""
        lines = [found.message, found.remedy]
        if found.examples:
            lines.append(shlex.join(["tokenmill", "show", found.dataset, *found.examples, *flags]))
        click.echo(f"{heading}{where}\n" + "".join(f"  {one_line(n)}\n" for n in lines if n))
    read = [counted(report.documents, "document")]
    read += [counted(report.tokens, "token")] if report.tokens or not report.text_bytes else []
    read += [f"{counted(report.text_bytes, 'byte')} of text"] if report.text_bytes else []
    counts = Counter(found.severity for found in report.findings)
    totals = ", ".join(counted(count, severity) for severity, count in counts.items())
    click.echo(styled(f"Checked {', '.join(read)}: {totals or 'no faults'}.", bold=True))


def print_hit(hit: "Hit") -> None:
    more = f" (and {hit.matches - 1:,} more)" if hit.matches > 1 else ""
    name = styled(one_line(f"{hit.split}:{hit.index}"), bold=True)
    unit = "token" if hit.documents.holds_tokens else "byte"
    part = f", in {hit.part}" if hit.part else ""
    click.echo(f"{name} {unit} {hit.start}{part}{more} · {one_line(hit.source)}")
    match = styled(f"«{one_line(hit.match)}»", fg="red", bold=True)
    click.echo(f"  {one_line(hit.before)}{match}{one_line(hit.after)}")


def search_totals(result: "SearchResult", unit: str) -> str:
    matches = f"{result.matches:,} match" + ("" if result.matches == 1 else "es")
    line = f"{matches} in {counted(result.documents, 'document')}"
    if len(result.hits) < result.documents:
        line += f", {len(result.hits):,} shown"
    if not result.complete:
        line += f"; time ran out after {result.tokens_read:,} of {result.tokens:,} {unit}"
    return line + "."
