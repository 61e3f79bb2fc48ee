"""Windows of held-out text whose labels score every token exactly once, and that text's size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenmill.core.arrays import Ints
from tokenmill.core.errors import DataError, UsageError, whole_number
from tokenmill.core.wording import counted
from tokenmill.dataset.document import holds_no_tokens
from tokenmill.dataset.padding import Row
from tokenmill.dataset.split import StoredSplit
from tokenmill.tokenizer import Tokenizer
from tokenmill.training.epoch import Epoch
from tokenmill.training.examples import is_plain_text

# Even a sound vocabulary lacks the odd control character, or reads a literal ▁ as a space.
TOLERATED_LOSS = 1e-4
_RARE_CHARACTER = "\U00013000"


class Evaluation(Epoch):
    """Batches with the arrays of `Batches`. Get one from `Split.evaluation`.

    A window's first token has nothing to be predicted from. So windows overlap, and only what
    the one before did not score has a label. The split's own first token follows an EOS, as the
    first token of every other document does.
    """

    def __init__(
        self,
        split: StoredSplit,
        seq_len: int,
        *,
        stride: int | None,
        batch_size: int,
        rank: int,
        world_size: int,
    ) -> None:
        self._length = whole_number("seq_len", seq_len, minimum=2)
        super().__init__(split, batch_size, seq_len, rank, world_size)
        if not split.holds_tokens:
            raise holds_no_tokens(split.name)
        if not is_plain_text(split):
            raise UsageError(
                f"{split.name} is not plain text, so it is not cut into windows.",
                "Use batches(batch_size=8, drop_last=False), which scores each answer once.",
            )
        stride = self._length if stride is None else stride
        stride = whole_number("stride", stride, minimum=1, maximum=self._length)
        self._stride = min(stride, self._length - 1)
        after_first = max(0, split.tokens + 1 - self._length)
        self._count = 1 + -(-after_first // self._stride) if split.tokens else 0
        self.steps = range(-(-self._count // self._per_step))

    def __repr__(self) -> str:
        sizes = f"{counted(len(self), 'step')}, {counted(self._split.tokens, 'token')}"
        return f"<Evaluation of {self._split.name!r}: {sizes}>"

    def _read(self, places: Ints) -> list[list[Row]]:
        return [[self._window(number)] for number in places.tolist()]

    def _window(self, number: int) -> Row:
        if number:
            start = number * self._stride - 1
            ids = self._split.read_tokens(start, start + self._length)
            return Row(ids, np.arange(len(ids)) >= self._length - self._stride)
        record = self._split.manifest.tokenizer
        opener = next(token for token in (record.eos_id, record.bos_id, 0) if token is not None)
        ids = np.append(opener, self._split.read_tokens(0, self._length - 1).astype(np.int64))
        return Row(ids, np.arange(len(ids)) >= 1)


class TextSize(NamedTuple):
    """How many bytes of text a split's tokens stand for, and whether they stand for all of it.

    A tokenizer that loses text leaves a model less to predict, and would win any comparison.
    """

    bytes: int
    loss: str | None = None
    """How the tokenizer lost text, if it did."""

    def require_whole(self) -> int:
        if self.loss:
            raise DataError(
                f"{self.loss} That leaves less to predict, so bits per byte would be too low.",
                "Pack with a tokenizer that keeps all text; `tokenmill compare` shows which do. "
                "For the loss per token alone, use evaluation(..., allow_lossy=True).",
            )
        return self.bytes


def text_size(split: StoredSplit) -> TextSize:
    """Read a split once, and hold what its tokens spell to what `pack` recorded, if it did."""
    if not split.holds_tokens:
        return TextSize(split.tokens)
    if (tokenizer := split.tokenizer) is None:
        raise UsageError(
            "These shards do not say which tokenizer made them, so their text is unknown.",
            'Name it, as in tokenmill.open(path, tokenizer="gpt2").',
        )
    manifest, name = split.manifest, tokenizer.name
    # Text that was allowed to spell special tokens was recorded with them.
    is_comparable = manifest.kind == "text" and not manifest.settings.get("allow_special")
    recorded = manifest.splits[split.name].text_bytes if is_comparable else None
    for habit in _lossy_habits(tokenizer, is_measured=recorded is not None):
        return TextSize(0, f"{name} loses text: it {habit}.")
    adds_space = tokenizer.token_bytes[(tokenizer.encode("a") or [0])[0]].startswith(b" ")
    spelled, unknown = _spelled_bytes(split, tokenizer, adds_space=adds_space)
    if unknown:
        return TextSize(
            0, f"{name} lost text: {split.name} has {counted(unknown, 'unknown token')}."
        )
    if recorded is None:
        return TextSize(spelled)
    # A text's own first space can pass for the added one, and composing an accent loses nothing.
    slack = TOLERATED_LOSS * recorded + adds_space * len(split)
    composes = tokenizer.encode("e\u0301") == tokenizer.encode("é") != []
    if recorded - spelled > slack and not composes:
        return TextSize(0, f"{name} lost text: it kept {spelled:,} of {recorded:,} bytes.")
    return TextSize(recorded)


def _lossy_habits(tokenizer: Tokenizer, *, is_measured: bool) -> Iterator[str]:
    """Yield the differences that get equal ids. Most leave the count of bytes as it was."""
    words = (text.strip() for text in tokenizer.token_bytes)
    word = next((each.decode() for each in words if each.isalpha()), "a")
    pairs = {
        "does not tell capitals from small letters": (word.upper(), word.lower()),
        "drops repeated spaces": (f"{word}  {word}", f"{word} {word}"),
        "turns line breaks into spaces": (f"{word}\n{word}", f"{word} {word}"),
        "turns tabs into spaces": (f"{word}\t{word}", f"{word} {word}"),
        "drops accents": ("é", "e"),
        "replaces characters, such as ² by 2": ("²", "2"),
    }
    if not is_measured:
        pairs["drops characters that it lacks"] = (word + _RARE_CHARACTER, word)
    for habit, (one, other) in pairs.items():
        ids = tokenizer.encode(one)
        # Unknown tokens are looked for in the data itself.
        if ids == tokenizer.encode(other) and ids and tokenizer.unk_id not in ids:
            yield habit


def _spelled_bytes(
    split: StoredSplit, tokenizer: Tokenizer, *, adds_space: bool
) -> tuple[int, int]:
    """Count the bytes that the ordinary tokens spell, and the unknown tokens."""
    record, is_text = split.manifest.tokenizer, split.manifest.kind == "text"
    has_space = np.array([adds_space and text[:1] == b" " for text in tokenizer.token_bytes])
    spelled = unknown = 0
    for entry in split.entries:
        for run in entry.shard.ranges():
            documents = entry.shard.read(run.start, run.stop)
            ids, is_filled = documents.ids, documents.lengths > 0
            if len(ids) and not 0 <= ids.min() <= ids.max() < tokenizer.vocab_size:
                raise DataError(
                    f"{split.name} has ids that {tokenizer.name} lacks.",
                    "Name the tokenizer that made them.",
                )
            firsts, lasts = documents.offsets[:-1][is_filled], documents.offsets[1:][is_filled] - 1
            is_special = tokenizer.is_control[ids]
            # An ordinary token can serve as BOS or EOS.
            is_special[firsts] |= (ids[firsts] == record.bos_id) & (is_text and record.bos_added)
            is_special[lasts] |= (ids[lasts] == record.eos_id) & (is_text and record.eos_added)
            opens_text = np.roll(is_special, 1)
            opens_text[firsts] = True
            added_spaces = np.count_nonzero(has_space[ids[opens_text & ~is_special]])
            spelled += int(tokenizer.byte_lengths[ids[~is_special]].sum() - added_spaces)
            unknown += int(np.count_nonzero(ids == tokenizer.unk_id))
    return spelled, unknown
