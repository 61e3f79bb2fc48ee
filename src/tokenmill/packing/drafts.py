"""What one kind of data makes of a batch of records. The rest of the pipeline is shared."""

from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from tokenmill.arrays import Ints
from tokenmill.drops import Drop
from tokenmill.sources.records import Records
from tokenmill.tokenizer.verified import VerifiedEncoder


@dataclass
class Drafts:
    """Encoded documents that dedup may yet drop. Every record has a document here, or a drop."""

    record: Ints
    """Each document's record, as a position in the batch."""
    piece: Ints
    columns: dict[str, pa.Array]
    """The stored content, as `Documents.from_table` describes; the same columns in every batch."""
    content_keys: bytes
    """16 bytes per document, equal for duplicates. Needed only with `--dedup`."""
    split_keys: list[bytes]
    """Documents with equal keys go to one split."""
    excerpts: list[str]
    measures: dict[str, Ints]
    """Numbers per document, which the manifest's `counts` sum over those kept. Has `text_bytes`."""
    dropped: list[Drop]


class Drafter(Protocol):
    """Lives in a worker for a whole run."""

    encoder: VerifiedEncoder

    def draft(self, records: Records) -> Drafts: ...
