"""An option is declared once, and is then a flag, a keyword and a key of a recipe."""

import re
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar


@dataclass(frozen=True)
class Option:
    """How an option is shown and checked, and what it affects."""

    default: Any
    help: str
    metavar: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    step: str | None = None
    """The module of the step that it switches on or adjusts. Steps act in their options' order."""
    changes_output: bool = True
    """False also for a file, which counts through its content and not its name."""
    is_path: bool = False
    is_common: bool = False
    """Whether `--help` lists it first."""
    on_command_line: bool = True


def option(default: Any, help: str, **details: Any) -> Any:
    metadata = {"option": Option(default, help, **details)}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def size_in(text: str, *, of_tokens: bool) -> int | None:
    """Read a count such as 5000, 100M, 1e9 or 16MiB. Of tokens, 2B is two billion."""
    match = re.fullmatch(
        r"(\d(?:_?\d){0,30}\.?\d*(?:e\d\d?)?) ?(?:([kmgt])(i?))?(b?)", text.lower()
    )
    if not match:
        return None
    number, prefix, binary, bytes_or_billion = match.groups()
    power = " kmgt".index(prefix or ("g" if bytes_or_billion and of_tokens else " "))
    return round(float(number) * int((1024 if binary else 1000) ** power))


def flag(name: str) -> str:
    # One list in Python, and one step at a time on the command line.
    return "--step" if name == "steps" else "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class OptionGroup:
    title: ClassVar[str]
    """Its heading in `--help`."""

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls)}

    @classmethod
    def types(cls) -> dict[str, Any]:
        return {each.name: each.type for each in fields(cls)}

    def changed(self, step: str | None = None) -> dict[str, Any]:
        """Return the options that are not at their defaults; with `step`, only that step's."""
        return {
            name: getattr(self, name)
            for name, option in self.options().items()
            if getattr(self, name) != option.default and step in (None, option.step)
        }
