"""What one kind of data makes of a batch of records. The rest of the pipeline is shared."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa
from numpy.typing import NDArray

from tokenmill.core.arrays import Ints
from tokenmill.core.drops import Drop
from tokenmill.core.reporting import Remark
from tokenmill.core.texts import Utf8
from tokenmill.sources.records import Records
from tokenmill.tokenizer.verified import VerifiedEncoder


@dataclass
class NewDocuments:
    """Encoded documents that dedup may yet drop. Every record has a document here, or a drop."""

    record: Ints
    """Each document's record, as a position in the batch."""
    piece: Ints
    columns: dict[str, pa.Array]
    """The stored content, as `Documents.from_table` describes; the same columns in every batch."""
    content_keys: bytes
    """16 bytes per document, equal for duplicates. Needed only with `--dedup`."""
    split_keys: Utf8
    """Documents with equal keys go to one split. One that dedup drops is listed by its key."""
    measures: dict[str, Ints]
    """Numbers per document, which the manifest's `counts` sum over those kept. Has `text_bytes`."""
    dropped: list[Drop]
    remarks: Counter[Remark] = field(default_factory=Counter)
    texts: Sequence[bytes] = ()
    """Each document's words in UTF-8, with no template. Needed only if `Job.needs_keys`."""
    preambles: Sequence[int] = ()
    """For chats, the bytes at the start of each of `texts` that are system messages."""
    signals: dict[str, NDArray[Any]] = field(default_factory=dict)
    """By name, a value per document."""
    funnel: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The documents and bytes that were left after each step, as `Chain.run` gives them."""
    unread: Counter[str] = field(default_factory=Counter)
    """For chats and pairs, in how many records each field was left out."""
    field_types: dict[str, pa.DataType | None] = field(default_factory=dict)
    """For `--carry`, and `clean` to Parquet, the type of each field of the records."""


class DocumentMaker(Protocol):
    """Lives in a worker for a whole run."""

    @property
    def encoder(self) -> VerifiedEncoder: ...

    def make(self, records: Records) -> NewDocuments: ...
