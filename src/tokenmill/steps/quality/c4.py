"""C4's rules (Raffel et al. 2020), which remove lines and then judge what is left."""

from collections.abc import Sequence

import numpy as np

from tokenmill.core.arrays import Ints
from tokenmill.core.kernels import kernel
from tokenmill.steps.quality.coded_texts import (
    C4_END,
    DIGIT,
    DOT,
    END_MARK,
    LINE_BREAK,
    NEWLINE,
    PUNCTUATION,
    SPACE,
    STAND_IN,
    THAI_LIKE,
    TRAILING,
    UNSPACED,
    CodedTexts,
    Codes,
    Floats,
    Values,
    is_end_mark,
    u,
)
from tokenmill.steps.quality.rules import ENGLISH, Limits
from tokenmill.steps.quality.token_marks import WHOLE, mark_again

_LOREM, _JAVASCRIPT, _POLICY, _CURLY = 1, 2, 4, 8
_PHRASES = {
    "lorem ipsum": _LOREM,
    "javascript": _JAVASCRIPT,
    "terms of use": _POLICY,
    "privacy policy": _POLICY,
    "cookie policy": _POLICY,
    "uses cookies": _POLICY,
    "use of cookies": _POLICY,
    "use cookies": _POLICY,
}
# A row for each phrase: what it is, its length, and its characters.
_PHRASE_ROWS = np.array([[k, len(p), *map(ord, p.ljust(14))] for p, k in _PHRASES.items()])
# The low four bits of three characters, the same in either case, show where a phrase may end.
_TAIL_MASK = 0xFFF
_TAILS = [sum((ord(phrase[-1 - n]) & 15) << 4 * n for n in range(3)) for phrase in _PHRASES]
_MAY_END = np.isin(np.arange(_TAIL_MASK + 1), _TAILS)
_CITATIONS = np.array([list(map(ord, text.ljust(17))) for text in ("[edit]", "[citation needed]")])
_OPEN, _CLOSE, _OPEN_CURLY, _A, _Z = map(ord, "[]{AZ")
_SETTINGS = (
    *("max_word_chars", "min_line_words", "remove_citations", "require_end_mark"),
    *("remove_javascript_lines", "remove_policy_lines"),
)
_FOUND = ("lorem_ipsum_lines", "curly_bracket_lines", "removed_lines", "removed_citations")
_LOREM_LINES, _CURLY_LINES, _REMOVED_LINES, _REMOVED_CITATIONS = range(len(_FOUND))


def rewrite(texts: CodedTexts, groups: Ints, limits: Sequence[Limits]) -> Values:
    """Rewrite the texts in place, with their tokens' marks, and return what was counted."""
    # NaN is a setting that is off: no comparison with it holds.
    settings = np.array([[each[key] for key in _SETTINGS] for each in limits], np.float64)
    found = np.zeros((len(_FOUND), len(groups)), np.float64)
    _rewrite(texts, groups, settings, found)
    # In "said.[1]", the stop was no token until now.
    mark_again(texts, found[_REMOVED_CITATIONS] > 0)
    sentences = np.zeros(len(groups))
    _count_sentences(texts, sentences)
    return dict(zip(_FOUND, found, strict=True), sentences=sentences)


