"""Texts to ids: cut into words, look each up, and merge only those that are new."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tokenmill.core.arrays import Ids, code_points, offsets_of
from tokenmill.tokenizer.base import Tokenizer
from tokenmill.tokenizer.compiled import word_cutting
from tokenmill.tokenizer.compiled.pair_merging import merged
from tokenmill.tokenizer.compiled.word_cache import WordCache
from tokenmill.tokenizer.compiled.word_rules import WordRules
from tokenmill.tokenizer.compiled.word_tables import word_tables
from tokenmill.tokenizer.results import Encoded


class WordEngine:
    """Encodes plain text: what spells a special token stays text. It is not for several threads."""

    def __init__(self, tokenizer: Tokenizer, rules: WordRules) -> None:
        self._tokenizer, self._rules = tokenizer, rules
        self._tables = tables = word_tables(tokenizer, rules)
        added = [text for text, token in tokenizer.added.items() if not token.special]
        added += [text.replace("▁", " ") for text in added if "▁" in text]
        self._added = re.compile("|".join(map(re.escape, added))) if added else None
        no_rows = np.zeros(0, np.uint32)
        fixed = Encoded(
            tables.get("fixed_bytes", no_rows), tables.get("fixed_offsets", offsets_of([]))
        )
        dtype = np.uint16 if tokenizer.vocab_size <= 1 << 16 else np.uint32
        fixed_ids: Ids = tables.get("fixed_ids", no_rows).astype(dtype)
        self._cache = WordCache(self._encode_words, fixed, fixed_ids)
        # Workers that are forked later share the loaded kernels, but each needs its own cache.
        self(["A first text.", "long" * 200])
        self._cache.forget()

    def __call__(self, texts: Sequence[str], utf8: Sequence[bytes] | None = None) -> Encoded:
        if not texts:
            return Encoded.from_arrays([])
        rules, tables = self._rules, self._tables
        data = word_cutting.padded(self._normalized(texts, utf8 or list(map(str.encode, texts))))
        if len(data) >> 29:
            raise ValueError("The places of ids are counted in 32 bits.")
        if rules.pattern:
            bounds = word_cutting.cut_by_pattern(data, tables["kinds"], rules.pattern)
        else:
            bounds = word_cutting.cut_between(data, tables["may_cut"])
        encoded = self._cache.encode(data, bounds)
        return encoded if rules.added_within_words else self._with_added_tokens(texts, encoded)

    def _normalized(self, texts: Sequence[str], utf8: Sequence[bytes]) -> Sequence[bytes]:
        rules, pairs = self._rules, zip(texts, utf8, strict=True)
        if rules.composes:
            from tokenizers.normalizers import NFC

            # The library's Unicode is older than Python's, so it changes only what Python would.
            is_composed, compose = unicodedata.is_normalized, NFC().normalize_str
            return [data if is_composed("NFC", t) else compose(t).encode() for t, data in pairs]
        if rules.model == "characters":
            utf8 = [t.replace("▁", " ").encode() if "▁" in t else data for t, data in pairs]
        if rules.leading_space == "never":
            return utf8
        bare = (b"", b" ") if rules.leading_space == "if missing" else (b"",)
        return [data if data[:1] in bare else b" " + data for data in utf8]

    def _encode_words(self, words: Encoded) -> Encoded:
        if self._rules.model == "WordPiece":
            return self._tokenizer.encode_batch(_texts_of(words))
        symbols, offsets = self._tables["byte_ids"].take(words.ids), words.offsets
        if self._rules.model == "characters":
            # A character with no id of its own is spelled in bytes.
            is_first = words.ids & 0xC0 != 0x80
            known = self._tables["character_ids"][code_points(words.ids.tobytes().decode())]
            known = known[np.cumsum(is_first) - 1]
            is_kept = is_first | (known < 0)
            symbols = np.where(known < 0, symbols, known)[is_kept]
            offsets = offsets_of(is_kept)[offsets]
        # A few vocabularies lack some bytes, and their library passes over those.
        if (is_missing := symbols < 0).any():
            symbols, offsets = symbols[~is_missing], offsets_of(~is_missing)[offsets]
        encoded = merged(Encoded(symbols, offsets), self._tables["pairs"])
        if self._added and self._rules.added_within_words:
            return self._with_added_tokens(_texts_of(words), encoded)
        return encoded

    def _with_added_tokens(self, texts: Sequence[str], encoded: Encoded) -> Encoded:
        if self._added is None:
            return encoded
        rows = [row for row, found in enumerate(map(self._added.search, texts)) if found]
        if not rows:
            return encoded
        return encoded.replace(rows, self._tokenizer.encode_batch([texts[row] for row in rows]))


def _texts_of(words: Encoded) -> list[str]:
    data = words.ids.tobytes()
    return [data[start:stop].decode() for start, stop in pairwise(words.offsets.tolist())]
