"""The scanner of large JSON Lines files against its slow twin: parsing each line whole."""

import json
import random

import pytest

import tokenmill
from tests.support import dataset_bytes
from tokenmill.build.job import BULK_BYTES
from tokenmill.sources import jsonl
from tokenmill.sources.json_texts import scanned

CHARACTERS = [*'ab "\\/\n\t\x00\x1f\x7f{}[]:,é世😀\u2028\uffff', "x" * 31, "\\u0041"]
DAMAGE = [*(bytes([byte]) for byte in b'"\\{}[]:, \n\r\t\x00\xff\xc3u0'), b"\\ud83d", b"},{", b""]


def some_line(rng):
    def text():
        return "".join(rng.choices(CHARACTERS, k=rng.randrange(8)))

    others = {"id": text(), "meta": {"text": text(), "n": [1, [2.5], None]}, "texts": 1, "tex": ""}
    fields = [("text", text()), *rng.sample(sorted(others.items()), rng.randrange(4))]
    rng.shuffle(fields)
    separators = rng.choice([(",", ":"), (" , ", "\t: ")])
    line = json.dumps(dict(fields), ensure_ascii=rng.random() < 0.5, separators=separators)
    return line.encode() + rng.choice([b"\n", b"\r\n"])


def values_of(block):
    batches = scanned(block, "text", 0, jsonl.MAX_NESTING)
    return batches and [value for records in batches for value in records.values()]


def parsed(block):
    return [json.loads(line.decode()) for line in block.removesuffix(b"\n").split(b"\n")]


def test_ordinary_lines_are_scanned():
    rng = random.Random(0)
    block = b"".join(some_line(rng) for _ in range(20_000))
    for whole in (block, block.rstrip()):
        assert json.dumps(values_of(whole)) == json.dumps(parsed(whole))
    first, second = scanned(block, "text", 7, jsonl.MAX_NESTING)
    assert (first.lines[0], second.lines[0], second.last_line) == (8, 16_392, 20_007)


def test_there_is_room_for_the_shortest_lines():
    [records] = scanned(b'{"":""}\n' * 9999 + b'{"":"a"}', "", 0, jsonl.MAX_NESTING)
    assert records.values() == [{"": ""}] * 9999 + [{"": "a"}]


def test_damaged_lines_are_left_to_the_parser_or_read_as_it_would():
    rng, taken = random.Random(0), 0
    for _ in range(20_000):
        block = bytearray(some_line(rng) + some_line(rng))
        for _ in range(rng.randint(1, 2)):
            place = rng.randrange(len(block))
            block[place : place + rng.randrange(3)] = rng.choice(DAMAGE)
        if found := values_of(bytes(block)):
            assert found == parsed(block), block
            assert json.dumps(found, ensure_ascii=False).encode()  # It holds no lone surrogate.
            taken += 1
    assert 2000 < taken < 18_000


@pytest.mark.parametrize(
    "line",
    [
        r'{"text": "a", "text": "b"}',
        r'{"text": "a", "t\u0065xt": "b"}',
        r'{"text": "\ud83d"}',
        r'{"text": "\ude00\ud83d"}',
        r'{"text": "a"}, {"b": 1}',
        r'{"text": null}',
        r'{"text": "a", "n": NaN}',
        r'{"inner": {"text": "a"}}',
        '{"text": "a", "deep": ' + "[" * 200 + "]" * 200 + "}",
        '{"text": "a\\',
        '{"text": "\\u00',
        "",
    ],
)
def test_an_unusual_line_is_left_to_the_parser(line):
    assert values_of(b'{"text": "a"}\n' + line.encode() + b"\n") is None


def test_a_large_run_gives_the_same_dataset_scanned_or_parsed(tmp_path):
    rng, source = random.Random(0), tmp_path / "in.jsonl"
    source.write_bytes(b"".join(some_line(rng) for _ in range(70_000)))
    assert source.stat().st_size > BULK_BYTES
    (alike := tmp_path / "alike.jsonl").write_text(
        "".join(f'{{"text": "{n}", "id": 7}}\n' for n in range(20_000))
    )
    options = {"dedup": True, "val": 0.1, "id_field": "id", "category_field": "meta.n.0"}
    # A step needs strings, though this one changes nothing.
    for name, step in {"scanned": {}, "parsed": {"steps": [lambda text: text]}}.items():
        tokenmill.pack([source, alike], tmp_path / name, tokenizer="bytes", **options, **step)
    assert dataset_bytes(tmp_path / "scanned") == dataset_bytes(tmp_path / "parsed")
