"""Divide the inputs into tasks. Parts depend on the inputs alone, never on the workers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from tokenmill.corpus.chunk_reading import cut
from tokenmill.corpus.finding import Corpus
from tokenmill.recipe.groups import InputOptions
from tokenmill.sources.chunks import Chunk
from tokenmill.sources.inputs import InputFile
from tokenmill.sources.sniffing import sniff
from tokenmill.storage import is_url

CHUNK_BYTES = 8 << 20
MAX_CHUNK_BYTES = 64 << 20
# Chunks grow only for inputs that would make more parts than this.
WANTED_PARTS = 16_384
MAX_FILES_PER_TASK = 256

Task: TypeAlias = Chunk | list[InputFile]
"""One chunk that the driver cut, or whole files for a worker to cut."""


def chunk_bytes(files: Sequence[InputFile]) -> int:
    size, total = CHUNK_BYTES, sum(file.size for file in files)
    while size < MAX_CHUNK_BYTES and total > size * WANTED_PARTS:
        size *= 2
    return size


def plan_tasks(corpus: Corpus, workers: int, *, in_turn: bool = False) -> Iterator[Task]:
    """With `in_turn`, workers take neighbouring chunks wherever the driver need not feed them."""
    size = chunk_bytes(corpus.files)
    # A file that is a small share of one worker's load is not worth the driver's time to feed.
    small_share = corpus.size // (16 * workers)
    together: list[InputFile] = []
    gathered = 0
    for file in corpus.files:
        is_small = file.size <= size // 4
        full = gathered + file.size > size or len(together) == MAX_FILES_PER_TASK
        if together and (full or not is_small or file.source != together[0].source):
            yield together
            together, gathered = [], 0
        if is_small:
            together.append(file)
            gathered += file.size
        elif file.size <= small_share and not (in_turn and _is_cut_freely(file, corpus)):
            yield [file]
        else:
            yield from cut(file, corpus.options_of(file), size)
    if together:
        yield together


def _is_cut_freely(file: InputFile, corpus: Corpus) -> bool:
    if is_url(file.path):
        return False
    layout = sniff(file, corpus.options_of(file))
    return layout.is_plain and layout.type in ("jsonl", "parquet")


def chunks_by_part(task: Task, options: InputOptions, size: int) -> Iterator[list[Chunk]]:
    if isinstance(task, Chunk):
        return iter([[task]])
    return _gathered((chunk for file in task for chunk in cut(file, options, size)), size)


def _gathered(chunks: Iterable[Chunk], size: int) -> Iterator[list[Chunk]]:
    """Let whole small files share a part; a chunk of a larger file has its own."""
    group: list[Chunk] = []
    gathered = 0
    for chunk in chunks:
        if group and (gathered >= size or not (chunk.is_whole_file and group[0].is_whole_file)):
            yield group
            group, gathered = [], 0
        group.append(chunk)
        gathered += chunk.file.size if chunk.data is None else len(chunk.data)
    if group:
        yield group
