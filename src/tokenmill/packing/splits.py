"""Assign documents to splits by a hash of their content, so that order and size play no part."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenmill.packing.drafts import Drafts
from tokenmill.settings import SPLITS, Settings
from tokenmill.sources.records import Records


def assign_splits(
    drafts: Drafts, records: Records, settings: Settings, ready_made: str | None
) -> NDArray[np.uint8]:
    """Return each document's position in `SPLITS`."""
    if not (settings.val or settings.test):
        return np.full(len(drafts.record), SPLITS.index(ready_made or "train"), np.uint8)
    keys = drafts.split_keys
    if settings.split_by:
        whole = settings.split_by == "record"
        values = _record_keys(records, settings) if whole else records.field(settings.split_by)
        by_record = [_as_key(value) for value in values]
        keys = [by_record[record] for record in drafts.record.tolist()]
    shares = hash_shares(keys, settings.split_seed)
    is_held_out = [shares < settings.val, shares < settings.val + settings.test]
    return np.select(is_held_out, [1, 2], 0).astype(np.uint8)


def hash_shares(keys: Sequence[bytes], seed: int) -> NDArray[np.float64]:
    """Map keys to [0, 1): the first 8 bytes of the SHA-1 of "seed:key", over 2^64."""
    prefix, sha1 = b"%d:" % seed, hashlib.sha1
    digests = b"".join([sha1(prefix + key).digest() for key in keys])
    heads = np.frombuffer(digests, [("head", ">u8"), ("rest", "V12")])["head"]
    return np.asarray(heads / 2.0**64)


def _record_keys(records: Records, settings: Settings) -> list[object]:
    return records.texts(settings.text_field) if settings.kind == "text" else records.values()


def _as_key(value: object) -> bytes:
    text = value if isinstance(value, str) else as_label(value) or ""
    return text.encode(errors="surrogatepass")


def as_label(value: object) -> str | None:
    """Write a field's value as text, for an id, a category or a group."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
