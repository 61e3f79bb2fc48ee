"""Tell how a file was saved from its first bytes, with its name as a hint."""

import codecs
from contextlib import suppress
from pathlib import PurePath

from tokenmill.errors import DataError, UsageError
from tokenmill.settings import Settings
from tokenmill.sources.chunks import Layout
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.streams import BrokenStream, compression_of, decompressed
from tokenmill.storage import store_of

HEAD_BYTES = 64 << 10

_COMPRESSED_SUFFIXES = {".gz", ".gzip", ".zst", ".zstd"}
_TYPES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".txt": "text", ".text": "text"}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: None,
}


def sniff(file: InputFile, settings: Settings) -> Layout:
    head = b""
    with store_of(file.path).open(file.path) as raw:
        compression = compression_of(raw.read(8))
        raw.seek(0)
        # The reader will meet the same damage, and can say on which line.
        with suppress(BrokenStream):
            for block in decompressed(raw, compression):
                head += block[:HEAD_BYTES]
                if len(head) >= HEAD_BYTES:
                    break
    if head.startswith(b"PAR1"):
        return Layout("parquet", compression)
    path = PurePath(file.name.lower())
    suffix = PurePath(path.stem).suffix if path.suffix in _COMPRESSED_SUFFIXES else path.suffix
    if suffix not in _TYPES:
        raise DataError(
            f"{file.name} is not a type of file that tokenmill reads.",
            "Give JSON Lines (.jsonl), plain text (.txt) or Parquet, plain or compressed.",
        )
    return Layout(_TYPES[suffix], compression, _encoding(head, settings.encoding))


def _encoding(head: bytes, chosen: str | None) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    try:
        name = codecs.lookup(chosen or "utf-8").name
    except LookupError:
        raise UsageError(f'There is no encoding "{chosen}".', "Try cp1252 or utf-16.") from None
    return None if name.startswith("utf-8") else name
