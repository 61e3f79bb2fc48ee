"""A batch of texts that keeps account of where each came from, and of all that it drops."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from tokenmill.arrays import Flags, Ints
from tokenmill.drops import Drop
from tokenmill.sources.records import EXCERPT_CHARS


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
        details = [detail(place) for place in np.flatnonzero(unwanted).tolist()]
        for (record, piece, excerpt), why in zip(self._remove(unwanted), details, strict=True):
            self.dropped.append(Drop(record, piece, reason, excerpt, why, remedy))

    def drop_records(self, found: Sequence[Drop]) -> None:
        """Drop every piece of some records, each for its record's reason."""
        by_record = {drop.record: drop for drop in found}
        if not by_record:
            return
        unwanted = np.isin(self.record, list(by_record))
        for record, piece, excerpt in self._remove(unwanted):
            self.dropped.append(by_record[record]._replace(piece=piece, excerpt=excerpt))

    def cut(self, cutter: Callable[[str], list[str]]) -> None:
        """Replace each text by its parts, and number each record's pieces from 0."""
        # A text with no parts stays, to be accounted for as empty.
        parts = [cutter(text) or [""] for text in self.texts]
        self.texts = list(chain.from_iterable(parts))
        self.record = np.repeat(self.record, np.fromiter(map(len, parts), np.int64, len(parts)))
        self.piece = np.arange(len(self.record)) - np.searchsorted(self.record, self.record)

    def measure(self, function: Callable[[str], int]) -> Ints:
        return np.fromiter(map(function, self.texts), np.int64, len(self.texts))

    def _remove(self, unwanted: Flags) -> Iterator[tuple[int, int, str]]:
        """Take texts out, and return the record, piece and excerpt of each."""
        excerpts = [text[:EXCERPT_CHARS] for text in compress(self.texts, unwanted.tolist())]
        records, pieces = self.record[unwanted].tolist(), self.piece[unwanted].tolist()
        self.texts = list(compress(self.texts, (~unwanted).tolist()))
        self.record, self.piece = self.record[~unwanted], self.piece[~unwanted]
        return zip(records, pieces, excerpts, strict=True)
