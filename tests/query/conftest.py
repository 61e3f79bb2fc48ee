import pytest

import tokenmill
from tests.support import write_jsonl


@pytest.fixture(scope="session")
def records():
    """Three categories of unequal size, one of which has no name."""
    names = ["web", "web", "code", "web", None]
    return [
        {"text": f"text {n} " + "word " * (n % 40), "category": names[n % 5]} for n in range(300)
    ]


@pytest.fixture(scope="session")
def mixed(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    write_jsonl(folder / "in" / "a.jsonl", records[:200])
    write_jsonl(folder / "in" / "b.jsonl", records[200:])
    options = {"category_field": "category", "val": 0.2, "shard_tokens": 8000}
    return tokenmill.pack(folder / "in", folder / "out", tokenizer="bytes", **options)


@pytest.fixture
def packed(tmp_path):
    def pack(texts, tokenizer="bytes", **options):
        source = write_jsonl(tmp_path / "in.jsonl", texts)
        return tokenmill.pack(source, tmp_path / "out", tokenizer=tokenizer, **options)

    return pack


@pytest.fixture
def bytes_read(monkeypatch):
    """The size of each ranged read of a file of tokens, local or remote."""
    from tokenmill.storage.store import Store

    sizes, read = [], Store.read_exactly

    def counting(self, path, start, size):
        sizes.extend([size] if path.endswith((".bin", ".npy")) else [])
        return read(self, path, start, size)

    monkeypatch.setattr(Store, "read_exactly", counting)
    return sizes
