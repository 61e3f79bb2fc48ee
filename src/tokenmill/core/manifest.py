"""`manifest.json`: what a dataset holds and how it was made. docs/format.md describes it."""

from typing import Any

import msgspec

from tokenmill.core.errors import DataError
from tokenmill.core.version import __version__

MANIFEST = "manifest.json"
WHOLE_RECORD = "*"
"""The `text_field` of cleaned chats and pairs, where a document is its record's JSON."""
FORMAT_VERSION = 1
DTYPES = ("uint8", "uint16", "int32", "uint32", "int64")
UNKNOWN_LICENSE = "unknown"


class FileRecord(msgspec.Struct):
    size: int
    xxh128: str


class InputRecord(msgspec.Struct, omit_defaults=True):
    name: str
    size: int
    digest: str
    stamp: str = ""
    """Saves hashing the file again for as long as it stays the same."""
    category: str | None = None
    split: str | None = None
    source: str | None = None


class TokenizerRecord(msgspec.Struct):
    name: str | None
    vocab_size: int | None
    bos_id: int | None
    eos_id: int | None
    pad_id: int | None = None
    bos_added: bool = False
    eos_added: bool = False
    sha256: dict[str, str] = {}
    """By file, of the copy in the dataset's `tokenizer/` folder."""
    source_sha256: dict[str, str] = {}
    """Of the files as they were given, if the copy differs from them."""


class EngineRecord(msgspec.Struct):
    name: str
    reference: str
    versions: dict[str, str]
    probe: str
    """A hash of the reference's ids for the probe texts."""
    encoded_bytes: int
    checked_bytes: int
    """How much of the fast engine's work the reference did again."""


class ShardRecord(msgspec.Struct):
    files: list[str]
    index: str
    documents: int
    tokens: int


class CountRecord(msgspec.Struct):
    documents: int
    tokens: int


class SplitRecord(msgspec.Struct, omit_defaults=True):
    documents: int
    tokens: int
    shards: list[ShardRecord]
    lengths: dict[str, int] = {}
    """Tokens per document: min, p50, p90, p99 and max."""
    trained_tokens: int | None = None
    rows: int | None = None
    """If documents are packed into rows."""
    text_bytes: int | None = None
    """Of the texts before they were tokenized, if this dataset was made from them."""
    categories: dict[str, CountRecord] = {}
    """The largest first; beyond 200 they count as "(other)". Documents with none are left out."""
    languages: dict[str, CountRecord] = {}
    """Likewise, if a step identified them."""

    def add(self, shards: list[ShardRecord], rows: int | None) -> None:
        """Count in more shards, with their `rows` if they are packed."""
        self.shards += shards
        self.documents += sum(shard.documents for shard in shards)
        self.tokens += sum(shard.tokens for shard in shards)
        if rows is not None:
            self.rows = (self.rows or 0) + rows


class SignalRecord(msgspec.Struct, omit_defaults=True):
    name: str
    low: float | None = None
    high: float | None = None
    kind: str = "score"


class StepRecord(msgspec.Struct, omit_defaults=True):
    name: str
    version: str
    digest: str = ""
    """Of a user's code, or of the files that the step read."""
    signals: list[SignalRecord] = []


class FunnelRow(msgspec.Struct):
    """What was left after a step."""

    step: str
    documents: int
    bytes: int


class SourceRecord(msgspec.Struct, kw_only=True):
    name: str
    category: str | None = None
    license: str | None = None
    settings: dict[str, Any] = {}
    """Where they differ from the run's."""
    documents: int
    tokens: int
    dropped: dict[str, int] = {}
    funnel: list[FunnelRow] = []
    dataset: str | msgspec.UnsetType = msgspec.UNSET
    """This and the rest are a mixture's, whose sources count its training split alone."""
    available: int | msgspec.UnsetType = msgspec.UNSET
    share: float | msgspec.UnsetType = msgspec.UNSET
    wanted: int | msgspec.UnsetType = msgspec.UNSET
    epochs: float | msgspec.UnsetType = msgspec.UNSET


class DatasetRecord(msgspec.Struct, omit_defaults=True):
    """How a dataset that went into another was made, mostly under its own manifest's keys."""

    name: str
    command: str = "pack"
    """The one that `recipe` is for."""
    recipe: dict[str, Any] = {}
    funnel: list[FunnelRow] = []
    reports: dict[str, dict[str, Any]] = {}
    sources: list[SourceRecord] = []
    dropped: dict[str, int] = {}
    reworked: "list[ReworkRecord]" = []
    read_from: "list[DatasetRecord]" = []
    reads_files: bool = False
    """Whether it has other inputs besides those datasets."""
    languages: list[str] = []

    @property
    def parents(self) -> "list[DatasetRecord]":
        return [*self.read_from, *(each for made in self.reworked for each in made.datasets)]

    @property
    def licenses(self) -> list[str]:
        """Those of its sources. One that names none has those of the datasets that were read."""
        inherited = [name for parent in self.read_from for name in parent.licenses]
        inherited += [UNKNOWN_LICENSE] * (self.reads_files or not inherited)
        own = [source.license for source in self.sources if source.documents] or [None]
        return list(
            dict.fromkeys(n for each in own for n in (each.split("; ") if each else inherited))
        )


