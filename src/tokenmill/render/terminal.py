"""Write to a terminal. Whatever came from a user's data goes through `visible` first."""

import json
import os
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import click

from tokenmill.core.wording import UNSAFE, visible

_LABEL_COLOURS = {"Error": "red", "Warning": "yellow"}


def one_line(text: object) -> str:
    return visible(str(text)).replace("\n", "\\n").replace("\t", "\\t")


def styled(text: str, **style: Any) -> str:
    """Colour some text; `click.echo` takes the colour off again where there is no terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)


def say(message: str, *, label: str | None = None) -> None:
    """Write a message to standard error."""
    prefix = styled(f"{label}: ", fg=_LABEL_COLOURS.get(label), bold=True) if label else ""
    click.echo(prefix + visible(message), err=True)


def print_json(value: object) -> None:
    """Write one line of JSON, in which nothing can command a terminal or end the line."""
    line = json.dumps(value, ensure_ascii=False)
    line = re.sub(UNSAFE.pattern + "|[\u2028\u2029]", lambda m: f"\\u{ord(m[0]):04x}", line)
    click.echo(line.encode())


def print_heading(*facts: str, rule: str = "──") -> None:
    click.echo(styled(f"{rule} {one_line(' · '.join(facts))}", bold=True))


def tally(counts: Mapping[str, int]) -> str:
    """
    >>> tally({"duplicate": 1200, "empty": 3}), tally({})
    ('1,200 duplicate, 3 empty', 'nothing')
    """
    return one_line(", ".join(f"{count:,} {name}" for name, count in counts.items()) or "nothing")


def aligned(rows: Iterable[Sequence[str]], *, left: Container[int] = (0,)) -> str:
    """Lay out a table. The columns in `left` hold text, and the others figures.

    >>> print(aligned([("web", "7"), ("书籍", "120")]))
    web     7
    书籍  120
    """
    columns = []
    for place, cells in enumerate(zip(*rows, strict=True)):
        shown = {cell: one_line(cell) for cell in set(cells)}
        width = max(map(_width, shown.values()))
        for cell, text in shown.items():
            space = " " * (width - _width(text))
            shown[cell] = text + space if place in left else space + text
        columns.append(map(shown.__getitem__, cells))
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def print_rows(rows: Iterable[tuple[str, str]], *, err: bool = False) -> None:
    """Write labels and their values in two columns; a value may have several lines."""
    for label, value in rows:
        lines = visible(value).split("\n")
        click.echo(styled(f"{label:<11}", bold=True) + lines[0], err=err)
        for line in lines[1:]:
            click.echo(" " * 11 + line, err=err)
