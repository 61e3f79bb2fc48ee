"""Copy what can be read only once into a file, which is then read like any other.

The copy is known by the hash of its content, so a run can resume or be up to date.
"""

import dataclasses
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import IO, Any

import xxhash

from tokenmill.core.errors import DataError, UsageError
from tokenmill.sources.input_file import InputFile
from tokenmill.storage import is_http, store_of

BLOCK_BYTES = 1 << 20
TABLE_ROWS = 1000


def spool_stdin(path: str) -> InputFile:
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("Nothing is piped to standard input (-).", "Pipe data in, or name a file.")
    return spool_stream(getattr(sys.stdin, "buffer", sys.stdin), path, "<stdin>")


def spool_stream(stream: IO[Any], path: str, name: str) -> InputFile:
    def blocks() -> Iterator[bytes]:
        while block := stream.read(BLOCK_BYTES):
            yield block.encode(errors="surrogatepass") if isinstance(block, str) else block

    return spool(blocks(), path, name)


def spool_records(records: Iterable[Any], path: str, *, has_schema: bool) -> InputFile:
    """Write texts or records as JSON Lines, so that an item's line is its place, from 1."""
    file = spool(_json_lines(records), path, "<records>")
    return dataclasses.replace(file, type="jsonl", has_schema=has_schema)


def spool_download(file: InputFile, path: Callable[[], str]) -> InputFile:
    """Copy a file from a web server that cannot send a part of it; leave any other."""
    if not is_http(file.path):
        return file
    from tokenmill.storage.http import HttpStore

    served = HttpStore().describe(file.path)
    if served is None or served.has_ranges:
        return file
    copy = HttpStore().stream(file.path, partial(spool, path=path(), name=file.name))
    # It keeps the identity that it would have had without the copy.
    return dataclasses.replace(copy, digest=file.digest)


def rows_of(source: Any) -> Iterable[Any]:
    """Iterate over rows, also where plain iteration would give columns or be slow."""
    if hasattr(source, "column_names") and hasattr(source, "to_batches"):
        return (row for batch in source.to_batches(TABLE_ROWS) for row in batch.to_pylist())
    if hasattr(source, "itertuples"):
        names = list(map(str, source.columns))
        return (dict(zip(names, row, strict=True)) for row in source.itertuples(False, None))
    if hasattr(source, "iter_rows"):
        return (row for row in source.iter_rows(named=True))
    if getattr(source, "format", None) and hasattr(source, "iter") and not source.format["type"]:
        batches = source.iter(TABLE_ROWS)
        return (
            dict(zip(batch, row, strict=True))
            for batch in batches
            for row in zip(*batch.values(), strict=True)
        )
    rows: Iterable[Any] = source
    return rows


def _json_lines(records: Iterable[Any]) -> Iterator[bytes]:
    # msgspec would turn bytes into Base64, which would then pass for text.
    encode = json.JSONEncoder(ensure_ascii=False, default=_plain, separators=(",", ":")).encode
    lines: list[str] = []
    gathered = 0
    for number, record in enumerate(records, 1):
        try:
            if isinstance(record, bytes | bytearray):
                raise TypeError("it is bytes, which must be decoded first")
            lines.append(encode(record._asdict() if hasattr(record, "_asdict") else record) + "\n")
        except (TypeError, ValueError, RecursionError) as error:
            raise DataError(
                f"<records>:{number}: the record cannot be written as JSON ({error}).",
                "Give strings, or dicts of strings, numbers, lists and dicts.",
            ) from error
        if (gathered := gathered + len(lines[-1])) >= BLOCK_BYTES:
            yield _utf8(lines)
            lines, gathered = [], 0
    yield _utf8(lines)


def _utf8(lines: list[str]) -> bytes:
    # Half of a surrogate pair becomes its JSON escape, and is later reported with its line.
    return "".join(lines).encode(errors="backslashreplace")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__name__ in ("UUID", "Decimal") or hasattr(value, "isoformat"):
        return str(value)
    # An image in an unused field is no reason to stop; as the text, null is a bad record.
    return None


def spool(blocks: Iterable[bytes], path: str, name: str) -> InputFile:
    store, digest = store_of(path), xxhash.xxh3_128()
    with store.create(path) as file:
        for block in blocks:
            digest.update(block)
            file.write(block)
        size = file.tell()
    content = digest.hexdigest()
    return InputFile(0, path, name, size, content, digest=content, holder=store.stat(path))
