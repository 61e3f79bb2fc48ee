"""One epoch of a split as NumPy batches, for one's own training loop."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from tokenmill.core.arrays import Ids, Ints, offsets_of
from tokenmill.core.errors import UsageError, whole_number
from tokenmill.core.permutation import Permutation
from tokenmill.core.wording import counted
from tokenmill.dataset.document import Document, Source
from tokenmill.dataset.padding import Row
from tokenmill.dataset.split import StoredSplit
from tokenmill.training.epoch import Epoch, Position, fingerprint, resumed_step, untrained
from tokenmill.training.examples import examples_of, is_plain_text

_SEEDS = 1 << 256


@dataclass(frozen=True)
class RowPart:
    """The tokens `start` to `stop` of a document, which lie at `row_start` to `row_stop` in a row.

    A pair counts as it is stored: its prompt and both answers, end to end.
    """

    index: int
    start: int
    stop: int
    row_start: int
    row_stop: int
    source: Source
    skipped: bool
    """Whether it carries no loss: it is in `skip`, or only fills a rank's last step."""
    _split: StoredSplit = field(repr=False, compare=False)

    @property
    def split(self) -> str:
        return self._split.name

    @property
    def document(self) -> Document:
        return self._split[self.index]

    @property
    def ids(self) -> Ids:
        """These tokens, read without the rest of their document."""
        entry, row = self._split.locate(self.index)
        first = int(entry.shard.offsets(row, row + 1)[0])
        return entry.shard.read_tokens(first + self.start, first + self.stop)

    @property
    def text(self) -> str | None:
        """What these tokens decode to; None without a tokenizer."""
        return self._split.tokenizer.decode(self.ids) if self._split.tokenizer else None

    def to_json(self) -> dict[str, Any]:
        names = ("split", "index", "start", "stop", "row_start", "row_stop", "skipped", "text")
        found = {name: getattr(self, name) for name in names}
        return found | {"ids": self.ids.tolist(), "source": asdict(self.source)}


