import sys
from typing import Any

import click

from tokenmill.cli.options import (
    SPELLING,
    GroupedCommand,
    Size,
    json_option,
    setting_options,
    threshold_option,
    tokenizers_option,
    translator_options,
)
from tokenmill.core.errors import UsageError
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import print_json


@click.command("inspect", cls=GroupedCommand, params=setting_options(SPELLING))
@click.argument("text", required=False)
@tokenizers_option
@click.option("--file", metavar="FILE", help="Read the text from a file.")
@click.option("--encoding", metavar="NAME", help="The encoding of a file that is not UTF-8.")
@click.option("--decode", is_flag=True, help="The input is ids: show their text.")
@click.option("--ids", is_flag=True, help="Show the ids too.")
@click.option("--raw", is_flag=True, help="List every token's piece and bytes.")
@click.option("--scores", is_flag=True, help="List each piece's log-probability or merge rank.")
@click.option("--whitespace/--no-whitespace", default=True, help="Mark spaces and line ends.")
@click.option(
    "--special/--no-special",
    default=None,
    help="Show the BOS and EOS that pack adds; they are never counted. On only with --decode.",
)
@click.option(
    "--allow-special", is_flag=True, help="Turn text that spells a special token into it."
)
@click.option("--window", type=Size(), help="The context window in tokens.  [default: 128000]")
@threshold_option
@click.option("--language", metavar="NAME", help="The text's language. Detected by default.")
@click.option("--english", metavar="TEXT", help="The same text in English, for the premium.")
@click.option("--translate", is_flag=True, help="Send the text to a model to get that English.")
@translator_options
@json_option
def command(
    text: str | None,
    tokenizers: tuple[str, ...],
    file: str | None,
    encoding: str | None,
    decode: bool,
    special: bool | None,
    translate_endpoint: str | None,
    translate_model: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show how one or more tokenizers cut a text.

    The text is TEXT, a --file, or else standard input, which "-" also names.
    """
    from tokenmill import inspector
    from tokenmill.inspector.text_input import read_text
    from tokenmill.recipe.option import flag
    from tokenmill.render.inspection_view import Views, print_decoding, print_inspection

    views = Views(*(options.pop(name) for name in ("whitespace", "ids", "raw", "scores")))
    given = {name: v for name, v in options.items() if v is not None and v is not False}
    if text is not None and file is not None:
        raise UsageError("There is both a TEXT and a --file.", "Leave one out.")
    if text is None and file is None and sys.stdin.isatty():
        raise UsageError("There is no text.", "Give it as an argument, a --file or standard input.")
    if decode and given:
        raise UsageError(f"{flag(next(iter(given)))} does not go with --decode.", "Leave one out.")
    if (translate_endpoint or translate_model) and "translate" not in given:
        raise UsageError("No text is sent for translation without --translate.", "Add it.")
    if "translate" in given:
        given["translate"] = inspector.Translator(
            endpoint=translate_endpoint, model=translate_model
        )
    if text is None or text == "-":
        text = read_text(file or "-", encoding)
    given |= {"reporter": Progress()} | ({} if special is None else {"special": special})
    if decode:
        decoding = inspector.inspect_ids(text, tokenizers, **given)
        print_json(decoding.to_json()) if as_json else print_decoding(decoding, views)
    else:
        inspection = inspector.inspect(text, tokenizers, **given)
        print_json(inspection.to_json()) if as_json else print_inspection(inspection, views)
