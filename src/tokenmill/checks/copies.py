"""What documents share: all their tokens, their record or their prompt.

The pass over the tokens leaves 128-bit keys in scratch files, and these are partitioned by key,
so memory is one bucket whatever the number of documents.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tokenmill.checks.findings import MAX_EXAMPLES, Cases, Finding, finding
from tokenmill.checks.tokens import Content
from tokenmill.core.arrays import Flags, Ids, Ints, later_copies, mix
from tokenmill.core.columns import to_arrow, to_numpy
from tokenmill.dataset.index import EPOCH
from tokenmill.dataset.stored import StoredDataset
from tokenmill.dedup.equal_keys import copies_in, key_buckets, keys_of_spans
from tokenmill.formats.documents import Documents
from tokenmill.parallel.blocks import TableSource
from tokenmill.parallel.executor import Executor
from tokenmill.query.token_pass import Stretch, TokenBatch

_ASKING_ROLES = ("user", "prompt")
_AFTER_DEDUP = (
    "They differed before they were tokenized. Take one of each out with `tokenmill remove`, "
    "or use a tokenizer that keeps the difference."
)


class Group(NamedTuple):
    """One split of one dataset."""

    dataset: str
    split: str
    is_deduplicated: bool


_Copies: TypeAlias = tuple[tuple[int, ...], int, list[tuple[int, int]]]
"""What is shared, the group of the copies and that of their originals; how many there are; and
the first few, each as its index and its original's."""


def key_width(datasets: Iterable[StoredDataset]) -> int:
    """Return how many bytes of each id are hashed, so that the datasets' layouts compare alike."""
    return max((min(4, np.dtype(dataset.dtype).itemsize) for dataset in datasets), default=2)


class Shared(IntEnum):
    TOKENS = 0
    RECORD = 1
    PROMPT = 2


@dataclass(frozen=True)
class KeyMaker:
    """Makes a row for each thing that a document could share, leaving out BOS and EOS."""

    width: int
    keys_prompts: bool
    record_salt: int | None
    """Tells this dataset's records from another's; None if records need no keys."""

    def keys(
        self, stretch: Stretch, batch: TokenBatch, content: Content, group: int
    ) -> list[pa.Table]:
        """A key's `variant` tells apart the documents that share it.

        A key of tokens has its group mixed into `high`, so copies within a split are met first.
        """

        def table(shared: Shared, rows: Ints, keys: Ints, variants: Ids) -> pa.Table:
            columns = {
                "high": keys[:, 0],
                "low": keys[:, 1] ^ int(shared),
                "index": batch.first + rows,
                "group": np.full(len(rows), group, np.int32),
                "shared": np.full(len(rows), shared, np.uint8),
                "variant": variants.astype(np.uint32),
            }
            return pa.table({name: to_arrow(values) for name, values in columns.items()})

        documents = batch.documents
        rows = np.flatnonzero((content.stops > content.starts) & ~_are_repeats(stretch, batch))
        starts, stops = content.starts[rows], content.stops[rows]
        whole = keys_of_spans(documents.ids, starts, stops, self.width)
        tables = [table(Shared.TOKENS, rows, whole ^ [group, 0], whole[:, 0])]
        if self.keys_prompts:
            ends = (documents.offsets[:-1] + _prompt_lengths(stretch, batch))[rows]
            asks = (starts < ends) & (ends < stops)
            prompts = keys_of_spans(documents.ids, starts[asks], ends[asks], self.width)
            tables.append(table(Shared.PROMPT, rows[asks], prompts, whole[asks, 0]))
        if self.record_salt is not None:
            origins = stretch.index_of(batch, ("file", "line", "piece"))
            file, line = (to_numpy(origins[name]).astype(np.uint64) for name in ("file", "line"))
            high = mix(mix(file | np.uint64(self.record_salt << 32)) ^ line)
            records = np.column_stack([high, mix(high ^ line)]).view(np.int64)
            # The records of a JSON array can share a line, but then each is a piece 0.
            pieces = to_numpy(origins["piece"])
            tables.append(table(Shared.RECORD, rows, records[rows], pieces[rows]))
        return tables


def _are_repeats(stretch: Stretch, batch: TokenBatch) -> Flags:
    """Flag the copies that a mixture was asked for. Their first epoch's stand for them."""
    if stretch.index is None or EPOCH not in stretch.index.columns:
        return np.zeros(len(batch.documents), np.bool_)
    return to_numpy(stretch.index_of(batch, (EPOCH,))[EPOCH].fill_null(0)) > 0


