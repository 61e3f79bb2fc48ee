from typing import Any

import click

from tokenmill.cli.options import dataset_options, json_option
from tokenmill.cli.terminal import print_json, print_rows


@click.command("info")
@click.argument("path")
@dataset_options
@json_option
def command(path: str, as_json: bool, **opening: Any) -> None:
    """Say what a dataset holds and how it was made."""
    import tokenmill
    from tokenmill.cli.summary import summary_rows
    from tokenmill.storage import shown

    dataset = tokenmill.open(path, **opening)
    if as_json:
        print_json(dataset.info())
        return
    print_rows(summary_rows(dataset.manifest, shown(path)))
    print_rows(("Warning", warning) for warning in dataset.manifest.warnings)
