"""Take chats and pairs through the steps that were made for text.

A record's text in the batch is what its user and its assistant say, so a step that judges a whole
document sees it as it sees any text. Any other step gets each message's text on its own.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenmill.chat.conversation import (
    HUMAN,
    INLINE_REASONING,
    SPEAKER,
    TEXT_KEYS,
    UNTRAINED,
    Example,
    Message,
    Refusal,
)
from tokenmill.chat.record_reader import RecordReader
from tokenmill.chat.table_padding import remove_padding
from tokenmill.core.drops import EXCERPT_CHARS, Drop
from tokenmill.core.errors import UsageError
from tokenmill.recipe.groups import CleaningOptions
from tokenmill.sources.records import Records
from tokenmill.steps.batch import Batch
from tokenmill.steps.chain import Chain, DropEmpty
from tokenmill.steps.keep import Conditions
from tokenmill.steps.step import Signal, Step


class ExampleBatch(Batch):
    def __init__(self, records: Records, reader: RecordReader, *, has_texts: bool = False) -> None:
        """The texts are left empty unless a step is to read them."""
        self.examples: dict[int, Example] = {}
        """By the record's position."""
        self.refused: list[Drop] = []
        padding = remove_padding(records.values()) if records.has_schema else {}
        texts = []
        for position, record in enumerate(records.values()):
            try:
                example = self.examples[position] = reader.read(record)
                texts.append(example.words() if has_texts else "")
            except Refusal as refusal:
                self.refused.append(refused(position, refusal, record))
                texts.append("")
        super().__init__(texts, np.arange(len(texts)), records)
        self.remarks.update(padding)

    def drop_refused(self) -> None:
        """Drop the records that could not be read, unless a filter has done so already."""
        if self.refused:
            left = set(self.record.tolist())
            found = [drop for drop in self.refused if drop.record in left]
            self.dropped += [drop._replace(step=self.step) for drop in found]
            self._remove(np.isin(self.record, [drop.record for drop in found]))


def refused(position: int, refusal: Refusal, record: Any) -> Drop:
    try:
        excerpt = repr(record)[:EXCERPT_CHARS]
    except RecursionError:
        excerpt = ""
    return Drop.bad_record(position, refusal.problem, refusal.remedy, excerpt)


class MessageChain(Chain):
    """Runs on an `ExampleBatch`."""

    def __init__(self, options: CleaningOptions) -> None:
        super().__init__(options)
        # `--keep` goes first, since it is the way to leave out what cannot be read.
        tests = [step for step in self.steps if isinstance(step, Conditions)]
        others = [step for step in self.steps if not isinstance(step, Conditions | DropEmpty)]
        wrapped = [step if step.judges_whole else _OnEachMessage(step) for step in others]
        self.has_steps = bool(tests or others)
        self.steps = [*tests, _DropRefused(), *wrapped]

    def edited(self, records: Records, position: int, text: str) -> str:
        """Return what the steps on messages make of one more text of a record."""
        batch = Batch([text], np.array([position]), records)
        batch.is_trial = True
        batch.signals = {signal.name: signal.unmeasured(1) for signal in self.signals}
        for step in self.steps:
            if isinstance(step, _OnEachMessage):
                step.inner.apply(batch)
        return batch.texts[0]


class _DropRefused(Step):
    name = "storable"

    def apply(self, batch: Batch) -> None:
        assert isinstance(batch, ExampleBatch)
        batch.drop_refused()


class _OnEachMessage(Step):
    """A record is dropped if the step drops one of its messages, or leaves one blank."""

    def __init__(self, step: Step) -> None:
        self.inner = step
        self.name, self.signals, self.reads = step.name, step.signals, step.reads

    def load(self) -> None:
        self.inner.load()

    def apply(self, batch: Batch) -> None:
        assert isinstance(batch, ExampleBatch)
        places = {n: list(_passages(batch.examples[n])) for n in batch.record.tolist()}
        texts = [passage.text for own in places.values() for passage in own]
        counts = list(map(len, places.values()))
        inner = Batch(texts, np.repeat(batch.record, counts), batch.records)
        inner.step, inner.remarks = batch.step, batch.remarks
        inner.signals = {n: np.repeat(values, counts) for n, values in batch.signals.items()}
        self.inner.apply(inner)
        inner.drop_blank()
        if inner.piece.any():
            raise UsageError(f"The step {self.name} cuts messages apart.", "Use it only on text.")
        batch.remarks, dropped = inner.remarks, {d.record: d for d in reversed(inner.dropped)}
        words, end = dict(zip(places, batch.texts, strict=True)), 0
        for record, group in groupby(inner.record.tolist()):
            start, end = end, end + len(list(group))
            if record not in dropped:
                try:
                    if edits := _edits(places[record], inner.texts[start:end]):
                        batch.examples[record] = _edited(batch.examples[record], edits)
                        words[record] = batch.examples[record].words()
                except Refusal as refusal:
                    dropped[record] = refused(record, refusal, None)
        batch.texts = list(words.values())
        for signal in self.signals:
            batch.signal(signal.name, _by_record(signal, inner, batch))
        batch.drop_records(dropped.values())


class _Passage(NamedTuple):
    """A stretch of a message that a step may edit."""

    message: Message
    key: str
    start: int
    text: str


def _passages(example: Example) -> Iterator[_Passage]:
    """Yield what is said, without the tags and labels that some records spell out around it."""
    first = example.sides[0]
    is_transcript = first.is_joined and first.messages[0]["content"].startswith(HUMAN)
    for message in example.messages:
        for key in TEXT_KEYS:
            text = message.get(key, "")
            if is_transcript:
                edges = [0, *(at for label in SPEAKER.finditer(text) for at in label.span())]
            elif message["role"] == "assistant" and (inline := INLINE_REASONING.match(text)):
                edges = [*inline.span(2), inline.start(4)]
            else:
                edges = [0]
            for start, end in zip(edges[::2], [*edges[1::2], len(text)], strict=True):
                if (said := text[start:end]) and not said.isspace():
                    yield _Passage(message, key, start, said)


def _edits(passages: list[_Passage], texts: list[str]) -> dict[int, Message]:
    """Return copies of the messages that changed, by the `id` of each original."""
    edits: dict[int, Message] = {}
    # From the end, so that an edit moves no passage that is still to come.
    for (message, key, start, old), new in zip(passages[::-1], texts[::-1], strict=True):
        if new != old:
            if key == "content" and isinstance(message.get(UNTRAINED), list):
                raise Refusal(
                    "a step changes an answer of which only some is marked to be trained",
                    "Clean such answers before marking them",
                )
            copy = edits.setdefault(id(message), dict(message))
            copy[key] = copy[key][:start] + new + copy[key][start + len(old) :]
    return edits


def _edited(example: Example, edits: dict[int, Message]) -> Example:
    first, *others = (
        side._replace(messages=[edits.get(id(message), message) for message in side.messages])
        for side in example.sides
    )
    for side in others:
        side.messages[: side.trained[0]] = first.messages[: side.trained[0]]
    return example._replace(sides=[first, *others])


def _by_record(signal: Signal, inner: Batch, batch: Batch) -> NDArray[Any]:
    """Add up a record's counts, average its scores, and take the label of its last message."""
    values, owners = inner.signals[signal.name], np.searchsorted(batch.record, inner.record)
    result = signal.unmeasured(len(batch))
    if signal.kind == "label":
        result[owners] = values
        return result
    sums, counts = np.bincount(owners, values, len(batch)), np.bincount(owners, None, len(batch))
    return sums if signal.kind == "count" else np.divide(sums, counts, result, where=counts > 0)
