import numpy as np
import pytest

import tokenmill
from tests.support import byte_texts, dataset_bytes, write_jsonl


@pytest.fixture
def pack(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", map(str, range(2000)))
    options = {"tokenizer": "bytes", "shuffle": True, "shard_tokens": 3000}
    return lambda name, seed: tokenmill.pack(source, tmp_path / name, seed=seed, **options)["train"]


def test_the_shuffle_is_global_and_seeded(pack):
    split = pack("a", 0)
    order = np.array(byte_texts(split), int)
    assert sorted(order) == list(range(2000))
    assert [doc.source.line for doc in split] == (order + 1).tolist()
    assert abs(np.corrcoef(order, np.arange(2000))[0, 1]) < 0.1
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.1
    first_shard = order[: split.entries[0].documents]
    assert np.bincount(first_shard // 500).min() > 0.18 * len(first_shard)
    assert byte_texts(pack("b", 1)) != byte_texts(split)


def test_the_order_does_not_depend_on_how_the_work_was_divided(pack, request, tmp_path):
    pack("whole", 7)
    request.getfixturevalue("small_pieces")
    pack("pieces", 7)
    assert dataset_bytes(tmp_path / "whole") == dataset_bytes(tmp_path / "pieces")
