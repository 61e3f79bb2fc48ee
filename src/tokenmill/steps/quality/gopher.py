"""What Gopher's repetition and quality rules measure (Rae et al. 2021)."""

import numpy as np

from tokenmill.core.arrays import Ints
from tokenmill.core.kernels import kernel
from tokenmill.steps.quality.coded_texts import (
    DOT,
    ELLIPSIS,
    HYPHEN,
    LINE_BREAK,
    NEWLINE,
    SPACE,
    CodedTexts,
    Values,
    u,
)
from tokenmill.steps.quality.repeats import repeated_grams, repeated_parts
from tokenmill.steps.quality.token_counts import HashedTokens

_BULLET, _HASH, _RETURN = map(ord, "•#\r")


def measure(texts: CodedTexts, tokens: HashedTokens) -> Values:
    values, counts = repeated_grams(tokens), tokens.counts
    for unit in ("paragraph", "line"):
        parts, copies, chars = repeated_parts(texts, unit)
        values[f"repeated_{unit}s"] = copies / parts
        values[f"repeated_{unit}_chars"] = chars / (texts.ends - texts.starts)
    found = np.zeros((5, len(texts.ends)), np.int64)
    _count_symbols(texts, found)
    lines, bullet_lines, ellipsis_lines, hashes, ellipses = found
    return values | {
        "words": counts["words"],
        "word_length": counts["word_chars"] / counts["words"],
        "hashes_per_token": hashes / counts["tokens"],
        "ellipses_per_token": ellipses / counts["tokens"],
        "bullet_lines": bullet_lines / lines,
        "ellipsis_lines": ellipsis_lines / lines,
        "letter_tokens": counts["letter_tokens"] / counts["tokens"],
        "stop_words": counts["stop_distinct"],
    }


@kernel
def _count_symbols(texts: CodedTexts, found: Ints) -> None:
    codes, starts, ends, kinds, _ = texts
    for text in range(len(starts)):
        at, end = starts[text], ends[text]
        hashes = ellipses = 0
        for place in range(at, end):
            hashes += codes[u(place)] == _HASH
            ellipses += codes[u(place)] == ELLIPSIS
        while at < end:
            first = at
            while at < end and not kinds[codes[u(at)]] & LINE_BREAK:
                at += 1
            dots = 0
            for place in range(first + 2, at):
                dots += (codes[u(place)] == DOT) & (codes[u(place - 2)] == DOT)
            last = at
            while first < last and kinds[codes[u(first)]] & SPACE:
                first += 1
            while first < last and kinds[codes[u(last - 1)]] & SPACE:
                last -= 1
            run = 0
            for place in range(first, last if dots else first):
                run = run + 1 if codes[place] == DOT else 0
                ellipses += run > 0 and run % 3 == 0
            found[0, text] += 1
            if first < last:
                found[1, text] += codes[first] == _BULLET or codes[first] == HYPHEN
                found[2, text] += run >= 3 or codes[last - 1] == ELLIPSIS
            at += 2 if at + 1 < end and codes[at] == _RETURN and codes[at + 1] == NEWLINE else 1
        found[3, text], found[4, text] = hashes, ellipses
