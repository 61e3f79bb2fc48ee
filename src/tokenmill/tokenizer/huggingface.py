"""Tokenizers in a `tokenizer.json`, run exactly as written by the `tokenizers` library."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from tokenmill.core.errors import DataError
from tokenmill.core.texts import Utf8
from tokenmill.storage.caching import cached
from tokenmill.tokenizer.base import Scores, Tokenizer
from tokenmill.tokenizer.config import MODEL_CONFIG_FILE, AddedToken
from tokenmill.tokenizer.results import Aligned, Encoded
from tokenmill.tokenizer.tokenizer_json import (
    JSON_FILE,
    TEKKEN_PATTERN,
    TokenizerJson,
    disguised,
    spelled_bytes,
    split_by,
    with_parts,
)

_MISTRAL_TYPES = ("mistral", "mistral3", "ministral", "pixtral", "voxtral")


class HuggingFaceTokenizer(Tokenizer):
    library = "tokenizers"
    vocabulary_files = (JSON_FILE,)
    _outside_tokens: list[str] = []  # noqa: RUF012  (the library is told of them all)

    @cached_property
    def spec(self) -> TokenizerJson:
        spec = TokenizerJson.parse(self.name, self.files[JSON_FILE])
        if spec.model.dropout:
            raise DataError(
                f"{self.name} has BPE dropout, so its ids would differ from run to run.",
                'Set "dropout" to null in its tokenizer.json.',
            )
        return spec

    @cached_property
    def family(self) -> str:
        byte_level = self.spec.algorithm == "BPE" and self.spec.uses("ByteLevel")
        return "byte-level BPE" if byte_level else self.spec.algorithm

    @cached_property
    def unk_id(self) -> int | None:
        model = self.spec.model
        if model.unk_token is None:
            return model.unk_id
        # A byte-level vocabulary spells everything, yet some name their EOS as the unknown.
        return None if self.spec.uses("ByteLevel") else self.spec.vocabulary.get(model.unk_token)

    @property
    def adds_bos(self) -> bool:
        return self.spec.frame()[0] is not None or self.config.adds_bos

    @property
    def automatic_tokens(self) -> tuple[bool, bool]:
        before, after = self.spec.frame()
        return before is not None, after is not None

    @cached_property
    def scores(self) -> Scores:
        values = np.full(self.vocab_size, np.nan)
        vocab = self.spec.entries()
        if isinstance(vocab, list):
            values[: len(vocab)] = [score for _, score in vocab]
            values[list(self.added_tokens.values())] = np.nan
            return Scores("log-probability", values)
        merges = self.spec.merges()
        prefix = self.spec.model.continuing_subword_prefix or ""
        for rank, (left, right) in reversed(list(enumerate(merges))):
            values[vocab[left + right.removeprefix(prefix)]] = rank
        return Scores("merge rank" if merges else "none", values)

    @cached_property
    def pre_tokenizer(self) -> Any:
        is_mended = (
            self.config.settings.get("fix_mistral_regex") is True and self._has_wrong_pattern
        )
        return split_by(TEKKEN_PATTERN) if is_mended else self.spec.pre_tokenizer

    @staticmethod
    def only_matches(characters: str, text: str) -> str:
        """Keep what the library's regular expressions take for a class such as `\\p{L}`."""
        from tokenizers import Regex, pre_tokenizers

        split = pre_tokenizers.Split(Regex(f"[^{characters}]+"), "removed")
        return "".join(run for run, _ in split.pre_tokenize_str(text))

    @staticmethod
    def only_digits(text: str) -> str:
        """Keep what the library's `Digits` step sets apart, if the text starts with no digit."""
        from tokenizers.pre_tokenizers import Digits

        return "".join(run for run, _ in Digits().pre_tokenize_str(text)[1::2])

    def as_json(self) -> bytes:
        return self._json

    def json_without_controls(self) -> bytes:
        """Return the same tokenizer, changed so that no text can produce a control token."""
        controls = {t: a for t, a in self._aliases.items() if self.special_tokens[t] != self.unk_id}
        return self._renamed(controls)

    @cached_property
    def _json(self) -> bytes:
        """The file, with what the configs change in it."""
        changed: dict[str, Any] = {}
        if self.added != self._own_added:
            changed["added_tokens"] = sorted(self.added.values(), key=lambda token: token.id)
        if self.pre_tokenizer is not self.spec.pre_tokenizer:
            changed["pre_tokenizer"] = self.pre_tokenizer
        return with_parts(self.files[JSON_FILE], changed)

    @cached_property
    def _has_wrong_pattern(self) -> bool:
        """Some of Mistral's files were converted from tekken.json with Llama 3's split pattern."""
        patterns = self.spec.split_patterns()
        if (
            self._own_size <= 100_000
            or not self.spec.uses("ByteLevel")
            or TEKKEN_PATTERN in patterns
        ):
            return False
        model = self.config.json(MODEL_CONFIG_FILE)
        is_early = not re.match(r"[5-9]|\d\d", str(model.get("transformers_version")))
        is_tekken = self.added_tokens.get("[INST]") == 3 and self._own_size == 1 << 17
        return is_tekken or (is_early and model.get("model_type") in _MISTRAL_TYPES)

    def _own_warnings(self) -> Iterator[str]:
        if self._has_wrong_pattern and "fix_mistral_regex" not in self.config.settings:
            yield (
                f"{self.name} has an incorrect regex pattern for splitting text, so some ids "
                "differ from those that Mistral trained on. Use the model's tekken.json, or set "
                '"fix_mistral_regex": true in tokenizer_config.json.'
            )

    @cached_property
    def _own_size(self) -> int:
        def count() -> bytes:
            vocab = self.spec.entries()
            ids = vocab.values() if isinstance(vocab, dict) else [len(vocab) - 1]
            return b"%d" % (max(ids, default=0) + 1)

        is_slow = len(self.spec.model.vocab) > 1 << 20
        return int(cached(("size", self.cache_key), count) if is_slow else count())

    @cached_property
    def _own_added(self) -> dict[str, AddedToken]:
        return {token.content: token for token in self.spec.added_tokens}

    def _own_spellings(self) -> Iterable[tuple[int, str]]:
        return ((token, spelling) for spelling, token in self.spec.vocabulary.items())

    def _own_bytes(self) -> list[bytes]:
        return spelled_bytes(self.spec, self.pieces)

    @cached_property
    def _aliases(self) -> dict[str, str]:
        # Lower-case ASCII survives any normaliser, and no text holds its own tokenizer's hash.
        mark = self.hashes[JSON_FILE][:24]
        return {text: f"<{mark}x{token}>" for text, token in self.special_tokens.items()}

    @cached_property
    def _as_written(self) -> Any:
        return self._load(self._json, self.added_tokens)

    @cached_property
    def _switching(self) -> Lock:
        """One loaded vocabulary serves with and without special tokens, by a switch."""
        return Lock()

    @cached_property
    def _disguised(self) -> Any:
        renamed = {self._aliases.get(text, text): id_ for text, id_ in self.added_tokens.items()}
        return self._load(self._renamed(self._aliases), renamed)

    def _renamed(self, aliases: dict[str, str]) -> bytes:
        return cached(("renamed", self.cache_key, aliases), lambda: disguised(self._json, aliases))

    def _load(self, data: bytes, added_tokens: dict[str, int]) -> Any:
        import tokenizers

        remedy = "Load and save it again with the tokenizers library."
        try:
            reference = tokenizers.Tokenizer.from_buffer(data)
        except Exception as error:  # The library raises nothing more specific.
            raise DataError(f"{self.name} does not load ({error}).", remedy) from error
        for text, token in added_tokens.items():
            if (found := reference.token_to_id(text)) != token:
                raise DataError(
                    f'{self.name} gives "{text}" the id {token}, but loads with it at {found}.',
                    remedy,
                )
        reference.no_truncation()
        reference.no_padding()
        # It adds nothing when special tokens are off, but would trim spaces from the offsets.
        reference.post_processor = None
        return reference

    def _declared_id(self, role: str) -> int | None:
        padding = self.spec.padding and self.special_tokens.get(self.spec.padding.get("pad_token"))
        return dict(zip(("bos", "eos", "pad"), (*self.spec.frame(), padding), strict=True))[role]

    def _run(
        self, reference: Any, texts: Sequence[str], *, offsets: bool = False, plain: bool = False
    ) -> list[Any]:
        encode = reference.encode_batch if offsets else reference.encode_batch_fast
        try:
            with self._switching:
                reference.encode_special_tokens = plain
                return list(encode(list(texts), add_special_tokens=False))
        except Exception as error:
            raise DataError(
                f"{self.name} cannot encode this text ({error}).", "Use another tokenizer."
            ) from error

    def _ids(self, reference: Any, texts: Sequence[str], *, plain: bool = False) -> Encoded:
        return Encoded.from_lists([each.ids for each in self._run(reference, texts, plain=plain)])

    def _encode_special(self, texts: Sequence[str]) -> Encoded:
        return self._ids(self._as_written, texts)

    def _encode_plain(self, texts: Sequence[str]) -> Encoded:
        # A Unigram model nearly always needs the disguise, so that is all that it loads.
        if self.spec.algorithm == "Unigram":
            return self._ids(self._disguised, texts)
        encoded = self._ids(self._as_written, texts, plain=True)
        if again := self.rows_not_plain(Utf8.of(texts), encoded):
            return encoded.replace(again, self._ids(self._disguised, [texts[row] for row in again]))
        return encoded

    def _align_around(self, text: str, specials: Sequence[re.Match[str]]) -> Aligned:
        if len(specials) == len(self.special_pattern.findall(text)):
            aligned = self._aligned(self._as_written, text)
            expected = sum(self.is_control[self.special_tokens[match[0]]] for match in specials)
            if self.is_control[aligned.ids].sum() <= expected:
                return aligned
        return self._align_disguised(text, specials)

    def _align_disguised(self, text: str, specials: Sequence[re.Match[str]]) -> Aligned:
        """Encode the whole text at once, with only the chosen special tokens recognisable."""
        parts, alias_ends, growth = [], [], [0]
        start = 0
        for match in specials:
            alias = self._aliases[match[0]]
            parts += [text[start : match.start()], alias]
            growth.append(growth[-1] + len(alias) - len(match[0]))
            alias_ends.append(match.end() + growth[-1])
            start = match.end()
        aligned = self._aligned(self._disguised, "".join([*parts, text[start:]]))
        starts, ends = (
            places - np.array(growth)[np.searchsorted(alias_ends, places, side="right")]
            for places in (aligned.starts, aligned.ends)
        )
        return Aligned(aligned.ids, starts, ends)

    def _aligned(self, reference: Any, text: str) -> Aligned:
        [encoding] = self._run(reference, [text], offsets=True)
        return Aligned.from_pairs(encoding.ids, encoding.offsets)

    def _decode(self, ids: list[int]) -> str:
        return str(self._as_written.decode(ids, skip_special_tokens=False))
