from typing import Any

import click

from tokenmill.cli.options import (
    SPELLING,
    GroupedCommand,
    Size,
    json_option,
    list_argument,
    setting_options,
    threshold_option,
    tokenizers_option,
)
from tokenmill.core.errors import UsageError
from tokenmill.recipe.groups import InputOptions
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import print_json

_SETTINGS = [*InputOptions.options(), *SPELLING, "allow_special", "engine"]


@click.command("compare", cls=GroupedCommand, params=setting_options(_SETTINGS, but=["id_field"]))
@list_argument("inputs", "[INPUT]...")
@tokenizers_option
@click.option(
    "--sample", type=Size(), help="Measure about so many bytes, drawn at random.  [default: 10M]"
)
@click.option("--all", "whole", is_flag=True, help="Measure the whole input.")
@click.option("--seed", type=int, help="Another seed gives another sample.")
@threshold_option
@click.option("--parallel", metavar="DIR", help="Use a folder of parallel text, or flores200.")
@click.option(
    "--language",
    "languages",
    metavar="NAME",
    multiple=True,
    help="With --parallel, only this language, such as German, de or deu_Latn. Repeatable.",
)
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Write the result as CSV.")
def command(
    inputs: tuple[str, ...] | None,
    tokenizers: tuple[str, ...],
    whole: bool,
    as_json: bool,
    as_csv: bool,
    **options: Any,
) -> None:
    """Compare tokenizers on a corpus, or across languages.

    An INPUT is anything that pack reads, or a dataset that it wrote.
    """
    from tokenmill.inspector.comparing import compare
    from tokenmill.render.comparison_view import print_comparison

    given = {name: value for name, value in options.items() if value is not None}
    if as_json and as_csv:
        raise UsageError("--json does not go with --csv.", "Leave one out.")
    if "sample" in given and (whole or "parallel" in given):
        raise UsageError("--sample does not go with --all or --parallel.", "Leave one out.")
    if whole:
        given["sample"] = None
    with Progress() as progress:
        comparison = compare(inputs, tokenizers, reporter=progress, **given)
    if as_json:
        print_json(comparison.to_json())
    elif as_csv:
        click.echo(comparison.to_csv().replace("\r\n", "\n").encode(), nl=False)
    else:
        print_comparison(comparison)
