import pytest

import tokenmill
from tests.sources.helpers import read_all, saved
from tests.support import byte_texts, write_jsonl
from tokenmill import DataError
from tokenmill.sources.fields import find_text_field

PROSE = "A sentence of some length, with words."
URL = "https://example.com/" + "x" * 200
CLEAN = '{"text":"a é"}\n{"text":"b\u2028c\x85d"}\n'


@pytest.mark.parametrize(
    ("sample", "field"),
    [
        ([{"url": URL, "content": "Hi"}, {"url": URL, "content": PROSE}], "content"),
        ([{"link": URL, "story": "Hi"}, {"link": URL, "story": PROSE}], "story"),
        ([{"doc": {"Body": PROSE}, "title": "A title"}], "doc.Body"),
        ([{"text": None, "content": PROSE}], "content"),
        ([{"text": "a", "content": PROSE}], "text"),
        ([{"word": "apple"}], "word"),
        (["bare"], None),
    ],
)
def test_the_text_field_is_found(sample, field):
    assert find_text_field(sample) == field


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"en": PROSE, "fr": PROSE}, "the records have: en, fr"),
        ({"content": "short", "summary": PROSE}, "content, summary"),
        ({"id": "a", "tokens": [1, 2]}, "id, tokens"),
        ({"link": URL}, "have: link"),
        ({"text": {"0": PROSE, "1": "b"}}, "column by column"),
    ],
)
def test_in_doubt_it_stops_and_lists_the_fields(record, message):
    with pytest.raises(DataError, match=message):
        find_text_field([record])


def test_long_records_are_judged_many_at_a_time(tmp_path):
    first = {"note": "word " * 60_000}
    path = write_jsonl(tmp_path / "a.jsonl", [first, *[{"text": "a"}] * 3])
    assert read_all(path, detect=True).texts == [None, "a", "a", "a"]


def test_the_fields_are_printed_and_kept(tmp_path, cli):
    records = [{"uid": 1, "content": PROSE, "meta": {"category": "news"}}, {"content": PROSE}]
    write_jsonl(tmp_path / "data/web/a.jsonl", records)
    result = cli("pack", tmp_path / "data", "-o", tmp_path / "out", "-t", "bytes")
    assert 'text from "content"' in result.out
    sources = [doc.source for doc in tokenmill.open(tmp_path / "out")["train"]]
    assert [(source.id, source.category) for source in sources] == [("1", "news"), (None, "web")]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip("\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n \r\n\ufeff"),
        CLEAN.encode("utf-16"),
        CLEAN.replace('é"', 'é","m":1,"n":NaN').replace('d"', 'd","m":"x"'),
    ],
)
def test_json_lines_as_people_save_them(tmp_path, content):
    found = read_all(saved(tmp_path, "a.jsonl", content), 7)
    assert (found.texts, found.bad) == (["a é", "b\u2028c\x85d"], [])


@pytest.mark.parametrize(
    "line",
    [
        b'{"text": null}',
        b'{"text": 3}',
        b'{"text": ["a"]}',
        b'{"text": "a"',
        b'{"text": "caf\xe9"}',
        rb'{"text": "x\ud83d y"}',
    ],
)
def test_a_bad_record_stops_or_is_listed(tmp_path, cli, line):
    path = saved(tmp_path, "a.jsonl", b'{"text":"a"}\n\n' + line + b'\n{"text":"b"}')
    arguments = ("pack", path, "-o", tmp_path / "out", "-t", "bytes")
    stopped = cli(*arguments)
    assert (stopped.status, "a.jsonl:3: " in stopped.err) == (1, True)
    assert cli(*arguments, "--on-error", "skip", "--json").json()["dropped"] == {"invalid": 1}
    assert byte_texts(tokenmill.open(tmp_path / "out")["train"]) == ["a", "b"]
    assert "a.jsonl:3" in cli("show", tmp_path / "out", "--dropped").out