def _prompt_lengths(stretch: Stretch, batch: TokenBatch) -> Ints:
    """A prompt is all before the first trained token, and at least up to the user's first turn."""
    documents = batch.documents
    if documents.pairs:
        return documents.pairs.prompt_tokens
    untrained = _before_trained(documents)
    turns = stretch.index_of(batch, ("turn_starts", "turn_roles")) if stretch.index else None
    if turns is None or turns.num_columns < 2:
        return untrained
    starts, roles = (turns[name].combine_chunks() for name in ("turn_starts", "turn_roles"))
    offsets = to_numpy(starts.offsets).astype(np.int64)
    names = roles.flatten().dictionary_encode()
    asking = np.isin(names.dictionary.to_pylist(), _ASKING_ROLES)[to_numpy(names.indices)]
    answers = _first_in_rows(np.flatnonzero(asking), offsets - offsets[0]) + 1
    places = np.append(to_numpy(starts.flatten()), [0, 0])[answers]
    is_answered = answers < offsets[1:] - offsets[0]
    return np.where(is_answered, np.maximum(places, untrained), 0)


def _before_trained(documents: Documents) -> Ints:
    if documents.mask is None:
        return np.zeros(len(documents), np.int64)
    offsets = documents.offsets
    return _first_in_rows(np.flatnonzero(documents.mask), offsets) - offsets[:-1]


def _first_in_rows(positions: Ints, offsets: Ints) -> Ints:
    """Return each row's first of some sorted positions, or its end if it has none."""
    following = np.append(positions, offsets[-1])[np.searchsorted(positions, offsets[:-1])]
    return np.asarray(np.minimum(following, offsets[1:]))


def copy_findings(
    executor: Executor, keys: Sequence[TableSource], groups: Sequence[Group], folder: str
) -> Iterator[Finding]:
    """Report equal keys. They must be in the order of their groups, and within one of index."""
    whole = defaultdict[tuple[int, ...], Cases](Cases)
    for found in executor.map(_copies_in_bucket, key_buckets(executor, keys, folder)):
        for case, count, first in found:
            whole[case].add(count, first)
    for (shared, later, earlier), copies in sorted(whole.items()):
        if shared == Shared.TOKENS or groups[later].split != groups[earlier].split:
            yield _finding(Shared(shared), groups[later], groups[earlier], copies)


def _copies_in_bucket(bucket: Sequence[TableSource]) -> list[_Copies]:
    found: list[_Copies] = []
    table = None
    for table, copies, originals in copies_in(bucket):
        found += _by_case(table, copies, originals)
    if table is not None:
        # Each group now has a text once, so whatever is equal without its group lies in two.
        rows = np.delete(np.arange(len(table)), copies)
        rows = rows[to_numpy(table["shared"])[rows] == Shared.TOKENS]
        high, low, group = (to_numpy(table[name])[rows] for name in ("high", "low", "group"))
        copies, originals = later_copies(high ^ group, low)
        found += _by_case(table, rows[copies], rows[originals])
    return found


def _by_case(table: pa.Table, copies: Ints, originals: Ints) -> Iterator[_Copies]:
    names = ("shared", "variant", "group", "index")
    shared, variant, group, index = (to_numpy(table[name]) for name in names)
    # Documents that are equal throughout are reported as that, and not for their prompt too.
    counts = (shared[copies] == Shared.TOKENS) | (variant[copies] != variant[originals])
    copies, originals = copies[counts], originals[counts]
    cases = np.stack([shared[copies], group[copies], group[originals]])
    order = np.lexsort((copies, *cases))
    edges = np.flatnonzero(np.diff(cases[:, order]).any(axis=0)) + 1
    for rows in np.split(order, edges) if len(order) else ():
        first = rows[:MAX_EXAMPLES]
        pairs = zip(index[copies[first]].tolist(), index[originals[first]].tolist(), strict=True)
        yield tuple(cases[:, rows[0]].tolist()), len(rows), list(pairs)


def _finding(shared: Shared, later: Group, earlier: Group, copies: Cases) -> Finding:
    is_one_dataset = later.dataset == earlier.dataset
    there = earlier.split + ("" if is_one_dataset else f" of {earlier.dataset}")
    verb, remedy = "equals", ""
    if shared == Shared.RECORD:
        code, fault = "record-overlap", f"cut from a record that also has a piece in {there}"
        verb = "has the record of"
    elif shared == Shared.PROMPT:
        code, fault = "prompt-overlap", f"a prompt that is also in {there}, with another answer"
        verb = "has the prompt of"
    elif later is earlier:
        code, fault = "duplicates", "equal to an earlier one"
    else:
        code = "dataset-overlap" if later.split == earlier.split else "split-overlap"
        fault = f"also in {there}"
    if shared == Shared.TOKENS and is_one_dataset and later.is_deduplicated:
        remedy = _AFTER_DEDUP
    examples = [f"{later.split}:{copy}" for copy, _ in copies.first]
    message = (
        f"{copies.count:,} of the documents in {later.split}: {fault}. "
        f"{examples[0]} {verb} {earlier.split}:{copies.first[0][1]}."
    )
    found = finding(code, message, copies.count, examples, remedy=remedy)
    return replace(found, dataset=later.dataset)
