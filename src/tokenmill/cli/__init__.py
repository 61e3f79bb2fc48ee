"""The command line: parse, call the library, render.

Command modules import the library inside their functions, which keeps `--help` quick.
"""

import atexit
import errno
import gc
import os
import sys
from collections import Counter
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import click

from tokenmill.core.errors import TokenmillError
from tokenmill.core.version import __version__
from tokenmill.parallel.process import ENVIRONMENT
from tokenmill.render.terminal import say

# Each is the `command` in the module of that name.
COMMANDS = (
    "pack",
    "clean",
    "info",
    "show",
    "check",
    "search",
    "sample",
    "convert",
    "mix",
    "remove",
    "diff",
    "card",
    "inspect",
    "compare",
    "train-tokenizer",
    "tokenizers",
    "serve",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = import_module(f"tokenmill.cli.{name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        with suppress(click.UsageError):  # The real parse reports it.
            parser = command and command.make_parser(click.Context(command, ctx))
            given = parser.parse_args(list(rest))[2] if parser else []
            for option, times in Counter(given).items():
                if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                    say(
                        f"{option.opts[-1]} takes one value: only the last counts.", label="Warning"
                    )
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # As for any program that `head` has heard enough from; click would exit with 1.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tokenmill")
def cli() -> None:
    """Pack text, chats and preference pairs into token shards, and see what the model will see."""


def program() -> NoReturn:
    """Run as a process of our own, which lets workers be forked from it."""
    os.environ.update(ENVIRONMENT)
    if sys.argv[1:2] != ["serve"]:
        # Importing makes many objects and no garbage. Only a server lives to make much of that.
        gc.set_threshold(250_000)
    statuses: list[int] = []
    # Registered first, so it runs last. It skips only the freeing of vocabularies and modules.
    atexit.register(lambda: statuses and os._exit(statuses[0]))
    try:
        main()
    except SystemExit as ending:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            statuses += [ending.code] if isinstance(ending.code, int) else []
        raise


def main(arguments: list[str] | None = None) -> NoReturn:
    """Exit with 0 when done, 1 for bad data or a failed check, and 2 for wrong usage."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = cli.main(arguments, prog_name="tokenmill", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        say("Interrupted. The same command again resumes the work.")
        status = 130
    except TokenmillError as error:
        say(str(error), label="Error")
        status = error.exit_status
    except OSError as error:
        say(_describe(error), label="Error")
        status = 1
    sys.exit(status if isinstance(status, int) else 0)


def _describe(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = (
        "Make room, then run the same command again; finished work is kept."
        if is_full
        else "Check the path and its permissions, then run the command again."
    )
    return f"{where}{error.strerror or error}.\n{remedy}"
