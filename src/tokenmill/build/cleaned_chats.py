"""`clean` for chats, pairs and labelled answers. A document is its whole record, as JSON."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import xxhash

from tokenmill.build.cleaned_records import RECORD_COLUMN, as_json
from tokenmill.build.job import Job
from tokenmill.build.new_documents import NewDocuments
from tokenmill.chat.conversation import TEXT_KEYS, UNTRAINED, Example, Refusal
from tokenmill.chat.message_steps import ExampleBatch, MessageChain, refused
from tokenmill.chat.messages import SPOKEN_KEYS, holds_messages
from tokenmill.chat.record_reader import RecordReader
from tokenmill.core.arrays import offsets_of
from tokenmill.core.columns import to_lists
from tokenmill.core.texts import Utf8
from tokenmill.sources.records import Records

_NOT_MESSAGES = ("tools", "functions", "documents", "chat_template_kwargs", "label", "kto_tag")
_NOT_SAID = ("function_call", "tool_call", "tool_use", "tools")


class ChatCleaner:
    def __init__(self, job: Job) -> None:
        self._job, options = job, job.settings.input
        self.chain = MessageChain(job.settings.cleaning)
        self._reader = RecordReader(options)
        named = [options.field.get(role) for role in ("tools", "documents", "label")]
        named += [options.id_field, options.category_field, job.settings.splits.split_by]
        own_keys = (key for name in options.field.values() for key in name.split("."))
        self._spoken = {"messages", *SPOKEN_KEYS, *own_keys}
        self._kept = {name.lower() for name in (*named, *_NOT_MESSAGES) if name}

    @property
    def encoder(self) -> NoReturn:
        raise RuntimeError("clean makes no tokens.")

    def make(self, records: Records) -> NewDocuments:
        batch = ExampleBatch(records, self._reader, has_texts=True)
        as_read, funnel = dict(batch.examples), self.chain.run(batch)
        lines, rows, examples = [], [], []
        for row, position in enumerate(batch.record.tolist()):
            try:
                lines.append(self._line(batch, position, as_read[position]))
            except Refusal as refusal:
                batch.dropped.append(refused(position, refusal, records.record(position)))
                continue
            rows.append(row)
            examples.append(batch.examples[position])
        sizes = np.array(list(map(len, lines)), np.int64)
        words = [example.words_and_preamble() for example in examples if self._job.needs_keys]
        keyed = examples if self._job.settings.dedup.dedup else []
        return NewDocuments(
            batch.record[rows],
            np.zeros(len(rows), np.int64),
            {
                "ids": to_lists(np.frombuffer(b"".join(lines), np.uint8), offsets_of(sizes)),
                RECORD_COLUMN: pa.array([line + b"\n" for line in lines], pa.large_binary()),
            },
            content_keys=b"".join(xxhash.xxh3_128_digest(b"%a" % _content(e)) for e in keyed),
            split_keys=Utf8.of(example.first_prompt for example in examples),
            measures={"text_bytes": sizes},
            dropped=batch.dropped,
            remarks=batch.remarks,
            texts=[text for text, _ in words],
            preambles=[size for _, size in words],
            signals={name: values[rows] for name, values in batch.signals.items()},
            funnel=funnel,
        )

    def _line(self, batch: ExampleBatch, position: int, before: Example) -> bytes:
        record, after = batch.records.record(position), batch.examples[position]
        if after is not before:
            clean = partial(self.chain.edited, batch.records, position)
            record = self._written_back(record, before, after, clean)
            if _content(self._reader.read(record)) != _content(after):
                raise Refusal(
                    "its cleaned messages cannot be put back into the fields that they came from",
                    "Give the same options to pack",
                )
        try:
            return as_json(record)
        except (TypeError, ValueError, RecursionError) as error:
            raise Refusal(f"one of its fields cannot be written ({error})") from None

    def _written_back(
        self, record: Any, before: Example, after: Example, clean: Callable[[str], str]
    ) -> Any:
        """Return a copy of a record, in its own shape, with the edits that made `after`.

        A string that is only a part of a message, or a whole transcript, goes through `clean`.
        """
        edits = {
            old[key]: new[key]
            for old, new in zip(before.messages, after.messages, strict=True)
            for key in TEXT_KEYS
            if old.get(key) != new.get(key)
        }

        def edited(value: Any, is_read: bool = True) -> Any:
            if isinstance(value, list):
                return [edited(item, is_read) for item in value]
            if isinstance(value, dict):
                if any(value.get(key) in _NOT_SAID for key in ("role", "from", "type")):
                    return value
                return {k: edited(v, is_read) if k in self._spoken else v for k, v in value.items()}
            if not isinstance(value, str) or not value.strip():
                return value
            if value in edits:
                return edits[value]
            if holds_messages(value) or value.startswith('[["'):
                with suppress(ValueError):
                    return json.dumps(edited(json.loads(value), is_read), ensure_ascii=False)
            is_touched = is_read and any(value in old or old in value for old in edits)
            return clean(value) if is_touched else value

        if not isinstance(record, dict):
            return edited(record)
        # A field that nothing read changes only where it is an exact copy of a message.
        unread = {name for name, _ in before.unread}
        return {
            name: value if name.lower() in self._kept else edited(value, name not in unread)
            for name, value in record.items()
        }


def _content(example: Example) -> list[Any]:
    """Return all that a template could make tokens and a mask of."""
    keys = ("role", *TEXT_KEYS, "tool_calls", UNTRAINED)
    sides = (([list(map(m.get, keys)) for m in side.messages], *side[1:]) for side in example.sides)
    return [example.label, *sides]
