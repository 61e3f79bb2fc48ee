"""Which tokenizers the compiled engine can serve, and how each falls into words.

Only pipelines that are known whole are served; any other goes to a library.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from tokenmill.tokenizer.base import Tokenizer
from tokenmill.tokenizer.huggingface import HuggingFaceTokenizer
from tokenmill.tokenizer.rank_files import GPT_2_PATTERN, LLAMA_3_PATTERN, O200K_PATTERN
from tokenmill.tokenizer.sentencepiece_model import SentencePieceTokenizer
from tokenmill.tokenizer.tiktoken_ranks import TiktokenTokenizer
from tokenmill.tokenizer.tokenizer_json import TEKKEN_PATTERN, steps_of

MOST_IDS = (1 << 20) - 1


class SplitPattern(NamedTuple):
    style: Literal["GPT-2", "Llama 3", "o200k", "Tekken"]
    """Tekken's is o200k's without the English endings, such as 's."""
    digits: int
    """A number is cut after so many. With GPT-2, 0 leaves it whole, and 1 stands for digits that
    were set apart beforehand."""
    keeps_last_spaces: bool = False
    """Without this, Llama 3's cuts whitespace after its last line break even at a text's end."""

    @property
    def heeds_case(self) -> bool:
        return self.style in ("o200k", "Tekken")


_PATTERNS = {
    GPT_2_PATTERN: SplitPattern("GPT-2", 0),
    LLAMA_3_PATTERN: SplitPattern("Llama 3", 3),
    LLAMA_3_PATTERN.replace("{1,3}", ""): SplitPattern("Llama 3", 1),  # Qwen's.
    O200K_PATTERN: SplitPattern("o200k", 3),
    TEKKEN_PATTERN: SplitPattern("Tekken", 1),
}
# tiktoken's own spellings, which would mean something else to `tokenizers`.
_TIKTOKEN_PATTERNS = _PATTERNS | {
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": (
        SplitPattern("GPT-2", 0)
    ),
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s": SplitPattern("Llama 3", 3, True),
}
_PREPEND = {"type": "Prepend", "prepend": "▁"}
_REPLACE = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}


@dataclass(frozen=True)
class WordRules:
    model: Literal["bytes", "characters", "WordPiece"]
    """BPE that starts from bytes, as GPT-2's, or from characters, as SentencePiece's; or BERT's."""
    pattern: SplitPattern | None = None
    composes: bool = False
    """Whether text is put in NFC first."""
    leading_space: Literal["never", "always", "if missing"] = "never"
    cuts_at_spaces: bool = False
    added_within_words: bool = False
    """Whether the reference can be asked for one word with an added token, not the whole text."""


def word_rules(tokenizer: Tokenizer) -> WordRules | None:
    rules = None
    if isinstance(tokenizer, TiktokenTokenizer):
        pattern = _TIKTOKEN_PATTERNS.get(tokenizer.pattern)
        rules = WordRules("bytes", pattern) if pattern else None
    elif isinstance(tokenizer, SentencePieceTokenizer):
        rules = _of_model(tokenizer)
    elif isinstance(tokenizer, HuggingFaceTokenizer):
        with suppress(KeyError, AttributeError):  # The reference will say what is malformed.
            rules = _of_json(tokenizer)
    if rules is None or tokenizer.vocab_size > MOST_IDS:
        return None
    ordinary = [token for token in tokenizer.added.values() if not token.special]
    takes_no_context = not any(t.lstrip or t.rstrip or t.single_word for t in ordinary)
    if rules == WordRules("characters") and takes_no_context:
        return replace(rules, added_within_words=True)
    # Texts with an added token go to the reference, so such tokens must be rare and easy to see.
    are_marks = all(t.content[:1] in "<[" and {" ", "▁"}.isdisjoint(t.content) for t in ordinary)
    return rules if are_marks and not (ordinary and rules.model == "WordPiece") else None


def _of_model(tokenizer: SentencePieceTokenizer) -> WordRules | None:
    trainer, normalizer = tokenizer.proto.trainer_spec, tokenizer.proto.normalizer_spec
    if tokenizer.family != "BPE" or not trainer.byte_fallback or trainer.treat_whitespace_as_suffix:
        return None
    changes_text = normalizer.precompiled_charsmap or normalizer.remove_extra_whitespaces
    if changes_text or not normalizer.escape_whitespaces:
        return None
    return WordRules(
        "characters", leading_space="always" if normalizer.add_dummy_prefix else "never"
    )


def _of_json(tokenizer: HuggingFaceTokenizer) -> WordRules | None:
    spec, model = tokenizer.spec, tokenizer.spec.model
    normalizers, steps = steps_of(spec.normalizer), steps_of(tokenizer.pre_tokenizer)
    types = [step["type"] for step in steps]
    if spec.algorithm == "WordPiece":
        is_bert = all(step["type"] == "BertNormalizer" for step in normalizers)
        return WordRules("WordPiece") if is_bert and types == ["BertPreTokenizer"] else None
    if spec.algorithm != "BPE" or model.continuing_subword_prefix or model.end_of_word_suffix:
        return None
    if types[-1:] == ["ByteLevel"]:
        first, pattern = steps[0], None
        if steps[-1].get("use_regex", True):
            if len(steps) == 1 or (types == ["Digits", "ByteLevel"] and first["individual_digits"]):
                pattern = SplitPattern("GPT-2", len(steps) - 1)
        elif types == ["Split", "ByteLevel"]:
            # Every character is in a match, so these two say the same.
            isolates = (first["behavior"], first["invert"]) in [
                ("Isolated", False),
                ("Removed", True),
            ]
            pattern = _PATTERNS.get(first["pattern"].get("Regex")) if isolates else None
        if (
            not pattern
            or steps[-1]["add_prefix_space"]
            or normalizers not in ([], [{"type": "NFC"}])
        ):
            return None
        return WordRules("bytes", pattern, composes=bool(normalizers))
    if not model.byte_fallback or model.ignore_merges:
        return None
    # Gemma splits at spaces, when none is left.
    if not steps or (types == ["Split"] and steps[0]["pattern"] == {"String": " "}):
        if normalizers in ([_PREPEND, _REPLACE], [_REPLACE]) and not any(
            s["invert"] for s in steps
        ):
            return WordRules("characters", leading_space="always" if normalizers[1:] else "never")
    elif types == ["Metaspace"] and steps[0]["replacement"] == "▁" and not normalizers:
        adds = steps[0].get("prepend_scheme") != "never" and steps[0].get("add_prefix_space", True)
        return WordRules(
            "characters",
            leading_space="if missing" if adds else "never",
            cuts_at_spaces=steps[0].get("split", True),
        )
    return None
