"""Records of text to documents: through the steps, then to tokens, or to bytes that stay text."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa

from tokenmill.build.cleaned_records import RECORD_COLUMN, record_lines
from tokenmill.build.job import Job
from tokenmill.build.new_documents import NewDocuments
from tokenmill.build.sha1 import seeded_digests
from tokenmill.core import drops
from tokenmill.core.characters import count_words
from tokenmill.core.columns import to_lists
from tokenmill.core.errors import DataError
from tokenmill.core.texts import Spellings
from tokenmill.formats import format_named
from tokenmill.sources.records import Records
from tokenmill.steps.batch import Batch
from tokenmill.steps.chain import Chain
from tokenmill.tokenizer import Encoded
from tokenmill.tokenizer.verified import VerifiedEncoder


class TextMaker:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.chain = Chain(job.settings.cleaning)

    @cached_property
    def encoder(self) -> VerifiedEncoder:
        return self._job.encoder(allow_special=self._job.settings.tokens.allow_special)

    @cached_property
    def _special_spellings(self) -> Spellings:
        return Spellings(self._job.tokenizer.special_tokens)

    def make(self, records: Records) -> NewDocuments:
        job = self._job
        batch = Batch.of(records, job.settings.input.text_field)
        funnel = self.chain.run(batch)
        self._drop_unstorable(batch)
        lines, field_types = record_lines(batch, job) if job.clean_field else ({}, {})
        made = self.tokenized(batch) if job.tokenizes_at_once else self.as_bytes(batch)
        if job.clean_field:
            carried = list(map(lines.__getitem__, made.record.tolist()))
            made.columns[RECORD_COLUMN] = pa.array(carried, pa.large_binary())
        made.funnel, made.field_types = funnel, field_types
        if job.settings.dedup.dedup:
            # The splits need the same digests.
            digests = seeded_digests(batch.utf8(), job.settings.splits.split_seed)
            made.content_keys = digests[:, :16].tobytes()
        return made

    def as_bytes(self, batch: Batch) -> NewDocuments:
        return _documents(batch, Encoded(batch.utf8().data, batch.utf8().offsets))

    def tokenized(self, batch: Batch) -> NewDocuments:
        job, encoded = self._job, self._encode(batch)
        made = _documents(batch, encoded.framed(bos=job.bos, eos=job.eos, dtype=job.contents.dtype))
        made.measures["special_text"] = has_special = np.zeros(len(batch), np.int64)
        has_special[self._special_spellings.rows_in(batch.utf8())] = 1
        if format_named(job.format).counts_words:
            made.measures["words"] = count_words(made.texts)
        if job.settings.tokens.allow_special:
            ends = (
                ("bos", job.bos, encoded.offsets[:-1]),
                ("eos", job.eos, encoded.offsets[1:] - 1),
            )
            for role, token, places in ends:
                if token is not None:
                    made.measures[f"doubled_{role}"] = (encoded.ids[places] == token).astype(
                        np.int64
                    )
        return made

    def _drop_unstorable(self, batch: Batch) -> None:
        if batch.utf8().may_have_surrogates:
            _fail_each(batch, _require_unicode)
        limit, sizes = self._job.settings.input.max_document_bytes, batch.utf8().sizes
        batch.fail(
            {
                place: f"the document has {sizes[place]:,} bytes, and the limit is {limit:,}"
                for place in np.flatnonzero(sizes > limit).tolist()
            },
            "Cut it with --split-lines or --chunk-chars, or raise --max-document-bytes",
        )

    def _encode(self, batch: Batch) -> Encoded:
        try:
            encoded = self.encoder.encode(batch.utf8())
        except DataError:
            _fail_each(batch, lambda text: self.encoder.encode([text]))
            encoded = self.encoder.encode(batch.utf8())
        # Some tokenizers discard control characters, which can leave nothing.
        is_empty = np.diff(encoded.offsets) == 0
        batch.drop(is_empty, drops.EMPTY, lambda place: "the tokenizer gives it no token")
        return Encoded(encoded.ids, encoded.offsets[np.append(True, ~is_empty)])


def _documents(batch: Batch, content: Encoded) -> NewDocuments:
    utf8 = batch.utf8()
    return NewDocuments(
        batch.record,
        batch.piece,
        {"ids": to_lists(content.ids, content.offsets)},
        content_keys=b"",
        split_keys=utf8,
        measures={"text_bytes": utf8.sizes},
        dropped=batch.dropped,
        remarks=batch.remarks,
        texts=utf8,
        signals=batch.signals,
    )


def _fail_each(batch: Batch, attempt: Callable[[str], object]) -> None:
    """Find, one text at a time, what made a batch fail."""
    problems = {}
    for place, text in enumerate(batch.texts):
        try:
            attempt(text)
        except DataError as error:
            problems[place] = error.problem.rstrip(".")
    batch.fail(problems, "Repair the text")


def _require_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        half = ord(text[error.start])
        raise DataError(
            f"character {error.start + 1} of the text is U+{half:04X}, half of a surrogate pair"
        ) from error
