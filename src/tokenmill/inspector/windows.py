"""Choose which parts of a large input to read, and what each part then stands for."""

import random
from dataclasses import dataclass
from typing import Self

from tokenmill.sources.chunks import BATCH_BYTES, Chunk

COUNT = 200
MIN_CHUNK_BYTES = 1024
# Cutting a file costs a seek for every chunk, read or not.
MAX_CHUNKS = 50_000
MIN_CHUNKS_READ = 4


@dataclass(frozen=True)
class Windows:
    """Stretches of `width` bytes, one every `step`, over the files laid end to end."""

    step: int
    width: int
    offset: int
    chunk_bytes: int

    @classmethod
    def over(cls, total: int, wanted: int, seed: int) -> Self:
        if wanted >= total:
            return cls(1, 1, 0, BATCH_BYTES)
        step, width = total // COUNT + 1, wanted // COUNT + 1
        chunk_bytes = max(min(BATCH_BYTES, width // 4), MIN_CHUNK_BYTES, total // MAX_CHUNKS)
        return cls(step, width, random.Random(seed).randrange(step), chunk_bytes)

    def weight(self, start: int, stop: int) -> float:
        """Return how many times a range counts; 0 if it lies between windows.

        Going by the share of it that windows cover makes the weighted sizes add up to the
        input's, even where files of equal size fall in step with the windows.
        """
        stop = max(stop, start + 1)
        covered = self._covered(stop) - self._covered(start)
        return covered * self.step / (self.width * (stop - start))

    def chunk_weight(self, chunk: Chunk, before: int) -> float:
        """Weigh a chunk of a file that has a weight, and that starts `before` bytes in."""
        if chunk.data is None:
            return self.weight(before + chunk.start, before + chunk.stop)
        # A decompressor reads far ahead, so these chunks are told apart by number, not by place.
        file_weight = self.weight(before, before + chunk.file.size)
        sparsest = chunk.file.size // (MIN_CHUNKS_READ * self.chunk_bytes)
        every = max(1, min(round(self.step / (self.width * file_weight)), sparsest))
        phase = random.Random(f"{self.offset}:{before}").randrange(every)
        return file_weight * every if chunk.number % every == phase else 0.0

    def _covered(self, place: int) -> int:
        whole, rest = divmod(place - self.offset, self.step)
        return whole * self.width + min(rest, self.width)
