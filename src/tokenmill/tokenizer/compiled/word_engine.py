"""Texts to ids: cut into words, look each up, and merge only those that are new."""

import unicodedata

import numpy as np

from tokenmill.core.arrays import Ids, code_points, offsets_of
from tokenmill.core.texts import JoinedUtf8, Spellings, Utf8
from tokenmill.tokenizer.base import Tokenizer
from tokenmill.tokenizer.compiled import word_cutting
from tokenmill.tokenizer.compiled.cased_words import cut_by_case
from tokenmill.tokenizer.compiled.pair_merging import merged
from tokenmill.tokenizer.compiled.word_cache import WordCache
from tokenmill.tokenizer.compiled.word_rules import WordRules
from tokenmill.tokenizer.compiled.word_tables import word_tables
from tokenmill.tokenizer.results import Encoded

_SPACE_MARK = Spellings("▁")


class WordEngine:
    """Encodes plain text: what spells a special token stays text. It is not for several threads."""

    def __init__(self, tokenizer: Tokenizer, rules: WordRules) -> None:
        self._tokenizer, self._rules = tokenizer, rules
        self._tables = tables = word_tables(tokenizer, rules)
        added = [text for text, token in tokenizer.added.items() if not token.special]
        marked = [text for text in added if "▁" in text or " " in text]
        # The reference encodes a word that has one of the first, and a text with one of the second.
        self._in_words, self._in_texts = Spellings(()), Spellings(added)
        if rules.added_within_words:
            self._in_words = Spellings([*added, *(text.replace("▁", " ") for text in marked)])
            # Words have a space for that mark, and an added token may tell the two apart.
            self._in_texts = Spellings("▁" if marked else ())
        no_rows = np.zeros(0, np.uint32)
        fixed = Encoded(
            tables.get("fixed_bytes", no_rows), tables.get("fixed_offsets", offsets_of([]))
        )
        dtype = np.uint16 if tokenizer.vocab_size <= 1 << 16 else np.uint32
        fixed_ids: Ids = tables.get("fixed_ids", no_rows).astype(dtype)
        self._cache = WordCache(self._encode_words, fixed, fixed_ids)
        # Workers that are forked later share the loaded kernels, but each needs its own cache.
        self(Utf8.of(["A first text.", "long" * 200]))
        self._cache.forget()

    def __call__(self, texts: Utf8) -> Encoded:
        if not texts:
            return Encoded.from_arrays([])
        rules, tables = self._rules, self._tables
        data = self._laid_out(texts)
        if len(data) >> 29:
            raise ValueError("The places of ids are counted in 32 bits.")
        if rules.pattern:
            cut = cut_by_case if rules.pattern.heeds_case else word_cutting.cut_by_pattern
            bounds = cut(data, tables["kinds"], rules.pattern)
        else:
            bounds = word_cutting.cut_between(data, tables["may_cut"])
        return self._by_reference(self._in_texts, texts, self._cache.encode(data, bounds))

    def _laid_out(self, texts: Utf8) -> word_cutting.Bytes:
        rules = self._rules
        if rules.composes:
            from tokenizers.normalizers import NFC

            # The library's Unicode is older than Python's, so it changes only what Python would.
            is_composed, compose = unicodedata.is_normalized, NFC().normalize_str
            texts = texts.edited(
                [t if is_composed("NFC", t) else compose(t) for t in texts.strings]
            )
        if rules.model == "characters" and _SPACE_MARK.rows_in(texts):
            texts = Utf8([row.replace("▁".encode(), b" ") for row in texts])
        gets_space = (texts.sizes > 0) & (rules.leading_space != "never")
        if rules.leading_space == "if missing":
            gets_space[gets_space] = texts.data[texts.offsets[:-1][gets_space]] != ord(" ")
        return word_cutting.laid_out(texts, gets_space)

    def _encode_words(self, words: Encoded) -> Encoded:
        if self._rules.model == "WordPiece":
            return self._tokenizer.encode_batch(JoinedUtf8(words.ids, words.offsets).strings)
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
        return self._by_reference(self._in_words, JoinedUtf8(words.ids, words.offsets), encoded)

    def _by_reference(self, spellings: Spellings, texts: Utf8, encoded: Encoded) -> Encoded:
        if rows := spellings.rows_in(texts):
            return encoded.replace(rows, self._tokenizer.encode_batch([*map(texts.text, rows)]))
        return encoded
