"""A dataset's categories, sources, lengths and commonest tokens on a terminal."""

import json
from collections.abc import Iterator, Sequence

from tokenmill.core.wording import counted
from tokenmill.dataset.stored import StoredDataset
from tokenmill.query.statistics import Share, Statistics
from tokenmill.render.terminal import aligned, say

BAR_WIDTH = 30
QUIET_TOKENS = 1 << 30


def announce_count(dataset: StoredDataset) -> None:
    """Say why there will be a wait, if a long scan is needed."""
    if (tokens := sum(e.tokens for e in dataset.entries if not e.is_counted)) > QUIET_TOKENS:
        say(f"Counting the documents in {tokens:,} tokens, since the shards do not record that.")


def statistics_rows(found: Statistics, limit: int) -> Iterator[tuple[str, str]]:
    if not found.documents:
        return
    yield "Categories", _shares(found.categories, found, limit)
    yield "Sources", _shares(found.sources, found, limit)
    yield "Lengths", _histogram(found)
    if found.commonest_tokens:
        yield "Commonest", _commonest(found)
    if samples := list(_samples(found)):
        yield "Sampled", "\n".join([*samples, "--exact reads everything"])


def _shares(shares: Sequence[Share], found: Statistics, limit: int) -> str:
    shown, rest = list(shares[:limit]), shares[limit:]
    if rest:
        sums = sum(share.documents for share in rest), sum(share.tokens for share in rest)
        shown.append(Share(f"({len(rest):,} more)", *sums))
    rows = []
    for share in shown:
        sizes = counted(share.tokens, found.unit), counted(share.documents, "document")
        rows.append((f"{share.tokens / max(1, found.tokens):.1%}", *sizes, share.name))
    return aligned(rows, left=[3])


def _histogram(found: Statistics) -> str:
    most, rows = max(1, *(each.documents for each in found.histogram)), []
    for each in found.histogram:
        bar = "█" * -(-each.documents * BAR_WIDTH // most)
        rows.append((f"{each.low:,}-{each.high:,} {found.unit}s", f"{each.documents:,}", bar))
    return aligned(rows, left=[2])


def _commonest(found: Statistics) -> str:
    rows = []
    for token in found.commonest_tokens:
        text = "" if token.text is None else json.dumps(token.text, ensure_ascii=False)
        rows.append((f"{token.share:.2%}", f"id {token.id}", text))
    return aligned(rows, left=[2])


def _samples(found: Statistics) -> Iterator[str]:
    if found.documents_read < found.documents:
        yield f"categories, sources and lengths: estimated from {found.documents_read:,} documents"
    if 0 < found.tokens_read < found.tokens:
        yield f"commonest tokens: counted in {found.tokens_read:,} evenly spread tokens"
