"""The options that `train-tokenizer` has beyond those that read and clean a corpus."""

from dataclasses import dataclass
from typing import Any, Literal

from tokenmill.core.errors import UsageError
from tokenmill.recipe.option import OptionGroup, flag, option

DEFAULT_SIZE = 32_768
MAX_SIZE = 4_000_000

# fmt: off


@dataclass(frozen=True, kw_only=True)
class VocabularyOptions(OptionGroup):
    title = "Vocabulary"

    vocab_size: tuple[int, ...] = option(
        (), f"The number of ids, special tokens included ({DEFAULT_SIZE:,} by default). Repeat it "
        "to compare sizes: the first is the result.", metavar="N", is_common=True)
    model: Literal["bpe", "unigram"] = option(
        "bpe", "Byte-level BPE, or Unigram with byte fallback.", is_common=True)
    extend: Any = option(
        None, "Add tokens to this BPE tokenizer, in place of training a new one.",
        metavar="TOKENIZER", is_common=True)
    add: tuple[int, ...] = option(
        (), "With --extend, how many tokens to learn. Repeat it to compare sizes.", metavar="N",
        is_common=True)
    add_script: tuple[str, ...] = option(
        (), "With --extend, learn tokens for this Unicode script. By default, for the main "
        "scripts of the text. Repeatable.", metavar="NAME")
    special: tuple[str, ...] = option(
        (), "One more special token. Repeatable.", metavar="TOKEN")
    chat: bool = option(False, "Add ChatML's tokens and its chat template.")
    compare: tuple[Any, ...] = option(
        (), "Measure this tokenizer on the same held-out text. Repeatable.", metavar="TOKENIZER")
    sample_bytes: int | None = option(
        None, "The most text to learn from. By default as much as fits in about 2 GB of memory.",
        metavar="SIZE", minimum=1)
    seed: int = option(0, "Another seed gives another sample.", minimum=0)
    rebuild: bool = option(
        False, "Replace the tokenizer in the output folder.", changes_output=False)

    # fmt: on

    def __post_init__(self) -> None:
        changed = self.changed().keys()
        if self.extend is None and (given := sorted({"add", "add_script"} & changed)):
            raise UsageError(f"{flag(given[0])} needs --extend.", "Name the tokenizer to extend.")
        if self.extend is not None and (given := sorted({"vocab_size", "model"} & changed)):
            raise UsageError(
                f"{flag(given[0])} does not go with --extend, which continues a BPE.",
                "Leave it out, and say how many tokens to learn with --add.",
            )
        if self.extend is not None and not self.add:
            raise UsageError("--extend needs --add.", "Say how many tokens, such as --add 2000.")
        if wrong := [size for size in self.sizes if not 1 <= size <= MAX_SIZE]:
            problem = f"{self.size_flag} must be between 1 and {MAX_SIZE:,}, not {wrong[0]}."
            raise UsageError(problem, "Give a number of tokens.")

    @property
    def sizes(self) -> list[int]:
        return list(dict.fromkeys(self.add or self.vocab_size or [DEFAULT_SIZE]))

    @property
    def size_flag(self) -> str:
        return "--add" if self.add else "--vocab-size"
