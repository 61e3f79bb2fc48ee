import time
from typing import Any

import click

from tokenmill.cli.options import GroupedCommand, json_option, setting_options
from tokenmill.cli.progress import Progress
from tokenmill.cli.terminal import human_bytes, print_json, print_rows, say
from tokenmill.settings import OPTIONS


@click.command("pack", cls=GroupedCommand, params=setting_options(OPTIONS))
@click.argument("inputs", nargs=-1, metavar="INPUT...")
@click.option("-o", "--output", metavar="DIR", help="The folder for the dataset.")
@click.option(
    "-t",
    "--tokenizer",
    metavar="TOKENIZER",
    help="A name such as gpt2 or bytes, a Hub id, a folder or a file.",
)
@click.option("--config", metavar="FILE", help="A TOML recipe; options given here override it.")
@json_option
def command(inputs: tuple[str, ...], config: str | None, as_json: bool, **options: Any) -> None:
    """Turn text, chats or preference pairs into token shards.

    An INPUT is a file, a folder or a glob. The same command again resumes an interrupted run,
    and does nothing after a finished one.
    """
    began = time.perf_counter()
    from tokenmill.cli.summary import summary_rows
    from tokenmill.dataset.opening import open_with_manifest
    from tokenmill.packing.pipeline import run
    from tokenmill.packing.request import make_request
    from tokenmill.storage import shown
    from tokenmill.tokenizer import load_tokenizer

    request = make_request(options | {"inputs": inputs or None}, config)
    folder = request.require_output()
    with Progress() as progress:
        tokenizer = load_tokenizer(request.tokenizer)
        outcome = run(request.inputs, folder, tokenizer, request.settings, progress)
    manifest, seconds = outcome.manifest, time.perf_counter() - began
    if outcome.was_up_to_date:
        say(f"{shown(folder)} is up to date: nothing to do.")
    if as_json:
        ran = {"up_to_date": outcome.was_up_to_date, "resumed_bytes": outcome.reused_bytes}
        print_json(open_with_manifest(folder, manifest).info() | ran | {"seconds": seconds})
        return
    rows = list(summary_rows(manifest, shown(folder)))
    if not outcome.was_up_to_date:
        done = sum(entry.size for entry in manifest.inputs) - outcome.reused_bytes
        speed = f"{seconds:.1f} s, {human_bytes(done / seconds)}/s"
        if outcome.reused_bytes:
            speed += f"; resumed, with {human_bytes(outcome.reused_bytes)} already encoded"
        rows.insert(-1, ("Speed", speed))
    print_rows(rows)
