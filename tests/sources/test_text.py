import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sources.helpers import read_all, saved
from tokenmill import DataError, UsageError

TEXT = "\nOne é\n  two\n \t\n\nThree\u2028four\x85five\n"
EXPECTED = {
    "line": (["One é", "two", "Three\u2028four\x85five"], [2, 3, 6]),
    "paragraph": (["One é\n  two", "Three\u2028four\x85five"], [2, 6]),
    "file": ([TEXT.strip()], [2]),
}
FORMS = {
    "clean": TEXT.encode(),
    "windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "mac": TEXT.replace("\n", "\r").encode(),
    "unended": TEXT.rstrip().encode(),
    "utf-16-le": ("\ufeff" + TEXT).encode("utf-16-le"),
    "utf-16-be": ("\ufeff" + TEXT.replace("\n", "\r\n")).encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
}


@pytest.mark.parametrize("documents", EXPECTED)
@pytest.mark.parametrize("form", FORMS)
def test_text_as_people_save_it(tmp_path, form, documents):
    found = read_all(saved(tmp_path, "a.txt", FORMS[form]), 5, documents=documents)
    assert (found.texts, found.lines) == EXPECTED[documents]


@given(st.text("ab \n\n\t", max_size=40), st.integers(1, 12))
def test_paragraphs_do_not_depend_on_the_cut(tmp_path, text, size):
    path = saved(tmp_path, "a.txt", text)
    found = read_all(path, size, documents="paragraph")
    assert found == read_all(path, documents="paragraph")
    assert found.texts == [part.strip() for part in re.split(r"\n\s*\n", text) if part.strip()]


def test_whole_files_of_any_name_are_text_when_asked(tmp_path):
    saved(tmp_path, "a.py", "def f():\n    pass\n")
    saved(tmp_path, "b.txt", '{"text": "kept as it is"}')
    found = read_all(tmp_path, documents="file")
    assert found.texts == ["def f():\n    pass", '{"text": "kept as it is"}']


@pytest.mark.parametrize("documents", EXPECTED)
def test_a_legacy_code_page_is_named_not_guessed(tmp_path, cli, documents):
    path = saved(tmp_path, "a.txt", "first\nسلام\n".encode("cp1256"))
    result = cli("pack", path, "-o", tmp_path / "out", "-t", "bytes", "--documents", documents)
    assert result.status == 1
    assert "a.txt:2: byte 1 (0xD3) is not valid UTF-8" in result.err
    assert "--encoding" in result.err


def test_an_encoding_leaves_utf8_files_alone(tmp_path):
    saved(tmp_path, "a.txt", "سلام".encode("cp1256"))
    saved(tmp_path, "b.txt", "سلام")
    assert read_all(tmp_path, encoding="cp1256").texts == ["سلام", "سلام"]


@pytest.mark.parametrize("order", ["le", "be"])
def test_utf16_without_its_mark_is_noticed(tmp_path, order):
    path = saved(tmp_path, "a.txt", "سلام دنیا\nیہ ایک جملہ ہے\n".encode(f"utf-16-{order}"))
    with pytest.raises(DataError, match=f"--encoding utf-16-{order}"):
        read_all(path)
    assert read_all(path, encoding=f"utf-16-{order}").texts[0] == "سلام دنیا"


def test_text_that_breaks_its_encoding_gives_the_last_good_line(tmp_path):
    with pytest.raises(DataError, match="not valid cp1252; the last good line is 2"):
        read_all(saved(tmp_path, "a.txt", b"a\nb\nc\x81\n"), encoding="cp1252")


@pytest.mark.parametrize("name", ["klingon", "hex"])
def test_an_unknown_encoding_is_a_usage_error(tmp_path, name):
    with pytest.raises(UsageError, match="There is no encoding"):
        read_all(saved(tmp_path, "a.txt", "a"), encoding=name)
