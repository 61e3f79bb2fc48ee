"""A step over the corpus: keys from each batch, then a decision once all have been seen."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tokenmill.core.arrays import Ints
from tokenmill.core.columns import from_lists, keep_rows, to_arrow, to_numpy
from tokenmill.core.reporting import Remark, Reporter
from tokenmill.parallel import partition
from tokenmill.parallel.blocks import Block, TableSource, read_all, with_file_lines, without_rows
from tokenmill.parallel.executor import Executor, R, T
from tokenmill.recipe.settings import Settings
from tokenmill.storage import join


class Keyable(NamedTuple):
    """What is known of a batch of documents, a value for each."""

    texts: Sequence[bytes]
    """In UTF-8. For a chat or a pair, its messages joined."""
    content_keys: bytes
    """With `--dedup`, 16 bytes that are equal for duplicates."""
    split_keys: Sequence[bytes]
    """A text, or a chat's first prompt."""
    preambles: Sequence[int] = ()
    """For chats, the bytes at the start of each text that are system messages."""


class PartKeys(NamedTuple):
    """The keys of the documents of one part that no earlier step has dropped."""

    block: Block
    part: int
    line_base: int = 0
    removed: tuple[Block, ...] = ()
    documents: tuple[Block, ...] = ()

    @property
    def size(self) -> int:
        return self.block.size

    @property
    def rows(self) -> int:
        """How many keys the part had at first."""
        return self.block.rows

    def read(self) -> pa.Table:
        table = with_file_lines(without_rows(self.block.read(), self.removed), self.line_base)
        return table.append_column("part", to_arrow(np.full(len(table), self.part, np.int32)))

    def text_at(self, row: int) -> str:
        """Return a document's text. Only a step that edits may ask."""
        table = read_all(self.documents)
        return (
            from_lists(keep_rows(table, to_numpy(table["row"]) == row)["ids"])[0].tobytes().decode()
        )


class Workplace(NamedTuple):
    """Where a step makes its decision."""

    executor: Executor
    folder: str
    """For scratch files."""
    reporter: Reporter
    inputs: Sequence[str]
    """The names that the column `file` counts through."""

    def map(self, name: str, function: Callable[[str, T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Run each task as one step of the stage, with a scratch path of its own below `name`."""
        paths = (join(self.folder, name, str(number)) for number in count())
        for result in self.executor.map(partial(_call, function), zip(paths, tasks, strict=False)):
            self.reporter.advance(1)
            yield result

    def map_buckets(
        self,
        stage: str,
        function: Callable[[str, Sequence[TableSource]], R],
        keys: Sequence[TableSource],
        column: str,
    ) -> Iterator[R]:
        """Begin a stage that brings a column's equal hashes together, with a task a bucket."""
        self.reporter.stage(stage, partition.bucket_count(keys), "steps")
        buckets = partition.by_key(self.executor, keys, column, join(self.folder, "buckets"))
        return self.map("found", function, buckets)


def _call(function: Callable[[str, T], R], arguments: tuple[str, T]) -> R:
    return function(*arguments)


@dataclass
class Decision:
    tables: Sequence[TableSource] = ()
    """A row for each document to drop, in no order: its `part` (int32) and `row` (uint32), and
    any columns of the list of drops, such as `detail`. For a step that edits: `part`, `row` and
    whatever `edit` needs."""
    remarks: list[Remark] = field(default_factory=list)
    report: dict[str, Any] | None = None
    """For the manifest, as JSON values."""


class CorpusStep(ABC):
    """The driver makes it, and it is pickled to workers."""

    name: str
    version = "1"
    reason = ""
    """For the documents that it drops."""
    edits = False
    """Whether it changes texts. They are then kept as text, and tokenized afterwards."""
    needs_origins = True
    """Whether its keys should be given `file`, `line`, `piece` and `split`, a place in SPLITS."""
    shown_bytes = 0
    """How much of a text that it drops is listed, to be read beside the survivor."""

    @abstractmethod
    def keys(self, documents: Keyable) -> pa.Table:
        """Return a row for each document; or any number, each with its document's `row`."""

    @abstractmethod
    def decide(self, keys: Sequence[PartKeys], place: Workplace) -> Decision:
        """Meet the keys, which are in input order, with `part` and `row` to name a document.

        The result must not depend on the executor.
        """

    def edit(self, texts: list[str], rows: Ints, found: pa.Table) -> list[str]:
        """Return the texts of some rising rows of a part, given the decision's rows for it."""
        return texts

    def load(self) -> None:  # noqa: B027
        """Prepare what `keys` needs, once, before workers start."""

    def digest(self) -> str:
        """Identify what it depends on besides its options, such as the content of a file."""
        return ""


def corpus_steps(settings: Settings, spool: str) -> list[CorpusStep]:
    """Make the steps that the options ask for: each module's `step(settings, spool)`."""
    options = settings.dedup
    modules = dict.fromkeys(option.step for option in options.options().values())
    return [
        import_module(f"tokenmill.dedup.{module}").step(settings, spool)
        for module in modules
        if options.changed(module)
    ]
