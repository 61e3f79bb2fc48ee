"""Trainers' layouts. A new one is a module with a `Format` and a line in this table."""

from functools import cache
from importlib import import_module

from tokenmill.errors import UsageError
from tokenmill.formats.base import Format

# Each class lives in the module with the format's name, which is imported on first use.
FORMATS = {
    "megatron": "Megatron",
    "flat": "Flat",
    "parquet": "Parquet",
}


@cache
def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise UsageError(f'There is no format "{name}".', f"Use one of: {', '.join(FORMATS)}.")
    layout: Format = getattr(import_module(f"tokenmill.formats.{name}"), FORMATS[name])()
    return layout
