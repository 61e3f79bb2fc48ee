"""A vocabulary as the arrays that the kernels read. They are slow to make, and cached."""

import io
import string
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import code_points, offsets_of
from tokenmill.storage.caching import cached
from tokenmill.tokenizer.base import Tokenizer
from tokenmill.tokenizer.compiled.cased_words import CAPITAL, CASELESS, MARK
from tokenmill.tokenizer.compiled.pair_merging import merged, pair_table
from tokenmill.tokenizer.compiled.word_cutting import END_BYTE, LETTER, NUMBER, SPACE
from tokenmill.tokenizer.compiled.word_rules import WordRules
from tokenmill.tokenizer.huggingface import HuggingFaceTokenizer
from tokenmill.tokenizer.results import Encoded
from tokenmill.tokenizer.sentencepiece_model import SentencePieceTokenizer
from tokenmill.tokenizer.tiktoken_ranks import TiktokenTokenizer
from tokenmill.tokenizer.tokenizer_json import byte_level_spelling

Tables = dict[str, NDArray[Any]]

CODE_POINTS = 0x110000


def word_tables(tokenizer: Tokenizer, rules: WordRules) -> Tables:
    """Return those of these that the model needs, or raise ValueError if it is unusual after all.

    - `pairs`: the `pair_table`
    - `byte_ids`, `character_ids`: the symbols that merging starts from; -1 if there is none
    - `fixed_bytes`, `fixed_offsets`, `fixed_ids`: words that are a token that merging never reaches
    - `kinds` for `cut_by_pattern`, or `may_cut` for `cut_between`
    """
    if rules.model == "WordPiece":
        return {"may_cut": _between_bert_words()}

    def make() -> bytes:
        tables = (_from_bytes if rules.model == "bytes" else _from_characters)(tokenizer, rules)
        np.savez(file := io.BytesIO(), **tables)  # type: ignore[arg-type]
        return file.getvalue()

    return dict(np.load(io.BytesIO(cached(("tables", tokenizer.cache_key), make))))


def _from_bytes(tokenizer: Tokenizer, rules: WordRules) -> Tables:
    if isinstance(tokenizer, TiktokenTokenizer):
        ids = tokenizer.ranks
        merges, takes_whole = _every_split(ids, ids), True
        byte_ids = [ids[bytes([byte])] for byte in range(256)]
    else:
        assert isinstance(tokenizer, HuggingFaceTokenizer)
        vocabulary, spelled = tokenizer.spec.vocabulary, tokenizer.token_bytes
        ids = {spelled[n]: n for text, n in vocabulary.items() if text not in tokenizer.added}
        merges, takes_whole = _listed_merges(tokenizer), tokenizer.spec.model.ignore_merges
        byte_ids = [vocabulary.get(byte_level_spelling(bytes([byte])), -1) for byte in range(256)]
    tables: Tables = {"pairs": pair_table(merges), "byte_ids": np.array(byte_ids, np.int32)}
    tables["kinds"] = _kinds(tokenizer, rules)
    if takes_whole:
        tokens = [token for token in ids if len(token) > 1]
        words = _rows_of(tokens)
        reached = merged(Encoded(tables["byte_ids"][words.ids], words.offsets), tables["pairs"])
        unreached = [tokens[row] for row in np.flatnonzero(np.diff(reached.offsets) > 1)]
        fixed = _rows_of(unreached)
        tables["fixed_bytes"], tables["fixed_offsets"] = fixed.ids, fixed.offsets
        tables["fixed_ids"] = np.array([ids[token] for token in unreached], np.uint32)
    return tables


