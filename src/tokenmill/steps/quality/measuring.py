"""Decide which group's limits hold for each text, and take it through the rule sets' kernels."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import Ints
from tokenmill.steps.quality import c4, fineweb, gopher
from tokenmill.steps.quality.coded_texts import CodedTexts, Values
from tokenmill.steps.quality.rules import CHINESE_JAPANESE, ENGLISH, SPACED, THAI_LAO, Limits
from tokenmill.steps.quality.token_counts import count_tokens
from tokenmill.steps.quality.token_marks import mark_tokens

# Technical writing in any language is full of Latin names, so a minority of words decides.
_OTHER_SCRIPT_SHARE = 0.25
_FOREIGN_SHARE = 0.05
_FOREIGN_DISTINCT = 3


class Measures(NamedTuple):
    values: Values
    groups: Ints
    texts: CodedTexts
    """As C4's rules left them."""


def measure(
    utf8: Sequence[bytes],
    languages: NDArray[Any] | None,
    sets: Collection[str],
    limits: Sequence[Limits],
) -> Measures:
    texts = CodedTexts.of(utf8)
    mark_tokens(texts)
    tokens = count_tokens(texts)
    groups = _language_groups(tokens.counts, languages)
    values: Values = {}
    # A share of nothing is NaN, which passes every limit.
    with np.errstate(divide="ignore", invalid="ignore"):
        if "gopher" in sets:
            values |= gopher.measure(texts, tokens)
        if "c4" in sets:
            values |= c4.rewrite(texts, groups, limits)
        if "fineweb" in sets:
            values |= fineweb.measure(texts, groups, limits)
    return Measures(values, groups, texts)


def _language_groups(counts: Values, languages: NDArray[Any] | None) -> Ints:
    """Latin script is English unless it shows otherwise: a list of keywords has no stop words."""
    words, not_latin, foreign = counts["letter_tokens"], counts["not_latin"], counts["foreign"]
    in_other_script = not_latin > _OTHER_SCRIPT_SHARE * words
    if languages is None:
        is_english = ~in_other_script & (
            (foreign + not_latin <= np.maximum(counts["english"], _FOREIGN_SHARE * words))
            | (counts["foreign_distinct"] + not_latin < _FOREIGN_DISTINCT)
        )
    else:
        is_english = np.array([str(code).partition("_")[0] == "eng" for code in languages])
    # Of the scripts besides Latin, the commonest kind decides.
    han, thai = counts["chinese_japanese"], counts["thai_like"]
    others = np.maximum(not_latin - han - thai, _FOREIGN_SHARE * words)
    by_script = np.array([SPACED, CHINESE_JAPANESE, THAI_LAO])[np.argmax([others, han, thai], 0)]
    return np.where(is_english, ENGLISH, by_script)
