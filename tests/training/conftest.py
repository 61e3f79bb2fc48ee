import pytest

from tests.training import data


@pytest.fixture(scope="session")
def splits(tmp_path_factory):
    """A training split of each kind, in several shards, with ids that are bytes."""
    plain = {"template": "plain"}
    recipes = {
        "text": (data.texts(60), {}),
        "chat": (data.chats(37), plain),
        "packed": (data.chats(75), plain | {"pack_sequences": True, "max_length": 320}),
        "pairs": (data.pairs(37), plain),
    }
    return {
        kind: data.pack(tmp_path_factory.mktemp(kind), records, shard_tokens=1000, **more)["train"]
        for kind, (records, more) in recipes.items()
    }
