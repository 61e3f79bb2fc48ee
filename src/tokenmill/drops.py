"""Why a record, or a piece of one, did not become a stored document."""

from typing import NamedTuple

INVALID = "invalid"
EMPTY = "empty"
TOO_SHORT = "too_short"
TOO_LONG = "too_long"
WRONG_SCRIPT = "wrong_script"
FILTERED = "filtered"
DUPLICATE = "duplicate"
NOTHING_TO_TRAIN = "nothing_to_train"
EQUAL_SIDES = "equal_sides"

TEXT_REASONS = (INVALID, EMPTY, TOO_SHORT, TOO_LONG, WRONG_SCRIPT, FILTERED, DUPLICATE)
REASONS = (*TEXT_REASONS, NOTHING_TO_TRAIN, EQUAL_SIDES)


class Drop(NamedTuple):
    record: int
    """The record's position in its batch."""
    piece: int
    reason: str
    excerpt: str = ""
    detail: str = ""
    remedy: str = ""
    """Set for an error: what stops the run, unless `--on-error skip` is given."""