def _from_characters(tokenizer: Tokenizer, rules: WordRules) -> Tables:
    byte_ids = np.array([tokenizer.token_id(f"<0x{byte:02X}>") for byte in range(256)], float)
    if isinstance(tokenizer, SentencePieceTokenizer):
        entries = list(enumerate(tokenizer.proto.pieces))
        ids = {entry.piece: n for n, entry in entries if entry.type == entry.NORMAL}
        is_usual = not any(entry.type == entry.UNUSED for _, entry in entries)
        # The library would also join characters that have no id themselves.
        is_usual &= set("".join(ids)) <= ids.keys() | tokenizer.added.keys()
        ranks = np.unique([-entry.score for _, entry in entries], return_inverse=True)[1].tolist()
        merges = _every_split(ids, {text: ranks[n] for text, n in ids.items()})
    else:
        assert isinstance(tokenizer, HuggingFaceTokenizer)
        ids, merges = tokenizer.spec.vocabulary, _listed_merges(tokenizer)
        is_usual = not np.isin(merges[:, :2], byte_ids).any()
    if not is_usual or "▁" not in ids or np.isnan(byte_ids).any():
        raise ValueError("This vocabulary needs more than merging.")
    character_ids = np.full(CODE_POINTS, -1, np.int32)
    for text in (text for text in ids if len(text) == 1):
        character_ids[ord(text)] = ids[text]
    character_ids[ord(" ")] = ids["▁"]
    # No token can span two bytes that are neighbours in none.
    made = [tokenizer.pieces[n] for n in np.unique(merges[:, 3]).tolist()]
    made += [text for text, token in tokenizer.added.items() if not token.special]
    joined = _rows_of(text.replace("▁", " ").encode() + b"\xff" for text in made).ids
    may_cut = np.ones((256, 256), np.uint8)
    may_cut[joined[:-1], joined[1:]] = may_cut[:, 0x80:0xC0] = 0
    may_cut[:, ord(" ")] |= rules.cuts_at_spaces
    tables: Tables = {"pairs": pair_table(merges), "byte_ids": byte_ids.astype(np.int32)}
    return tables | {"character_ids": character_ids, "may_cut": _with_text_ends(may_cut)}


def _between_bert_words() -> NDArray[np.uint8]:
    """BERT splits at whitespace and around every sign. One space stays with the next word."""
    signs = list((string.punctuation + "\t\n\r").encode())
    may_cut = np.zeros((256, 256), np.uint8)
    may_cut[signs, :] = may_cut[:, signs] = may_cut[:, ord(" ")] = 1
    may_cut[ord(" "), :] = 0
    return _with_text_ends(may_cut)


def _with_text_ends(may_cut: NDArray[np.uint8]) -> NDArray[np.uint8]:
    may_cut[END_BYTE, :] = may_cut[:, END_BYTE] = 1
    return may_cut.ravel()


def _kinds(tokenizer: Tokenizer, rules: WordRules) -> NDArray[np.uint8]:
    """Ask the reference what each character is, since libraries follow different Unicodes."""
    assert isinstance(tokenizer, HuggingFaceTokenizer | TiktokenTokenizer)
    assert rules.pattern is not None
    sets_digits_apart = rules.pattern[:2] == ("GPT-2", 1)
    classes = {LETTER: r"\p{L}", NUMBER: r"\p{N}", SPACE: r"\s"}
    if rules.pattern.heeds_case:
        classes |= {CAPITAL: r"\p{Lu}\p{Lt}", CASELESS: r"\p{Lm}\p{Lo}", MARK: r"\p{M}"}

    def make() -> bytes:
        # The later planes hold no letter, number, space or other mark.
        codes = np.r_[0x80:0xD800, 0xE000:0x40000, 0xE0000:0xE1000].astype("<u4")
        text, kinds = codes.tobytes().decode("utf-32-le"), np.zeros(CODE_POINTS, np.uint8)
        for kind, name in classes.items():
            kinds[code_points(tokenizer.only_matches(name, text))] = kind
        if sets_digits_apart:
            assert isinstance(tokenizer, HuggingFaceTokenizer)
            kinds[code_points(tokenizer.only_digits(text))] = NUMBER
        return kinds.tobytes()

    return np.frombuffer(
        cached(("kinds", tokenizer.cache_key[0], classes, sets_digits_apart), make), np.uint8
    )


def _listed_merges(tokenizer: HuggingFaceTokenizer) -> NDArray[np.uint32]:
    ids, pairs = tokenizer.spec.vocabulary, enumerate(tokenizer.spec.merges())
    rows = [(ids[left], ids[right], rank, ids[left + right]) for rank, (left, right) in pairs]
    return np.array(rows, np.uint32).reshape(-1, 4)


def _every_split(ids: Mapping[Any, int], ranks: Mapping[Any, int]) -> NDArray[np.uint32]:
    """tiktoken and sentencepiece list no pairs: any two tokens that spell a third may join."""
    rows = [
        (ids[token[:cut]], ids[token[cut:]], ranks[token], id_)
        for token, id_ in ids.items()
        for cut in range(1, len(token))
        if token[:cut] in ids and token[cut:] in ids
    ]
    return np.array(rows, np.uint32).reshape(-1, 4)


def _rows_of(words: Iterable[bytes]) -> Encoded:
    words = list(words)
    return Encoded(np.frombuffer(b"".join(words), np.uint8), offsets_of(list(map(len, words))))
