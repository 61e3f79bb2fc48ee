"""JSON Lines."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from tokenmill.settings import Settings
from tokenmill.sources.chunks import Chunk
from tokenmill.sources.lines import line_batches
from tokenmill.sources.plain_text import not_utf8
from tokenmill.sources.records import EXCERPT_CHARS, BadRecord, ObjectRecords, Records

_decode = msgspec.json.Decoder().decode
_FAILURES = (ValueError, msgspec.DecodeError, RecursionError)


def read_jsonl(chunk: Chunk, settings: Settings) -> Iterator[Records]:
    for before, lines in line_batches(chunk, settings):
        last = before + len(lines)
        try:
            yield ObjectRecords(
                list(map(_decode, lines)), np.arange(before + 1, last + 1), last_line=last
            )
        except _FAILURES:
            yield _one_by_one(before, lines)


def _one_by_one(before: int, lines: list[bytes]) -> Records:
    values, numbers, bad = [], [], []
    for number, line in enumerate(lines, before + 1):
        if line and not line.isspace():
            value = _parse(number, line)
            if isinstance(value, BadRecord):
                bad.append(value)
            else:
                values.append(value)
                numbers.append(number)
    return ObjectRecords(values, numbers, last_line=before + len(lines), bad=bad)


def _parse(number: int, line: bytes) -> Any:
    try:
        return _decode(line)
    except _FAILURES:
        pass
    try:
        # Python writes NaN and lone surrogates, which strict JSON refuses even in unused fields.
        return json.loads(line.decode())
    except UnicodeDecodeError as error:
        return not_utf8(number, line, error)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    except (RecursionError, ValueError):
        problem = "the JSON is nested too deeply, or has too long a number"
    excerpt = line[: 4 * EXCERPT_CHARS].decode(errors="replace")[:EXCERPT_CHARS]
    return BadRecord(number, problem, "Repair the line", excerpt)
