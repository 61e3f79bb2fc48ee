"""Tables of figures, with bars, for `inspect`, `compare` and `tokenizers`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import click

from tokenmill.render.terminal import aligned, styled

ABSENT = "–"
BAR_WIDTH = 20


class Column(NamedTuple):
    heading: str
    cell: Callable[[Any], str]
    is_figure: bool = True


def figure(value: float | None, form: str = ",") -> str:
    if value is None:
        return ABSENT
    shown = format(value, form)
    # A loss that rounds to nothing must not read as none.
    return "<" + shown.replace("0%", "1%") if value and not shown.strip("0.%") else shown


def figures(heading: str, key: str, form: str = ",") -> Column:
    return Column(heading, lambda row: figure(row[key], form))


def names(heading: str, key: str) -> Column:
    return Column(heading, lambda row: row[key] or "", is_figure=False)


def bars(key: str, rows: Iterable[Mapping[str, Any]]) -> Column:
    highest = max((row[key] or 0 for row in rows), default=0) or 1
    return Column("", lambda row: bar((row[key] or 0) / highest), is_figure=False)


def bar(share: float) -> str:
    full, eighths = divmod(round(share * BAR_WIDTH * 8), 8)
    return "█" * full + " ▏▎▍▌▋▊▉"[eighths].strip()


def print_table(columns: Sequence[Column], rows: Sequence[Any]) -> None:
    cells = ([column.heading, *map(column.cell, rows)] for column in columns)
    left = [place for place, column in enumerate(columns) if not column.is_figure]
    heading, *lines = aligned(zip(*cells, strict=True), left=left).split("\n")
    click.echo("\n".join([styled(heading, bold=True), *lines]))
