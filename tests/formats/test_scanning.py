import gzip
import pickle
import struct
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenmill
from tests.formats import shards
from tests.formats.shards import EOS, documents, ids_of, joined, write_flat, write_olmo
from tokenmill.formats import boundaries as scanning
from tokenmill.formats import olmo
from tokenmill.storage.disk import LocalStore


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read = [], LocalStore.read

    def counting(*arguments):
        sizes.append(len(data := read(*arguments)))
        return data

    monkeypatch.setattr(LocalStore, "read", counting)
    return sizes


@given(st.lists(st.sampled_from([1, 2, 30, 31]), min_size=1), st.integers(1, 9), st.data())
def test_a_scan_agrees_with_a_loop_at_any_block_size(tmp_path_factory, ids, block, data):
    options = data.draw(st.sampled_from([{"eos_id": 2}, {"bos_id": 1}, {"bos_id": 1, "eos_id": 2}]))
    expected = [[ids[0]]]
    for before, id_ in pairwise(ids):
        if options.get("eos_id", before) == before and options.get("bos_id", id_) == id_:
            expected.append([])
        expected[-1].append(id_)
    path = shards.write_flat(tmp_path_factory.getbasetemp() / "scan/x.bin", [ids])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanning, "BLOCK_TOKENS", block)
        split = tokenmill.open(path, dtype="uint16", **options)["train"]
        start, stop = data.draw(st.integers(0, 20)), data.draw(st.integers(-3, 20))
        assert ids_of(split[start:stop]) == expected[start:stop]
        assert ids_of(split) == expected
        assert len(split) == len(expected)


@pytest.mark.parametrize("members", [1, 2])
def test_a_csv_is_read_in_blocks_in_any_order(tmp_path, monkeypatch, members):
    for name, size in (("BLOCK_BYTES", 200), ("READ_BYTES", 64), ("SMALL_BYTES", 0)):
        monkeypatch.setattr(olmo, name, size)
    docs = documents(300)
    labels = [f'"{number}",\n' * (number % 3) or "plain" for number in range(300)]
    path = shards.write_olmo(tmp_path / "x.npy", docs, ids=labels)
    table = path.with_suffix(".csv.gz")
    text = gzip.decompress(table.read_bytes())
    parts = [text] if members == 1 else [text[:999], text[999:]]
    table.write_bytes(b"".join(map(gzip.compress, parts)))
    split = tokenmill.open(path)["train"]
    for copy in (split, split, None):
        copy = pickle.loads(pickle.dumps(split)) if copy is None else copy
        for number in np.random.default_rng(0).permutation(300)[:40].tolist():
            assert (copy[number].ids.tolist(), copy[number].source.id) == (
                docs[number],
                labels[number],
            )
    assert ids_of(split) == docs


def test_the_first_documents_of_a_huge_file_cost_a_few_blocks(tmp_path, bytes_read, cli):
    docs = documents()
    with shards.write_flat(tmp_path / "train.bin", docs).open("r+b") as file:
        file.truncate(1 << 40)
    assert [row["ids"] for row in cli("show", tmp_path, "--json").json_lines()] == docs[:3]
    assert sum(bytes_read) < 4 << 20


def test_an_index_beyond_32_bits_is_read_by_range(tmp_path, bytes_read):
    lengths = np.array([(1 << 31) - 1] * 3 + [2], "<i4")
    starts = 2 * (np.cumsum(lengths, dtype="<i8") - lengths)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, 4, 5)
    arrays = lengths.tobytes() + starts.tobytes() + np.arange(5, dtype="<i8").tobytes()
    (tmp_path / "x.idx").write_bytes(header + arrays)
    with (tmp_path / "x.bin").open("wb") as file:
        file.seek(starts[-1])
        file.write(np.array([7, EOS], "<u2").tobytes())
    assert tokenmill.open(tmp_path)["train"][3].ids.tolist() == [7, EOS]
    assert sum(bytes_read) < 1000


def test_counting_takes_no_memory_for_each_document(tmp_path):
    np.tile(np.array([99, EOS], np.uint16), 8_000_000).tofile(tmp_path / "x.bin")
    tracemalloc.start()
    count = len(tokenmill.open(tmp_path)["train"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 8_000_000
    assert peak < 2 * count


def test_tokens_with_no_separator_come_in_pieces(tmp_path):
    ids = np.random.default_rng(0).integers(20, 5000, 150_000).tolist()
    data = tokenmill.open(shards.write_flat(tmp_path / "x.bin", [ids]))
    assert [len(doc) for doc in data["train"]] == [65_536, 65_536, 18_928]
    assert any("No separator" in sentence for sentence in data.inferred)


def test_an_endless_document_is_cut_and_conversion_refuses(tmp_path):
    longest = scanning.LONGEST_DOCUMENT
    ids = [40] * (2 * longest + longest // 2) + [EOS]
    path = shards.write_flat(tmp_path / "in/x.bin", [ids])
    with pytest.raises(tokenmill.UsageError, match="make up"):
        tokenmill.convert(path, tmp_path / "out", format="megatron")
    split = tokenmill.open(path)["train"]
    assert [len(doc) for doc in split] == [longest, longest, longest // 2 + 1]
    assert joined(ids_of(split)) == ids


@pytest.mark.parametrize("separator", ["\u2028", "\x0c", "\x85"])
def test_only_a_line_feed_ends_the_first_row_of_a_csv(tmp_path, separator):
    path = write_olmo(tmp_path / "x.npy", [[1, 2], [3]], ids=[f"a{separator}b", "c"])
    assert [each.source.id for each in tokenmill.open(path)["train"]] == [f"a{separator}b", "c"]


def test_a_separator_may_be_one_of_numpys_integers(tmp_path):
    path = write_flat(tmp_path / "x.bin", [[1, 9], [3, 9]])
    data = tokenmill.open(path, eos_id=np.uint16(9))
    assert (ids_of(data["train"]), data.info()["tokenizer"]["eos_id"]) == ([[1, 9], [3, 9]], 9)
