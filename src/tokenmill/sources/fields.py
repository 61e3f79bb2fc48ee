"""Find the fields that hold a record's text, id and category, judged over many records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tokenmill.errors import DataError, listing

TEXT_NAMES = ("text", "content", "body", "document", "raw_content", "sentence")
ID_NAMES = ("id", "doc_id", "document_id", "uid", "uuid", "_id")
CATEGORY_NAMES = ("category", "metadata.category", "meta.category")
MAX_DEPTH = 4


def leaves(record: Any, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Yield a record's fields by dotted name."""
    for key, value in record.items() if isinstance(record, dict) else ():
        if isinstance(value, dict) and value and depth < MAX_DEPTH:
            yield from leaves(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", value


def find_text_field(sample: Sequence[Any]) -> str | None:
    """Return the text's field; None if the records are bare texts. Stop rather than guess."""
    names = Counter(name for record in sample for name, _ in leaves(record))
    if not names:
        return None
    if "text" in names:
        return "text"
    spaced: Counter[str] = Counter()
    for record in sample:
        for name, value in leaves(record):
            if isinstance(value, str):
                # Addresses and hashes can be long, but they are ASCII with no space.
                spaced[name] += len(value) if " " in value or not value.isascii() else 0
    usual = [name for name in spaced if name.lower().rpartition(".")[2] in TEXT_NAMES]
    dominant = [name for name, size in spaced.items() if size > 0.8 * spaced.total()]
    if len(usual) == 1 and dominant in ([], usual):
        return usual[0]
    if not usual and len(dominant or spaced) == 1:
        return next(iter(dominant or spaced))
    raise DataError(
        f"It is not clear which field holds the text (the records have: {listing(names, 20)}).",
        "Name it with --text-field.",
    )


def find_named_field(sample: Sequence[Any], usual_names: Sequence[str]) -> str | None:
    present = {name.lower(): name for record in sample for name, _ in leaves(record)}
    return next((present[name] for name in usual_names if name in present), None)


def has_field(sample: Sequence[Any], name: str) -> bool:
    return any(f"{leaf}.".startswith(f"{name}.") for record in sample for leaf, _ in leaves(record))
