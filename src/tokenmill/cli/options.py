"""Options that several commands share, so that each is spelled once."""

import json
from collections.abc import Callable, Collection, Iterable
from functools import partial
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import click

from tokenmill.recipe.groups import FormatName
from tokenmill.recipe.keywords import OpeningKeywords
from tokenmill.recipe.option import OptionGroup, flag, size_in
from tokenmill.recipe.settings import GROUP_OF, OPTIONS
from tokenmill.render.terminal import say

F = TypeVar("F", bound=Callable[..., Any])

_TOKENIZER_HELP = "A name such as gpt2 or bytes, a Hub id, a folder or a file."

json_option = click.option("--json", "as_json", is_flag=True, help="Write the result as JSON.")
config_option = click.option(
    "--config", metavar="FILE", help="A TOML recipe; options here override it."
)
split_option = click.option("--split", metavar="NAME", help="The split to read. By default all.")
tokenizer_option = click.option("-t", "--tokenizer", metavar="TOKENIZER", help=_TOKENIZER_HELP)
tokenizers_option = click.option(
    "-t",
    "--tokenizer",
    "tokenizers",
    metavar="TOKENIZER",
    multiple=True,
    required=True,
    help=f"{_TOKENIZER_HELP} Repeatable.",
)
threshold_option = click.option(
    "--threshold",
    type=int,
    metavar="N",
    help="A word of at least so many tokens, from 1 to 10, is fragmented.  [default: 3]",
)
SPELLING = [name for name, option in OPTIONS.items() if option.step == "normalize"]


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def count_option(flag: str, default: int, help: str, minimum: int = 0) -> Callable[[F], F]:
    count = click.IntRange(min=minimum)
    return click.option(
        flag, type=count, default=default, show_default=True, metavar="N", help=help
    )


def list_argument(name: str, metavar: str) -> Callable[[F], F]:
    """Any number of arguments. Without one it gives None, so that a recipe's count."""
    return click.argument(name, nargs=-1, metavar=metavar, callback=_values)


def translator_options(command: F) -> F:
    endpoint = "An OpenAI-compatible API. By default OpenRouter."
    return together(
        click.option("--translate-endpoint", metavar="URL", help=endpoint),
        click.option("--translate-model", metavar="NAME", help="The model that translates."),
    )(command)


class Size(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """A count such as 5000, 100M, 1e9 or 16MiB."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        size = size_in(str(value), of_tokens="tokens" in str(param and param.name))
        if size is None:
            self.fail(f"{value!r} is not a size such as 5000, 100M or 16MiB.", param, ctx)
        return size


class SettingOption(click.Option):
    """An option made from its declaration in `recipe.groups`."""

    def __init__(self, name: str, group: type[OptionGroup]) -> None:
        option, annotation = group.options()[name], group.types()[name]
        default = option.default
        self.group = "Options" if option.is_common else group.title
        if get_origin(annotation) in (Union, UnionType):
            [annotation] = (inner for inner in get_args(annotation) if inner is not NoneType)
        declaration, details = flag(name), dict[str, Any](metavar=option.metavar)
        if annotation is bool:
            declaration += f"/--no-{declaration[2:]}"
        elif get_origin(annotation) is Literal:
            details["type"] = click.Choice(get_args(annotation))
        elif get_origin(annotation) in (tuple, dict):
            details["multiple"] = True
            if get_origin(item := get_args(annotation)[0]) is Literal:
                details["type"] = click.Choice(get_args(item))
            elif item is int:
                details["type"] = int
            details["callback"] = _key_values if isinstance(default, dict) else _values
        elif annotation is not Any:
            details["type"] = Size() if option.metavar == "SIZE" else annotation
        shown = f"{default >> 20}MiB" if default and option.metavar == "SIZE" else default
        text = f"{option.help}  [default: {shown}]" if default else option.help
        # None tells an option that was not given from one that overrides the recipe.
        super().__init__([declaration, name], default=None, help=text, **details)


def _values(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> Any:
    return values or None


def _key_values(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> Any:
    found = {}
    for key, equals, text in (value.partition("=") for value in values or ()):
        if not key or not equals:
            raise click.BadParameter("write it as KEY=VALUE.")
        if key in found:
            say(f"{param.opts[0]} gives {key} twice. Only the last counts.", label="Warning")
        found[key] = text
        if param.name == "field":  # It names fields, and a name may look like a number.
            continue
        try:
            found[key] = json.loads(text.lower() if text in ("True", "False") else text)
        except RecursionError:
            raise click.BadParameter(f"the value of {key} is nested too deeply.") from None
        except ValueError:
            pass
    return found or None


def setting_options(names: Iterable[str], but: Collection[str] = ()) -> list[click.Parameter]:
    """Return the options for some settings; each gives None unless it is used."""
    shown = (name for name in names if OPTIONS[name].on_command_line and name not in but)
    return [SettingOption(name, GROUP_OF[name]) for name in shown]


def own_options(group: type[OptionGroup]) -> list[click.Parameter]:
    """The same for a group that belongs to one command."""
    return [SettingOption(name, group) for name in group.options()]


class GroupedCommand(click.Command):
    """Lists its settings under their groups' headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {"Options": []}
        # The command's own options lead, and then the settings that most runs need.
        for parameter in sorted(self.get_params(ctx), key=lambda p: isinstance(p, SettingOption)):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                groups.setdefault(getattr(parameter, "group", "Options"), []).append(row)
        for heading, rows in groups.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


class _OpeningOption(click.Option):
    group = "Another tool's shards"


def opening_options(
    format_flag: str = "--format", cls: type[click.Option] = click.Option
) -> Callable[[F], F]:
    """Add the keywords of `tokenmill.open` for another tool's shards, `format` under this flag."""
    option, token_id = partial(click.option, cls=cls), click.IntRange(0, (1 << 32) - 1)
    return together(
        option(
            format_flag,
            type=click.Choice([*get_args(FormatName), "npy"]),
            help="The shards' layout. Detected by default.",
        ),
        option(
            "--dtype",
            type=click.Choice(["uint8", "uint16", "int32", "uint32", "int64"]),
            help="The type of their ids. Read from a header, or inferred.",
        ),
        option(
            "--boundaries",
            type=click.Choice(["index", "eos", "bos", "none"]),
            help="What marks documents. By default an index, else a separator.",
        ),
        option("--bos-id", type=token_id, metavar="ID", help="The id that begins a document."),
        option("--eos-id", type=token_id, metavar="ID", help="The id that ends a document."),
        option(
            "--mix-base",
            metavar="PATH",
            help="The folder or URL at which a mix file's paths start. By default its own folder.",
        ),
        option(
            "--mix-tokenizer", metavar="NAME", help="What stands for {TOKENIZER} in a mix file."
        ),
    )


def dataset_options(
    format_flag: str = "--format", cls: type[click.Option] = click.Option
) -> Callable[[F], F]:
    """Add all the keywords of `tokenmill.open`."""
    help = "The tokenizer to decode with, in place of the dataset's own."
    tokenizer = click.option("-t", "--tokenizer", metavar="TOKENIZER", help=help, cls=cls)
    return together(tokenizer, opening_options(format_flag, cls))


def dataset_command(command: F) -> F:
    """Add what `mix`, `remove`, `diff` and `card` all take."""
    opening = dataset_options("--source-format", cls=_OpeningOption)
    return config_option(json_option(opening(command)))


def take_opening(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the keywords of `tokenmill.open` from a command's options, and return those given."""
    names = [name for name in options if name in ("format", *OpeningKeywords.__annotations__)]
    return {name: value for name in names if (value := options.pop(name)) is not None}
