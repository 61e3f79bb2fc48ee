from typing import Any, get_args

import click

from tokenmill.cli.options import dataset_options, json_option, setting_options
from tokenmill.recipe.groups import FormatName
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import print_json, print_rows


@click.command(
    "convert", params=setting_options(["shard_tokens", "sample_tokens", "rebuild", "workers"])
)
@click.argument("path")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder for the dataset.")
@click.option(
    "--format", required=True, type=click.Choice(get_args(FormatName)), help="The layout to write."
)
@dataset_options("--source-format")
@json_option
def command(path: str, output: str, as_json: bool, **options: Any) -> None:
    """Write the same tokens in another trainer's layout.

    PATH is a dataset, or another tool's shards: a file, a prefix, a folder, a glob or a mix
    file. Every token, boundary and mask is kept, or the command says what does not fit.
    """
    from tokenmill.api.from_datasets import convert
    from tokenmill.render.summary import summary_rows
    from tokenmill.storage import shown

    with Progress() as progress:
        dataset = convert(path, output, reporter=progress, **options)
    if as_json:
        print_json(dataset.info())
    else:
        print_rows(summary_rows(dataset.manifest, shown(output)))
