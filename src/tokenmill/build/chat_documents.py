"""Records of chats, pairs and labelled answers to documents: through the steps, then to ids."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import xxhash

from tokenmill.build.cleaned_records import carried_fields
from tokenmill.build.job import Job
from tokenmill.build.new_documents import NewDocuments
from tokenmill.chat.conversation import UNTRAINED, Example, Refusal
from tokenmill.chat.encoded_chat import EncodedChat, Unfit
from tokenmill.chat.encoder import TALLIES, ChatEncoder
from tokenmill.chat.message_steps import ExampleBatch, MessageChain, refused
from tokenmill.chat.record_reader import RecordReader
from tokenmill.chat.unread_fields import UnreadFields
from tokenmill.core.arrays import offsets_of
from tokenmill.core.columns import to_arrow, to_lists, to_strings
from tokenmill.core.drops import EXCERPT_CHARS, Drop
from tokenmill.core.reporting import Remark
from tokenmill.core.texts import Utf8
from tokenmill.formats.documents import CARRY, PAIR_TEXTS
from tokenmill.sources.records import Records

_MARKS_IGNORED = Remark(
    "--train-on all trains every token, also in the {count} record{s} with an answer that is "
    "marked as not to be trained. Leave that option out to honour the marks.",
    is_warning=True,
)


class ChatMaker:
    def __init__(self, job: Job) -> None:
        assert job.chat is not None
        self._job, settings, template = job, job.settings, job.chat.template
        self.chain = MessageChain(settings.cleaning)
        self.encoder = job.encoder(allow_special=True)
        self._reader = RecordReader(settings.input, template.joins_strings)
        self._chats = ChatEncoder(self.encoder, template, settings)
        used = [settings.input.id_field, settings.input.category_field, settings.splits.split_by]
        used += [*settings.chat.carry, *(name for step in self.chain.steps for name in step.reads)]
        self._used_fields = set(filter(None, used))

    def make(self, records: Records) -> NewDocuments:
        job, settings = self._job, self._job.settings
        batch = ExampleBatch(records, self._reader, has_texts=self.chain.has_steps)
        funnel = self.chain.run(batch)
        documents, rows, pieces, unread = self._encode(batch)
        record = batch.record[rows]
        made = NewDocuments(
            record,
            np.array(pieces, np.int64),
            self._columns(documents),
            content_keys=b"".join(map(_content_key, documents)) if settings.dedup.dedup else b"",
            split_keys=Utf8.of(document.first_prompt for document in documents),
            measures={
                name: np.array([document.counts.get(name, 0) for document in documents], np.int64)
                for name in ("text_bytes", *TALLIES)
            },
            dropped=batch.dropped,
            remarks=batch.remarks,
            signals={name: values[rows] for name, values in batch.signals.items()},
            funnel=funnel,
            unread=unread.counts(),
        )
        made.remarks.update(unread.warnings())
        if not self.chain.has_steps:  # Nothing was measured before the template was applied.
            size = int(made.measures["text_bytes"].sum())
            made.funnel = {name: (count, size) for name, (count, _) in funnel.items()}
        if job.needs_keys:
            examples = map(batch.examples.__getitem__, record.tolist())
            found = list(map(self._words, examples, pieces))
            made.texts = [words for words, _ in found]
            made.preambles = [size for _, size in found]
        # An unpaired answer's label is always stored.
        stored = ["label"] * (settings.input.kind == "unpaired")
        if names := [name for name in settings.chat.carry if name not in stored]:
            columns, made.field_types = carried_fields(records, record, names)
            made.columns |= columns
        return made

    def _encode(
        self, batch: ExampleBatch
    ) -> tuple[list[EncodedChat], list[int], list[int], UnreadFields]:
        """Return the documents, each with its row in the batch and its piece; drop the rest."""
        positions, ignores_marks = batch.record.tolist(), self._job.settings.chat.train_on == "all"
        examples = [batch.examples[position] for position in positions]
        documents, rows, pieces, unread = [], [], [], UnreadFields(self._used_fields)
        for row, result in enumerate(self._chats.encode(examples)):
            position, example = positions[row], examples[row]
            if isinstance(result, Refusal):
                batch.dropped.append(refused(position, result, batch.records.record(position)))
                continue
            if example.unread or example.extras or example.sides[0].documents:
                unread.add(example, example.unread + self._chats.composer.unread(example))
            if example.remarks:
                batch.remarks.update(example.remarks)
            if ignores_marks and any(UNTRAINED in message for message in example.messages):
                batch.remarks[_MARKS_IGNORED] += 1
            for piece, document in enumerate(result):
                if isinstance(document, Unfit):
                    reason, detail, remedy, is_fatal = document
                    excerpt = example.first_prompt[:EXCERPT_CHARS]
                    drop = Drop(position, piece, reason, excerpt, detail, remedy, is_fatal)
                    batch.dropped.append(drop)
                else:
                    documents.append(document)
                    rows.append(row)
                    pieces.append(piece)
        return documents, rows, pieces, unread

    def _words(self, example: Example, piece: int) -> tuple[bytes, int]:
        if self._job.settings.chat.train_on == "each":
            side = example.sides[0]
            example = example._replace(sides=[side.through(side.trained[piece])])
        return example.words_and_preamble()

    def _columns(self, documents: Sequence[EncodedChat]) -> dict[str, pa.Array]:
        contents = self._job.contents
        offsets = offsets_of([len(document.ids) for document in documents])
        ids = [np.zeros(0, np.uint32), *(document.ids for document in documents)]
        columns = {"ids": to_lists(np.concatenate(ids).astype(contents.dtype), offsets)}
        if contents.masked:
            masks = [np.zeros(0, np.bool_), *(document.mask for document in documents)]
            columns["mask"] = to_lists(np.concatenate(masks), offsets)
        if contents.kind != "chat":
            is_pair = contents.kind == "preference"
            names = PAIR_TEXTS if is_pair else (CARRY + "prompt", CARRY + "completion")
            for side, name in enumerate(names):
                columns[name] = to_strings([d.pair_texts[side] for d in documents if d.pair_texts])
        if contents.kind == "preference":
            for name in ("prompt_tokens", "chosen_tokens"):
                columns[name] = to_arrow(np.array([getattr(d, name) for d in documents], np.int64))
        if contents.kind == "unpaired":
            columns[CARRY + "label"] = to_arrow(np.array([d.label for d in documents], np.bool_))
        turns = to_arrow(offsets_of([len(d.turn_starts) for d in documents]).astype(np.int32))
        starts = np.fromiter(chain.from_iterable(d.turn_starts for d in documents), np.int32)
        roles = to_strings(list(chain.from_iterable(d.turn_roles for d in documents)))
        columns["turn_starts"] = pa.ListArray.from_arrays(turns, to_arrow(starts))
        columns["turn_roles"] = pa.ListArray.from_arrays(turns, roles)
        return columns


def _content_key(document: EncodedChat) -> bytes:
    digest = xxhash.xxh3_128(b"%d:" % (document.chosen_tokens or document.label or 0))
    digest.update(document.ids.astype("<u4").tobytes())
    digest.update(document.mask.tobytes())
    return digest.digest()
