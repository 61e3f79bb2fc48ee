import bz2
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources.helpers import read_all, saved
from tests.support import write_jsonl
from tokenmill import DataError
from tokenmill.sources.jsonl import MAX_NESTING

RECORDS = [{"text": 'a "b" [c], {d}\\'}, {"text": "کٲشُر", "m": [1, {"x": "]"}]}, {"text": "z"}]
TRICKY = st.text('ab"\\[]{},: \né', max_size=8)
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | TRICKY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3),
    max_leaves=5,
)
OBJECTS = st.lists(st.fixed_dictionaries({"text": TRICKY, "m": VALUES}), min_size=1, max_size=6)


def joined(separator, **options):
    return separator.join(json.dumps(record, **options) for record in RECORDS)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.txt", "a.csv", "a.dat", "a"])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\ufeff\r\n" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
        joined("\n"),
        joined("\r"),
        joined("\n", indent=2),
        joined(""),
        joined(",\n"),
    ],
    ids=["array", "indented", "windows", "lines", "cr", "pretty", "glued", "commas"],
)
def test_content_decides_the_layout(tmp_path, name, content):
    found = read_all(saved(tmp_path, name, content))
    assert (found.values, found.bad) == (RECORDS, [])


def test_a_record_is_known_by_its_line_or_else_its_place(tmp_path):
    assert read_all(saved(tmp_path, "a.json", json.dumps(RECORDS, indent=1)), 1).lines == [2, 5, 14]
    assert read_all(saved(tmp_path, "b.json", json.dumps(RECORDS)), 1).lines == [1, 2, 3]


def test_lines_that_are_lists_stay_records(tmp_path):
    chats = [[{"role": "user", "content": "x" * size}] for size in (100_000, 3)]
    assert read_all(write_jsonl(tmp_path / "a.jsonl", chats)).values == chats


def test_text_that_begins_with_a_bracket_stays_text(tmp_path):
    lines = ["[1]", '{"a": 1}', "A footnote.", "[2] Another."]
    for start in range(2):
        assert read_all(saved(tmp_path, "a.txt", "\n".join(lines[start:]))).texts == lines[start:]


@pytest.mark.parametrize("first", ['{"text": "a', '{"text":', "{", '["a",', "oops"])
def test_a_broken_first_line_is_one_bad_record(tmp_path, first):
    found = read_all(saved(tmp_path, "a.jsonl", f'{first}\n{{"text": "b"}}\n{{"text": "c"}}\n'))
    assert (found.texts, [line for line, _ in found.bad]) == (["b", "c"], [1])


def test_a_bad_item_of_an_array_can_be_skipped(tmp_path):
    found = read_all(saved(tmp_path, "a.json", '[\n{"text":"a"},\n{"text":b},\n{"text":"c"},\n]'))
    assert found.texts == ["a", "c"]
    assert found.bad == [(3, "not valid JSON (Expecting value at column 9)")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"text":"a"},\n{"text":"b"', "a.json:3: .* never closed"),
        ('[\n{"text":"a"},\n', "a.json:3: .*the array is never closed"),
        ('[\n{"text":"a},\n{"text":"b"}]', "a.json:2: .*a string is still open"),
        ('[\n{"text":"a"}},\n{"text":"b"}]', "a.json:2: .*this } closes nothing"),
        ('[\n{"text":"a"}\n]\n[\n"b"]', "a.json:4: .*more follows"),
    ],
)
def test_broken_structure_stops_with_its_line(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read_all(saved(tmp_path, "a.json", content))


@pytest.mark.parametrize(("count", "indent"), [(3, None), (3, 2), (5000, None), (5000, 2)])
def test_an_object_that_wraps_the_records_is_named(tmp_path, count, indent):
    wrapper = {"title": "My corpus", "data": [{"text": "some words " * 90}] * count}
    with pytest.raises(DataError, match=r"""(?s)list "data".*jq -c '\.data\[\]'"""):
        read_all(saved(tmp_path, "a.json", json.dumps(wrapper, indent=indent)), detect=True)


def test_one_record_with_a_list_is_no_wrapper(tmp_path):
    record = {"text": "hi", "notes": [{"text": "a long remark"}] * 9000}
    path = saved(tmp_path, "a.json", json.dumps(record, indent=1))
    assert read_all(path, detect=True).texts == ["hi"]


@pytest.mark.parametrize("form", ["{0}\n{1}\n", "[{0},\n{1}]"])
def test_the_nesting_limit_is_exact(tmp_path, form):
    def nested(levels):
        return '{"text":"a","m":' + "[" * (levels - 1) + "]" * (levels - 1) + "}"

    for levels in (MAX_NESTING + 1, 200_000):
        found = read_all(
            saved(tmp_path, "a.json", form.format(nested(MAX_NESTING), nested(levels)))
        )
        assert found.texts == ["a"]
        assert found.bad == [(2, "the JSON is nested too deeply (the limit is 128 levels)")]


def in_blocks(data, size):
    """A reader is given each member of a bzip2 file as a block of its own."""
    return b"".join(bz2.compress(data[at : at + size], 1) for at in range(0, len(data), size))


@given(
    OBJECTS, st.sampled_from([None, 0, 2]), st.booleans(), st.integers(1, 9), st.integers(1, 300)
)
def test_any_layout_gives_its_records_however_it_is_cut(
    tmp_path, records, indent, is_array, block, size
):
    parts = [records] if is_array else records
    path = saved(tmp_path, "a.json", "\n".join(json.dumps(part, indent=indent) for part in parts))
    whole = read_all(path)
    assert read_all(saved(tmp_path, "a.json", in_blocks(path.read_bytes(), block)), size) == whole
    assert (whole.values, whole.bad) == (records, [])


@settings(max_examples=300)
@given(OBJECTS, st.sampled_from([None, 1]), st.randoms(use_true_random=True))
def test_a_damaged_array_is_read_rightly_or_reported(tmp_path, records, indent, rng):
    data = bytearray(json.dumps(records, indent=indent).encode())
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(1, len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 5])] = rng.choices(
            b'[]{}",\\\n a\xff', k=rng.randint(0, 2)
        )
    try:
        expected = json.loads(data)
    except ValueError:
        expected = None
    try:
        found = read_all(saved(tmp_path, "a.json", in_blocks(data, rng.choice([3, 1000]))), 100)
    except DataError as error:
        assert expected is None
        assert "a.json:" in error.problem
        return
    if expected is not None:
        assert (found.values, found.bad) == (expected, [])
    elif not found.bad:
        # The one liberty taken is a comma after the last item.
        assert found.values == json.loads(data.rstrip()[:-1].rstrip()[:-1] + b"]")
