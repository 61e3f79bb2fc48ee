import re
from typing import Any

import click

from tokenmill.cli.options import (
    count_option,
    dataset_options,
    json_option,
    setting_options,
    split_option,
    take_opening,
)
from tokenmill.core.errors import UsageError
from tokenmill.render.findings_view import print_hit, search_totals
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import print_json, say, styled


@click.command("search", params=setting_options(["workers"]))
@click.argument("path")
@click.argument("text", required=False)
@click.option("--ids", metavar="IDS", help="Find these ids instead of a text, such as 464,3290.")
@split_option
@count_option("--limit", 20, "Show at most so many documents. All are counted.")
@count_option("--context", 60, "Characters to show on either side of a match.")
@click.option(
    "--timeout", type=click.FloatRange(min=0), metavar="SECONDS", help="Stop after so long."
)
@dataset_options()
@json_option
def command(path: str, text: str | None, ids: str | None, as_json: bool, **options: Any) -> None:
    """Find the documents that contain a text, however it was tokenized."""
    import tokenmill
    from tokenmill.query.searching import search

    wanted = None if ids is None else _parse_ids(ids)
    dataset = tokenmill.open(path, **take_opening(options))
    with Progress() as progress:
        result = search(dataset, text, ids=wanted, reporter=progress, **options)
    for note in result.notes:
        say(note)
    for hit in result.hits:
        print_json(hit.to_json()) if as_json else print_hit(hit)
    totals = search_totals(result, "tokens" if dataset.holds_tokens else "bytes")
    say(totals) if as_json else click.echo(styled(totals, bold=True))


def _parse_ids(text: str) -> list[int]:
    if not re.fullmatch(r"\[?[\s,]*([0-9]{1,18}([\s,]+|(?=\]?$)))+\]?", text.strip()):
        raise UsageError(f'"{text[:80]}" is not a list of ids.', "Write it as 464,3290.")
    return list(map(int, re.findall("[0-9]+", text)))