class Batches(Epoch):
    """Dicts of int64 arrays, each of shape (rows, length). Get one from `Split.batches`.

    - `input_ids`: windows of `seq_len` tokens for text. Other rows are whole, and padded on the
      right to `seq_len`, or without it to the batch's longest.
    - `attention_mask`: 1 for a token, 0 for padding.
    - `labels`: `input_ids`, not shifted, with -100 wherever there is nothing to train. The
      output at position i is scored against the label at i + 1, as transformers does.
    - `position_ids`, for packed rows or with `positions`: they start from 0 at each document.

    Pairs have these twice, named `chosen_*` and `rejected_*`. Unpaired answers have them as
    `completion_*`, and `label`: for each row, 1 if it is good and 0 if it is bad.

    `len()` is the steps in the whole epoch, which is the same on every rank. Iterating begins
    at `start_step`, and `batches[step]` reads one step.

    With `drop_last` every batch is full. It is the default for text and for several ranks;
    `left_out` says what it costs. Without it every token comes once, in a last step that may
    be short.
    """

    def __init__(
        self,
        split: StoredSplit,
        *,
        batch_size: int,
        seq_len: int | None = None,
        seed: int | None = None,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start_step: int = 0,
        drop_last: bool | None = None,
        positions: bool = False,
        skip: Iterable[int] = (),
        resume: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(split, batch_size, seq_len, rank, world_size)
        start_step = whole_number("start_step", start_step)
        self._epoch = whole_number("epoch", epoch)
        if seed is not None:
            seed = whole_number("seed", seed, minimum=-_SEEDS, maximum=_SEEDS)
        is_text = is_plain_text(split)
        if not is_text and split.manifest.kind != "preference":
            # Better now than hours into an epoch. A pair's recorded length is of both sides.
            self._require_fit(split.manifest.splits[split.name].lengths.get("max", 0))
        drop_last = (is_text or self._world_size > 1) if drop_last is None else drop_last
        self._examples = examples_of(split, self._seq_len, whole_windows=drop_last)
        self._count = count = self._examples.count
        self._order = None if seed is None else Permutation(count, seed, self._epoch)
        self._positions, self._skip = positions, _valid_indexes(split, skip)
        self._arrangement = {
            "seed": seed,
            "seq_len": self._seq_len if is_text else None,
            # A last, short window is one more thing to shuffle, which moves all the others.
            "drop_last": bool(drop_last) if is_text and seed is not None else None,
            "batch_size * world_size": self._per_step,
        }
        if resume is not None:
            if start_step:
                raise UsageError("resume says which step to begin at.", "Leave out start_step.")
            start_step = resumed_step(resume, self._position(0))
        steps = count // self._per_step if drop_last else -(-count // self._per_step)
        self.steps = range(start_step, steps)
        """The steps still to come."""
        self.left_out = max(0, count - steps * self._per_step)
        """The windows, documents or rows that `drop_last` leaves out, over all ranks."""
        if split.tokens and not steps:
            raise UsageError(
                f"{split.name} is too small for one full step: it has {count:,} of the "
                f"{counted(self._per_step, self._examples.noun)} that a step takes.",
                "Use smaller batches, or drop_last=False.",
            )
        if start_step > steps:
            raise UsageError(
                f"start_step is {start_step:,}, but an epoch has only {counted(steps, 'step')}.",
                "It counts within an epoch: epoch, start_step = divmod(step, len(batches)).",
            )

    def __repr__(self) -> str:
        return (
            f"<Batches of {self._split.name!r}: {counted(len(self), 'step')}, "
            f"{self._count - self.left_out:,} of {counted(self._count, self._examples.noun)}>"
        )

    def documents(self, step: int, *, rank: int | None = None) -> list[list[RowPart]]:
        """Return, for each row of a step, the documents in it; on this rank, or on another."""
        rank = self._rank if rank is None else self._valid_rank(rank)
        places, is_filler = self._places(self._step(step), rank)
        rows: list[list[RowPart]] = []
        for number in self._numbers(places):
            parts, at = [], 0
            for index, start, stop in self._examples.held(number):
                source, skipped = self._split.source_of(index), is_filler or index in self._skip
                end = at + stop - start
                parts.append(RowPart(index, start, stop, at, end, source, skipped, self._split))
                at = end
            rows.append(parts)
        return rows

    def position(self, steps_done: int) -> dict[str, Any]:
        """Return what to save with a checkpoint, as JSON values, and to pass as `resume`.

        `steps_done` counts from the start of this epoch.
        """
        return asdict(self._position(whole_number("steps_done", steps_done, maximum=len(self))))

    def _position(self, step: int) -> Position:
        return Position(self._epoch, step, fingerprint(self._split), dict(self._arrangement))

    def _numbers(self, places: Ints) -> list[int]:
        numbers: list[int] = (self._order.at(places) if self._order else places).tolist()
        return numbers

    def _read(self, places: Ints) -> list[list[Row]]:
        numbers = self._numbers(places)
        # In stored order, so that neighbours share what a shard has just decoded.
        found = {number: self._example(number) for number in sorted(numbers)}
        self._require_fit(max(len(row.ids) for rows in found.values() for row in rows))
        return [found[number] for number in numbers]

    def _example(self, number: int) -> list[Row]:
        rows = self._examples.read(number)
        if not (self._positions or self._skip):
            return rows
        held = self._examples.held(number)
        lengths = [stop - start for _, start, stop in held]
        is_kept = np.array([index not in self._skip for index, _, _ in held])
        if self._positions:
            rows = [row._replace(starts=offsets_of(lengths)[:-1]) for row in rows]
        if is_kept.all():
            return rows
        if not is_kept.any():
            return list(map(untrained, rows))
        # Several documents, so this is no pair.
        [row], kept = rows, np.repeat(is_kept, lengths)
        return [row._replace(trained=kept if row.trained is None else kept & row.trained)]

    def _require_fit(self, length: int) -> None:
        if self._seq_len is not None and length > self._seq_len:
            raise UsageError(
                f"{self._split.name} has a sequence of {length:,} tokens, which "
                f"seq_len={self._seq_len} would cut.",
                f"Leave seq_len out or raise it, or pack with --max-length {self._seq_len}.",
            )


def _valid_indexes(split: StoredSplit, skip: Iterable[int]) -> frozenset[int]:
    if not isinstance(skip, Iterable):
        raise UsageError(f"skip cannot be {skip!r}.", "Give a list of indexes, such as skip=[7].")
    indexes = frozenset(whole_number("An index in skip", index) for index in skip)
    if indexes and max(indexes) >= len(split):
        raise UsageError(
            f"{split.name} has {counted(len(split), 'document')}, so none at {max(indexes):,}.",
            "skip takes indexes of this split, as `documents` and `tokenmill show` give them.",
        )
    return indexes


def step_documents(
    batches: Batches, step: int, ranks: Iterable[int]
) -> Iterator[tuple[int, int, list[RowPart]]]:
    """Yield the rank, the number and the parts of each row of a step that a user named."""
    if step >= len(batches):
        epoch, within = divmod(step, max(1, len(batches)))
        raise UsageError(
            f"An epoch has {counted(len(batches), 'step')}, so none at {step:,}.",
            f"If it counts from the start of the run, use --epoch {epoch} --batch {within}.",
        )
    for rank in ranks:
        for row, parts in enumerate(batches.documents(step, rank=rank)):
            yield rank, row, parts
