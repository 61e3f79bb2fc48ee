"""tiktoken encodings, kept as two files so that a dataset can carry its copy."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from tokenmill.core.errors import DataError, TokenmillError
from tokenmill.storage.caching import cached
from tokenmill.tokenizer.base import Scores, Tokenizer
from tokenmill.tokenizer.config import AddedToken
from tokenmill.tokenizer.results import Encoded
from tokenmill.tokenizer.tokenizer_json import json_of_ranks

RANKS_FILE = "ranks.tiktoken"
RULES_FILE = "tiktoken.json"


def encoding_names() -> list[str]:
    import tiktoken

    return tiktoken.list_encoding_names()


def fetch_encoding(name: str) -> dict[str, bytes]:
    """Have tiktoken download and hash-check an encoding, and return it as files."""
    import tiktoken

    try:
        encoding = tiktoken.get_encoding(name)
    except (OSError, ValueError) as error:
        raise TokenmillError(
            f"tiktoken could not download {name} ({type(error).__name__}).",
            "Check the network, or point TIKTOKEN_CACHE_DIR at a copy of tiktoken's cache.",
        ) from error
    # tiktoken's own documentation reads these attributes to extend an encoding.
    ranks = encoding._mergeable_ranks.items()
    rules = {"pattern": encoding._pat_str, "special_tokens": encoding._special_tokens}
    return {
        RANKS_FILE: b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks),
        RULES_FILE: json.dumps(rules, indent=1).encode(),
    }


class _Rules(msgspec.Struct):
    pattern: str
    special_tokens: dict[str, int] = {}
    added_tokens: dict[str, int] = {}
    """Those that are not special."""
    adds_bos: bool = False
    pattern_is_assumed: bool = False


class TiktokenTokenizer(Tokenizer):
    library = "tiktoken"
    vocabulary_files = (RANKS_FILE, RULES_FILE)
    family = "byte-level BPE"

    @property
    def pattern(self) -> str:
        return self._rules.pattern

    @property
    def adds_bos(self) -> bool:
        return self.config.settings.get("add_bos_token", self._rules.adds_bos) is True

    @staticmethod
    def only_matches(characters: str, text: str) -> str:
        """Keep what the library's regular expressions take for a class such as `\\p{L}`."""
        import tiktoken

        ranks = {bytes([byte]): byte for byte in range(256)}
        matcher = tiktoken.Encoding(
            "", pat_str=f"[{characters}]", mergeable_ranks=ranks, special_tokens={}
        )
        return bytes(matcher.encode_ordinary(text)).decode()

    def as_json(self) -> bytes:
        # To the regex library of tokenizers, `{1,3}+` repeats and `$` ends any line.
        pattern = re.sub(r"(\d\})\+", r"\1", self.pattern).replace("+$", r"+\z")
        return cached(
            ("json", self.cache_key),
            lambda: json_of_ranks(self.ranks, pattern, self.added.values()),
        )

    @cached_property
    def scores(self) -> Scores:
        values = np.full(self.vocab_size, np.nan)
        merged = [rank for token, rank in self.ranks.items() if len(token) > 1]
        values[merged] = merged
        return Scores("merge rank", values)

    @cached_property
    def _own_size(self) -> int:
        return int(cached(("size", self.cache_key), lambda: b"%d" % (max(self.ranks.values()) + 1)))

    @cached_property
    def _own_added(self) -> dict[str, AddedToken]:
        special = self._rules.special_tokens
        tokens = special | self._rules.added_tokens
        return {
            text: AddedToken(text, id_, special=text in special) for text, id_ in tokens.items()
        }

    def _own_spellings(self) -> Iterable[tuple[int, str]]:
        return ((n, token.decode(errors="backslashreplace")) for token, n in self.ranks.items())

    def _own_bytes(self) -> list[bytes]:
        tokens = [b""] * self._own_size
        for token, rank in self.ranks.items():
            tokens[rank] = token
        return tokens

    def _own_warnings(self) -> Iterator[str]:
        if self._rules.pattern_is_assumed:
            yield (
                f"{self.name} is a rank file that does not say how text is split, so Llama 3's "
                f"pattern is used, as in transformers. For another, put a {RULES_FILE} beside it: "
                '{"pattern": "...", "special_tokens": {"<eos>": ID}}.'
            )

    @cached_property
    def _rules(self) -> _Rules:
        try:
            return msgspec.json.decode(self.files[RULES_FILE], type=_Rules)
        except (KeyError, ValueError, msgspec.DecodeError) as error:
            raise self._damaged(RULES_FILE) from error

    @cached_property
    def ranks(self) -> dict[bytes, int]:
        fields = self.files[RANKS_FILE].split()
        try:
            tokens, ranks = map(base64.b64decode, fields[::2]), map(int, fields[1::2])
            found = dict(zip(tokens, ranks, strict=True))
        except ValueError as error:
            raise self._damaged(RANKS_FILE) from error
        # tiktoken panics on a byte with no rank, and on two tokens with one.
        if len(set(found.values())) < len(found) or any(b"%c" % n not in found for n in range(256)):
            raise self._damaged(RANKS_FILE)
        return found

    @cached_property
    def _encoding(self) -> Any:
        import tiktoken

        try:
            return tiktoken.Encoding(
                self.name, pat_str=self.pattern, mergeable_ranks=self.ranks, special_tokens={}
            )
        except ValueError as error:
            raise self._damaged(RULES_FILE) from error

    def _damaged(self, file: str) -> DataError:
        return DataError(f"{self.name}: {file} is missing or damaged.", "Get that file again.")

    def _encode_plain(self, texts: Sequence[str]) -> Encoded:
        encode = self._encoding.encode_to_numpy
        try:
            return Encoded.from_arrays([encode(text, disallowed_special=()) for text in texts])
        except ValueError as error:
            raise DataError(
                f"tiktoken cannot encode this text ({error}).",
                "Shorten its longest run of spaces or of one character.",
            ) from error
