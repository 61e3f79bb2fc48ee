"""How long work tells its caller what is going on."""

import warnings
from typing import Literal

from tokenmill.errors import TokenmillWarning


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
