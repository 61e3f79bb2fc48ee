"""The groups of a run together. To users, and in a manifest, their options are one flat list."""

import difflib
import os
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, get_origin

import msgspec

from tokenmill.core.errors import UsageError
from tokenmill.recipe.groups import (
    ChatOptions,
    CleaningOptions,
    DedupOptions,
    InputOptions,
    OutputOptions,
    RunOptions,
    SplitOptions,
    TokenOptions,
)
from tokenmill.recipe.option import Option, OptionGroup, flag, size_in


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything about a run but its inputs, output and tokenizer."""

    input: InputOptions = field(default_factory=InputOptions)
    cleaning: CleaningOptions = field(default_factory=CleaningOptions)
    dedup: DedupOptions = field(default_factory=DedupOptions)
    splits: SplitOptions = field(default_factory=SplitOptions)
    tokens: TokenOptions = field(default_factory=TokenOptions)
    chat: ChatOptions = field(default_factory=ChatOptions)
    output: OutputOptions = field(default_factory=OutputOptions)
    running: RunOptions = field(default_factory=RunOptions)

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Check the names, types and ranges of a user's options. None means not given."""
        require_known(values, OPTIONS)
        given = {n: checked(n, v, GROUP_OF[n]) for n, v in values.items() if v is not None}
        return cls().with_values(**given)

    def with_values(self, **values: Any) -> Self:
        groups = {
            title: replace(group, **{name: values[name] for name in vars(group) if name in values})
            for title, group in vars(self).items()
        }
        return replace(self, **groups)

    def values(self) -> dict[str, Any]:
        return {name: value for group in vars(self).values() for name, value in vars(group).items()}

    def affecting_output(self) -> dict[str, Any]:
        """Return, as JSON values, the options that the stored documents depend on."""
        values = {name: v for name, v in self.values().items() if OPTIONS[name].changes_output}
        # Saying "line" changes what a run warns of, and nothing that it stores.
        values["documents"] = values["documents"] or "line"
        return as_json_values(values)


DEFAULTS = Settings()
GROUP_OF: dict[str, type[OptionGroup]] = {
    name: type(group) for group in vars(DEFAULTS).values() for name in vars(group)
}
OPTIONS: dict[str, Option] = {name: group.options()[name] for name, group in GROUP_OF.items()}
# A larger count would overflow the arrays that it is compared with.
MAX_COUNT = 1 << 62


def require_known(names: Iterable[str], known: Collection[str], command: str | None = None) -> None:
    for name in set(names).difference(known):
        close = difflib.get_close_matches(name, known, n=1)
        hint = (
            f"Did you mean {close[0]}?" if close else f"See tokenmill {command or 'pack'} --help."
        )
        start = f"{command} has" if command else "There is"
        raise UsageError(f'{start} no option "{name}".', hint)


def as_json_values(
    values: Mapping[str, Any], other: Callable[[Any], Any] | None = None
) -> dict[str, Any]:
    """Return options as they come back from a manifest. `other` converts what JSON lacks."""
    return dict(msgspec.json.decode(msgspec.json.encode(values, enc_hook=other)))


def checked(name: str, value: Any, group: type[OptionGroup]) -> Any:
    option, wanted = group.options()[name], group.types()[name]
    if get_origin(wanted) is tuple:
        value = [_plain(item) for item in (value if isinstance(value, list | tuple) else [value])]
    if wanted == dict[str, str]:
        value = _as_table(value)
    if option.metavar == "SIZE" and isinstance(value, str | float):
        value = size_in(str(value), of_tokens="tokens" in name) or value
    try:
        value = msgspec.convert(_plain(value), wanted)
    except msgspec.ValidationError as error:
        problem = f"{flag(name)} cannot be {reprlib.repr(value)} ({error})."
        raise UsageError(problem, option.help) from None
    low, high = option.minimum, option.maximum or MAX_COUNT
    if low is not None and not low <= value <= high:
        is_bounded = option.maximum or value > high
        limits = f"between {low} and {high:,}" if is_bounded else f"at least {low}"
        raise UsageError(f"{flag(name)} must be {limits}, not {value}.", option.help)
    return value


def _as_table(value: Any) -> Any:
    """Read `KEY=VALUE` strings, as the command line has them. Anything else stays as it is."""
    items = value if isinstance(value, list | tuple) else [value]
    if all(isinstance(item, str) and "=" in item for item in items):
        return dict(item.split("=", 1) for item in items)
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if type(value).__module__ == "numpy" else value
