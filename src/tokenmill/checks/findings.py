"""What `check` returns, and the tally in which tasks collect it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from tokenmill.checks.codes import CODES, Severity
from tokenmill.core.arrays import Flags, Ints
from tokenmill.core.wording import counted

MAX_EXAMPLES = 5
RARE_SHARE = 0.001


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    message: str
    count: int
    """Of documents, or of files where the fault is a file's."""
    examples: list[str]
    """Indexes such as "val:7", which `tokenmill show` takes."""
    remedy: str
    dataset: str = ""


def finding(
    code: str,
    message: str,
    count: int = 1,
    examples: Sequence[str] = (),
    *,
    severity: Severity | None = None,
    remedy: str = "",
) -> Finding:
    usual = CODES[code]
    severity, remedy = severity or usual.severity, remedy or usual.remedy
    return Finding(code, severity, message, count, list(examples), remedy)


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    """Errors first, then warnings, then notes."""
    documents: int
    tokens: int
    """How many were read."""
    text_bytes: int = 0
    """How much was read of datasets that hold text, and no tokens."""

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return all(found.severity != "error" for found in self.findings)

    def fails(self, *, strict: bool = False) -> bool:
        """Whether there is an error, or with `strict` a warning."""
        return not self.ok or (strict and any(f.severity == "warning" for f in self.findings))

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok} | asdict(self)


@dataclass
class Cases:
    """How many of something tasks have found, in any order, and the lowest few."""

    count: int = 0
    first: list[Any] = field(default_factory=list)

    def add(self, count: int, first: Iterable[Any], limit: int = MAX_EXAMPLES) -> None:
        self.count += count
        self.first = sorted([*self.first, *first])[:limit]


@dataclass
class Tally:
    """Documents by fault, with the first few of each, in memory that does not grow."""

    split: str = ""
    first: int = 0
    """In the tally of one batch, where its first document is."""
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)
    sums: Counter[str] = field(default_factory=Counter)
    """Anything else that is counted: all `documents` and `tokens`, or the tokens of a fault."""
    ids: dict[str, int] = field(default_factory=dict)
    """For a fault of single tokens, the first such id."""

    def mark(self, code: str, rows: Ints | Flags) -> None:
        """Count documents of the batch, given as flags or as row numbers that may repeat."""
        numbers = np.flatnonzero(rows if rows.dtype == np.bool_ else np.bincount(rows))
        if len(numbers):
            first = (self.first + row for row in numbers[:MAX_EXAMPLES].tolist())
            self._add(code, len(numbers), [f"{self.split}:{index}" for index in first])

    def merge(self, later: "Tally") -> None:
        for code, count in later.counts.items():
            self._add(code, count, later.examples[code])
        self.sums.update(later.sums)
        self.ids = later.ids | self.ids

    def finding(self, code: str, fault: str, severity: Severity | None = None) -> list[Finding]:
        """Report a code if it was seen; `fault` completes "3 of 9 documents: ..."."""
        if not (count := self.counts[code]):
            return []
        message = f"{count:,} of {counted(self.sums['documents'], 'document')}: {fault}."
        return [finding(code, message, count, self.examples[code], severity=severity)]

    def unless_rare(self, code: str, fault: str) -> list[Finding]:
        """Report a fault that every large corpus has a little of: as a note while it is rare."""
        is_rare = self.counts[code] < RARE_SHARE * self.sums["documents"]
        return self.finding(code, fault, "note" if is_rare else None)

    def _add(self, code: str, count: int, examples: list[str]) -> None:
        self.counts[code] += count
        self.examples[code] = (self.examples.get(code, []) + examples)[:MAX_EXAMPLES]
