from typing import Any

import click

from tokenmill.cli.options import dataset_options, json_option, setting_options
from tokenmill.render.terminal import print_json, print_rows, say

QUIET_TOKENS = 1 << 30


@click.command("info", params=setting_options(["workers"]))
@click.argument("path")
@click.option("--split", metavar="NAME", help="The split to count. By default all.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    default=10,
    show_default=True,
    metavar="N",
    help="List at most so many categories, sources and tokens.",
)
@click.option("--exact", is_flag=True, help="Count everything, not a sample of a large dataset.")
@dataset_options
@json_option
def command(path: str, limit: int, as_json: bool, **options: Any) -> None:
    """Say what a dataset holds and how it was made."""
    import tokenmill
    from tokenmill.query.statistics import statistics
    from tokenmill.render.statistics_view import statistics_rows
    from tokenmill.render.summary import summary_rows
    from tokenmill.storage import shown

    asked = {name: options.pop(name) for name in ("split", "exact", "workers")}
    dataset = tokenmill.open(path, **options)
    if (tokens := sum(e.tokens for e in dataset.entries if not e.is_counted)) > QUIET_TOKENS:
        say(f"Counting the documents in {tokens:,} tokens, since the shards do not record that.")
    if as_json:
        print_json(dataset.info() | statistics(dataset, top=limit, **asked).to_json())
        return
    # The summary needs no shard, so it appears at once, and even if one is damaged.
    print_rows(summary_rows(dataset.manifest, shown(path)))
    print_rows(("Warning", warning) for warning in dataset.manifest.warnings)
    if limit:
        print_rows(statistics_rows(statistics(dataset, top=limit, **asked), limit))
