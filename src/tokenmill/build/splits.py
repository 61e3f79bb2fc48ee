"""Assign documents to splits by a hash of their content, so that order and size play no part."""

import numpy as np
from numpy.typing import NDArray

from tokenmill.build.new_documents import NewDocuments
from tokenmill.build.sha1 import seeded_digests
from tokenmill.core.arrays import Ints
from tokenmill.core.texts import Utf8
from tokenmill.corpus.finding import BY_RECORD
from tokenmill.recipe.groups import SPLITS
from tokenmill.recipe.settings import Settings
from tokenmill.sources.fields import as_label
from tokenmill.sources.records import Records
from tokenmill.sources.values import is_null


def assign_splits(
    made: NewDocuments, records: Records, settings: Settings, ready_made: str | None
) -> NDArray[np.uint8]:
    """Return each document's position in `SPLITS`."""
    if not (settings.splits.val or settings.splits.test):
        return np.full(len(made.record), SPLITS.index(ready_made or "train"), np.uint8)
    keys = _group_keys(made, records, settings) if settings.splits.split_by else made.split_keys
    return _by_hash(keys, settings)


def splits_after_edit(
    made: NewDocuments, before: NDArray[np.uint8], settings: Settings
) -> NDArray[np.uint8]:
    """Go by the text as it is stored, unless the earlier splits hold something together."""
    splits = settings.splits
    is_by_text = (splits.val or splits.test) and not (splits.split_by or settings.dedup.near_dedup)
    return _by_hash(made.split_keys, settings) if is_by_text else before


def records_in_two_splits(record: Ints, splits: NDArray[np.uint8]) -> int:
    crosses = (np.diff(record) == 0) & (np.diff(splits) != 0)
    # Records are in order, and `np.unique` would cost each worker the import of `numpy.ma`.
    return int(np.count_nonzero(np.diff(record[1:][crosses], prepend=-1)))


def _by_hash(keys: Utf8, settings: Settings) -> NDArray[np.uint8]:
    shares = seeded_digests(keys, settings.splits.split_seed)[:, :8].view(">u8")[:, 0] / 2.0**64
    is_held_out = [
        shares < settings.splits.val,
        shares < settings.splits.val + settings.splits.test,
    ]
    return np.select(is_held_out, [1, 2], 0).astype(np.uint8)


def _group_keys(made: NewDocuments, records: Records, settings: Settings) -> Utf8:
    """Key documents by their record's group. A record in no group is a group of its own."""
    owners = made.record.tolist()
    keys: dict[int, bytes] = {}
    if settings.splits.split_by and settings.splits.split_by != BY_RECORD:
        groups = records.field(settings.splits.split_by)
        keys = {r: _as_key(groups[r]) for r in set(owners) if not is_null(groups[r])}
    alone = sorted(set(owners) - keys.keys())
    if settings.input.kind == "text" and alone:
        # The whole text, so that another way of cutting or filtering moves no record.
        found = records.texts(settings.input.text_field)
        texts = [found[record] for record in alone]
        if settings.cleaning.changed("normalize"):
            from tokenmill.steps.normalize import Normalizer

            texts = Normalizer(settings.cleaning).each(texts)
        keys.update(zip(alone, map(_as_key, texts), strict=True))
    # A chat's documents share their key already.
    return Utf8([keys.setdefault(r, key) for r, key in zip(owners, made.split_keys, strict=True)])


def _as_key(value: object) -> bytes:
    # Exports turn the 7 of a column with gaps into 7.0.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (as_label(value) or "").encode(errors="surrogatepass")
