"""Rank files as their makers publish them, turned into the two files of a tiktoken encoding.

A rank file holds neither its split pattern nor its special tokens. Those live in each maker's
code, which is never run here, so the well-known vocabularies are told by their size.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from tokenmill.core.errors import DataError
from tokenmill.tokenizer.config import TokenizerConfig, json_file
from tokenmill.tokenizer.tiktoken_ranks import RANKS_FILE, RULES_FILE
from tokenmill.tokenizer.tokenizer_json import TEKKEN_PATTERN

TEKKEN_FILE = "tekken.json"

_ENDINGS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA_3_PATTERN = (
    rf"{_ENDINGS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
)
GPT_2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _cased_pattern(letters_but: str, after_signs: str) -> str:
    upper = rf"[\p{{Lu}}\p{{Lt}}\p{{Lm}}\p{{Lo}}\p{{M}}{letters_but}]"
    lower = rf"[\p{{Ll}}\p{{Lm}}\p{{Lo}}\p{{M}}{letters_but}]"
    words = f"{_LEAD}{upper}*{lower}+{_ENDINGS}?|{_LEAD}{upper}+{lower}*{_ENDINGS}?"
    return rf"{words}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[{after_signs}]*|{_SPACES}"


def _marks(names: str, reserved: str = "", numbers: range = range(0)) -> list[str]:
    numbered = (f"{reserved}reserved_special_token_{number}" for number in numbers)
    return [f"<|{name}|>" for name in (*names.split(), *numbered)]


class _Maker(NamedTuple):
    pattern: str
    special: list[str]
    """The tokens that follow the last rank, in order; empty for an id that is not used."""
    adds_bos: bool = False


def _llama_3() -> list[str]:
    """As Llama 3.1 and later name them. The ids that Llama 3 uses are the same."""
    return [
        *_marks("begin_of_text end_of_text", "", range(2)),
        *_marks("finetune_right_pad_id step_id start_header_id end_header_id eom_id eot_id"),
        *_marks("python_tag image", "", range(2, 246)),
    ]


def _llama_4() -> list[str]:
    return [
        *_marks("begin_of_text end_of_text fim_prefix fim_middle fim_suffix"),
        *_marks("header_start header_end eom eot step", "text_post_train_", range(6)),
        *_marks("python_start python_end finetune_right_pad", "text_post_train_", range(8, 69)),
        *_marks("image_start image_end", "vision_", range(2)),
        *_marks("tile_x_separator tile_y_separator", "vision_", range(2, 6)),
        *_marks("image", "vision_", range(6, 7)),
        *_marks("patch", "vision_", range(7, 1048)),
        *_marks("", "reasoning_", range(8)),
        *_marks("reasoning_thinking_start reasoning_thinking_end", "", range(904)),
    ]


O200K_PATTERN = _cased_pattern("", r"\r\n/")
_KIMI = r"[\p{Han}]+|" + _cased_pattern(r"&&[^\p{Han}]", r"\r\n")
_END, _FILL = _marks("endoftext"), _marks("fim_prefix fim_middle fim_suffix")
_BY_SIZE = {
    50_256: _Maker(GPT_2_PATTERN, _END),
    100_256: _Maker(LLAMA_3_PATTERN, ["", *_END, *_FILL, *[""] * 15, "<|endofprompt|>"]),
    128_000: _Maker(LLAMA_3_PATTERN, _llama_3(), adds_bos=True),
    163_584: _Maker(
        _KIMI, ["[BOS]", "[EOS]", *(f"<|reserved_token_{n}|>" for n in range(163_586, 163_840))]
    ),
    199_998: _Maker(O200K_PATTERN, ["", *_END, *[""] * 18, "<|endofprompt|>"]),
    200_000: _Maker(O200K_PATTERN, _llama_4(), adds_bos=True),
}
# Files up to version 7 do not list their special tokens.
_EARLY_TEKKEN_TOKENS = """
    <unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]
    [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX]
    [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]
"""


def is_rank_file(data: bytes) -> bool:
    """Every such vocabulary has at least a line for each byte."""
    return re.match(rb"(?:[A-Za-z0-9+/=]+ \d+\s+){255}", data) is not None


def from_ranks(data: bytes, config: TokenizerConfig) -> dict[str, bytes]:
    size = len(data.split()) // 2
    maker = _BY_SIZE.get(size)
    if maker is None and config.settings.get("tokenizer_class") == "TikTokenTokenizer":
        maker = _Maker(_KIMI, [f"<|reserved_token_{n}|>" for n in range(size, size + 256)])
    pattern, special, adds_bos = maker or _Maker(LLAMA_3_PATTERN, [])
    declared = [token for token in config.numbered_tokens() if token.id >= size]
    last = max((token.id for token in declared), default=0)
    by_id = {id_: f"<|reserved_token_{id_}|>" for id_ in range(size, min(last, size + 65_536))}
    by_id |= dict(enumerate(special, size))
    by_id |= {token.id: "" for token in declared}
    texts = {token.content for token in declared}
    rules = {
        "pattern": pattern,
        "pattern_is_assumed": maker is None,
        "adds_bos": adds_bos,
        "special_tokens": {text: id_ for id_, text in by_id.items() if text and text not in texts}
        | {token.content: token.id for token in declared if token.special},
        "added_tokens": {token.content: token.id for token in declared if not token.special},
    }
    return {RANKS_FILE: data, RULES_FILE: json_file(rules)}


class _TekkenToken(msgspec.Struct, gc=False):
    rank: int
    token_bytes: str


class _TekkenConfig(msgspec.Struct):
    default_vocab_size: int
    default_num_special_tokens: int
    pattern: str = TEKKEN_PATTERN


class _Tekken(msgspec.Struct):
    config: _TekkenConfig
    vocab: list[_TekkenToken]
    special_tokens: list[Mapping[str, Any]] | None = None


def is_tekken(data: bytes) -> bool:
    return b'"token_bytes"' in data[:65_536] or b'"default_num_special_tokens"' in data[:65_536]


def from_tekken(name: str, data: bytes) -> dict[str, bytes]:
    """The special tokens come first, so every rank moves up by their number."""
    try:
        tekken = msgspec.json.decode(data, type=_Tekken)
        listed = {token["rank"]: token["token_str"] for token in tekken.special_tokens or ()}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError) as error:
        raise DataError(
            f"{name} is not a valid {TEKKEN_FILE} ({error}).", "Download it again."
        ) from error
    shift = tekken.config.default_num_special_tokens
    listed = listed or dict(enumerate(_EARLY_TEKKEN_TOKENS.split()))
    used = tekken.vocab[: tekken.config.default_vocab_size - shift]
    rules = {
        "pattern": tekken.config.pattern,
        "adds_bos": True,
        "special_tokens": {listed.get(id_, f"<SPECIAL_{id_}>"): id_ for id_ in range(shift)},
    }
    ranks = "".join(f"{token.token_bytes} {token.rank + shift}\n" for token in used)
    return {RANKS_FILE: ranks.encode(), RULES_FILE: json_file(rules)}
