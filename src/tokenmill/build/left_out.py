"""List stored documents that `mix` or `remove` leaves out, as `pack` lists what it drops."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenmill.core.arrays import Ints, gather, offsets_of
from tokenmill.core.columns import to_strings
from tokenmill.core.drops import EXCERPT_CHARS
from tokenmill.dataset.index import drop_rows, table_writer
from tokenmill.formats.documents import Documents
from tokenmill.query.token_pass import Speller
from tokenmill.storage import join, store_of

# With up to so many ids, a token is about a byte, and a character can take four.
_SMALL_VOCABULARY = 1024


def drops_table(batch: Documents, speller: Speller, given: pa.Table) -> pa.Table:
    """`given` has each document's `reason` and `step`, and whatever else is known of its drop."""
    assert batch.origins is not None
    known = {name: batch.origins[name] for name in batch.origins.column_names}
    known |= {name: given[name] for name in given.column_names}
    return drop_rows(known | {"excerpt": to_strings(_excerpts(batch, speller))})


def _excerpts(batch: Documents, speller: Speller) -> list[str]:
    most = EXCERPT_CHARS * (4 if len(speller.offsets) <= _SMALL_VOCABULARY else 1) + 1
    lengths: Ints = np.minimum(batch.lengths, most)
    data, places = speller.spell(gather(batch.ids, batch.offsets[:-1], lengths))
    bounds = pairwise(places[offsets_of(lengths)].tolist())
    return [data[a:b].decode(errors="ignore").strip(" ")[:EXCERPT_CHARS] for a, b in bounds]


def write_drops(folder: str, name: str, tables: Iterable[pa.Table]) -> str:
    """Write a list of drops in a scratch folder, and return its path."""
    path = join(folder, name)
    with store_of(path).create(path) as file, table_writer(file) as writer:
        for table in tables:
            writer.add(table)
    return path
