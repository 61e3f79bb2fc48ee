"""`--mask-pii`: replace addresses and numbers that may identify a person with placeholders."""

import string
from collections.abc import Iterator, Sequence

import numpy as np
import phonenumbers
from numpy.typing import NDArray

from tokenmill.core.arrays import offsets_of, rows_at
from tokenmill.core.drops import EXCERPT_CHARS, Drop
from tokenmill.core.kernels import kernel
from tokenmill.recipe.groups import CleaningOptions
from tokenmill.steps.batch import Batch
from tokenmill.steps.personal_data_rules import (
    KINDS,
    DataKind,
    Found,
    email_at,
    ipv6_at,
    numbers_in,
)
from tokenmill.steps.step import Signal, Step

# Masking changes what stands near a number, so an edited text is read again until it is settled.
# The limit keeps the time linear whatever the text.
MAX_PASSES = 5

_EMAIL, _IPV6, _NUMBERS = range(3)
_AT, _COLON, _DOT, _ZERO, _NINE, _TWO, _THREE = b"@:.0923"
# The last two bytes are a no-break space.
_IS_JOINER = np.isin(np.arange(256), list(b" .-/()\xc2\xa0"))
_IN_IPV6 = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF:"))
_IN_ADDRESS = string.ascii_letters + string.digits + "._%+-@:"
_IN_NUMBER = string.digits + " .-/()+"


class PersonalData(Step):
    name = "personal_data"
    signals = tuple(Signal(kind.signal, kind="count") for kind in KINDS)

    def load(self) -> None:
        list(_find([]))

    def digest(self) -> str:
        # Its numbering plans change with each release.
        return f"phonenumbers {phonenumbers.__version__}"

    def apply(self, batch: Batch) -> None:
        edited, counts = _masked(batch.utf8().rows)
        for kind, values in counts.items():
            batch.signal(kind.signal, values)
        if edited:
            batch.texts = list(batch.texts)
            for place, data in edited.items():
                batch.texts[place] = data.decode(errors="surrogatepass")


def masked_drops(dropped: Sequence[Drop]) -> list[Drop]:
    """Mask what a dataset's index quotes of the records that it left out."""
    texts = [text for drop in dropped for text in (_whole_words(drop.excerpt), drop.detail)]
    edited, _ = _masked([text.encode(errors="surrogatepass") for text in texts])
    for place, data in edited.items():
        texts[place] = data.decode(errors="surrogatepass")
    pairs = zip(dropped, texts[::2], texts[1::2], strict=True)
    return [drop._replace(excerpt=excerpt, detail=detail) for drop, excerpt, detail in pairs]


def _whole_words(excerpt: str) -> str:
    """An address or a number that the excerpt's end cuts in two would not be recognised."""
    if len(excerpt) < EXCERPT_CHARS:
        return excerpt
    return excerpt.rstrip(_IN_ADDRESS).rstrip(_IN_NUMBER)


def _masked(texts: list[bytes]) -> tuple[dict[int, bytes], dict[DataKind, NDArray[np.float64]]]:
    """Return the texts that changed, by their place, and how many of each kind each text had."""
    counts = {kind: np.zeros(len(texts)) for kind in KINDS}
    unsettled = dict(enumerate(texts))
    edited: dict[int, bytes] = {}
    for _ in range(MAX_PASSES):
        places, texts = list(unsettled), list(unsettled.values())
        unsettled = {}
        for at, found in _find(texts):
            parts, done = [], 0
            for start, stop, kind in sorted(found):
                if start >= done:
                    parts += [texts[at][done:start], kind.placeholder]
                    counts[kind][places[at]] += 1
                    done = stop
            unsettled[places[at]] = b"".join([*parts, texts[at][done:]])
        edited |= unsettled
    return edited, counts


def _find(texts: list[bytes]) -> Iterator[tuple[int, list[Found]]]:
    """Yield the texts that have something to mask, by their place, with all that they have."""
    offsets = offsets_of([len(text) + 1 for text in texts])
    candidates = np.array(_scan(np.frombuffer(b"\n".join([*texts, b""]), np.uint8)), np.int64)
    sorts, starts, stops = candidates.reshape(-1, 3).T
    rows = rows_at(offsets, starts)
    found: dict[int, list[Found]] = {}
    columns = (sorts, rows, starts - offsets[rows], stops - offsets[rows])
    for sort, row, start, stop in np.stack(columns, axis=1).tolist():
        if sort == _NUMBERS:
            spans = numbers_in(texts[row], start, stop)
        else:
            spans = (email_at if sort == _EMAIL else ipv6_at)(texts[row], start)
        for span in spans:
            found.setdefault(row, []).append(span)
    return iter(found.items())


@kernel
def _scan(data: NDArray[np.uint8]) -> list[tuple[int, int, int]]:
    """List each `@`, each possible start of an IPv6 address, and each long run of figures.

    The data must end with a newline.
    """
    found = []
    at = 0
    while at < len(data):
        byte = data[at]
        if byte > _AT or byte < _ZERO:
            at += 1
        elif byte <= _NINE:
            start = stop = at
            digits = dots = 0
            while at - stop <= 3:
                if _ZERO <= data[at] <= _NINE:
                    digits += 1
                    stop = at + 1
                elif not _IS_JOINER[data[at]]:
                    break
                dots += data[at] == _DOT
                at += 1
            if digits >= 7 or (digits >= 4 and dots >= 3):
                found.append((_NUMBERS, start, stop))
        else:
            if byte == _AT:
                found.append((_EMAIL, at, at))
            # Public addresses lie in 2000::/3, so their first group has four digits.
            elif byte == _COLON and at >= 4 and _TWO <= data[at - 4] <= _THREE:
                is_group = _IN_IPV6[data[at - 3]] and _IN_IPV6[data[at - 1]]
                if is_group and _IN_IPV6[data[at + 1]]:
                    found.append((_IPV6, at - 4, at))
            at += 1
    return found


def steps(options: CleaningOptions) -> list[Step]:
    return [PersonalData()]
