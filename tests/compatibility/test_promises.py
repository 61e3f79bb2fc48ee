"""What a release offered stays. Nothing in `v1/` or `interface.txt` may be changed or removed."""

import json
from pathlib import Path

import pytest

import tokenmill
from tokenmill.formats import FORMATS
from tools import interface

STORED = Path(__file__).parent / "v1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_dataset_opens_whole(name):
    data, expected = tokenmill.open(STORED / name), EXPECTED[name]
    documents = [document.to_json() for split in data.values() for document in split]
    assert len(documents) == len(expected["documents"])
    for found, stored in zip(documents, expected["documents"], strict=True):
        assert {key: found[key] for key in stored} == stored
    assert [[each.reason, each.source.line] for each in data.dropped()] == expected["dropped"]
    assert tokenmill.check(data).ok


def test_there_is_a_stored_dataset_of_every_format():
    assert {tokenmill.open(STORED / name).format for name in EXPECTED} == set(FORMATS)


def test_no_promised_name_is_gone():
    assert sorted(interface.promised() - interface.current()) == []


def test_every_name_is_promised():
    assert sorted(interface.current() - interface.promised()) == [], "Run `make docs`."
