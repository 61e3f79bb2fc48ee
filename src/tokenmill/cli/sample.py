from collections import Counter
from typing import Any

import click

from tokenmill.cli.options import count_option, dataset_options, json_option, split_option
from tokenmill.core.wording import counted
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import one_line, print_json


@click.command("sample")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "-o", "--output", metavar="FILE", help="The JSON Lines file. By default standard output."
)
@count_option("--per-category", 100, "Documents from each category.", minimum=1)
@click.option("--seed", default=0, show_default=True, help="Another seed gives another sample.")
@click.option("--category", multiple=True, metavar="NAME", help="Only this category. Repeatable.")
@split_option
@dataset_options()
@json_option
def command(paths: tuple[str, ...], output: str | None, as_json: bool, **options: Any) -> None:
    """Write a seeded sample of each category's documents as JSON Lines."""
    from tokenmill.query.sampling import sample
    from tokenmill.storage import shown

    rows = sample(*paths, output=output, reporter=Progress(), **options)
    counts = Counter(row["category"] for row in rows)
    if output is None:
        for row in rows:
            print_json(row)
    elif as_json:
        print_json({"output": shown(output), "documents": len(rows), "categories": counts})
    else:
        click.echo(f"Wrote {counted(len(rows), 'document')} to {one_line(shown(output))}.")
        for name, count in counts.items():
            click.echo(f"{count:>8,}  {one_line(name)}")
