"""Plain text: each line that is not blank, stripped, is a record."""

from collections.abc import Iterator

import numpy as np

from tokenmill.settings import Settings
from tokenmill.sources.chunks import Chunk
from tokenmill.sources.lines import line_batches
from tokenmill.sources.records import EXCERPT_CHARS, BadRecord, ObjectRecords, Records


def read_text(chunk: Chunk, settings: Settings) -> Iterator[Records]:
    for before, lines in line_batches(chunk, settings):
        bad: list[BadRecord] = []
        try:
            texts = [line.decode().strip() for line in lines]
        except UnicodeDecodeError:
            texts = [_decode(number, line, bad) for number, line in enumerate(lines, before + 1)]
        numbers = np.flatnonzero(np.fromiter(map(bool, texts), np.bool_, len(texts))) + before + 1
        values = list(filter(None, texts))
        yield ObjectRecords(values, numbers, last_line=before + len(lines), bad=bad)


def not_utf8(number: int, line: bytes, error: UnicodeDecodeError) -> BadRecord:
    return BadRecord(
        number,
        f"byte {error.start + 1} (0x{line[error.start]:02X}) is not valid UTF-8",
        "Name the file's encoding with --encoding, such as cp1252",
        line[: 4 * EXCERPT_CHARS].decode(errors="replace")[:EXCERPT_CHARS],
    )


def _decode(number: int, line: bytes, bad: list[BadRecord]) -> str:
    try:
        return line.decode().strip()
    except UnicodeDecodeError as error:
        bad.append(not_utf8(number, line, error))
        return ""
