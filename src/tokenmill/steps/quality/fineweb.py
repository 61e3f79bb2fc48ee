"""What FineWeb's own four rules measure (Penedo et al. 2024)."""

from collections.abc import Sequence

import numpy as np

from tokenmill.core.arrays import Ints
from tokenmill.core.kernels import kernel
from tokenmill.steps.quality.coded_texts import (
    END_MARK,
    NEWLINE,
    SPACE,
    TRAILING,
    CodedTexts,
    Floats,
    Values,
    is_end_mark,
    u,
)
from tokenmill.steps.quality.repeats import repeated_parts
from tokenmill.steps.quality.rules import ENGLISH, Limits
from tokenmill.steps.quality.token_marks import WHOLE


def measure(texts: CodedTexts, groups: Ints, limits: Sequence[Limits]) -> Values:
    short = np.array([each["short_line_chars"] or 0 for each in limits], np.float64)[groups]
    found = np.zeros((4, len(groups)), np.int64)
    _count_lines(texts, short, groups, found)
    ended, short_lines, newlines, weight = found
    lines, _, copied = repeated_parts(texts, "filled line")
    return {
        "end_mark_lines": ended / lines,
        "short_lines": short_lines / lines,
        "copied_line_chars": copied / (texts.ends - texts.starts - newlines),
        "newlines_per_token": newlines / (weight / WHOLE),
    }


@kernel
def _count_lines(texts: CodedTexts, short: Floats, groups: Ints, found: Ints) -> None:
    codes, starts, ends, kinds, marks = texts
    for text in range(len(starts)):
        at, end = starts[text], ends[text]
        weight = 0
        for place in range(at, end):
            weight += marks[u(place)]
        found[3, text] = weight
        while at < end:
            first = filled = at
            while at < end and codes[u(at)] != NEWLINE:
                at += 1
            while filled < at and kinds[codes[u(filled)]] & SPACE:
                filled += 1
            if filled < at:
                last = at - 1
                if groups[text] == ENGLISH:
                    found[0, text] += kinds[codes[last]] & END_MARK > 0
                else:
                    while last > first and kinds[codes[last]] & TRAILING:
                        last -= 1
                    found[0, text] += is_end_mark(codes, first, last, kinds)
                found[1, text] += at - first <= short[text]
            found[2, text] += at < end
            at += 1
