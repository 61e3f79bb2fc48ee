"""Foresee where a part's tokens will lie in their shards, so that they are written only once.

A worker that has encoded a part asks the driver, which knows if it has heard of every earlier
part. No worker waits: one that is told no place keeps its tokens in the part, and leaves a gap.
Nothing relies on the forecast. Duplicates are found and shards are cut as without it, and a
draft that turns out not to be a shard is copied from, like any scratch file.
"""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tokenmill.build.job import Job
from tokenmill.build.parts import Part
from tokenmill.build.segments import Segment
from tokenmill.core.arrays import Flags, Ints, offsets_of
from tokenmill.dataset.drafts import Draft
from tokenmill.dataset.sharding import Run, cut_at
from tokenmill.dedup.exact import ExactDuplicates
from tokenmill.formats import format_named
from tokenmill.parallel.process import ask_driver
from tokenmill.recipe.groups import SPLITS

# With more, fewer parts find all earlier ones done, and the one driver has more to answer.
MOST_WORKERS = 8
# The driver holds no more documents' keys and lengths than this.
MOST_DOCUMENTS = 1 << 21
# The keys of shorter documents cost more to follow than their tokens do to write again.
MOST_KEYS_IN_PART = 20_000


class Outline(NamedTuple):
    """What decides the place of each of a part's documents."""

    lengths: Ints
    splits: NDArray[np.uint8]
    keys: NDArray[np.uint64] | None
    """With `--dedup`, half of each key."""


class Places(NamedTuple):
    is_kept: Flags
    starts: dict[str, tuple[str, int]]
    """By split, a draft and the token in it where the kept documents begin."""


class Question(NamedTuple):
    task: int
    outline: Outline | None
    ends_task: bool


Ask: TypeAlias = Callable[[Outline], Places | None]


class Asker:
    """A task's way to the driver's `Forecast`."""

    def __init__(self, task: int, *, has_one_part: bool) -> None:
        self._task, self._has_one_part = task, has_one_part
        self._has_ended = False

    def __call__(self, outline: Outline) -> Places | None:
        self._has_ended = self._has_one_part  # So the next task need not wait for the writing.
        places: Places | None = ask_driver(Question(self._task, outline, self._has_ended))
        return places

    def end(self) -> None:
        if not self._has_ended:
            ask_driver(Question(self._task, None, ends_task=True))


def can_draft(job: Job, workers: int) -> bool:
    return (
        job.contents.kind == "text"
        and format_named(job.format).is_ids_end_to_end
        and not job.settings.output.shuffle
        and all(isinstance(s, ExactDuplicates) or not s.reason for s in job.corpus_steps)
        and job.tokenizes_at_once
        and workers <= MOST_WORKERS
    )


class Forecast:
    """Lives in the driver, and takes in the parts in input order."""

    def __init__(self, job: Job, folder: str) -> None:
        self._folder, self._lock = folder, Lock()
        self._shard_tokens = format_named(job.format).max_tokens(job.settings.output.shard_tokens)
        self._next_task = 0
        self._early: dict[int, list[Question]] = {}
        """By task, what was asked before every earlier task had ended."""
        self._seen = np.zeros(0, np.uint64)
        self._ends = dict.fromkeys(SPLITS, (0, 0))
        """By split, the number of the last shard and its tokens so far."""
        self._has_given_up = False

    def answer(self, question: Question) -> Places | None:
        with self._lock:
            self._has_given_up = self._has_given_up or self._is_too_much(question.outline)
            if self._has_given_up:
                return None
            self._early.setdefault(question.task, []).append(question)
            answer = None
            while self._next_task in self._early:
                for each in self._early.pop(self._next_task):
                    places = self._place(each.outline) if each.outline else None
                    answer = places if each is question else answer
                    self._next_task += each.ends_task
            for path, _ in answer.starts.values() if answer else ():
                os.makedirs(self._folder, exist_ok=True)
                Path(path).touch()
            return answer

    def _is_too_much(self, new: Outline | None) -> bool:
        if new and new.keys is not None and len(new.keys) > MOST_KEYS_IN_PART:
            return True
        early = (each.outline for task in self._early.values() for each in task)
        return len(self._seen) + sum(len(each.lengths) for each in early if each) > MOST_DOCUMENTS

    def _place(self, outline: Outline) -> Places:
        is_kept = np.ones(len(outline.lengths), np.bool_)
        places = Places(is_kept if outline.keys is None else self._are_new(outline.keys), {})
        for code, split in enumerate(SPLITS):
            own = _Lengths(outline.lengths[places.is_kept & (outline.splits == code)])
            if not own.documents:
                continue
            number, used = self._ends[split]
            runs = [_Lengths(np.array([used])), own] if used else [own]
            *full, last = cut_at(runs, self._shard_tokens)
            number, used = number + len(full), sum(run.tokens for run in last)
            self._ends[split] = number, used
            if last[-1].documents == own.documents:  # Otherwise they lie in two shards.
                path = os.path.join(self._folder, f"{split}-{number}")
                places.starts[split] = path, used - own.tokens
        return places

    def _are_new(self, keys: NDArray[np.uint64]) -> Flags:
        distinct, firsts = np.unique(keys, return_index=True)
        places = np.searchsorted(self._seen, distinct)
        is_unseen = places == np.searchsorted(self._seen, distinct, "right")
        self._seen = np.insert(self._seen, places[is_unseen], distinct[is_unseen])
        is_new = np.zeros(len(keys), np.bool_)
        is_new[firsts[is_unseen]] = True
        return is_new


class _Lengths(NamedTuple):
    values: Ints

    @property
    def documents(self) -> int:
        return len(self.values)

    @property
    def tokens(self) -> int:
        return int(self.values.sum())

    def lengths(self) -> Ints:
        return self.values

    def between(self, start: int, stop: int, tokens: int) -> Self:
        return type(self)(self.values[start:stop])


class Drafts:
    """Says which drafts can become shards."""

    def __init__(self, parts: Sequence[Part], dtype: str) -> None:
        self._width = np.dtype(dtype).itemsize
        self._users = Counter(block.path for part in parts for block in part.drafted())

    def of(self, shard: Sequence[Run]) -> Draft | None:
        """Return the draft that has this shard's tokens in their places, and no other shard's."""
        blocks = []
        starts = offsets_of([run.tokens for run in shard]) * self._width
        for run, start in zip(shard, starts.tolist(), strict=False):
            if isinstance(run, Segment) and run.drafted:
                if (run.drafted.start, run.drafted.size) != (start, run.tokens * self._width):
                    return None
                blocks.append(run.drafted)
        paths = {block.path for block in blocks}
        if len(paths) != 1 or self._users[blocks[0].path] != len(blocks):
            return None
        return Draft(blocks[0].path, blocks)
