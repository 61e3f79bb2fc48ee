from typing import Any

import click

from tokenmill.cli.options import (
    count_option,
    dataset_options,
    json_option,
    setting_options,
    take_opening,
)
from tokenmill.render.terminal import print_json, print_rows


@click.command("info", params=setting_options(["workers"]))
@click.argument("path")
@click.option("--split", metavar="NAME", help="The split to count. By default all.")
@count_option("--limit", 10, "List at most so many categories, sources and tokens.")
@click.option("--exact", is_flag=True, help="Count everything, not a sample of a large dataset.")
@dataset_options()
@json_option
def command(path: str, limit: int, as_json: bool, **options: Any) -> None:
    """Say what a dataset holds and how it was made."""
    import tokenmill
    from tokenmill.query.statistics import statistics
    from tokenmill.render.statistics_view import announce_count, statistics_rows
    from tokenmill.render.summary import summary_rows
    from tokenmill.storage import shown

    dataset = tokenmill.open(path, **take_opening(options))
    announce_count(dataset)
    if as_json:
        print_json(dataset.info() | statistics(dataset, top=limit, **options).to_json())
        return
    # The summary needs no shard, so it appears at once, and even if one is damaged.
    print_rows(summary_rows(dataset.manifest, shown(path)))
    print_rows(("Warning", warning) for warning in dataset.manifest.warnings)
    if limit:
        print_rows(statistics_rows(statistics(dataset, top=limit, **options), limit))
