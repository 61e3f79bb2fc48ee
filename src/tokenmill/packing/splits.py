"""Assign documents to splits by a hash of their content, so that order and size play no part."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenmill.packing.drafts import Drafts
from tokenmill.settings import SPLITS, Settings
from tokenmill.sources.fields import as_label
from tokenmill.sources.records import Records
from tokenmill.text.cleaning import normalizer_for
from tokenmill.text.values import is_null

BY_RECORD = "record"


def assign_splits(
    drafts: Drafts, records: Records, settings: Settings, ready_made: str | None
) -> NDArray[np.uint8]:
    """Return each document's position in `SPLITS`."""
    if not (settings.val or settings.test):
        return np.full(len(drafts.record), SPLITS.index(ready_made or "train"), np.uint8)
    keys = _group_keys(drafts, records, settings) if settings.split_by else drafts.split_keys
    shares = hash_shares(keys, settings.split_seed)
    is_held_out = [shares < settings.val, shares < settings.val + settings.test]
    return np.select(is_held_out, [1, 2], 0).astype(np.uint8)


def hash_shares(keys: Sequence[bytes], seed: int) -> NDArray[np.float64]:
    """Map keys to [0, 1): the first 8 bytes of the SHA-1 of "seed:key", over 2^64."""
    prefix, sha1 = b"%d:" % seed, hashlib.sha1
    digests = b"".join([sha1(prefix + key).digest() for key in keys])
    heads = np.frombuffer(digests, [("head", ">u8"), ("rest", "V12")])["head"]
    return np.asarray(heads / 2.0**64)


def _group_keys(drafts: Drafts, records: Records, settings: Settings) -> list[bytes]:
    """Key documents by their record's group. A record in no group is a group of its own."""
    owners = drafts.record.tolist()
    keys: dict[int, bytes] = {}
    if settings.split_by and settings.split_by != BY_RECORD:
        groups = records.field(settings.split_by)
        keys = {r: _as_key(groups[r]) for r in set(owners) if not is_null(groups[r])}
    alone = sorted(set(owners) - keys.keys())
    if settings.kind == "text" and alone:
        # The whole text, so that another way of cutting or filtering moves no record.
        found = records.texts(settings.text_field)
        texts = [found[record] for record in alone]
        normalizer = normalizer_for(settings)
        keys.update(
            zip(alone, map(_as_key, normalizer.each(texts) if normalizer else texts), strict=True)
        )
    # A chat's documents share their key already.
    return [keys.setdefault(r, key) for r, key in zip(owners, drafts.split_keys, strict=True)]


def _as_key(value: object) -> bytes:
    # Exports turn the 7 of a column with gaps into 7.0.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (as_label(value) or "").encode(errors="surrogatepass")