class ReworkRecord(msgspec.Struct, omit_defaults=True):
    """A run of `mix` or `remove`."""

    command: str
    recipe: dict[str, Any]
    fingerprint: str
    datasets: list[DatasetRecord] = []


class ConversionRecord(msgspec.Struct):
    path: str
    format: str
    fingerprint: str
    """A hash of the source's files and of how they were read and written."""
    changes: list[str] = []
    """What the new format's conventions changed, a sentence each."""


class Manifest(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    tokenmill: str = __version__
    description: str | None = None
    kind: str
    format: str
    dtype: str
    masked: bool = False
    text_field: str | None = None
    """Set if the shards hold records of text, whose bytes then count as its tokens."""
    tokenizer: TokenizerRecord
    engine: EngineRecord | None = None
    settings: dict[str, Any] = {}
    recipe: dict[str, Any] = {}
    """What was asked for; `settings` also has what was detected."""
    steps: list[StepRecord] = []
    template: dict[str, Any] | None = None
    records: int = 0
    funnel: list[FunnelRow] = []
    reports: dict[str, dict[str, Any]] = {}
    """By the name of a step over the corpus."""
    sources: list[SourceRecord] = []
    splits: dict[str, SplitRecord]
    dropped: dict[str, int] = {}
    dropped_files: list[str] = []
    counts: dict[str, int] = {}
    warnings: list[str] = []
    notes: list[str] = []
    """What the run passed over or decided for its user, a sentence each."""
    inputs: list[InputRecord] = []
    revisions: dict[str, str] = {}
    passed_over: list[str] = []
    inferred: list[str] = []
    """What another tool's files did not record and was worked out, a sentence each."""
    converted_from: ConversionRecord | None = None
    read_from: list[DatasetRecord] = []
    """The datasets among the inputs of `pack` or `clean`."""
    reworked: list[ReworkRecord] = []
    """The oldest first."""
    part_of: str | msgspec.UnsetType = msgspec.UNSET
    """The dataset's folder, when only some of it was opened. It is never written."""
    joins: list[str] | msgspec.UnsetType = msgspec.UNSET
    """The datasets' names, when several were opened as one. It is never written."""
    files: dict[str, FileRecord] = {}

    @property
    def documents(self) -> int:
        return sum(split.documents for split in self.splits.values())

    @property
    def tokens(self) -> int:
        return sum(split.tokens for split in self.splits.values())

    @property
    def is_plain_text(self) -> bool:
        return self.kind == "text" and not self.masked

    @property
    def is_packed(self) -> bool:
        """Whether its documents are packed into rows."""
        return any(split.rows is not None for split in self.splits.values())

    @property
    def is_mixture(self) -> bool:
        return bool(self.reworked and self.reworked[0].datasets)

    @property
    def fingerprints(self) -> list[str]:
        """Of each command that made it from other datasets."""
        converted = [self.converted_from.fingerprint] if self.converted_from else []
        return converted + [each.fingerprint for each in self.reworked]

    def to_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=2) + b"\n"


class _Version(msgspec.Struct):
    format_version: int
    tokenmill: str


def parse_manifest(data: bytes, name: str) -> Manifest:
    try:
        version = msgspec.json.decode(data, type=_Version)
        if version.format_version > FORMAT_VERSION:
            raise DataError(
                f"{name} has format version {version.format_version}, from tokenmill "
                f"{version.tokenmill}; this tokenmill reads up to version {FORMAT_VERSION}.",
                "Upgrade tokenmill.",
            )
        manifest = msgspec.json.decode(data, type=Manifest)
        _validate(manifest)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise DataError(
            f"{name} is damaged, or is not tokenmill's ({error}).",
            "Restore it, or pack into an empty folder.",
        ) from error
    return manifest


def _validate(manifest: Manifest) -> None:
    """A rebuild deletes the files that a manifest lists, so none may lie outside its folder."""
    for name in manifest.files:
        if {"", ".", ".."} & set(name.split("/")) or set(name) & set("\\:\0"):
            raise ValueError(f"it lists the path {name!r}")
    if manifest.dtype not in DTYPES:
        raise ValueError(f"{manifest.dtype!r} is not a type of token")
    used = [*manifest.dropped_files, *(f"tokenizer/{file}" for file in manifest.tokenizer.sha256)]
    for name, split in manifest.splits.items():
        sizes = [(shard.documents, shard.tokens) for shard in split.shards]
        totals = sum(size[0] for size in sizes), sum(size[1] for size in sizes)
        in_range = all(0 <= count < 1 << 62 for size in [*sizes, totals] for count in size)
        if totals != (split.documents, split.tokens) or not in_range:
            raise ValueError(f"the counts of {name} do not add up")
        if not all(shard.files for shard in split.shards):
            raise ValueError(f"a shard of {name} has no file")
        used += [file for shard in split.shards for file in (*shard.files, shard.index)]
    if unlisted := [name for name in used if name not in manifest.files]:
        raise ValueError(f"{unlisted[0]!r} has no checksum")
