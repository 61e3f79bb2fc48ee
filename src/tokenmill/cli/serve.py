from typing import Any

import click

from tokenmill.cli.options import opening_options, take_opening, translator_options
from tokenmill.render.terminal import say


@click.command("serve")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "-t",
    "--tokenizer",
    "tokenizers",
    metavar="TOKENIZER",
    multiple=True,
    help="Offer this tokenizer too. Repeatable; the first decodes shards that have none.",
)
@click.option(
    "--host", metavar="ADDRESS", default="127.0.0.1", show_default=True, help="Listen here."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=7860,
    envvar="PORT",
    show_default=True,
    show_envvar=True,
    help="0 takes any free port.",
)
@click.option(
    "--allow-host",
    "allowed_hosts",
    metavar="NAME",
    multiple=True,
    envvar="TOKENMILL_ALLOW_HOST",
    show_envvar=True,
    help="Answer to this host name too, such as data.example.org or *.example.org. Repeatable.",
)
@click.option(
    "--title",
    metavar="TEXT",
    default="tokenmill",
    envvar="TOKENMILL_TITLE",
    show_envvar=True,
    help="The site's name.",
)
@click.option(
    "--description",
    metavar="TEXT",
    envvar="TOKENMILL_DESCRIPTION",
    show_envvar=True,
    help="A sentence for the home page.",
)
@click.option(
    "--parallel",
    metavar="DIR",
    default="flores200",
    show_default=True,
    help="The parallel text on which to compare languages.",
)
@click.option(
    "--downloads/--no-downloads",
    default=True,
    help="Whether a visitor's choice may download a known tokenizer or FLORES-200.",
)
@translator_options
@opening_options()
def command(port: int, **options: Any) -> None:
    """See tokenizers and datasets in a browser.

    A PATH is a dataset in any format, a sampled.jsonl, or an input to try recipes on. Without
    one, DATA_PATH is served if it is set.
    """
    from tokenmill.web.app import serve
    from tokenmill.web.site import Site

    opening = take_opening(options)
    site = Site(opening=opening, **options).with_environment()

    def announce(address: str) -> None:
        if not site.is_private:
            say("Whoever can reach this server can read its datasets.", label="Warning")
        say(f"Serving at {address} (Ctrl-C stops it).")

    serve(site, port, announce)
