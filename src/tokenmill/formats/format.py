"""What a layout must say about itself to be written and read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, ClassVar, TypeAlias

from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.manifest import Manifest, TokenizerRecord
from tokenmill.formats.documents import Documents
from tokenmill.formats.shard import Boundaries, Shard
from tokenmill.recipe.groups import OutputOptions, TokenOptions
from tokenmill.recipe.settings import Settings
from tokenmill.tokenizer import Tokenizer

WANTED_SHARDS = 256
MOST_SHARD_TOKENS = 1_024_000_000

Create: TypeAlias = Callable[[str], AbstractContextManager[BinaryIO]]
"""Opens a new file of the dataset by name. It cannot seek, and is checksummed as it is written."""
SizeOf: TypeAlias = Callable[[str], int | None]
"""Gives the size of the file at a path, or None if there is none."""


@dataclass(frozen=True)
class Contents:
    """What holds for all shards of a dataset."""

    kind: str
    dtype: str
    masked: bool
    tokenizer: TokenizerRecord
    inputs: Sequence[str] = ()
    """The names that the `file` column of origins counts through."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """As in the manifest."""


@dataclass(frozen=True)
class ShardPlan:
    """One shard's place and size, known before it is written."""

    split: str
    number: int
    documents: int
    tokens: int


@dataclass
class Description:
    """What the files of another tool's shard record about it. None means that they do not."""

    files: list[str]
    """The one with the tokens first."""
    kind: str = "text"
    dtype: str | None = None
    header_bytes: int = 0
    tokens: int | None = None
    """How many there should be, which a damaged file may not have."""
    is_meant_empty: bool = False
    boundaries: Boundaries | None = None
    index_error: DataError | None = None
    """Why its index is of no use, which matters unless the boundaries are found without it."""
    mask_path: str | None = None
    shard: Shard | None = None
    """For a layout that is not bare tokens, its reader, ready to use."""
    shard_as: Callable[[str], Shard] | None = None
    """Gives that reader at another width, if the files do not record one."""
    tokenizer: TokenizerRecord | None = None
    notes: list[str] = field(default_factory=list)


class Reader(ABC):
    """A layout that can be opened without a manifest."""

    name: ClassVar[str]
    ending: ClassVar[str]
    """Of the file with the tokens."""
    leads_with_separator: ClassVar[bool] = False
    """Whether a token goes before each document, and documents run on across shards."""
    has_one_width: ClassVar[bool] = False
    """Whether its trainers read all files at one width, whatever each was written at."""
    assumes_uint16: ClassVar[bool] = False
    """Whether its trainers have no setting for the width."""
    width_follows_vocabulary: ClassVar[bool] = True
    stores_bare_ids: ClassVar[bool] = True
    """Whether zeroed bytes would be read as tokens, and not as damage."""
    may_pad_rows: ClassVar[bool] = False
    """Whether rows may be filled up with an id that nothing marks as padding."""
    holds_tokens: ClassVar[bool] = True
    """Otherwise it holds text, and its ids are the text's bytes."""

    @abstractmethod
    def describe(self, path: str, size_of: SizeOf) -> Description:
        """Read the headers of a shard, and find the files that belong to it."""

    def dtype_for(self, vocab_size: int) -> str:
        return "uint16" if vocab_size <= 1 << 16 else "uint32"


class Format(Reader):
    """A layout that can also be written."""

    holds_masks: ClassVar[bool] = False
    """Whether its trainers honour masks, not merely whether a file could hold them."""
    holds_pairs: ClassVar[bool] = False
    holds_packed_rows: ClassVar[bool] = False
    holds_columns: ClassVar[bool] = False
    """Whether it keeps `Documents.carried`, such as a score or an unpaired answer's label."""
    has_typed_columns: ClassVar[bool] = False
    """Whether a record's fields become columns, each of one type, and not a line of JSON."""
    holds_samples: ClassVar[bool] = False
    """Whether it can store tokens as samples of one length, across documents."""
    counts_words: ClassVar[bool] = False
    """Whether `extra_files` wants a count of "words" in the manifest."""
    needs_separators: ClassVar[bool] = False
    """Whether its trainers have nothing but a token to tell documents apart by."""
    evens_last_shards: ClassVar[bool] = False
    """Whether its trainers fail on a shard that is smaller than a batch."""
    one_file_per_split: ClassVar[bool] = False
    is_ids_end_to_end: ClassVar[bool] = False
    """Whether a shard's first file is each batch's `id_bytes`, and nothing else."""
    least_shard_tokens: ClassVar[int] = 64_000_000

    def settle(self, settings: Settings, tokenizer: Tokenizer) -> Settings:
        if settings.input.kind not in (None, "text"):
            return settings
        return replace(settings, tokens=self.settle_tokens(settings.tokens, tokenizer))

    def settle_tokens(self, tokens: TokenOptions, tokenizer: Tokenizer) -> TokenOptions:
        """Fill in what its trainers expect around a text, before BOS and EOS get their defaults."""
        return tokens

    def require_output(self, options: OutputOptions) -> None:
        """Refuse a size that cannot be, before any work."""
        self.max_tokens(options.shard_tokens)
        if options.sample_tokens and not self.holds_samples:
            raise UsageError(
                f"The {self.name} format has no samples.",
                "Leave out --sample-tokens, or use --format mds.",
            )

    def require_columns(self, names: Iterable[str]) -> None:
        """Refuse to carry fields that this layout has no place for."""
        if names := list(names):
            raise UsageError(
                f"The {self.name} format has no place for the field {names[0]}.",
                "Use --format parquet.",
            )

    def max_tokens(self, shard_tokens: int | None, total: int = 0) -> int:
        """Return how many of a split's tokens a shard may have, or refuse a size that cannot be."""
        if self.one_file_per_split and shard_tokens:
            raise UsageError(
                f"The {self.name} format has one file per split.", "Leave out --shard-tokens."
            )
        if self.one_file_per_split:
            return 1 << 62
        # Small shards let several cores write; a large split gets larger ones, to keep them few.
        default = self.least_shard_tokens
        while default < MOST_SHARD_TOKENS and total > WANTED_SHARDS * default:
            default *= 2
        return shard_tokens or default

    def contents_of(self, manifest: Manifest, folder: str) -> Contents:
        """Return what its shards must know of a dataset that will lie in `folder`."""
        inputs = [entry.name for entry in manifest.inputs]
        return Contents(
            manifest.kind,
            manifest.dtype,
            manifest.masked,
            manifest.tokenizer,
            inputs,
            manifest.settings,
        )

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
