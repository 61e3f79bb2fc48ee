"""Megatron's `.bin` of bare tokens and its `.idx`.

The index is a header, then int32 lengths and int64 byte offsets of sequences, then the int64
number of each document's first sequence. We write one sequence per document; others may not.
"""

import shlex
import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tokenmill.core.arrays import Ints, offsets_of
from tokenmill.core.errors import DataError
from tokenmill.core.manifest import Manifest
from tokenmill.formats.documents import Documents
from tokenmill.formats.format import Contents, Create, Description, Format, ShardPlan, SizeOf
from tokenmill.formats.shard import RESTORE, BinaryShard, Boundaries, Shard, read_array, stored_size
from tokenmill.storage import is_url, join, shown, store_of

MAGIC = b"MMIDIDX\0\0"
HEADER = struct.Struct("<9sQBQQ")
DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "uint16"}
STEP = 1 << 20
LISTED_SHARDS = 16


class MegatronIndex(Boundaries):
    def __init__(self, path: str) -> None:
        self.path = path
        header = store_of(path).read_exactly(path, 0, HEADER.size)
        magic, version, code, self.sequences, entries = HEADER.unpack(header)
        if magic.startswith(b"TNTIDX"):
            raise DataError(
                f"{shown(path)} has fairseq's old index, which Megatron no longer reads.",
                "Open the .bin alone with --format flat, and --dtype for its width.",
            )
        if magic != MAGIC or version != 1 or code not in DTYPES or entries < 1:
            raise self._damaged("its header is not that of a Megatron index of tokens")
        if stored_size(path) < HEADER.size + 12 * self.sequences + 8 * entries:
            raise self._damaged("it is shorter than its header says")
        self.dtype = np.dtype(DTYPES[code])
        self._documents: int = entries - 1

    @property
    def documents(self) -> int:
        return self._documents

    def offsets(self, start: int, stop: int) -> Ints:
        count = self.sequences
        firsts = read_array(self.path, "<i8", start, stop + 1, HEADER.size + 12 * count)
        low, high = int(firsts[0]), int(firsts[-1])
        if not 0 <= low <= high <= count or (np.diff(firsts) < 0).any():
            raise self._damaged(f"its documents are out of order near number {start:,}")
        if count == 0:
            return np.zeros(len(firsts), np.int64)
        # The end of the last sequence is not stored, so one sequence earlier may be needed.
        low = min(low, count - 1)
        high = max(high, low + 1)
        starts = read_array(self.path, "<i8", low, high, HEADER.size + 4 * count)
        last_length = read_array(self.path, "<i4", high - 1, high, HEADER.size)
        places = starts // self.dtype.itemsize
        result: Ints = np.append(places, places[-1] + last_length)[firsts - low]
        return result

    def layout_problem(self, tokens: int) -> str | None:
        """Megatron stores both lengths and offsets, and its reader believes both."""
        count, before = self.sequences, 0
        for start in range(0, count, STEP):
            stop = min(count, start + STEP)
            lengths = read_array(self.path, "<i4", start, stop, HEADER.size).astype(np.int64)
            stored = read_array(self.path, "<i8", start, stop, HEADER.size + 4 * count)
            starts = before + offsets_of(lengths) * self.dtype.itemsize
            for row in np.flatnonzero((stored != starts[:-1]) | (lengths < 0))[:1].tolist():
                where = f"{shown(self.path)} puts sequence {start + row:,}"
                if lengths[row] < 0:
                    return f"{where} at a length of {lengths[row]:,}"
                wrapped = (int(stored[row]) - int(starts[row])) % (1 << 32) == 0
                cause = "; its offsets overflowed 32 bits" if wrapped else ""
                return f"{where} at byte {stored[row]:,}, but its lengths at {starts[row]:,}{cause}"
            before = int(starts[-1])
        return None

    def _damaged(self, problem: str) -> DataError:
        return DataError(f"{shown(self.path)}: {problem}.", RESTORE)


class Megatron(Format):
    name = "megatron"
    ending = ".bin"
    is_ids_end_to_end = True

    def describe(self, path: str, size_of: SizeOf) -> Description:
        index = MegatronIndex(_index_path(path))
        return Description([path, index.path], dtype=index.dtype.name, boundaries=index)

    def dtype_for(self, vocab_size: int) -> str:
        # Megatron has no uint32, and its own writer changes width at 65,500.
        return "uint16" if vocab_size < 65_500 else "int32"

    def file_names(self, contents: Contents, plan: ShardPlan) -> list[str]:
        return [f"{plan.split}-{plan.number:05d}.{ending}" for ending in ("bin", "idx")]

    def write(
        self, contents: Contents, plan: ShardPlan, batches: Iterable[Documents], create: Create
    ) -> None:
        data_name, index_name = self.file_names(contents, plan)
        with tempfile.SpooledTemporaryFile(4 * STEP) as lengths:
            with create(data_name) as data:
                for batch in batches:
                    data.write(batch.id_bytes(contents.dtype))
                    lengths.write(batch.lengths.astype("<i4").data)
            with create(index_name) as index:
                code = next(code for code, name in DTYPES.items() if name == contents.dtype)
                index.write(HEADER.pack(MAGIC, 1, code, plan.documents, plan.documents + 1))
                for part in _index_arrays(
                    lengths, plan.documents, np.dtype(contents.dtype).itemsize
                ):
                    index.write(part.data)

    def open(self, paths: Sequence[str], dtype: str, index: Boundaries) -> Shard:
        own_index = MegatronIndex(_index_path(paths[0]))
        return BinaryShard(paths[0], own_index.dtype, own_index)

    def trainer_hint(self, manifest: Manifest, folder: str) -> str:
        flags = {"train": "--train-data-path", "val": "--valid-data-path"}
        lines = []
        for name, split in manifest.splits.items():
            words = []
            for shard in split.shards:
                # With no weights, Megatron stops after one pass over a blend of shards.
                words += [str(shard.tokens)] * (len(split.shards) > 1)
                words.append(join(folder, shard.files[0].removesuffix(".bin")))
            blend = shlex.join(words)
            can_glob = shlex.quote(folder) == folder and not (is_url(folder) or manifest.part_of)
            if len(split.shards) > LISTED_SHARDS and can_glob:
                # A file's size is in proportion to its tokens.
                pattern = f"{join(folder, name)}-[0-9]*.bin"
                blend = f'$(for f in {pattern}; do wc -c <"$f"; echo "${{f%.bin}}"; done)'
            if words:
                lines.append(f"{flags.get(name, '--test-data-path')} {blend}")
        return "Megatron: " + " ".join(lines)


def _index_path(data_path: str) -> str:
    return data_path.removesuffix(".bin") + ".idx"


def _index_arrays(lengths: IO[bytes], count: int, width: int) -> Iterator[NDArray[Any]]:
    def stored() -> Iterator[NDArray[Any]]:
        lengths.seek(0)
        while block := lengths.read(4 * STEP):
            yield np.frombuffer(block, "<i4")

    yield from stored()
    before = 0
    for part in stored():
        offsets = before + offsets_of(part)
        yield (offsets[:-1] * width).astype("<i8")
        before = offsets[-1]
    for start in range(0, count + 1, STEP):
        yield np.arange(start, min(start + STEP, count + 1), dtype="<i8")
