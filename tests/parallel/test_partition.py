import numpy as np
import pyarrow as pa
import pytest

from tokenmill.parallel import partition
from tokenmill.parallel.blocks import Block, read_all, write_blocks
from tokenmill.parallel.executor import InProcess


def deal(folder, count):
    keys = np.random.default_rng(0).integers(0, count, (count, 200))
    tables = (
        pa.table({"key": row, "order": np.arange(200) + 200 * n}) for n, row in enumerate(keys)
    )
    sources = write_blocks(str(folder / "in"), tables)
    buckets = partition.partition(
        InProcess(),
        sources,
        buckets=count,
        bucket_of=lambda t: t["key"].to_numpy(),
        folder=str(folder),
    )
    return keys.ravel(), [read_all(bucket) for bucket in buckets]


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    monkeypatch.setattr(partition, "FAN_OUT", 4)
    monkeypatch.setattr(partition, "BUCKET_BYTES", 4000)


@pytest.mark.parametrize("count", [1, 2, 4, 5, 17])
def test_rows_reach_their_bucket_in_order(count, tmp_path):
    keys, buckets = deal(tmp_path, count)
    found = [bucket["order"].to_pylist() for bucket in buckets]
    assert found == [np.flatnonzero(keys == number).tolist() for number in range(count)]


def test_reads_do_not_grow_as_sources_times_buckets(tmp_path, monkeypatch):
    reads = []
    read = Block.read
    monkeypatch.setattr(Block, "read", lambda block: reads.append(1) or read(block))
    deal(tmp_path, 64)
    assert len(reads) < 64 * 64 / 3
