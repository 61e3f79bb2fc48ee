"""Files that resemble another kind are read as what they are, or refused."""

import gzip
import re

import pytest

import tokenmill
from tests.support import byte_texts


@pytest.fixture
def pack(tmp_path):
    def run(files, **options):
        (tmp_path / "in").mkdir()
        for name, data in files.items():
            (tmp_path / "in" / name).write_bytes(data)
        data = tokenmill.pack(tmp_path / "in", tmp_path / "out", tokenizer="bytes", **options)
        return byte_texts(data["train"])

    return run


def test_naming_utf16_leaves_the_ascii_file_beside_it_alone(pack):
    files = {"a.txt": b"Hello there!\n\n", "b.txt": "کٲشُر زَبان".encode("utf-16-le")}
    assert pack(files, encoding="utf-16-le") == ["Hello there!", "کٲشُر زَبان"]


def test_utf16_with_no_mark_and_no_space_is_noticed(pack):
    with pytest.raises(tokenmill.DataError, match="--encoding utf-16-le"):
        pack({"a.txt": "سلامعلیکم".encode("utf-16-le")})


def test_prose_with_commas_is_not_a_table(pack):
    lines = ["Title, body, and soul", "One, two, three", "Red, green, blue"]
    assert pack({"a.txt": "\n".join(lines).encode()}) == lines


def test_json_lines_with_a_broken_first_line_is_not_prose(pack):
    with pytest.raises(tokenmill.DataError, match=r"a\.txt:1: not valid JSON"):
        pack({"a.txt": b'{"text": "a\n{"text": "b"}\n{"text": "c"}\n'})


def test_a_short_gzip_file_that_is_cut_names_a_late_line(pack):
    data = gzip.compress(b"".join(b"line %d\n" % n for n in range(9999)))
    with pytest.raises(tokenmill.DataError) as error:
        pack({"a.txt.gz": data[:-400]})
    assert 9000 < int(re.search(r"last good line is (\d+)", str(error.value))[1]) < 9999


def test_bytes_are_not_taken_for_null(tmp_path):
    with pytest.raises(tokenmill.DataError, match=r":2: .*bytes, which must be decoded"):
        tokenmill.pack(iter(["a text", b"raw"]), tmp_path, tokenizer="bytes")
