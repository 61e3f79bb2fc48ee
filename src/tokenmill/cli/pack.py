"""`pack`, and what `clean` shares with it."""

from collections.abc import Callable
from typing import Any

import click

from tokenmill.cli.options import (
    F,
    GroupedCommand,
    config_option,
    json_option,
    list_argument,
    setting_options,
    together,
    tokenizer_option,
)
from tokenmill.core.errors import UsageError
from tokenmill.recipe.request import Request, make_request
from tokenmill.recipe.settings import OPTIONS
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import print_json, say
from tokenmill.storage import shown


def run_options(own: Callable[[F], F]) -> Callable[[F], F]:
    return together(
        list_argument("inputs", "INPUT..."),
        click.option("-o", "--output", metavar="DIR", help="The folder for the dataset."),
        own,
        config_option,
        click.option(
            "--preview",
            is_flag=True,
            help="Show the first records and what each rule would drop, and write nothing.",
        ),
        click.option("--limit", type=int, metavar="N", help="With --preview, so many records."),
        json_option,
    )


@click.command("pack", cls=GroupedCommand, params=setting_options(OPTIONS, but=["compression"]))
@run_options(tokenizer_option)
def command(
    config: str | None, preview: bool, limit: int | None, as_json: bool, **options: Any
) -> None:
    """Turn text, chats or preference pairs into token shards.

    \b
        tokenmill pack corpus/ -o out -t gpt2 --dedup --val 0.01

    An INPUT is a file, a folder, a glob, a Hub dataset (hf:owner/name) or - for standard input.
    The same command again resumes an interrupted run, and does nothing after a finished one.
    """
    request = make_request(options, config, default_tokenizer="bytes" if preview else None)
    run_or_preview(request, preview, limit, as_json)


def run_or_preview(request: Request, preview: bool, limit: int | None, as_json: bool) -> None:
    if preview:
        from tokenmill.build.preview import DEFAULT_LIMIT, preview_of
        from tokenmill.render.preview_view import print_preview

        found = preview_of(request, DEFAULT_LIMIT if limit is None else limit)
        print_json(found.to_json()) if as_json else print_preview(found)
        for warning in found.warnings:
            say(warning, label="Warning")
    elif limit is not None:
        raise UsageError("--limit goes only with --preview.", "A run reads all of its input.")
    else:
        _run(request, as_json)


def _run(request: Request, as_json: bool) -> None:
    folder = request.require_output()
    with Progress() as progress:
        from tokenmill.build.launch import launch

        outcome = launch(request, progress)
    # Not sooner: this imports Arrow, which `launch` does while the engine loads.
    from tokenmill.render.summary import print_run

    if outcome.was_up_to_date:
        say(f"{shown(folder)} is up to date: nothing to do.")
    print_run(outcome.manifest, outcome, folder, progress, as_json)
