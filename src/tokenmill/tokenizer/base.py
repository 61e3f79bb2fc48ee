"""The one tokenizer interface. Each family implements it on its reference library."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from tokenmill.core.arrays import Flags, Ids, Ints, rows_at, true_runs
from tokenmill.core.errors import UsageError
from tokenmill.core.texts import Spellings, Utf8
from tokenmill.core.version import installed_version
from tokenmill.core.wording import listing
from tokenmill.storage.caching import source_digest
from tokenmill.tokenizer.config import AddedToken, TokenizerConfig
from tokenmill.tokenizer.results import Aligned, Encoded

USUAL_NAMES = {
    "bos": ("<s>", "<bos>", "<|begin_of_text|>", "<|startoftext|>", "[CLS]", "[BOS]"),
    "eos": ("</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "[SEP]", "[EOS]"),
    "pad": ("<pad>", "<|pad|>", "[PAD]"),
}


class Scores(NamedTuple):
    """A number per id, NaN where it has none, and what those numbers are."""

    meaning: Literal["log-probability", "merge rank", "none"]
    values: NDArray[np.float64]


class Tokenizer(ABC):
    """Turns text into ids and back. Get one from `tokenmill.load_tokenizer`.

    >>> from tokenmill import load_tokenizer
    >>> load_tokenizer("bytes").encode("hi")
    [104, 105]

    A tokenizer is its files: it parses them on first use, and pickles as them alone.
    """

    library: ClassVar[str]
    """The package whose ids are right by definition: the reference engine."""
    vocabulary_files: ClassVar[tuple[str, ...]]

    def __init__(self, name: str, files: Mapping[str, bytes]) -> None:
        self.name = name
        self.files = dict(sorted(files.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return shared, (type(self), self.name, tuple(self.files.items()))

    def __repr__(self) -> str:
        return f"<Tokenizer {self.name!r}>"

    def encode(self, text: str, *, allow_special: bool = False) -> list[int]:
        """Return the ids of a text, with no BOS or EOS.

        Text that spells a special token stays plain text unless `allow_special` is set.
        """
        ids: list[int] = self.encode_batch([text], allow_special=allow_special).ids.tolist()
        return ids

    def encode_batch(self, texts: Sequence[str], *, allow_special: bool = False) -> Encoded:
        """Encode many texts into one array, on the reference engine."""
        utf8 = _in_utf8(texts)
        if allow_special:
            return self._encode_special(texts)
        rows = self.rows_with_outside_tokens(utf8)
        apart = Encoded.from_arrays([self.align(texts[row]).ids for row in rows])
        return self._encode_plain(texts).replace(rows, apart)

    def align(
        self, text: str, *, allow_special: bool = False, plain: Sequence[tuple[int, int]] = ()
    ) -> Aligned:
        """Encode a text and say which characters each token came from.

        With `allow_special`, special-token text that touches a `plain` range of characters
        still stays text: that is how a template's markers are told from a user's.
        """
        _in_utf8([text])
        found = list(self.special_pattern.finditer(text)) if allow_special else []
        if plain and found:
            is_plain = np.zeros(len(text), np.bool_)
            for start, end in plain:
                is_plain[start:end] = True
            found = [match for match in found if not is_plain[match.start() : match.end()].any()]
        return self._align_around(text, found)

    def decode(self, ids: Iterable[int] | Ids) -> str:
        """Return the text of some ids, special tokens included."""
        values = ids.tolist() if isinstance(ids, np.ndarray) else [int(value) for value in ids]
        if values and not 0 <= min(values) <= max(values) < self.vocab_size:
            wrong = next(value for value in values if not 0 <= value < self.vocab_size)
            raise UsageError(
                f"{self.name} has no id {wrong}: its ids end at {self.vocab_size - 1}.",
                "Name the tokenizer that made these ids.",
            )
        return self._decode(values)

    @property
    @abstractmethod
    def family(self) -> str:
        """The algorithm: byte-level BPE, BPE, Unigram, WordPiece, WordLevel or bytes."""

    @cached_property
    def added(self) -> dict[str, AddedToken]:
        """The vocabulary file's added tokens, then those of the configs, as in transformers."""
        added = dict(self._own_added)
        size = max([self._own_size, *(token.id + 1 for token in added.values())])
        for token in self.config.declared_tokens(self._own_added):
            text, is_special = token.content, token.special
            if text in added:
                id_, is_special = added[text].id, is_special or added[text].special
            elif (found := self._own_ids.get(text)) is not None:
                # Some configs pad with "!", which text cannot do without.
                id_, is_special = found, is_special and len(text) > 1
            else:
                id_, size = size, size + 1
            added[text] = msgspec.structs.replace(token, id=id_, special=is_special)
        return added

    @cached_property
    def added_tokens(self) -> dict[str, int]:
        """Tokens matched whole before the algorithm runs, special or not, by text."""
        return {text: token.id for text, token in self.added.items()}

    @cached_property
    def special_tokens(self) -> dict[str, int]:
        """Control tokens by text. Added tokens that are not special are ordinary vocabulary."""
        return {text: token.id for text, token in self.added.items() if token.special}

    @cached_property
    def vocab_size(self) -> int:
        """The highest id plus one, special tokens included."""
        return max([self._own_size - 1, *self.added_tokens.values()]) + 1

    @cached_property
    def pieces(self) -> list[str]:
        """Each id as the vocabulary spells it, such as "Ġthe"; empty for an unused id."""
        pieces = [""] * self.vocab_size
        for token, spelling in self._own_spellings():
            pieces[token] = spelling
        for text, token in self.added_tokens.items():
            pieces[token] = text
        return pieces

    @cached_property
    def token_bytes(self) -> list[bytes]:
        """The bytes that each id stands for in running text, such as b" the"."""
        tokens = self._own_bytes()
        tokens += [b""] * (self.vocab_size - len(tokens))
        for text, token in self.added_tokens.items():
            tokens[token] = text.encode() if text.strip("▁") else b" " * len(text)
        return tokens

    @cached_property
    def warnings(self) -> list[str]:
        """What is doubtful about these files, each with its remedy."""
        moved = [
            f'{self.name} declares "{token.content}" as id {token.id}, but it loads as {found}, '
            "here and in transformers. Correct the id in its configs."
            for token in self.config.numbered_tokens()
            if (found := self.added_tokens.get(token.content, token.id)) != token.id
        ]
        return [*moved[:1], *self._own_warnings()]

    def as_json(self) -> bytes | None:
        """Return a `tokenizer.json` that gives the same ids, if there is an exact one."""
        return None

    @property
    def scores(self) -> Scores:
        return Scores("none", np.full(self.vocab_size, np.nan))

    @property
    def unk_id(self) -> int | None:
        """The id of text that the vocabulary cannot spell, if there can be such text."""
        return None

    @property
    def adds_bos(self) -> bool:
        """Whether the model is used to a BOS before every text."""
        return self.config.adds_bos

    @property
    def automatic_tokens(self) -> tuple[bool, bool]:
        """Whether transformers, given this tokenizer's folder, adds BOS and EOS to a text."""
        return False, False

    @cached_property
    def bos_id(self) -> int | None:
        return self._role_id("bos")

    @cached_property
    def eos_id(self) -> int | None:
        """The end-of-text id; None if the files name none, or leave a choice."""
        return self._role_id("eos")

    @cached_property
    def pad_id(self) -> int | None:
        return self._role_id("pad")

    @cached_property
    def config(self) -> TokenizerConfig:
        return TokenizerConfig(self.name, self.files)

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The SHA-256 of each file."""
        return {file: hashlib.sha256(data).hexdigest() for file, data in self.files.items()}

    @cached_property
    def cache_key(self) -> tuple[str, str]:
        """The code, ours and the reference library's, and a quick hash of the files."""
        digests = [(file, xxhash.xxh3_128_digest(data)) for file, data in self.files.items()]
        ours = source_digest(Path(__file__).parent)
        return f"{ours} {self.library} {installed_version(self.library)}", repr(digests)

    @cached_property
    def special_pattern(self) -> re.Pattern[str]:
        """Matches the text of any special token, the longest first."""
        return _any_of(self.special_tokens)

    @cached_property
    def is_control(self) -> Flags:
        """For each id, whether it is one that plain text must never produce."""
        table = np.zeros(self.vocab_size, np.bool_)
        table[[token for token in self.special_tokens.values() if token != self.unk_id]] = True
        return table

    @cached_property
    def byte_lengths(self) -> Ints:
        return np.fromiter(map(len, self.token_bytes), np.int64, self.vocab_size)

    def token_id(self, piece: str) -> int | None:
        """Look up one token by its text in the vocabulary."""
        return self.added_tokens[piece] if piece in self.added_tokens else self._own_ids.get(piece)

    def require_id(self, role: Literal["bos", "eos"], chosen: str | None) -> int:
        """Return the id of the token chosen for a role, or the tokenizer's own; never a guess."""
        if chosen is None:
            found = self.bos_id if role == "bos" else self.eos_id
            problem = f"{self.name} does not name one {role.upper()} token."
        else:
            found = self.token_id(chosen)
            problem = f'{self.name} has no token "{chosen}".'
        if found is None:
            candidates = self._usual_names(role) or list(self.special_tokens)
            hint = f" (candidates: {listing(candidates)})" if candidates else ""
            raise UsageError(problem, f"Choose with --{role}-token{hint}, or use --no-{role}.")
        return found

    def rows_not_plain(self, texts: Utf8, encoded: Encoded) -> list[int]:
        """Return the rows in which an engine may have taken text for a special token."""
        ids, (low, high) = encoded.ids, self._plain_ids
        if encoded.highest < high and (not low or ids.min(initial=low) >= low):
            return self._unknown.rows_in(texts)
        places = np.flatnonzero((ids < low) | (ids >= high))
        places = places[self.is_control.take(ids[places], mode="clip")]
        # The unknown token is a fair result of plain text, so only its spelling gives it away.
        return sorted({*rows_at(encoded.offsets, places).tolist(), *self._unknown.rows_in(texts)})

    def rows_with_outside_tokens(self, texts: Utf8) -> list[int]:
        """Return the rows with an ordinary added token that the library itself does not know."""
        return self._outside_spellings.rows_in(texts)

    @cached_property
    def _unknown(self) -> Spellings:
        return Spellings(text for text, id_ in self.special_tokens.items() if id_ == self.unk_id)

    @cached_property
    def _outside_spellings(self) -> Spellings:
        return Spellings(self._outside_tokens)

    @cached_property
    def _outside_tokens(self) -> list[str]:
        return [text for text, token in self.added.items() if not token.special]

    @cached_property
    def _outside_pattern(self) -> re.Pattern[str]:
        return _any_of(self._outside_tokens)

    @cached_property
    def _own_ids(self) -> dict[str, int]:
        return {spelling: token for token, spelling in self._own_spellings()}

    @cached_property
    def _plain_ids(self) -> tuple[int, int]:
        """The longest range of ids with no control token, which is quick to pass over."""
        ranges = zip(*(edges.tolist() for edges in true_runs(~self.is_control)), strict=True)
        return max(ranges, key=lambda edges: edges[1] - edges[0], default=(0, 0))

    def _role_id(self, role: str) -> int | None:
        named = self.config.named_tokens().get(f"{role}_token")
        if named is not None and (found := self.token_id(named)) is not None:
            return found
        if (found := self._declared_id(role)) is not None:
            return found
        special_ids = set(self.special_tokens.values())
        candidates = [i for i in self.config.model_ids(f"{role}_token_id") if i in special_ids]
        candidates = candidates or [self.special_tokens[name] for name in self._usual_names(role)]
        return candidates[0] if len(candidates) == 1 else None

    def _usual_names(self, role: str) -> list[str]:
        return [name for name in USUAL_NAMES[role] if name in self.special_tokens]

    def _declared_id(self, role: str) -> int | None:
        """The id that the vocabulary file itself gives a role."""
        return None

    def _encode_special(self, texts: Sequence[str]) -> Encoded:
        return Encoded.from_arrays([self.align(text, allow_special=True).ids for text in texts])

    def _align_around(self, text: str, specials: Sequence[re.Match[str]]) -> Aligned:
        """Encode the stretches between added tokens apart, as these libraries' users do."""
        edges = [0, *(place for match in specials for place in match.span()), len(text)]
        matches = list(specials)
        if self._outside_tokens:
            for start, stop in zip(edges[::2], edges[1::2], strict=True):
                matches += self._outside_pattern.finditer(text, start, stop)
        parts = []
        start, before = 0, None
        for match in [*sorted(matches, key=lambda match: match.start()), None]:
            token = self.added[match[0]] if match else None
            stretch = text[start : match.start() if match else None]
            if before and before.rstrip:
                start += len(stretch) - len(stretch := stretch.lstrip())
            stretch = stretch.rstrip() if token and token.lstrip else stretch
            part = self._align_plain(stretch, is_first=before is None)
            parts.append(Aligned(part.ids, part.starts + start, part.ends + start))
            if match and token:
                parts.append(Aligned.from_pairs([token.id], [match.span()]))
                start, before = match.end(), token
        return Aligned(
            np.concatenate([part.ids for part in parts], dtype=np.uint32),
            np.concatenate([part.starts for part in parts]),
            np.concatenate([part.ends for part in parts]),
        )

    def _align_plain(self, text: str, *, is_first: bool) -> Aligned:
        ids = self._encode_plain([text]).ids
        return Aligned.from_byte_lengths(text, ids, self.byte_lengths[ids])

    def _decode(self, ids: list[int]) -> str:
        return b"".join(map(self.token_bytes.__getitem__, ids)).decode(errors="replace")

    def _own_warnings(self) -> Iterable[str]:
        return ()

    # What the vocabulary file itself says, before the configs add to it.

    @property
    @abstractmethod
    def _own_size(self) -> int: ...

    @property
    @abstractmethod
    def _own_added(self) -> dict[str, AddedToken]: ...

    @abstractmethod
    def _own_spellings(self) -> Iterable[tuple[int, str]]: ...

    @abstractmethod
    def _own_bytes(self) -> list[bytes]: ...

    @abstractmethod
    def _encode_plain(self, texts: Sequence[str]) -> Encoded: ...


@lru_cache(maxsize=16)
def shared(family: type[Tokenizer], name: str, files: tuple[tuple[str, bytes], ...]) -> Tokenizer:
    """Equal files share one object, and so one parse, however often they are loaded or sent."""
    return family(name, dict(files))


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def _in_utf8(texts: Sequence[str]) -> Utf8:
    """Libraries differ on lone surrogates: some raise a TypeError, some put U+FFFD in silence."""
    try:
        return Utf8(list(map(str.encode, texts)))
    except UnicodeEncodeError as error:
        raise UsageError(
            f"Character {error.start + 1} of the text is a lone surrogate, not valid Unicode.",
            "Repair the text, or read it with its real encoding.",
        ) from error
