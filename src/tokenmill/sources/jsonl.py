"""JSON Lines, and the parsing of records that every JSON reader shares."""

import gc
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from tokenmill.core.arrays import Ints
from tokenmill.core.decoding import without_marks
from tokenmill.recipe.groups import InputOptions
from tokenmill.sources.chunks import (
    BATCH_RECORDS,
    MAX_VALUES,
    Chunk,
    FileReader,
    count_unquoted,
    most_values,
)
from tokenmill.sources.json_texts import scanned
from tokenmill.sources.lines import cut_lines, line_blocks
from tokenmill.sources.records import BadRecord, ObjectRecords, Records, excerpt_of, not_utf8
from tokenmill.storage import store_of

# Far enough below Python's own limit that any later step can walk a record.
MAX_NESTING = 128

_decode = msgspec.json.Decoder().decode
_FAILURES = (ValueError, msgspec.DecodeError, RecursionError)
_BLANK = object()
_TOO_DEEP = f"the JSON is nested too deeply (the limit is {MAX_NESTING} levels)"


def read_jsonl(chunk: Chunk, options: InputOptions) -> Iterator[Records]:
    name, before = options.text_field or "text", 0
    scans = chunk.in_bulk and "." not in name
    for block in line_blocks(chunk, options):
        found = scanned(block, name, before, MAX_NESTING) if scans else None
        for records in found or _parsed(block, before, options):
            records.has_schema, before = chunk.file.has_schema, records.last_line
            yield records


def _parsed(block: bytes, before: int, options: InputOptions) -> Iterator[Records]:
    lines = io.BytesIO(block).readlines()
    numbers = np.arange(len(lines)) + before + 1
    for start in range(0, len(lines), BATCH_RECORDS):
        some = slice(start, start + BATCH_RECORDS)
        yield parse_records(lines[some], numbers[some], options)


def placed_records(path: str, offset: int = 0, line: int = 1) -> Iterator[tuple[int, int, Any]]:
    """Read an uncompressed UTF-8 file from the start of one of its lines.

    Yield the offset and the number of each line that is not blank, with its value or `BadRecord`.
    """
    options = InputOptions()
    with store_of(path).open(path) as file:
        file.seek(offset)
        while text := file.readline(options.max_record_bytes):
            if len(text) == options.max_record_bytes and not text.endswith(b"\n"):
                yield offset, line, BadRecord(line, "the line is too long", "Repair it", "")
                while (rest := file.readline(1 << 20)) and not rest.endswith(b"\n"):
                    pass
            elif (value := _parse(line, text, options)) is not _BLANK:
                yield offset, line, value
            offset, line = file.tell(), line + 1


def parse_records(texts: list[bytes], lines: Ints, options: InputOptions) -> ObjectRecords:
    """Parse JSON texts that begin on these lines. A blank one is no record."""
    last_line = int(lines[-1])
    # A batch has fewer bytes than that, but for a record at either end.
    if max(len(texts[0]), len(texts[-1])) <= MAX_VALUES:
        with suppress(*_FAILURES):
            values = list(map(_decode, texts))
            if not _is_too_deep(values):
                return ObjectRecords(values, lines, last_line=last_line)
    values, numbers, bad = [], [], []
    for number, text in zip(lines.tolist(), texts, strict=True):
        value = _parse(number, text, options)
        if isinstance(value, BadRecord):
            bad.append(value)
        elif value is not _BLANK:
            values.append(value)
            numbers.append(number)
    return ObjectRecords(values, numbers, last_line=last_line, bad=bad)


def _is_too_deep(values: list[Any]) -> bool:
    # `get_referents` steps from lists and dicts to all that they hold in one call, which costs
    # a small part of what a walk in Python, or a count of brackets, would.
    for _ in range(MAX_NESTING):
        if not (values := gc.get_referents(*values)):
            return False
    return any(isinstance(value, list | dict) for value in values)


def _parse(number: int, text: bytes, options: InputOptions) -> Any:
    if len(text) > (limit := most_values(options)):
        unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        if count_unquoted(unescaped, b",:[{") > limit:
            problem = f"the record has more than {limit:,} values"
            return BadRecord(number, problem, "Raise --max-record-bytes", excerpt_of(text))
    text = without_marks(text).removesuffix(b"\n")
    if not text or text.isspace():
        return _BLANK
    try:
        try:
            value = _decode(text)
        except _FAILURES:
            # Python writes NaN and lone surrogates, which strict JSON refuses in any field.
            value = json.loads(text.decode())
        if not _is_too_deep([value]):
            return value
        problem = _TOO_DEEP
    except UnicodeDecodeError as error:
        return not_utf8(number, error)._replace(line=number)
    except json.JSONDecodeError as error:
        line = f"the record's line {error.lineno}, " if error.lineno > 1 else ""
        problem = f"not valid JSON ({error.msg.removesuffix(' at')} at {line}column {error.colno})"
    except RecursionError:
        problem = _TOO_DEEP
    except ValueError:
        problem = "the JSON has too long a number"
    return BadRecord(number, problem, "Repair the record", excerpt_of(text))


READER = FileReader(cut_lines, read_jsonl)
