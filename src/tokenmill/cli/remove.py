from typing import Any

import click

from tokenmill.cli.options import (
    GroupedCommand,
    dataset_command,
    list_argument,
    own_options,
    setting_options,
)
from tokenmill.recipe.on_datasets import REMOVE_SETTINGS, RemoveOptions, remove_request
from tokenmill.render.progress import Progress


@click.command(
    "remove",
    cls=GroupedCommand,
    params=[*own_options(RemoveOptions), *setting_options(REMOVE_SETTINGS)],
    # So that -1 is an index.
    context_settings={"ignore_unknown_options": True},
)
@click.argument("inputs", required=False, metavar="DATASET")
@list_argument("indexes", "[INDEX]...")
@click.option("-o", "--output", metavar="DIR", help="The folder for the copy.")
@dataset_command
def command(config: str | None, as_json: bool, **options: Any) -> None:
    """Copy a dataset without some of its documents.

    \b
        tokenmill remove out 7 10:20 val:3 -o fewer
        tokenmill remove out -o fewer --containing "lorem ipsum" --decontaminate test.jsonl

    A document leaves if any rule names it, and is listed as dropped. Nothing is tokenized again,
    and DATASET stays as it is.
    """
    request, own = remove_request(options, config)
    with Progress() as progress:
        from tokenmill.build.removing import remove
        from tokenmill.render.summary import print_run

        made = remove(request, own, progress)
    print_run(made.dataset.manifest, made, request.require_output(), progress, as_json)
