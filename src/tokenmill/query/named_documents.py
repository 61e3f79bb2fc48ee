"""Documents by the names that `check` and `search` give them, such as `val:7` or `10:20`."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from tokenmill.core.errors import UsageError
from tokenmill.dataset.document import Document
from tokenmill.dataset.split import StoredSplit
from tokenmill.dataset.stored import StoredDataset

DEFAULT_DOCUMENTS = 3
_NUMBER = r"(-?\d{1,18})"
_INDEX = re.compile(rf"(?:([^\W\d][\w.-]*):)?(?:{_NUMBER}|{_NUMBER}?:{_NUMBER}?)")


def select(
    dataset: StoredDataset, indexes: Sequence[str], split: str | None, limit: int | None
) -> Iterator[Document]:
    """Yield up to `limit` documents; without indexes, the first. A wrong index fails at once."""
    wanted = indexes or (f":{DEFAULT_DOCUMENTS if limit is None else limit}",)
    return islice(chain(*(_named(dataset, split, index) for index in wanted)), limit)


def split_or_default(dataset: StoredDataset, name: str | None) -> StoredSplit:
    return dataset[name or ("train" if "train" in dataset else next(iter(dataset), "train"))]


def places_of(dataset: StoredDataset, index: str) -> tuple[str, range]:
    """Return the split and the documents that an index names, which must be some."""
    named, single, start, stop = _parts_of(index)
    split = split_or_default(dataset, named)
    if single is not None:
        start, stop = single, str(int(single) + 1 or "")
    places = range(len(split))[int(start or 0) : int(stop) if stop else None]
    if not places:
        problem = f"{split.name} has {len(split):,} documents, so none at {index}."
        raise UsageError(problem, "Indexes start at 0, and a range stops before its second.")
    return split.name, places


def _parts_of(index: str) -> tuple[str | None, ...]:
    if not (match := _INDEX.fullmatch(index)):
        raise UsageError(f'"{index}" is not an option or an index.', "Write 7, 10:20 or val:7.")
    return match.groups()


def _named(dataset: StoredDataset, split: str | None, index: str) -> Iterator[Document]:
    named, single, start, stop = _parts_of(index)
    documents = split_or_default(dataset, named or split)
    if single is None:
        return documents.between(int(start or 0), int(stop) if stop else None)
    try:
        return iter([documents[int(single)]])
    except IndexError as error:
        raise UsageError(str(error), "Indexes start at 0.") from None