@kernel
def _rewrite(texts: CodedTexts, groups: Ints, settings: Floats, found: Floats) -> None:
    codes, starts, ends, kinds, marks = texts
    for text in range(len(starts)):
        group = groups[text]
        max_chars, min_words = settings[group, 0], settings[group, 1]
        no_citations, needs_end = settings[group, 2] > 0, settings[group, 3] > 0
        unwanted = _JAVASCRIPT * (settings[group, 4] > 0) | _POLICY * (settings[group, 5] > 0)
        at = written = starts[text]
        end = ends[text]
        while at < end:
            if kinds[codes[u(at)]] & SPACE:
                at += 1
                continue
            # Words are split at spaces here. Characters of a script without them add their weight.
            first = at
            weight = run = longest = brackets = 0
            while at < end and not kinds[codes[u(at)]] & LINE_BREAK:
                kind = kinds[codes[u(at)]]
                brackets += codes[u(at)] == _OPEN
                run = (run + 1) * (kind & (SPACE | UNSPACED) == 0)
                weight += marks[u(at)] if kind & UNSPACED else WHOLE * (run == 1)
                longest = run if run > longest else longest
                at += 1
            last = at
            while kinds[codes[last - 1]] & SPACE:
                last -= 1
            found[_REMOVED_LINES, text] += 1
            if longest > max_chars or weight < min_words * WHOLE:
                continue
            citations = 0
            if no_citations and brackets:
                last, citations = _remove_citations(codes, first, last, kinds)

            if needs_end:
                mark = last - 1
                is_ended = mark >= first and kinds[codes[mark]] & C4_END > 0
                if group != ENGLISH and not is_ended and mark >= first:
                    while mark > first and kinds[codes[mark]] & TRAILING:
                        mark -= 1
                    is_ended = is_end_mark(codes, first, mark, kinds)
                if not is_ended or (
                    mark - first >= 2 and codes[mark] == codes[mark - 1] == codes[mark - 2] == DOT
                ):
                    continue

            phrases = _find_phrases(codes, first, last)
            found[_LOREM_LINES, text] += phrases & _LOREM > 0
            found[_CURLY_LINES, text] += phrases & (_CURLY | unwanted & _JAVASCRIPT) == _CURLY
            if phrases & unwanted:
                continue
            found[_REMOVED_LINES, text] -= 1
            found[_REMOVED_CITATIONS, text] += citations
            if written > starts[text]:
                codes[written], marks[written] = NEWLINE, 0
                written += 1
            for place in range(first, last):
                codes[u(written)], marks[u(written)] = codes[u(place)], marks[u(place)]
                written += 1
        while written > starts[text] and kinds[codes[written - 1]] & SPACE:
            written -= 1
        while starts[text] < written and kinds[codes[starts[text]]] & SPACE:
            starts[text] += 1
        ends[text] = written


@kernel
def _remove_citations(codes: Codes, first: int, end: int, kinds: Codes) -> tuple[int, int]:
    """Close up a line over its citations. Return its new end, and how many there were."""
    at = written = first
    count = 0
    while at < end:
        close = at
        if codes[at] == _OPEN:
            close += 1
            while close < end and kinds[codes[close]] & DIGIT:
                close += 1
            for row in range(len(_CITATIONS)):
                size = 0
                while at + size < end and codes[at + size] == _CITATIONS[row, size] != _CLOSE:
                    size += 1
                if _CITATIONS[row, size] == _CLOSE:
                    close = at + size
        if at < close < end and codes[close] == _CLOSE:
            at = close + 1
            count += 1
        else:
            codes[written] = codes[at]
            written += 1
            at += 1
    return written, count


@kernel
def _find_phrases(codes: Codes, first: int, end: int) -> int:
    """Return the kinds of phrase in a line, as bits."""
    phrases = tail = 0
    for at in range(first, end):
        code = codes[u(at)]
        phrases |= _CURLY * (code == _OPEN_CURLY)
        tail = (tail << 4 | code & 15) & _TAIL_MASK
        if _MAY_END[u(tail)]:
            for row in range(len(_PHRASE_ROWS)):
                start = at + 1 - _PHRASE_ROWS[row, 1]
                place = start
                while first <= place <= at:
                    lower = codes[place] + 32 * (_A <= codes[place] <= _Z)
                    if lower != _PHRASE_ROWS[row, 2 + place - start]:
                        break
                    place += 1
                if place > at:
                    phrases |= _PHRASE_ROWS[row, 0]
    return phrases


@kernel
def _count_sentences(texts: CodedTexts, found: Floats) -> None:
    """A sentence starts with a line, or at the first word after an end mark that is a token."""
    codes, starts, ends, kinds, marks = texts
    for text in range(len(starts)):
        first, end = starts[text], ends[text]
        sentences = before = 0
        is_new_line, is_ended = True, False
        for at in range(first, end):
            kind = kinds[codes[u(at)]]
            if kind & SPACE:
                if kind & LINE_BREAK:
                    first, is_new_line = at + 1, True
                elif before & (THAI_LIKE | STAND_IN):
                    # Thai ends a sentence with the space alone.
                    is_ended |= before & THAI_LIKE > 0 or is_end_mark(codes, first, at - 1, kinds)
            else:
                if is_new_line or (is_ended and not kind & PUNCTUATION):
                    sentences += 1
                    is_new_line = is_ended = False
                if kind & END_MARK and marks[at] and at + 1 < end:
                    is_ended |= marks[at + 1] | kinds[codes[at + 1]] & SPACE > 0
            before = kind
        found[text] = sentences
