"""The options of `pack`, defined once for the command line, Python and TOML recipes."""

import difflib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, TypeAlias

import msgspec

from tokenmill.errors import UsageError

Kind: TypeAlias = Literal["text", "chat", "preference"]
FormatName: TypeAlias = Literal["megatron", "flat", "olmo", "datatrove", "llmc", "parquet"]
SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Option:
    """How a setting is shown and checked."""

    group: str
    help: str
    metavar: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    changes_output: bool = True
    is_path: bool = False
    on_command_line: bool = True


def _option(default: Any, group: str, help: str, **details: Any) -> Any:
    metadata = {"option": Option(group, help, **details)}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything about a run but its inputs, output and tokenizer. None means "find out"."""

    # fmt: off
    kind: Kind | None = _option(
        None, "Input", "What the records hold. Detected by default.")
    input_type: Literal["text", "jsonl", "csv", "tsv"] | None = _option(
        None, "Input", "Read files as this, whatever their names and content suggest.")
    text_field: str | None = _option(
        None, "Input", "The field with the text; dots reach into nested fields. Detected by "
        "default.", metavar="FIELD")
    id_field: str | None = _option(
        None, "Input", "The field with a record's id. Detected by default.", metavar="FIELD")
    category_field: str | None = _option(
        None, "Input", "The field with a record's category. Detected by default; without one, "
        "the file's folder.", metavar="FIELD")
    documents: Literal["line", "paragraph", "file"] = _option(
        "line", "Input", "What makes one document in a plain text file.")
    encoding: str | None = _option(
        None, "Input", "The encoding of files that are not UTF-8 and have no byte order mark, "
        "such as cp1256.", metavar="NAME")
    on_error: Literal["stop", "skip"] = _option(
        "stop", "Input", "Stop at a bad record, or drop it and list it.", changes_output=False)
    max_record_bytes: int = _option(
        256 << 20, "Input", "Refuse a larger record.", metavar="SIZE", minimum=1,
        changes_output=False)
    max_document_bytes: int = _option(
        16 << 20, "Input", "A larger document, after cutting, is a bad record.", metavar="SIZE",
        minimum=1)

    hf_config: str | None = _option(
        None, "Hub", "The configuration of an hf: input.", metavar="NAME")
    hf_split: str = _option(
        "train", "Hub", "The split of an hf: input.", metavar="NAME")

    split_lines: bool = _option(
        False, "Cutting", "Make each line of a record a document.")
    chunk_chars: int | None = _option(
        None, "Cutting", "Cut longer texts at paragraphs, sentences, words, then characters.",
        minimum=1)

    normalize: str | None = _option(
        None, "Cleaning", "nfc, nfkc, kashmiri, urdu, persian or arabic.", metavar="PROFILE")
    folds: dict[str, str | bool] = _option(
        {}, "Cleaning", "Replacements to add to the profile; false switches one of its own off.",
        on_command_line=False)
    zwnj: Literal["keep", "remove", "space"] = _option(
        "keep", "Cleaning", "What to do with zero-width non-joiners.")
    digits: Literal["keep", "ascii", "native"] = _option(
        "keep", "Cleaning", "Rewrite digits in ASCII, or in the profile's own script.")
    strip_diacritics: bool = _option(
        False, "Cleaning", "Remove vowel marks and accents.")

    min_chars: int | None = _option(
        None, "Filters", "Drop shorter documents.", minimum=0)
    max_chars: int | None = _option(
        None, "Filters", "Drop longer documents.", minimum=1)
    script: tuple[str, ...] = _option(
        (), "Filters", "Keep documents written mostly in this Unicode script. Repeatable.",
        metavar="NAME")
    min_script_ratio: float | None = _option(
        None, "Filters", "The least share of letters in those scripts (0.5 by default).",
        minimum=0, maximum=1)
    script_ratio_field: str | None = _option(
        None, "Filters", "Read that share from this field instead of computing it.",
        metavar="FIELD")
    keep: tuple[str, ...] = _option(
        (), "Filters", 'Keep only records that pass a test such as "score>=3". Repeatable.',
        metavar="TEST")
    dedup: bool = _option(
        False, "Filters", "Keep only the first of equal documents.")

    val: float = _option(
        0.0, "Splits", "The share of documents for validation.", minimum=0, maximum=1)
    test: float = _option(
        0.0, "Splits", "The share of documents for testing.", minimum=0, maximum=1)
    split_seed: int = _option(
        0, "Splits", "Another seed gives other splits.")
    split_by: str | None = _option(
        None, "Splits", 'Keep documents with the same value of this field in one split; "record" '
        "keeps a record's pieces together.", metavar="FIELD")
    # These two count through the content of the files that they name.
    val_input: tuple[str, ...] = _option(
        (), "Splits", "A ready-made validation set. Repeatable.", metavar="INPUT", is_path=True,
        changes_output=False)
    test_input: tuple[str, ...] = _option(
        (), "Splits", "A ready-made test set. Repeatable.", metavar="INPUT", is_path=True,
        changes_output=False)

    bos: bool | None = _option(
        None, "Tokens", "Begin each document with BOS. By default, if the tokenizer adds one.")
    eos: bool | None = _option(
        None, "Tokens", "End each document with EOS. On by default.")
    bos_token: str | None = _option(
        None, "Tokens", "Use this token as BOS.", metavar="TOKEN")
    eos_token: str | None = _option(
        None, "Tokens", "Use this token as EOS.", metavar="TOKEN")
    allow_special: bool = _option(
        False, "Tokens", "Turn text that spells a special token into that token.")

    # The template counts through its text, wherever it came from.
    template: str | None = _option(
        None, "Chat", 'A Jinja file, another model\'s id, or "plain". By default the '
        "tokenizer's own.", metavar="TEMPLATE", is_path=True, changes_output=False)
    template_arg: dict[str, Any] = _option(
        {}, "Chat", "A variable for the template, such as enable_thinking=false. Repeatable.",
        metavar="KEY=VALUE")
    train_on: Literal["assistant", "last", "each", "all"] = _option(
        "assistant", "Chat", "Train every assistant turn, the last, each in a document of its "
        "own, or all tokens.")
    max_length: int | None = _option(
        None, "Chat", "The most tokens in a conversation, or in one side of a pair.", minimum=2)
    overflow: Literal["drop", "truncate", "error"] = _option(
        "drop", "Chat", "What to do with a longer one.")
    pack_sequences: bool = _option(
        False, "Chat", "Fill rows of --max-length with whole conversations.")

    format: FormatName | None = _option(
        None, "Output", "The layout. By default megatron for text, parquet for chats and pairs.")
    shard_tokens: int | None = _option(
        None, "Output", "The most tokens in a shard; a document is never cut. By default 64M "
        "(8M for parquet), and up to 1,024M for a large split.",
        metavar="SIZE", minimum=1)
    shuffle: bool = _option(
        False, "Output", "Shuffle documents across all shards of a split.")
    seed: int = _option(
        0, "Output", "The shuffle's seed.")
    description: str | None = _option(
        None, "Output", "A line about the dataset, kept in its manifest.", changes_output=False)
    rebuild: bool = _option(
        False, "Output", "Replace the dataset in the output folder.", changes_output=False)

    workers: int | None = _option(
        None, "Running", "Processes to use. By default one for every core.", minimum=1,
        changes_output=False)
    ray: str | None = _option(
        None, "Running", "Run on the Ray cluster at this address.", metavar="ADDRESS",
        changes_output=False)
    engine: Literal["auto", "reference"] = _option(
        "auto", "Running", "A fast engine checked by the reference, or the reference throughout.")
    # fmt: on

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Check names, types and ranges of values from any of the three faces."""
        types = {setting.name: setting.type for setting in fields(cls)}
        for name in values.keys() - types.keys():
            close = difflib.get_close_matches(name, types, n=1)
            hint = f"Did you mean {close[0]}?" if close else "See tokenmill pack --help."
            raise UsageError(f'There is no option "{name}".', hint)
        given = {name: value for name, value in values.items() if value is not None}
        return cls(**{name: _convert(name, value, types[name]) for name, value in given.items()})

    def __post_init__(self) -> None:
        for broken, problem, remedy in self._rules():
            if broken:
                raise UsageError(problem, remedy)

    def _rules(self) -> list[tuple[object, str, str]]:
        # fmt: off
        return [
            (self.val + self.test >= 1,
             "--val and --test leave nothing to train on.", "They are fractions: 0.01 is 1%."),
            ((self.val or self.test or self.split_by) and (self.val_input or self.test_input),
             "--val, --test and --split-by do not go with ready-made splits.", "Use one way."),
            (self.max_chars is not None and (self.min_chars or 0) > self.max_chars,
             "--min-chars is above --max-chars.", "No document could pass both."),
            (self.bos is False and self.bos_token is not None,
             "--bos-token does not go with --no-bos.", "Leave one out."),
            (self.eos is False and self.eos_token is not None,
             "--eos-token does not go with --no-eos.", "Leave one out."),
            (self.pack_sequences and self.max_length is None,
             "--pack-sequences needs a row length.", "Add --max-length."),
            (self.ray is not None and self.workers is not None,
             "--workers does not go with --ray.", "Ray uses every core of its cluster."),
        ]
        # fmt: on

    def affecting_output(self) -> dict[str, Any]:
        """Return, as JSON values, the settings that the stored tokens depend on."""
        values = {name: getattr(self, name) for name, o in OPTIONS.items() if o.changes_output}
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(values))
        return plain

    def changed_in(self, *groups: str) -> list[str]:
        """Return the flags in some groups that are not at their defaults."""
        names = (name for name, option in OPTIONS.items() if option.group in groups)
        return [flag(name) for name in names if getattr(self, name) != getattr(DEFAULTS, name)]


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Settings)}
DEFAULTS = Settings()


def _convert(name: str, value: Any, wanted: Any) -> Any:
    option = OPTIONS[name]
    if wanted == tuple[str, ...]:
        value = [_plain(item) for item in (value if isinstance(value, list | tuple) else [value])]
    try:
        value = msgspec.convert(_plain(value), wanted)
    except msgspec.ValidationError as error:
        raise UsageError(f"{flag(name)} cannot be {value!r} ({error}).", option.help) from None
    low, high = option.minimum, option.maximum
    if low is not None and not low <= value <= (high or value):
        limits = f"between {low} and {high}" if high else f"at least {low}"
        raise UsageError(f"{flag(name)} must be {limits}, not {value}.", option.help)
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if type(value).__module__ == "numpy" else value
