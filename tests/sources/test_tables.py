import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenmill
from tests.sources.helpers import read_all, saved
from tests.support import byte_texts
from tokenmill import DataError

TEXTS = ["Hello, world; again", 'She said "no"\nand left.', "کٲشُر é"]
ROWS = [[str(number), text, "news"] for number, text in enumerate(TEXTS)]
HEADER = ["id", "text", "category"]


def table(rows, separator=",", end="\n", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\r\n", **options).writerows(rows)
    return out.getvalue().replace("\r\n", "\n").replace("\n", end)


CLEAN = table([HEADER, *ROWS])
FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + table([HEADER, *ROWS], end="\r\n"),
    "mac": table([HEADER, *ROWS], end="\r"),
    "utf-16": table([HEADER, *ROWS], "\t", "\r\n").encode("utf-16"),
    "semicolons": table([HEADER, *ROWS], ";"),
    "bars": table([HEADER, *ROWS], "|"),
    "declared": "sep=;\n" + table([HEADER, *ROWS], ";"),
    "all-quoted": table([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "spaced": table([HEADER, *ROWS], "\1", quoting=csv.QUOTE_ALL).replace("\1", ", "),
    "title": "My corpus, first draft\n\n" + CLEAN,
    "title-text": "Text,,\n,,\n" + CLEAN,
    "details": "Exported:,2024-01-02\nRows:,3\n\n" + CLEAN,
    "groups": "Document,,Labels\n" + CLEAN,
    "capitals": table([["ID ", "Text ", "CATEGORY"], *ROWS]),
    "blank-rows": table([HEADER, [], ROWS[0], ["", "", ""], ["  "], *ROWS[1:], []]),
    "empty-column": table([[*row, ""] for row in [HEADER, *ROWS]]),
    "joined": table([HEADER, ROWS[0]]) + "\ufeff" + table([HEADER, *ROWS[1:]]).rstrip(),
}


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("form", FORMS)
def test_a_table_as_people_save_it(tmp_path, form, size):
    found = read_all(saved(tmp_path, "a.csv", FORMS[form]), size)
    assert (found.values, found.bad) == ([dict(zip(HEADER, row, strict=True)) for row in ROWS], [])


@pytest.mark.parametrize("name", ["a.txt", "a", "a.tsv"])
def test_a_table_is_known_by_its_header(tmp_path, name):
    assert read_all(saved(tmp_path, name, FORMS["utf-16"])).texts == TEXTS


def test_prose_with_commas_is_no_table(tmp_path):
    lines = ["Well, text", "is, as they say, hard.", "So it is."]
    assert read_all(saved(tmp_path, "a.txt", "\n".join(lines))).texts == lines


def test_packs_with_ids_categories_and_lines(tmp_path):
    path = saved(tmp_path, "a.csv", "Title\n" + FORMS["capitals"])
    train = tokenmill.pack(path, tmp_path / "out", tokenizer="bytes", text_field="TEXT")["train"]
    assert byte_texts(train) == TEXTS
    sources = [(doc.source.line, doc.source.id, doc.source.category) for doc in train]
    assert sources == [(3, "0", "news"), (4, "1", "news"), (6, "2", "news")]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\none, two\n"three, four"\nfive; six\n', ["one, two", "three, four", "five; six"]),
        (",review,stars\n0,very good,5\n1,quite bad,1\n", ["very good", "quite bad"]),
        ("Review Text,Stars\nvery good,5\n", ["very good"]),
        ("1,The first row.\n2,The second row.\n", ["The first row.", "The second row."]),
        ("Reviews\n\nreview;stars\nvery, very good;5\nso so;3\n", ["very, very good", "so so"]),
        ("My corpus\n\ntext\none two\n", ["one two"]),
        ("# Exported: 2024-01-02\ntext\none two\n", ["one two"]),
        ("Key,Value\nid,text\n1,one two\n", ["one two"]),
    ],
)
def test_other_headers(tmp_path, content, texts):
    found = read_all(saved(tmp_path, "a.csv", content), detect=True)
    assert (found.texts, found.bad) == (texts, [])


def test_a_first_row_that_may_be_data_is_not_guessed(tmp_path):
    path = saved(tmp_path, "a.csv", "good morning,greeting\nsee you,farewell\n")
    with pytest.raises(DataError, match=r"a.csv:1: .*whether this row is a header"):
        read_all(path)
    assert read_all(path, text_field="column1").texts == ["good morning", "see you"]
    assert read_all(path, text_field="good morning").texts == ["see you"]


def test_two_rows_of_unusual_names_are_not_guessed(tmp_path):
    path = saved(tmp_path, "a.csv", "Opinion,Rating\nreview,stars\nvery good,5\n")
    with pytest.raises(DataError, match="whether this row is a header"):
        read_all(path)
    assert read_all(path, text_field="review").texts == ["very good"]


@pytest.mark.parametrize("padding", [0, 30_000])
def test_quotes_in_a_tsv_that_never_quotes_are_text(tmp_path, padding):
    texts = ["some plain words, and then some more"] * padding + ['"Go," he said.', '"Yes"', '"No']
    found = read_all(saved(tmp_path, "a.tsv", "id\ttext\n" + "".join(f"1\t{t}\n" for t in texts)))
    assert (found.texts, found.bad) == (texts, [])


def test_bad_rows_have_their_lines(tmp_path):
    content = b'id,text\n1,a\n2,b,c\n3\n4,"d"e\n5,caf\xe9\n6,5" nail\n7,"open\n8,h\n'
    found = read_all(saved(tmp_path, "a.csv", content), 4)
    assert (found.texts, found.lines) == (["a", '5" nail'], [2, 7])
    assert found.bad == [
        (3, "the row has 3 fields, and the table has 2"),
        (4, "the row has 1 field, and the table has 2"),
        (5, "text follows a closing quote"),
        (6, "byte 6 (0xE9) is not valid UTF-8"),
        (8, "a quote is never closed, in a row of 2 lines"),
    ]


def test_crlf_is_text_in_a_file_whose_lines_end_in_lf(tmp_path):
    assert read_all(saved(tmp_path, "a.csv", 'id,text\n1,"a\r\nb"\n')).texts == ["a\r\nb"]


def test_a_long_field_is_read(tmp_path):
    text = "word\n" * 300_000
    assert read_all(saved(tmp_path, "a.csv", table([["text"], [text], ["b"]])), 999).texts == [
        text,
        "b",
    ]


@given(
    st.lists(st.text('ab",;\t| \né', max_size=9), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.integers(1, 50),
)
def test_what_csv_writes_is_read_back(tmp_path, texts, separator, size):
    path = saved(tmp_path, "a.csv", table([["id", "text"], *enumerate(texts)], separator))
    found = read_all(path, size)
    assert (found.texts, found.bad) == (texts, [])


@settings(max_examples=250)
@given(
    st.sampled_from(["id,text\n", "id, text\n", "text\n", "id\ttext\n", ""]),
    st.text('a",\t \r\n\ufeff', max_size=30),
    st.integers(1, 9),
)
def test_any_bytes_read_the_same_however_they_are_cut(tmp_path, header, body, size):
    def outcome(size):
        try:
            return read_all(saved(tmp_path, "a.csv", header + body), size)
        except DataError as error:
            return str(error)

    assert outcome(size) == outcome(1000)
