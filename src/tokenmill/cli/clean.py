from typing import Any

import click

from tokenmill.cli.options import GroupedCommand, setting_options
from tokenmill.cli.pack import run_options, run_or_preview
from tokenmill.recipe.request import TEXT_FORMATS, TOKENS_ONLY, make_text_request
from tokenmill.recipe.settings import OPTIONS


@click.command(
    "clean", cls=GroupedCommand, params=setting_options(OPTIONS, but=[*TOKENS_ONLY, "format"])
)
@run_options(
    click.option("--format", type=click.Choice(list(TEXT_FORMATS)), help="By default jsonl.")
)
def command(
    config: str | None, preview: bool, limit: int | None, as_json: bool, **options: Any
) -> None:
    """Clean text as pack would, and write it as text, with every field kept.

    \b
        tokenmill clean crawl/ -o text --language en --quality fineweb --near-dedup

    The folder is an input to pack, and info and show open it. The same command again resumes an
    interrupted run, and does nothing after a finished one.
    """
    run_or_preview(make_text_request(options, config), preview, limit, as_json)
