"""Work on many texts at once, against the same work on each string."""

import hashlib
import random

import numpy as np
import pytest

from tokenmill.build.sha1 import MANY_KEYS, seeded_digests
from tokenmill.core.texts import JoinedUtf8, Spellings, Utf8

WORDS = ["<s>", "</s>", "<|end|>", "<|endoftext|>", "▁", "\n", "é"]


def some_strings(count):
    rng, bits = random.Random(0), [*WORDS, *"<s/>|▂a", "<|end", "end"]
    return ["".join(rng.choices(bits, k=rng.randrange(4))) for _ in range(count)]


def joined(strings):
    texts = Utf8.of(["before", *strings])
    return JoinedUtf8(texts.data, texts.offsets[1:])


@pytest.mark.parametrize("make", [Utf8.of, joined])
def test_every_form_holds_the_same_texts(make):
    strings = some_strings(500)
    wanted = np.arange(500) % 3 > 0
    for texts, right in (
        (make(strings), strings),
        (make(strings).kept(wanted), [text for n, text in enumerate(strings) if n % 3]),
        (make(strings).edited(["new", *strings[1:]]), ["new", *strings[1:]]),
    ):
        rows = list(map(str.encode, right))
        assert (texts[-1], texts.text(1), len(texts)) == (rows[-1], right[1], len(rows))
        assert (texts.data.tobytes(), texts.sizes.tolist()) == (b"".join(rows), [*map(len, rows)])
        assert (list(texts), texts.strings) == (rows, right)


@pytest.mark.parametrize("words", [[], WORDS[:1], WORDS[:4], WORDS[4:]])
def test_spellings_are_found_within_texts_and_not_across_them(words):
    strings = some_strings(2000)
    right = [row for row, text in enumerate(strings) if any(word in text for word in words)]
    assert Spellings(words).rows_in(joined(strings)) == right


@pytest.mark.parametrize("make", [Utf8.of, joined])
def test_a_blank_text_is_what_python_calls_space(make):
    strings = ["", " a ", *(chr(code) * 2 for code in range(0xD800))]
    assert make(strings).blanks().tolist() == [not text.strip() for text in strings]


@pytest.mark.parametrize(("count", "seed"), [(0, 0), (70, 0), (3 * MANY_KEYS, -(10**30))])
def test_digests_are_hashlibs(count, seed):
    rng = random.Random(0)
    keys = [rng.randbytes(size % 1100) for size in range(count)]
    right = b"".join(hashlib.sha1(b"%d:%b" % (seed, key)).digest() for key in keys)
    assert seeded_digests(Utf8(keys), seed).tobytes() == right
