"""What `mix`, `remove`, `diff` and `card` are asked for: arguments laid over a TOML recipe."""

import operator
import os
import reprlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from tokenmill.core.errors import UsageError
from tokenmill.recipe.option import OptionGroup, option
from tokenmill.recipe.request import as_recorded, laid_over
from tokenmill.recipe.settings import Settings, checked, require_known

G = TypeVar("G", bound=OptionGroup)
Config: TypeAlias = str | os.PathLike[str] | None

OPENING = (
    *("tokenizer", "source_format", "dtype", "boundaries"),
    *("bos_id", "eos_id", "mix_base", "mix_tokenizer"),
)
"""How another tool's shards are read, as in `convert`."""
_WRITING = ("format", "shard_tokens", "sample_tokens", "description", "rebuild", "workers")
MIX_SETTINGS = _WRITING
REMOVE_SETTINGS = ("decontaminate", "decontaminate_words", *_WRITING)
"""The options of `pack` that each takes too."""

# fmt: off


@dataclass(frozen=True, kw_only=True)
class MixOptions(OptionGroup):
    title = "Options"

    tokens: int | None = option(
        None, "The training tokens in the mixture, such as 2B. By default as many as "
        "--max-epochs allows.", metavar="SIZE", minimum=1)
    max_epochs: float = option(
        1.0, "Refuse to use a source more often than this.", metavar="N", minimum=0.000001,
        maximum=10_000)
    temperature: float | None = option(
        None, "Give a source of n tokens a share in proportion to n^(1/T). Above 1, small sources "
        "gain.", metavar="T", minimum=0.01)
    shuffle: bool = option(
        True, "Shuffle each source by blocks, anew in each epoch, or keep its stored order.")
    seed: int = option(0, "Another seed gives another sample and order.")


@dataclass(frozen=True, kw_only=True)
class RemoveOptions(OptionGroup):
    title = "Options"

    ids: str | None = option(
        None, "Remove the documents whose ids are in this file, one a line.", metavar="FILE",
        is_path=True)
    category: tuple[str, ...] = option(
        (), "Remove the documents of this category. Repeatable.", metavar="NAME")
    containing: tuple[str, ...] = option(
        (), "Remove the documents that hold this text. Repeatable.", metavar="TEXT")


@dataclass(frozen=True, kw_only=True)
class DiffOptions(OptionGroup):
    title = "Options"

    limit: int = option(
        5, "Show so many examples of each kind of change.", metavar="N", minimum=0, maximum=10_000)


@dataclass(frozen=True, kw_only=True)
class CardOptions(OptionGroup):
    title = "Options"

    name: str | None = option(None, "The card's title. By default the folder's name.")
    license: str | None = option(
        None, "The licence of the whole dataset. By default those of its sources.", metavar="NAME")


# fmt: on


@dataclass(frozen=True)
class DatasetRequest:
    """What all four are asked for, besides their own options."""

    arguments: dict[str, Any]
    """Such as the inputs and the output, where they were given."""
    settings: Settings
    opening: dict[str, Any]
    recipe: dict[str, Any]
    """The options as they were given, for the manifest."""

    def one_dataset(self, command: str) -> Any:
        """Return a path, or an opened dataset, which is a mapping of its splits."""
        given = self.arguments.get("inputs")
        given = given[0] if isinstance(given, list | tuple) and len(given) == 1 else given
        if not given or not isinstance(given, str | os.PathLike | Mapping):
            raise UsageError(f"{command} takes one dataset.", "Name its folder.")
        return given

    def require_output(self) -> str:
        folder = self.arguments.get("output")
        if not isinstance(folder, str | os.PathLike) or not folder:
            problem = "There is no output folder." if folder is None else f"{folder!r} is no path."
            raise UsageError(problem, "Name one with -o DIR.")
        return os.path.expanduser(str(os.fspath(folder)))


def mix_request(given: Mapping[str, Any], config: Config) -> tuple[DatasetRequest, MixOptions]:
    values = laid_over(config, given)
    # Datasets that are named here take the place of a recipe's, in either form.
    for one, other in (("inputs", "sources"), ("sources", "inputs")):
        if given.get(one) is not None and given.get(other) is None:
            values.pop(other, None)
    return _request("mix", MixOptions, values, ("inputs", "sources", "output"), MIX_SETTINGS)


def remove_request(
    given: Mapping[str, Any], config: Config
) -> tuple[DatasetRequest, RemoveOptions]:
    values = laid_over(config, given)
    if isinstance(ids := values.get("ids"), Iterable) and not isinstance(ids, str | bytes):
        values["id_list"] = values.pop("ids")
    arguments = "inputs", "output", "indexes", "id_list"
    return _request("remove", RemoveOptions, values, arguments, REMOVE_SETTINGS)


def diff_request(given: Mapping[str, Any], config: Config) -> tuple[DatasetRequest, DiffOptions]:
    return _request("diff", DiffOptions, laid_over(config, given), ["inputs"], ["workers"])


def card_request(given: Mapping[str, Any], config: Config) -> tuple[DatasetRequest, CardOptions]:
    return _request("card", CardOptions, laid_over(config, given), ["inputs", "output"], ())


def indexes_in(given: object) -> list[str]:
    """Write each of a user's indexes as `show` takes them.

    >>> indexes_in([7, "val:3", range(10, 20)])
    ['7', 'val:3', '10:20']
    """
    if isinstance(given, range) and given.step == 1 and 0 <= given.start < given.stop:
        return [f"{given.start}:{given.stop}"]
    if isinstance(given, str):
        return [given]
    if isinstance(given, Iterable):
        return [index for each in given for index in indexes_in(each)]
    # A mask of booleans would otherwise name documents 0 and 1.
    if isinstance(given, bool) or not hasattr(given, "__index__"):
        raise UsageError(f"{reprlib.repr(given)} is not an index.", 'Write 7, "10:20" or "val:7".')
    return [str(operator.index(given))]


def _request(
    command: str,
    own: type[G],
    values: dict[str, Any],
    arguments: Collection[str],
    settings: Collection[str],
) -> tuple[DatasetRequest, G]:
    """Sort what was given into `arguments`, `settings`, the command's `own` and how to open."""
    require_known(values, [*arguments, *settings, *own.options(), *OPENING], command)
    taken = {name: values.pop(name) for name in arguments if name in values}
    shared = Settings.parse({name: values.get(name) for name in settings})
    chosen = {name: checked(name, values[name], own) for name in own.options() if name in values}
    opening = {name: values[name] for name in OPENING if name in values}
    recipe = chosen | {n: v for n, v in shared.values().items() if n in settings and n in values}
    return DatasetRequest(taken, shared, opening, as_recorded(recipe | opening)), own(**chosen)
