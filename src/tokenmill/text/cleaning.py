"""Turn a batch of records into the texts to encode, accounting for everything left out."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from tokenmill import drops
from tokenmill.arrays import Flags, Ints
from tokenmill.drops import Drop
from tokenmill.errors import listing
from tokenmill.settings import Settings
from tokenmill.sources.fields import leaves
from tokenmill.sources.records import EXCERPT_CHARS, Records


@dataclass
class Pieces:
    """Texts on their way to becoming documents, with the record that each came from."""

    texts: list[str]
    record: Ints
    piece: Ints
    dropped: list[Drop]

    def drop(
        self,
        unwanted: Flags,
        reason: str,
        detail: Callable[[int], str] = lambda place: "",
        remedy: str = "",
    ) -> None:
        if not unwanted.any():
            return
        for place in np.flatnonzero(unwanted).tolist():
            record, piece = int(self.record[place]), int(self.piece[place])
            excerpt = self.texts[place][:EXCERPT_CHARS]
            self.dropped.append(Drop(record, piece, reason, excerpt, detail(place), remedy))
        self.texts = list(compress(self.texts, (~unwanted).tolist()))
        self.record, self.piece = self.record[~unwanted], self.piece[~unwanted]

    def measure(self, function: Callable[[str], int]) -> Ints:
        return np.fromiter(map(function, self.texts), np.int64, len(self.texts))


class Cleaner:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def clean(self, records: Records) -> Pieces:
        settings = self._settings
        pieces = read_texts(records, settings.text_field)
        pieces.drop((pieces.measure(len) == 0) | (pieces.measure(str.isspace) > 0), drops.EMPTY)
        if settings.min_chars:
            pieces.drop(pieces.measure(len) < settings.min_chars, drops.TOO_SHORT)
        if settings.max_chars:
            pieces.drop(pieces.measure(len) > settings.max_chars, drops.TOO_LONG)
        return pieces


def read_texts(records: Records, field: str | None) -> Pieces:
    """Take each record's text; a record without one is an error."""
    values = records.texts(field)
    positions = np.arange(len(values))
    dropped = []
    if set(map(type, values)) - {str}:
        is_text = np.array([isinstance(value, str) for value in values])
        for place in np.flatnonzero(~is_text).tolist():
            record = records.record(place)
            problem, remedy = _why_no_text(record, values[place], field)
            excerpt = repr(record)[:EXCERPT_CHARS]
            dropped.append(Drop(place, 0, drops.INVALID, excerpt, problem, remedy))
        values, positions = list(compress(values, is_text)), positions[is_text]
    return Pieces(values, positions, np.zeros(len(values), np.int64), dropped)


def _why_no_text(record: Any, value: Any, field: str | None) -> tuple[str, str]:
    if not isinstance(record, dict):
        return f"the record is {_described(record)}, not an object or a text", "Repair the record"
    present = dict(leaves(record))
    if value is not None or field in present:
        return f'the field "{field}" is {_described(value)}, not text', "Repair the record"
    texts = [name for name, other in present.items() if isinstance(other, str)]
    likeliest = max(texts, key=lambda name: len(present[name]), default="FIELD")
    problem = f'no field "{field or "text"}" (this record has: {listing(present) or "nothing"})'
    return problem, f"Use --text-field {likeliest}"


def _described(value: Any) -> str:
    names = {type(None): "null", list: "a list", dict: "an object", bytes: "bytes"}
    return names.get(type(value), "a number" if type(value) in (int, float) else repr(value)[:40])
