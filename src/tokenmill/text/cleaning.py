"""Turn a batch of records into the texts to encode, accounting for everything left out."""

import math
from itertools import compress, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tokenmill import drops
from tokenmill.drops import Drop
from tokenmill.errors import UsageError, listing
from tokenmill.settings import Settings
from tokenmill.sources.fields import leaves
from tokenmill.sources.records import EXCERPT_CHARS, Records
from tokenmill.text import values
from tokenmill.text.conditions import Conditions
from tokenmill.text.pieces import Pieces

if TYPE_CHECKING:
    from tokenmill.text.normalizing import Normalizer

__all__ = ["Cleaner", "Pieces", "normalizer_for", "read_texts"]

DEFAULT_SCRIPT_RATIO = 0.5


class Cleaner:
    """Cuts, normalises and filters. Making one checks the settings and loads what they use."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._conditions = Conditions(settings.keep)
        self._normalizer = normalizer_for(settings)
        self._script_share = None
        if settings.script:
            from tokenmill.text.scripts import ScriptShare

            self._script_share = ScriptShare(settings.script)
        elif settings.min_script_ratio is not None and not settings.script_ratio_field:
            raise UsageError(
                "--min-script-ratio has nothing to apply to.",
                "Name a script with --script, or a field with --script-ratio-field.",
            )

    def clean(self, records: Records) -> Pieces:
        settings = self._settings
        pieces = read_texts(records, settings.text_field)
        # Errors come first, so that each is listed once, however its record is cut.
        unkept = self._conditions.drops(records)
        pieces.drop_records([drop for drop in unkept if drop.remedy])
        stated = self._stated_ratios(records, pieces)
        self._cut_and_normalize(pieces)
        if not all(pieces.texts) or any(map(str.isspace, pieces.texts)):
            pieces.drop((pieces.measure(len) == 0) | (pieces.measure(str.isspace) > 0), drops.EMPTY)
        if settings.min_chars:
            _drop_by_length(pieces, np.less, settings.min_chars, drops.TOO_SHORT)
        if settings.max_chars:
            _drop_by_length(pieces, np.greater, settings.max_chars, drops.TOO_LONG)
        if stated is not None:
            self._drop_by_script(pieces, stated[pieces.record], f"{settings.script_ratio_field} is")
        elif self._script_share:
            fact = f"the share of {' or '.join(settings.script)} letters is"
            self._drop_by_script(pieces, self._script_share(pieces.texts), fact)
        pieces.drop_records([drop for drop in unkept if not drop.remedy])
        return pieces

    def _cut_and_normalize(self, pieces: Pieces) -> None:
        limit = self._settings.chunk_chars
        if self._settings.split_lines:
            if any(map(str.__contains__, pieces.texts, repeat("\n"))):
                pieces.cut(_lines)
            else:
                pieces.texts = list(map(str.strip, pieces.texts))
        if self._normalizer:
            pieces.texts = self._normalizer.each(pieces.texts)
        # Normalising can lengthen a text, so the limit is applied to its result.
        if limit and pieces.measure(len).max(initial=0) > limit:
            from tokenmill.text.cutting import chunk

            pieces.cut(lambda text: chunk(text, limit))

    def _stated_ratios(self, records: Records, pieces: Pieces) -> NDArray[np.float64] | None:
        """Read each record's script ratio from its field; a record without one is an error."""
        field = self._settings.script_ratio_field
        if not field:
            return None
        found = records.field(field)
        ratios = np.full(len(found), np.nan)
        errors = []
        for place, number in enumerate(map(values.as_number, found)):
            if number is not None and 0 <= number <= 1:
                ratios[place] = number
                continue
            problem = values.why_absent(records.record(place), field) or (
                f"{field} is {values.shown(found[place])}, not a share from 0 to 1"
            )
            remedy = "Leave out --script-ratio-field and compute the share with --script"
            errors.append(Drop(place, 0, drops.INVALID, "", problem, remedy))
        pieces.drop_records(errors)
        return ratios

    def _drop_by_script(self, pieces: Pieces, shares: NDArray[np.float64], fact: str) -> None:
        least = self._settings.min_script_ratio
        least = DEFAULT_SCRIPT_RATIO if least is None else least
        pieces.drop(
            np.nan_to_num(shares) < least,
            drops.WRONG_SCRIPT,
            lambda place: (
                "it has no letters"
                if math.isnan(shares[place])
                else f"{fact} {shares[place]:.3g}, below {least:g}"
            ),
        )


def normalizer_for(settings: Settings) -> "Normalizer | None":
    """Return None, and import nothing, if the settings leave text as it is."""
    if not settings.changed_in("Cleaning"):
        return None
    from tokenmill.text.normalizing import Normalizer

    return Normalizer(settings)


def _lines(text: str) -> list[str]:
    """Return the lines that are not blank, stripped. As in a file, only a line feed ends one."""
    return list(filter(None, map(str.strip, text.split("\n"))))


def _drop_by_length(pieces: Pieces, is_past: np.ufunc, limit: int, reason: str) -> None:
    lengths = pieces.measure(len)
    pieces.drop(
        is_past(lengths, limit),
        reason,
        lambda place: f"its length is {lengths[place]:,}, and the limit is {limit:,}",
    )


def read_texts(records: Records, field: str | None) -> Pieces:
    """Take each record's text; a record without one is an error."""
    found = records.texts(field)
    positions = np.arange(len(found))
    dropped = []
    if set(map(type, found)) - {str}:
        is_text = np.array([isinstance(value, str) for value in found])
        for place in np.flatnonzero(~is_text).tolist():
            record = records.record(place)
            problem, remedy = _why_no_text(record, found[place], field)
            excerpt = repr(record)[:EXCERPT_CHARS]
            dropped.append(Drop(place, 0, drops.INVALID, excerpt, problem, remedy))
        found, positions = list(compress(found, is_text)), positions[is_text]
    return Pieces(found, positions, np.zeros(len(found), np.int64), dropped)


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
