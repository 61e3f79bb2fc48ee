"""Read test sets as passages: every text of every record, at any depth."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import xxhash

from tokenmill.core.errors import DataError, UsageError
from tokenmill.core.reporting import Remark
from tokenmill.corpus.chunk_reading import in_order
from tokenmill.corpus.finding import files_of
from tokenmill.recipe.groups import InputOptions
from tokenmill.recipe.settings import DEFAULTS
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.table_header import UnclearHeader
from tokenmill.storage import join, shown


@dataclass
class Benchmarks:
    names: list[str] = field(default_factory=list)
    items: list[tuple[int, str, int]] = field(default_factory=list)
    """Each record's benchmark, file and line."""
    passages: list[bytes] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)
    """Each passage's item."""
    remarks: Counter[Remark] = field(default_factory=Counter)

    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(b"\xff".join([*self.passages, repr(self.owners).encode()]))


def read_benchmarks(inputs: Sequence[str], spool: str, spelled: Callable[[str], str]) -> Benchmarks:
    """`spelled` rewrites a text as the documents have been rewritten."""
    found = Benchmarks()
    for number, name in enumerate(dict.fromkeys(map(os.fspath, inputs))):
        found.names.append(shown(name))
        try:
            _add(found, name, join(spool, "benchmarks", str(number)), spelled)
        except (DataError, UsageError) as error:
            raise type(error)(f"--decontaminate: {error.problem}", error.remedy) from error
    return found


def _add(found: Benchmarks, name: str, spool: str, spelled: Callable[[str], str]) -> None:
    on_hub = name.startswith("hf:") and name.count(":") == 1
    settings = DEFAULTS.with_values(hf_split="test") if on_hub else DEFAULTS
    found.remarks[Remark(f"Of {name}, the test split was looked for.")] += on_hub
    before = len(found.passages)
    for file in files_of(name, settings, spool):
        for records in in_order(file, _with_doubtful_header(file, settings.input)):
            found.remarks.update({r: n for r, n in records.remarks.items() if not r.is_warning})
            for bad in records.bad:
                raise DataError(f"{file.name}:{bad.line}: {bad.problem}.", "Mend that test item.")
            for line, value in zip(records.lines.tolist(), records.values(), strict=True):
                distinct = dict.fromkeys(map(spelled, _texts_in(value)))
                texts = [text.encode(errors="replace") for text in distinct]
                found.passages += texts
                found.owners += [len(found.items)] * len(texts)
                found.items.append((len(found.names) - 1, file.name, line))
    if len(found.passages) == before:
        raise DataError(f"{shown(name)} holds no text.", "Name the file of test items.")


def _with_doubtful_header(file: InputFile, options: InputOptions) -> InputOptions:
    """Take a row that may be a table's header for an item, which can do no harm."""
    try:
        next(in_order(file, options, limit=1), None)
    except UnclearHeader:
        return replace(options, text_field="column1")
    return options


def _texts_in(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list | tuple):
            pending += reversed(item.values() if isinstance(item, dict) else item)
        elif isinstance(item, str) and item:
            yield item
