"""Documents and dropped records on a terminal."""

import click

from tokenmill.cli.terminal import counted, one_line, styled, visible
from tokenmill.dataset import Document
from tokenmill.dataset.dropped import Dropped


def print_document(document: Document, *, with_ids: bool = False) -> None:
    facts = [f"{document.split}:{document.index}", counted(len(document), "token")]
    if source := document.source:
        facts += [
            str(source),
            *(f"{k} {v}" for k in ("id", "category") if (v := getattr(source, k))),
        ]
    click.echo(styled("── " + one_line(" · ".join(facts)), bold=True))
    if (text := document.text) is not None:
        click.echo(visible(text))
    if with_ids or text is None:
        click.echo(styled(" ".join(map(str, document.ids.tolist())), dim=text is not None))
    click.echo()


def print_dropped(entry: Dropped) -> None:
    why = f"same as {entry.survivor}" if entry.survivor else entry.detail
    heading = styled(one_line(f"{entry.source}  {entry.reason}"), bold=True)
    click.echo(heading + (f" ({one_line(why)})" if why else ""))
    if entry.excerpt:
        click.echo(f"    {one_line(entry.excerpt)}")
