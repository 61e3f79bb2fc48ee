"""What a layout must say about itself to be written and read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, TypeAlias

from tokenmill.formats.documents import Documents
from tokenmill.formats.shard import Boundaries, Shard
from tokenmill.manifest import Manifest, TokenizerRecord
from tokenmill.settings import Settings
from tokenmill.tokenizer import Tokenizer

Create: TypeAlias = Callable[[str], AbstractContextManager[BinaryIO]]
"""Opens a new file of the dataset by name. It cannot seek, and is checksummed as it is written."""


@dataclass(frozen=True)
class Contents:
    """What holds for all shards of a dataset."""

    kind: str
    dtype: str
    masked: bool
    tokenizer: TokenizerRecord
    inputs: Sequence[str] = ()
    """The names that the `file` column of origins counts through."""


@dataclass(frozen=True)
class ShardPlan:
    """One shard's place and size, known before it is written."""

    split: str
    number: int
    shards_in_split: int
    documents: int
    tokens: int


class Format(ABC):
    name: ClassVar[str]
    holds_masks: ClassVar[bool] = False
    """Whether its trainers honour masks, not merely whether a file could hold them."""
    holds_pairs: ClassVar[bool] = False
    holds_packed_rows: ClassVar[bool] = False
    one_file_per_split: ClassVar[bool] = False

    def settle(self, settings: Settings, tokenizer: Tokenizer) -> Settings:
        """Fill in what this layout's trainers expect, before BOS and EOS get their defaults."""
        return settings

    def dtype_for(self, vocab_size: int) -> str:
        return "uint16" if vocab_size <= 1 << 16 else "uint32"

    @abstractmethod
    def file_names(self, contents: Contents, plan: ShardPlan) -> list[str]:
        """Name a shard's files, the one with the tokens first."""

    @abstractmethod
    def write(
        self, contents: Contents, plan: ShardPlan, batches: Iterable[Documents], create: Create
    ) -> None:
        """Write a shard's files in memory that does not grow with the shard."""

    def extra_files(self, manifest: Manifest) -> dict[str, bytes]:
        """Return files that belong to the whole dataset."""
        return {}

    @abstractmethod
    def open(self, paths: Sequence[str], dtype: str, index: Boundaries) -> Shard:
        """Open a shard that `write` made. The index serves a layout that forgets boundaries."""

    @abstractmethod
    def trainer_hint(self, manifest: Manifest, folder: str) -> str:
        """Return what to paste into the trainer."""
