"""`pack`, and what `clean` shares with it."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from tokenmill.cli.options import F, GroupedCommand, json_option, setting_options
from tokenmill.core.errors import UsageError
from tokenmill.recipe.settings import OPTIONS
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import print_json, print_rows, say

if TYPE_CHECKING:
    from tokenmill.recipe.request import Request


def run_options(*own: Callable[[F], F]) -> Callable[[F], F]:
    options: list[Callable[[F], F]] = [
        click.argument("inputs", nargs=-1, metavar="INPUT..."),
        click.option("-o", "--output", metavar="DIR", help="The folder for the dataset."),
        *own,
        click.option("--config", metavar="FILE", help="A TOML recipe; options here override it."),
        click.option(
            "--preview",
            is_flag=True,
            help="Show the first records and what each rule would drop, and write nothing.",
        ),
        click.option("--limit", type=int, metavar="N", help="With --preview, so many records."),
        json_option,
    ]

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@click.command("pack", cls=GroupedCommand, params=setting_options(OPTIONS, but=["compression"]))
@run_options(
    click.option(
        "-t",
        "--tokenizer",
        metavar="TOKENIZER",
        help="A name such as gpt2 or bytes, a Hub id, a folder or a file.",
    )
)
def command(
    config: str | None, preview: bool, limit: int | None, as_json: bool, **options: Any
) -> None:
    """Turn text, chats or preference pairs into token shards.

    \b
        tokenmill pack corpus/ -o out -t gpt2 --dedup --val 0.01

    An INPUT is a file, a folder, a glob, a Hub dataset (hf:owner/name) or - for standard input.
    The same command again resumes an interrupted run, and does nothing after a finished one.
    """
    from tokenmill.recipe.request import make_request

    options["inputs"] = options["inputs"] or None
    request = make_request(options, config, default_tokenizer="bytes" if preview else None)
    run_or_preview(request, preview, limit, as_json)


def run_or_preview(request: "Request", preview: bool, limit: int | None, as_json: bool) -> None:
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


def _run(request: "Request", as_json: bool) -> None:
    began, folder = time.perf_counter(), request.require_output()
    from tokenmill.build.launch import launch

    with Progress() as progress:
        outcome = launch(request, progress)
    # Not sooner: this imports Arrow, which `launch` does while the engine loads.
    from tokenmill.render.summary import speed_row, summary_rows
    from tokenmill.storage import shown

    manifest, seconds = outcome.manifest, time.perf_counter() - began
    if outcome.was_up_to_date:
        say(f"{shown(folder)} is up to date: nothing to do.")
    if as_json:
        from tokenmill.dataset.opening import open_with_manifest

        ran = {"up_to_date": outcome.was_up_to_date, "resumed_bytes": outcome.reused_bytes}
        times = {"seconds": seconds, "stage_seconds": progress.stage_seconds}
        print_json(open_with_manifest(folder, manifest).info() | ran | times)
        return
    rows = list(summary_rows(manifest, shown(folder)))
    if not outcome.was_up_to_date:
        rows.insert(-1, speed_row(manifest, seconds, outcome.reused_bytes))
    print_rows(rows)
