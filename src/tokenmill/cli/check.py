from typing import Any

import click

from tokenmill.cli.options import dataset_options, json_option, setting_options, take_opening
from tokenmill.render.findings_view import print_report
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import print_json


@click.command("check", params=setting_options(["decontaminate_words", "workers"]))
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@click.option(
    "--decontaminate",
    multiple=True,
    metavar="INPUT",
    help="Look for this benchmark's test items. Repeatable.",
)
@click.option(
    "--near-dedup/--no-near-dedup",
    default=None,
    help="Search thoroughly for near copies across splits, or not at all.",
)
@dataset_options()
@json_option
def command(paths: tuple[str, ...], strict: bool, as_json: bool, **options: Any) -> int:
    """Find faults before a training run does.

    Reads every token, and looks for documents that splits or the given datasets share.
    Exits with 1 if there is an error.
    """
    from tokenmill.checks import check
    from tokenmill.storage import shown

    opening = take_opening(options)
    with Progress() as progress:
        report = check(*paths, reporter=progress, **opening, **options)
    if as_json:
        print_json(report.to_json())
    else:
        names = {*map(shown, paths), *(found.dataset for found in report.findings)}
        print_report(report, opening, names_datasets=len(names - {""}) > 1)
    return int(report.fails(strict=strict))
