"""`inspect`, `compare` and `tokenizers` on a terminal, and tokens in a notebook."""

import csv
import io
import os
import pty
import re
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

import tokenmill
from tests.support import command, real_tokenizer, run_process, write_jsonl
from tokenmill.dataset.document import Document, Pair, Source

HOSTILE = '<script>alert("x")</script>\x1b]0;title\x07\u202e'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.spans, self._in_span = set(), [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._in_span = tag == "span"
        if self._in_span:
            self.spans.append(dict(attributes))

    def handle_data(self, data):
        if self._in_span:
            self.spans[-1]["text"], self._in_span = data, False


def test_text_comes_from_an_argument_a_file_or_standard_input(cli, tmp_path):
    (tmp_path / "a").write_bytes("hé\r\n".encode("utf-16"))
    (tmp_path / "b").write_bytes("hé\r\n".encode("cp1252"))
    options = ("inspect", "-t", "bytes", "--json")
    for done in (
        cli(*options, "hé\r\n"),
        cli(*options, "--file", tmp_path / "a"),
        cli(*options, "--file", tmp_path / "b", "--encoding", "cp1252"),
        run_process(*options, "-", input="\ufeffhé\r\n".encode()),
    ):
        [result] = done.json()["results"]
        assert (result["tokenizer"], result["ids"]) == ("bytes", [104, 195, 169, 13, 10])
        assert [span["text"] for span in result["spans"]] == ["h", "é", "\r\n"]
    failed = cli(*options, "--file", tmp_path / "b")
    assert (failed.status, "b:1: the text is not UTF-8" in failed.err) == (1, True)


def test_a_normalised_text_has_the_ids_that_pack_stores(cli, tmp_path):
    text = "\u0643\u064a \ufefb e\u0301"
    source = write_jsonl(tmp_path / "in.jsonl", [text])
    data = tokenmill.pack(source, tmp_path / "out", tokenizer="bytes", normalize="kashmiri")
    options = ("inspect", text, "-t", "bytes", "--normalize", "kashmiri")
    [result] = cli(*options, "--json").json()["results"]
    assert result["ids"] == data["train"][0].ids[1:-1].tolist() != list(text.encode())
    assert "Normalised by the kashmiri profile" in cli(*options).out


def test_languages_and_unseen_characters_are_named(cli):
    shown = cli("inspect", "a\u200bb", "-t", real_tokenizer("bert").name, "--language", "ks").out
    for line in ("Language   Kashmiri (ks)", "U+200B ZERO WIDTH SPACE", "Split      no character"):
        assert line in shown


def test_what_cannot_be_measured_is_a_usage_error():
    for options in ({"english": " "}, {"window": 10**5000}, {"threshold": 10**5000}):
        with pytest.raises(tokenmill.UsageError):
            tokenmill.inspect("hi", "bytes", **options)
    with pytest.raises(tokenmill.UsageError):
        tokenmill.inspect_ids([10**5000], "bytes")


def test_the_views(cli):
    real_tokenizer("gpt2")
    options = ("--raw", "--ids", "--scores", "--special", "--english", "hi", "--window", "1k")
    shown = cli("inspect", "鬱 the\n", "-t", "gpt2", "-t", "bytes", *options).out
    assert "鬱│·the│↵│\n<|endoftext|>" in shown
    assert "165 105 109 262 198 50256" in shown
    assert re.search(r"165 +é +e9 +\"鬱\"\n +105 +¬ +ac\n", shown)
    assert re.search(r"Ġthe +262 +1 +6 +█{20}", shown)
    for fact in (
        "Merge rank, not a probability",
        "0.50% of 1,000",
        "rule of thumb",
        "gpt2 is best",
    ):
        assert fact in shown
    assert (
        "Hello│ world"
        in cli("inspect", "15496,995", "--decode", "--no-whitespace", "-t", "gpt2").out
    )


@pytest.mark.parametrize("text", ["привет", "سلام"])
def test_on_a_terminal_colours_leave_the_text_whole(monkeypatch, text):
    real_tokenizer("gpt2")
    monkeypatch.delenv("NO_COLOR", raising=False)
    ours, theirs = pty.openpty()
    subprocess.run(command("inspect", text, "-t", "gpt2"), stdout=theirs, check=True)
    line = os.read(ours, 1 << 16).decode(errors="ignore").splitlines()[1]
    os.close(ours), os.close(theirs)
    assert line.count("\x1b[0m") > 1
    assert re.sub(r"\x1b\[[\d;]*m", "", line) == text


def test_escape_codes_are_shown_as_text(cli, tmp_path):
    path = write_jsonl(tmp_path / "\x1b[2J.jsonl", [{"text": HOSTILE, "category": HOSTILE}])
    for done in (
        cli("inspect", HOSTILE, "-t", "bytes", "--raw", "--scores", "--language", HOSTILE),
        *(cli("compare", path, "-t", "bytes", *form) for form in ([], ["--csv"], ["--json"])),
    ):
        assert done.status == 0
        assert not set(done.out + done.err) & set("\x1b\x07\u202e")
        assert re.search(r"\\(x|u00)1b", done.out)


def test_compare_as_a_table_json_and_csv_despite_a_tokenizer_that_fails(cli, tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", [{"body": "hé you", "kind": "a"}])
    options = ("compare", path, "-t", "nope", "-t", "bytes", "--category-field", "kind", "--all")
    table = cli(*options)
    assert (table.status, "nope is left out" in table.err) == (0, True)
    assert re.search(r"bytes +7 +█{20} +3\.50", table.out)
    found = cli(*options, "--json").json()
    assert [found["rows"][0][key] for key in ("tokens", "language", "premium")] == [7, None, None]
    assert found["failures"][0]["tokenizer"] == "nope"
    rows = csv.DictReader(io.StringIO(cli(*options, "--csv").out))
    assert [(row["category"], row["tokens"]) for row in rows] == [("", "7"), ("a", "7")]


@pytest.mark.parametrize(
    "arguments",
    [
        "inspect hi",
        "inspect hi -t bytes --file x",
        "inspect hi -t bytes --threshold 0",
        "inspect hi -t bytes --window 0",
        "inspect hi -t bytes --window 1e99",
        "inspect hi -t bytes --normalize klingon",
        "inspect 1 -t bytes --decode --english a",
        "inspect 1 -t bytes --decode --normalize nfc",
        "compare -t bytes",
        "compare x -t bytes --json --csv",
        "compare x -t bytes --all --sample 1M",
        "compare --parallel missing -t bytes",
    ],
)
def test_wrong_usage(cli, arguments):
    done = cli(*arguments.split())
    assert (done.status, done.out) == (2, "")


def test_tokenizers_lists_what_is_cached(cli, monkeypatch, tmp_path):
    def cached():
        return [
            row["name"] for row in cli("tokenizers", "--json").json()["tokenizers"] if row["cached"]
        ]

    real_tokenizer("gpt2")
    assert "gpt2" in cached()
    monkeypatch.setenv("TOKENMILL_CACHE", str(tmp_path))
    assert cached() == ["bytes"]
    assert re.search(r"llama-3 +no +hub +NousResearch.*open copy", cli("tokenizers").out)


def test_an_inspection_in_a_notebook():
    page = Page(tokenmill.inspect(HOSTILE + "é", {HOSTILE: "bytes"})._repr_html_())
    assert page.tags == {"div", "style", "b", "span"}
    shown = "".join(span["text"] for span in page.spans)
    assert shown == '<script>alert("x")</script>\\x1b]0;title\\x07\\u202eé'
    assert page.spans[-1]["title"] == "195 <0xC3>, 169 <0xA9>"


def test_a_comparison_in_a_notebook(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": "a", "category": HOSTILE}])
    html = tokenmill.compare(path, "bytes")._repr_html_()
    assert "&lt;script&gt;" in html
    assert Page(html).tags == {"div", "style", "b", "table", "tr", "th", "td"}


def test_a_document_in_a_notebook():
    ids, mask = np.array([256, 60, 98, 99]), np.array([False, False, True, True])
    pair, source = Pair(*np.split(ids, [2, 3])), Source(HOSTILE, 1, category=HOSTILE)
    html = Document("train", 0, ids, mask, source, pair, real_tokenizer("bytes"))._repr_html_()
    assert [(span["text"], span.get("class")) for span in Page(html).spans] == [
        ("<bos>", "special untrained"),
        ("<", "untrained"),
        ("b", "trained"),
        ("c", "trained"),
    ]
    assert "script" not in Page(html).tags
    assert "rejected" in html
    assert "256 60 98 99" in Document("train", 0, ids)._repr_html_()
