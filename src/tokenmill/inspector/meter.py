"""Measure many texts under one tokenizer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenmill.core.arrays import offsets_of, row_sums
from tokenmill.inspector.fragmented_words import FragmentedWord, find_fragmented
from tokenmill.inspector.metrics import Counts, count_split_characters, count_tokens, ratio
from tokenmill.inspector.round_trip import is_lossless
from tokenmill.inspector.weighted_sample import Grouped
from tokenmill.recipe.settings import Settings
from tokenmill.tokenizer import Aligned, Encoded, Tokenizer
from tokenmill.tokenizer.spans import is_unknown, place_tokens
from tokenmill.tokenizer.verified import VerifiedEncoder


class Meter:
    """Counts tokens on the engine that `pack` uses."""

    def __init__(self, tokenizer: Tokenizer, settings: Settings, expected_bytes: float) -> None:
        self.tokenizer = tokenizer
        self.frequencies = np.zeros(tokenizer.vocab_size, np.int64)
        self._allow_special = settings.tokens.allow_special
        self._encoder = VerifiedEncoder(
            tokenizer,
            allow_special=self._allow_special,
            fast=settings.tokens.engine == "auto",
            expected_bytes=min(expected_bytes, 1e12),
        )

    def count(self, texts: Sequence[str], *, as_one: bool = False) -> Counts:
        """`as_one` encodes the texts as one, with spaces between them."""
        encoded = self._encoder.encode([" ".join(texts)] if as_one else texts)
        self.frequencies += np.bincount(encoded.ids, minlength=len(self.frequencies))
        lost, unknown = 0, int(is_unknown(self.tokenizer, encoded.ids).sum())
        if unknown:
            lost = self._lost_characters(texts, self._encoder.encode(texts) if as_one else encoded)
        return Counts(tokens=len(encoded.ids), unknown_tokens=unknown, lost_characters=lost)

    def _lost_characters(self, texts: Sequence[str], encoded: Encoded) -> int:
        """Only the slow reference knows places, so it sees only the texts with a loss."""
        rows = np.flatnonzero(row_sums(is_unknown(self.tokenizer, encoded.ids), encoded.offsets))
        counts = (count_tokens(self.tokenizer, self.align(texts[row])) for row in rows.tolist())
        return sum(each.lost_characters for each in counts)

    def align(self, text: str) -> Aligned:
        return self.tokenizer.align(text, allow_special=self._allow_special)


@dataclass
class Detail:
    """What takes each token's place to find out, and so is measured on part of a corpus."""

    documents: int = 0
    characters: int = 0
    split_characters: int = 0
    exact: int = 0
    lossless: int = 0

    def to_json(self) -> dict[str, Any]:
        return {
            "split_share": ratio(self.split_characters, self.characters),
            "round_trip_share": ratio(self.exact, self.documents),
            "detail_documents": self.documents,
        }


def read_closely(
    meter: Meter, grouped: Grouped, threshold: int
) -> tuple[Detail, dict[str | None, Detail], list[FragmentedWord]]:
    """Return the details of all the texts, those of each category, and the fragmented words."""
    tokenizer = meter.tokenizer
    texts = [text for group in grouped.values() for text in group]
    parts = list(map(meter.align, texts))
    # Each text is encoded apart, but measured with the others: NumPy is slow on tiny arrays.
    joined = "\0".join(texts)
    tokens = offsets_of([len(part.ids) for part in parts])
    shifts = offsets_of([len(text) + 1 for text in texts])[:-1].repeat(np.diff(tokens))
    starts = np.concatenate([part.starts for part in parts]) + shifts
    ends = np.concatenate([part.ends for part in parts]) + shifts
    ids = np.concatenate([part.ids for part in parts])
    aligned = place_tokens(tokenizer, joined, Aligned(ids, starts, ends))
    overall, by_category = Detail(), defaultdict[str | None, Detail](Detail)
    first = 0
    for category, group in grouped.items():
        last = first + len(group)
        own = slice(tokens[first], tokens[last])
        split = count_split_characters(Aligned(ids[own], aligned.starts[own], aligned.ends[own]))
        decoded = [tokenizer.decode(part.ids) for part in parts[first:last]]
        for detail in (overall, by_category[category]):
            detail.documents += len(group)
            detail.characters += sum(map(len, group))
            detail.split_characters += split
            detail.exact += sum(map(str.__eq__, group, decoded))
            detail.lossless += sum(map(is_lossless, group, decoded))
        first = last
    return overall, by_category, find_fragmented(joined, aligned, threshold)[0]
