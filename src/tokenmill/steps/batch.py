"""A batch of texts that keeps account of where each came from, and of all that it drops."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokenmill.core import drops
from tokenmill.core.arrays import Flags, Ints
from tokenmill.core.drops import EXCERPT_CHARS, Drop
from tokenmill.core.reporting import Remark
from tokenmill.core.texts import Utf8
from tokenmill.sources.fields import why_no_text
from tokenmill.sources.records import Records

READABLE = "readable"
"""The funnel's row for the records that have no text."""


class Batch:
    """About a megabyte of texts on their way to becoming documents."""

    excerpt_chars = EXCERPT_CHARS
    """How much is listed of a text that it drops."""

    def __init__(self, texts: list[str] | Utf8, record: Ints, records: Records) -> None:
        # Strings are made only for a step that asks for them, and then they are what counts.
        self._texts: list[str] | None = None if isinstance(texts, Utf8) else texts
        self._utf8 = texts if isinstance(texts, Utf8) else Utf8([])
        self.records = records
        self.record = record
        """The record of each text, as a position in `records`."""
        self.piece = np.zeros(len(texts), np.int64)
        """Each text's number among those that its record was cut into."""
        self.signals: dict[str, NDArray[Any]] = {}
        self.dropped: list[Drop] = []
        self.remarks: Counter[Remark] = Counter()
        self.step = ""
        """The name of the step at work."""
        self.is_trial = False
        """Whether drops are only listed, so that every step gets to judge every text."""

    @classmethod
    def of(cls, records: Records, text_field: str | None) -> Self:
        """Take each record's text; a record without one is a bad record."""
        if utf8 := records.utf8(text_field):
            return cls(utf8, np.arange(len(utf8)), records)
        found = records.texts(text_field)
        if set(map(type, found)) <= {str}:
            return cls(list(found), np.arange(len(found)), records)
        is_text = np.array([isinstance(value, str) for value in found])
        batch = cls(list(compress(found, is_text)), np.flatnonzero(is_text), records)
        for place in np.flatnonzero(~is_text).tolist():
            record = records.record(place)
            problem, remedy = why_no_text(
                record, found[place], text_field, others_have_it=len(batch) > 0
            )
            excerpt = repr(record)[:EXCERPT_CHARS]
            batch.dropped.append(
                Drop.bad_record(place, problem, remedy, excerpt)._replace(step=READABLE)
            )
        return batch

    def __len__(self) -> int:
        return len(self.record)

    @property
    def texts(self) -> list[str]:
        """To edit them, assign a list of the same length."""
        if self._texts is None:
            self._texts = list(self._utf8.strings)
        return self._texts

    @texts.setter
    def texts(self, texts: list[str]) -> None:
        self._texts = texts

    @property
    def fields(self) -> list[dict[str, Any]]:
        """The record of each text, as it was read; empty where the record is only a text."""
        values = self.records.values()
        return [v if isinstance(v := values[r], dict) else {} for r in self.record.tolist()]

    def field(self, name: str) -> list[Any]:
        """Return one field for each text, None where it is absent. Dots reach into objects."""
        return list(map(self.records.field(name).__getitem__, self.record.tolist()))

    def drop(
        self,
        unwanted: ArrayLike,
        reason: str | None = None,
        detail: Callable[[int], str] | None = None,
        *,
        rule: str = "",
    ) -> None:
        """Drop the texts whose flag is true. `detail` gives the words for the text at a place.

        A step whose limits differ from text to text names the signal that failed as `rule`.
        """
        flags = self._for_each_text(unwanted, np.bool_, "drop")
        reason = reason or self.step
        places = np.flatnonzero(flags).tolist()
        self.dropped += [
            self._listed(Drop(0, 0, reason, detail=detail(p) if detail else "", rule=rule), p)
            for p in places
        ]
        # No rule has anything to say of a blank text.
        if not self.is_trial or reason == drops.EMPTY:
            self._remove(flags)

    def signal(self, name: str, values: ArrayLike) -> None:
        """Record a measure of each text, under a name that the step has declared."""
        if name not in self.signals:
            raise ValueError(f'the signal "{name}" is not among those that the step declares')
        self.signals[name] = self._for_each_text(values, self.signals[name].dtype, "signal")

    def drop_blank(self) -> None:
        self.drop(self.utf8().blanks(), drops.EMPTY)

    def drop_records(self, found: Iterable[Drop]) -> None:
        """Drop every text of some records. A bad record is listed once, however it was cut."""
        by_record = {drop.record: drop for drop in found}
        bad = {record for record, drop in by_record.items() if drop.is_fatal}
        # A record that is already known to be bad keeps its first fault.
        earlier = {drop.record for drop in self.dropped if drop.is_fatal} & bad
        self.dropped = [d for d in self.dropped if d.record not in bad or d.is_fatal]
        unwanted = np.isin(self.record, list(by_record))
        unlisted = {record: by_record[record] for record in sorted(bad - earlier)}
        for place in np.flatnonzero(unwanted).tolist():
            drop = by_record[self.record[place]]
            if not drop.is_fatal:
                self.dropped.append(self._listed(drop, place))
            elif unlisted.pop(drop.record, None):
                self.dropped.append(self._listed(drop, place)._replace(piece=0))
        self.dropped += [drop._replace(step=self.step) for drop in unlisted.values()]
        self._remove(np.isin(self.record, list(bad)) if self.is_trial else unwanted)

    def fail(self, problems: dict[int, str], remedy: str) -> None:
        """Drop the texts at some places as bad records, each for its problem."""
        if not problems:
            return
        self.dropped += [
            self._listed(Drop.bad_record(0, problem, remedy), place)
            for place, problem in problems.items()
        ]
        self._remove(np.isin(np.arange(len(self)), list(problems)))

    def cut(self, cutter: Callable[[str], list[str]]) -> None:
        """Replace each text by its pieces, and number each record's pieces from 0."""
        # A text with no pieces stays, to be accounted for as empty.
        pieces = [cutter(text) or [""] for text in self.texts]
        counts = np.fromiter(map(len, pieces), np.int64, len(pieces))
        self.texts = list(chain.from_iterable(pieces))
        self.record = np.repeat(self.record, counts)
        self.piece = np.arange(len(self.record)) - np.searchsorted(self.record, self.record)
        self.signals = {name: np.repeat(values, counts) for name, values in self.signals.items()}

    def copy(self, places: Sequence[int] | None = None) -> Self:
        """Return a batch with all the texts, or some, that a step can change on its own."""
        twin = copy.copy(self)
        twin.dropped, twin.remarks = list(self.dropped), Counter(self.remarks)
        chosen = np.arange(len(self)) if places is None else np.array(places, np.int64)
        twin.texts = list(map(self.texts.__getitem__, chosen.tolist()))
        twin.record, twin.piece = self.record[chosen], self.piece[chosen]
        twin.signals = {name: values[chosen] for name, values in self.signals.items()}
        return twin

    def measure(self, function: Callable[[str], int]) -> Ints:
        return np.fromiter(map(function, self.texts), np.int64, len(self.texts))

    def utf8(self) -> Utf8:
        """Return the texts' bytes: the same object, until a text is edited or dropped."""
        if self._texts is not None:
            self._utf8 = self._utf8.edited(self._texts)
        return self._utf8

    def _for_each_text(self, values: ArrayLike, dtype: Any, method: str) -> NDArray[Any]:
        array = np.asarray(values, dtype)
        if array.shape != self.record.shape:
            raise ValueError(f"{method} needs one value for each of the {len(self.record)} texts")
        return array

    def _listed(self, drop: Drop, place: int) -> Drop:
        text = self._utf8.text(place) if self._texts is None else self._texts[place]
        return drop._replace(
            record=int(self.record[place]),
            piece=int(self.piece[place]),
            excerpt=text[: self.excerpt_chars],
            step=self.step,
            signals={name: values.item(place) for name, values in self.signals.items()},
        )

    def _remove(self, unwanted: Flags) -> None:
        if not unwanted.any():
            return
        kept = ~unwanted
        self._utf8, self._texts = self.utf8().kept(kept), None
        self.record, self.piece = self.record[kept], self.piece[kept]
        self.signals = {name: values[kept] for name, values in self.signals.items()}
