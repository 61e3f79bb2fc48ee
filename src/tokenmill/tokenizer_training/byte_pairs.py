"""A new byte-level BPE. rustbpe ranks the tokens, and the merges are derived from the ranks."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from tokenmill.parallel.process import usable_cores
from tokenmill.tokenizer.tokenizer_json import byte_level_spelling, split_by

WORD = "[\\p{L}\\p{M}\u200c\u200d]+"
"""Letters with their combining marks and joiners, at which GPT-2's pattern would cut a word."""
_PLAIN_RULES = (
    r"'(?i:[sdmt]|ll|ve|re)"
    rf"|[^\r\n\p{{L}}\p{{M}}\p{{N}}]?{WORD}"
    r"|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]"
)
_SPACES = r"\s+(?!\S)|\s+"
PATTERN = f"{_PLAIN_RULES}|{_SPACES}"
# The same, but rustbpe's engine runs the group as one automaton, in a quarter less time.
_GROUPED_PATTERN = f"(?:{_PLAIN_RULES})|{_SPACES}"


class BytePairs:
    """Learns once for the largest size, since a smaller vocabulary is the start of a larger."""

    FIXED = 256
    """The ids that it has before it learns any."""

    def __init__(self, texts: Iterable[str], most: int, workers: int | None) -> None:
        import rustbpe

        trainer = rustbpe.Tokenizer()
        with _threads(workers or usable_cores()):
            trainer.train_from_iterator(iter(texts), self.FIXED + most, pattern=_GROUPED_PATTERN)
        ranked = sorted(trainer.get_mergeable_ranks(), key=lambda pair: pair[1])
        self._tokens = [byte_level_spelling(bytes(token)) for token, _ in ranked]
        self._merges = _merges(self._tokens[self.FIXED :])

    def spec(self, learned: int) -> tuple[dict[str, Any], int]:
        """Return a tokenizer.json, and how many tokens it learned: fewer if the text ran out."""
        tokens, merges = self._tokens[: self.FIXED + learned], self._merges[:learned]
        splitter = split_by(PATTERN)
        vocab = {token: id_ for id_, token in enumerate(tokens)}
        return {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": None,
            "pre_tokenizer": splitter,
            "decoder": splitter["pretokenizers"][-1],
            "model": {"type": "BPE", "vocab": vocab, "merges": merges},
        }, len(merges)


def _merges(tokens: Iterable[str]) -> list[tuple[str, str]]:
    """A token's merge joins the two parts that the earlier merges make of its bytes."""
    ranks: dict[tuple[str, str], int] = {}
    for token in tokens:
        parts = list(token)
        while len(parts) > 2:
            _, at = min(
                (ranks.get(pair, len(ranks)), at) for at, pair in enumerate(pairwise(parts))
            )
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        ranks[parts[0], parts[1]] = len(ranks)
    return list(ranks)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """rustbpe reads this on its first use. The command line has set it to 1 for the engines."""
    name = "RAYON_NUM_THREADS"
    before, os.environ[name] = os.environ.get(name), str(count)
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({} if before is None else {name: before})
