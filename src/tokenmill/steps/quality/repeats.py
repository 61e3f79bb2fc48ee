"""Find the lines, paragraphs and n-grams that a text repeats, by their 64-bit hashes."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import Ints
from tokenmill.core.kernels import kernel
from tokenmill.steps.quality.coded_texts import (
    HASH_FACTOR,
    HASH_START,
    NEWLINE,
    SPACE,
    CodedTexts,
    Codes,
    Hashes,
    Values,
    u,
)
from tokenmill.steps.quality.token_counts import HashedTokens

_LAST_TOP, _LONGEST = 4, 10


def repeated_parts(texts: CodedTexts, unit: Literal["paragraph", "line", "filled line"]) -> Ints:
    """Return three rows: each text's parts, those that copy an earlier one, and their length."""
    longest = int((texts.ends - texts.starts).max())
    # Room for lines of one character. Only as much is touched as a text's lines need.
    table = np.empty(1 << (longest + 4).bit_length(), np.uint64)
    found = np.zeros((3, len(texts.ends)), np.int64)
    _repeated_parts(texts, unit == "paragraph", unit == "filled line", table, found)
    return found


@kernel
def _repeated_parts(
    texts: CodedTexts, by_paragraph: bool, skip_blank: bool, table: Hashes, found: Ints
) -> None:
    codes, starts, ends, kinds, _ = texts
    for text in range(len(starts)):
        at, end = starts[text], ends[text]
        while by_paragraph and at < end and kinds[codes[at]] & SPACE:
            at += 1
        while by_paragraph and at < end and kinds[codes[end - 1]] & SPACE:
            end -= 1
        lines = 2
        for place in range(at + 1, end):
            lines += (codes[u(place)] == NEWLINE) & (codes[u(place - 1)] != NEWLINE)
        bits = 2
        while 1 << bits < 1.5 * lines:
            bits += 1
        for place in range(1 << bits):
            table[u(place)] = 0
        while True:
            first, key = at, HASH_START
            while at < end:
                code = codes[u(at)]
                # Stripped text does not end in a newline, so another character follows it.
                if code == NEWLINE and (not by_paragraph or codes[at + 1] == NEWLINE):
                    break
                key = (key ^ code) * HASH_FACTOR
                at += 1
            filled = first
            while skip_blank and filled < at and kinds[codes[u(filled)]] & SPACE:
                filled += 1
            if filled < at or not skip_blank:
                slot = key >> u(64 - bits)
                while table[slot] and table[slot] != key:
                    slot = (slot + u(1)) & u((1 << bits) - 1)
                found[0, text] += 1
                if table[slot]:
                    found[1, text] += 1
                    found[2, text] += at - first
                table[slot] = key
            if at == end:
                break
            while at < end and codes[at] == NEWLINE:
                at += 1


def repeated_grams(tokens: HashedTokens) -> Values:
    """Return the share of each text that its top and its repeated n-grams take."""
    counts = tokens.counts
    # Where characters are tokens, an n-gram has as many of them as n words would.
    per_word = np.rint(np.nan_to_num(counts["marks"] / counts["tokens"], nan=1)).astype(np.int64)
    most = int(np.diff(tokens.ends, prepend=0).max()) + 1
    found = np.zeros((_LONGEST + 1, len(tokens.ends)), np.int64)
    sums, keys = np.empty((2, most), np.uint64)
    chars, places, firsts, copies = np.empty((4, most), np.uint32)
    scratch = sums, keys, chars, places, firsts, copies, np.empty(8 << most.bit_length(), np.uint32)
    _repeated_grams(tokens.hashes, tokens.lengths, tokens.ends, per_word, *scratch, found)
    return {
        f"top_{n}_gram" if n <= _LAST_TOP else f"repeated_{n}_grams": found[n] / tokens.chars
        for n in range(2, _LONGEST + 1)
    }


@kernel
def _repeated_grams(
    hashes: Hashes,
    lengths: Codes,
    ends: Ints,
    per_word: Ints,
    sums: Hashes,
    keys: Hashes,
    chars: Codes,
    places: Codes,
    firsts: Codes,
    copies: Codes,
    table: NDArray[np.uint32],
    found: Ints,
) -> None:
    """An n-gram can repeat only where a shorter one does, so `places` shrinks as n grows."""
    for text in range(len(ends)):
        start = ends[text - 1] if text else 0
        total = left = ends[text] - start
        sums[0] = chars[0] = 0
        for at in range(total):
            sums[at + 1] = sums[at] * HASH_FACTOR + hashes[u(start + at)]
            chars[at + 1] = chars[at] + lengths[u(start + at)]
            places[at] = at
        for n in range(2, _LONGEST + 1):
            width, power = n * per_word[text], u(1)
            if width > total:
                break
            for _ in range(width):
                power *= HASH_FACTOR
            while left and places[left - 1] + width > total:
                left -= 1

            # Give each place the first that has its n-gram, and count the copies there.
            bits = 2
            while 1 << bits < 4 * left:
                bits += 1
            for at in range(1 << bits):
                table[at] = 0
            for at in range(left):
                key = sums[u(places[at] + width)] - sums[places[at]] * power
                slot = key * HASH_FACTOR >> u(64 - bits)
                while table[slot] and keys[u(table[slot] - 1)] != key:
                    slot = (slot + u(1)) & u((1 << bits) - 1)
                first = table[slot] - 1 if table[slot] else at
                table[slot], keys[at], firsts[at], copies[at] = first + 1, key, first, 0
                copies[u(first)] += 1

            if n <= _LAST_TOP:
                most, top = 1, 0
                for at in range(left):
                    if copies[at] > most:
                        most, top = copies[at], places[at]
                spaces = n - 1 if width == n else 0
                found[n, text] = most * (np.int64(chars[top + width] - chars[top]) + spaces)
            else:
                # The scan jumps over a repeat, and so never sees the n-grams that start within it.
                resume = 0
                for at in range(left):
                    if places[at] >= resume:
                        if keys[firsts[at]]:
                            keys[firsts[at]] = 0  # Now seen.
                        else:
                            resume = places[at] + width
                            found[n, text] += np.int64(chars[resume] - chars[places[at]])

            kept = 0
            for at in range(left):
                places[u(kept)] = places[at]
                kept += copies[firsts[at]] > 1
            left = kept
