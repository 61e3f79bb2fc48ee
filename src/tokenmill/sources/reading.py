"""Cut any input file into chunks, and read any chunk as records."""

from collections.abc import Iterator, Sequence
from typing import Any

from tokenmill.settings import Settings
from tokenmill.sources.chunks import Chunk, Reader, numbered
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.jsonl import read_jsonl
from tokenmill.sources.lines import cut_lines
from tokenmill.sources.parquet import cut_parquet, read_parquet
from tokenmill.sources.plain_text import read_text
from tokenmill.sources.records import Records
from tokenmill.sources.sniffing import sniff

READERS = {
    "jsonl": Reader(cut_lines, read_jsonl),
    "text": Reader(cut_lines, read_text),
    "parquet": Reader(cut_parquet, read_parquet),
}

SAMPLE_FILES = 8
SAMPLE_RECORDS = 200
SAMPLE_BYTES = 256 << 10


def cut(file: InputFile, settings: Settings, size: int) -> Iterator[Chunk]:
    layout = sniff(file, settings)
    return numbered(file, layout, READERS[layout.type].cut(file, layout, settings, size))


def read(chunk: Chunk, settings: Settings) -> Iterator[Records]:
    return READERS[chunk.layout.type].read(chunk, settings)


def sample_records(files: Sequence[InputFile], settings: Settings) -> list[Any]:
    """Return the first records of a few files spread over the input, to judge its shape by."""
    filled = [file for file in files if file.size]
    sample: list[Any] = []
    for file in filled[:: max(1, -(-len(filled) // SAMPLE_FILES))]:
        chunks = cut(file, settings, SAMPLE_BYTES)
        batches = (records for chunk in chunks for records in read(chunk, settings))
        sample += next((records.values()[:SAMPLE_RECORDS] for records in batches if records), [])
    return sample
