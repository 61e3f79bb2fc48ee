"""Trainers' layouts. A new one is a module with a `Format` and a line in this table."""

from tokenmill.errors import UsageError
from tokenmill.formats.base import Format
from tokenmill.formats.flat import Flat
from tokenmill.formats.megatron import Megatron

FORMATS: dict[str, Format] = {
    layout.name: layout
    for layout in (
        Megatron(),
        Flat(),
    )
}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise UsageError(f'There is no format "{name}".', f"Use one of: {', '.join(FORMATS)}.")
    return FORMATS[name]
