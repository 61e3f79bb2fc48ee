"""How long work tells its caller what is going on."""

import warnings
from collections import Counter
from typing import Literal, NamedTuple

from tokenmill.core.errors import TokenmillWarning


class Remark(NamedTuple):
    """Something that a run passed over or decided for its user, as a sentence for the summary.

    Remarks travel in a `Counter`, so equal ones add up over a run. `{count}` in the text stands
    for that total, and `{s}` for a plural's ending. A file's name in the text makes a remark of
    each file; the summary shows only the first few.
    """

    text: str
    is_warning: bool = False

    def worded(self, count: int) -> str:
        return self.text.replace("{count}", f"{count:,}").replace("{s}", "s" * (count != 1))


def notes_and_warnings(remarks: Counter[Remark]) -> tuple[list[str], list[str]]:
    """Word some remarks, each sentence once."""
    worded = {remark.worded(count): remark.is_warning for remark, count in (+remarks).items()}
    return [text for text in worded if not worded[text]], [text for text in worded if worded[text]]


class Reporter:
    """The default shows no progress and turns warnings into Python's. The CLI overrides it."""

    def stage(self, name: str, total: int, unit: Literal["bytes", "tokens", "steps"]) -> None:
        """A stage begins; `advance` will add up to `total`."""

    def advance(self, amount: int) -> None:
        """Part of the current stage is done."""

    def note(self, message: str) -> None:
        """Something worth knowing that needs no action."""

    def warn(self, message: str) -> None:
        warnings.warn(message, TokenmillWarning, stacklevel=2)
