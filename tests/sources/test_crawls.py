import gzip
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import zstandard
from fastwarc.warc import ArchiveIterator, WarcRecordType

import tokenmill
from benchmarks.make_warc import DATE, record, visit
from tests.sources.helpers import read_all, saved
from tests.support import byte_texts, write_jsonl
from tokenmill import DataError
from tokenmill.sources.warc_framing import READ_BYTES
from tools import example_crawl

EXAMPLE = Path(__file__).parents[2] / "examples" / "crawl.warc.gz"
RUSSIAN = "Это довольно длинный текст на русском языке, и он нужен для проверки кодировки."


def html(text, head=""):
    menu = "<nav><a href='/'>Home</a></nav>"
    return f"<html><head>{head}<script>x = 1</script></head><body>{menu}<p>{text}</p></body></html>"


def response(body, headers="Content-Type: text/html", status="200 OK", **about):
    body = body.encode() if isinstance(body, str) else body
    block = f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body
    fields = {"Content-Type": "application/http; msgtype=response"} | about
    return record("response", "https://a.example/", block, fields)


def members(records):
    return b"".join(gzip.compress(each, mtime=0) for each in records)


def with_dictionary(records):
    dictionary = zstandard.train_dictionary(1000, [*records, *THREE] * 20)
    frame = zstandard.compress(dictionary.as_bytes())
    frames = map(zstandard.ZstdCompressor(dict_data=dictionary).compress, records)
    return b"\x5d\x2a\x4d\x18" + len(frame).to_bytes(4, "little") + frame + b"".join(frames)


THREE = [response(html(word)) for word in ("One.", "Two.", "Three.")]
FORMS = {
    "a.warc": b"".join,
    "a.warc.gz": members,
    "whole.warc.gz": lambda records: gzip.compress(b"".join(records)),
    "a.warc.zst": lambda records: b"".join(map(zstandard.compress, records)),
    "dictionary.warc.zst": with_dictionary,
    "nameless": members,
}


@pytest.mark.parametrize("size", [1, 1 << 20])
@pytest.mark.parametrize("name", FORMS)
def test_a_page_keeps_its_address_date_and_id(tmp_path, name, size):
    urls = ["https://a.example/1", "https://b.example/2"]
    records = [each for url in urls for each in visit(url, html(f"At {url} é.").encode())]
    found = read_all(saved(tmp_path, name, FORMS[name](records)), size)
    plain = saved(tmp_path, "plain", b"".join(records))
    with plain.open("rb") as file:
        ids = [each.record_id for each in ArchiveIterator(file, WarcRecordType.response)]
    assert found.values == [
        {"id": name, "url": url, "date": DATE, "text": f"At {url} é."}
        for name, url in zip(ids, urls, strict=True)
    ]
    assert (found.lines, found.bad, found.chunks) == ([2, 5], [], 6 if size == 1 else 1)


def test_wet_text_is_taken_as_it_is(tmp_path):
    text = "Home\nA <b> tag, and WARC/1.0\r\n\r\nWARC/1.0\r\nWARC-Type: none"
    wet = record("conversion", "https://a.example/", text.encode(), {"Content-Type": "text/plain"})
    path = saved(tmp_path, "a.warc.wet.gz", members([wet, wet]))
    data = tokenmill.pack(path, tmp_path / "out", tokenizer="bytes", html=True)
    assert byte_texts(data["train"]) == [text, text]


def test_responses_that_are_not_pages_are_counted(tmp_path):
    records = [
        response(html("Gone"), status="404 Not Found"),
        response(html("Busy"), status="503 Busy"),
        response("", status="301 Moved"),
        response(b"\x89PNG", "Content-Type: image/png"),
        response(b"%PDF-1.4", **{"WARC-Identified-Payload-Type": "application/pdf"}),
        response("words", "Server: x"),
        record("response", "dns:a.example", b"a.example. IN A", {"Content-Type": "text/dns"}),
        record("revisit", "https://a.example/", b"", {}),
        response(html("No type."), "Server: x"),
        response(html("Cut."), **{"WARC-Truncated": "length"}),
        record("resource", "file:///a", html("Stored.").encode(), {"Content-Type": "text/html"}),
    ]
    path = saved(tmp_path, "a.warc", b"".join(records))
    data = tokenmill.pack(path, tmp_path / "out", tokenizer="bytes")
    assert byte_texts(data["train"]) == ["No type.", "Cut.", "Stored."]
    assert data.manifest.warnings == []
    assert set(data.manifest.notes) == {
        "Passed over 2 responses that gave no page: a status such as 404.",
        "Passed over 1 response that gave no page: a redirect (status 3xx).",
        "Passed over 4 responses that gave no page: not HTML.",
        "Passed over 1 response that gave no page: a revisit, or another kind of WARC record.",
        "The crawler had stored only the start of 1 page.",
        "Fields left out: date, url.",
    }


def chunked(body):
    return b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


@pytest.mark.parametrize(
    ("headers", "encode"),
    [
        ("Content-Encoding: gzip", gzip.compress),
        ("Content-Encoding: deflate", zlib.compress),
        ("Content-Encoding: deflate", lambda body: zlib.compress(body)[2:-4]),
        ("Content-Encoding: zstd", zstandard.compress),
        ("Transfer-Encoding: chunked", chunked),
        (
            "Transfer-Encoding: chunked\r\nContent-Encoding: gzip",
            lambda b: chunked(gzip.compress(b)),
        ),
        ("Transfer-Encoding: chunked\r\nContent-Encoding: gzip", bytes),
        ("Content-Encoding: UTF-8", bytes),
    ],
)
def test_a_body_is_decoded(tmp_path, headers, encode):
    page = response(encode(html("Text.").encode()), f"Content-Type: text/html\r\n{headers}")
    assert read_all(saved(tmp_path, "a.warc", page)).texts == ["Text."]


@pytest.mark.parametrize(
    ("text", "codec", "header", "meta"),
    [
        (RUSSIAN, "koi8-r", '"KOI8-R"', "utf-8"),
        (RUSSIAN, "cp1251", "", "windows-1251"),
        (RUSSIAN, "cp1251", "", ""),
        (RUSSIAN, "cp1251", "utf-8", ""),
        (RUSSIAN, "utf-8", "iso-8859-1", ""),
        (RUSSIAN, "utf-16", "iso-8859-1", ""),
        (RUSSIAN, "utf-8-sig", "nonsense", ""),
        ("“Café”", "cp1252", "iso-8859-1", ""),
        ("①番の日本語", "cp932", "shift_jis", ""),
        ("中文 㐀", "gb18030", "", "gb2312"),
    ],
)
def test_a_page_is_read_in_its_own_charset(tmp_path, text, codec, header, meta):
    body = html(text, f"<meta charset={meta}>" * bool(meta)).encode(codec)
    page = response(body, "Content-Type: text/html" + f"; charset={header}" * bool(header))
    assert read_all(saved(tmp_path, "a.warc", page)).texts == [text]


def with_length(change):
    head, _, rest = THREE[1].partition(b"Content-Length: ")
    length, _, rest = rest.partition(b"\r\n")
    return head + b"Content-Length: %b\r\n" % str(change(int(length))).encode() + rest


ZIPPED = "Content-Type: text/html\r\nContent-Encoding: gzip"
DAMAGED = {
    "short": with_length(lambda length: length - 9),
    "long": with_length(lambda length: length + 9),
    "past the end": with_length(lambda length: length + 9000),
    "huge": with_length(lambda length: 10**15),
    "no length": with_length(lambda length: "x"),
    "no start": b"XXXX" + THREE[1][4:],
    "no status": record("response", "https://a.example/", b"\0\1\2\r\n\r\n", {}),
    "bad body": response(b"\x1f\x8b\x08garbage" * 9, ZIPPED),
    "cut body": response(gzip.compress(html("Two.").encode())[:-12], ZIPPED),
}


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz"])
@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_record_is_a_bad_record(tmp_path, name, damage):
    found = read_all(saved(tmp_path, name, FORMS[name]([THREE[0], DAMAGED[damage], THREE[2]])))
    assert (found.texts, found.lines) == (["One.", "Three."], [1, 3])
    assert [line for line, _ in found.bad] == [2]


def test_any_flipped_byte_of_a_gzip_member_costs_only_its_record(tmp_path):
    first, second, third = (members([each]) for each in THREE)
    for place in [0, 2, *range(10, len(second), 3)]:
        flipped = bytearray(second)
        flipped[place] ^= 0x55
        found = read_all(saved(tmp_path, "a.warc.gz", first + flipped + third))
        assert (found.texts, [line for line, _ in found.bad]) == (["One.", "Three."], [2])


def test_a_gzip_header_with_optional_fields_may_lie_across_two_reads(tmp_path):
    first, second = (members([each]) for each in THREE[:2])
    # With the flags for an extra field and a name, and then those two.
    second = second[:3] + b"\x0c" + second[4:10] + b"\4\0sl\0\0a.warc\0" + second[10:]
    for before in range(30):
        content = first.ljust(READ_BYTES - before, b"\0") + second
        found = read_all(saved(tmp_path, "a.warc.gz", content))
        assert (found.texts, found.bad) == (["One.", "Two."], [])


def test_a_bad_record_stops_the_run_or_is_skipped(tmp_path, cli):
    path = saved(tmp_path, "a.warc", THREE[0] + DAMAGED["short"] + THREE[2])
    arguments = ("pack", path, "-o", tmp_path / "out", "-t", "bytes")
    assert "a.warc:2: the record does not end after" in cli(*arguments).err
    assert cli(*arguments, "--on-error", "skip", "--json").json()["dropped"] == {"invalid": 1}


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz", "whole.warc.gz", "a.warc.zst"])
def test_a_cut_at_any_byte_stops_the_run(tmp_path, name):
    whole = FORMS[name](THREE[:2])
    # What ends between two records is a sound archive of fewer.
    between = len(FORMS[name](THREE[:1])) if name.startswith("a.") else None
    for size in set(range(len(whole))) - {between}:
        with pytest.raises(DataError, match="cut short"):
            read_all(saved(tmp_path, name, whole[:size]), on_error="skip")


def test_a_page_that_expands_without_end_is_a_bad_record(tmp_path):
    page = response(gzip.compress(b"<p>" + b"a" * (8 << 20)), ZIPPED)
    found = read_all(saved(tmp_path, "a.warc", page + THREE[0]), max_document_bytes=1000)
    assert (found.texts, found.bad) == (["One."], [(1, "the page has more than 1,000 bytes")])


def test_html_files_beside_others(tmp_path):
    page = html("Café &amp; tea.", "<meta charset=latin1>")
    saved(tmp_path, "in/a.html", page.encode("cp1252"))
    saved(tmp_path, "in/b.HTM.gz", gzip.compress(page.encode("utf-16")))
    saved(tmp_path, "in/c.warc", THREE[0])
    write_jsonl(tmp_path / "in/d.jsonl", [{"body": "As <b>it</b> is."}])
    data = tokenmill.pack(tmp_path / "in", tmp_path / "out", tokenizer="bytes", text_field="body")
    assert byte_texts(data["train"]) == ["Café & tea.", "Café & tea.", "One.", "As <b>it</b> is."]


def test_html_can_still_be_packed_as_source_code(tmp_path):
    path = saved(tmp_path, "a.html", html("One."))
    data = tokenmill.pack(path, tmp_path / "out", tokenizer="bytes", documents="file")
    assert byte_texts(data["train"]) == [html("One.")]
    assert "tags and all" in data.manifest.notes[0]


def test_html_in_a_field(tmp_path):
    texts = [
        html("Use &lt;p&gt;."),
        "<p>You need:</p><ul><li>flour</li><li>water</li></ul>",
        "<ul><li><a href='/'>Home</a></li><li><a href='/a'>About</a></li></ul><p>Hello.</p>",
        "<script>x = 1</script>",
        "<div>" * 50_000 + "Deep.",
    ]
    saved(tmp_path, "in/b.html", texts[0])
    write_jsonl(tmp_path / "in/a.jsonl", texts)
    with pytest.warns(tokenmill.TokenmillWarning, match="1 page nested over 512"):
        data = tokenmill.pack(tmp_path / "in", tmp_path / "out", tokenizer="bytes", html=True)
    words = [" ".join(text.split()) for text in byte_texts(data["train"])]
    assert words == ["Use <p>.", "You need: flour water", "Hello.", "Use <p>."]
    assert data.manifest.dropped == {"empty": 2}


def test_a_run_without_pages_loads_no_library_for_them(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", ["A text."])
    script = (
        "import sys, tokenmill; tokenmill.pack(sys.argv[1], sys.argv[2], tokenizer='bytes');"
        "print({'fastwarc', 'resiliparse'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, path, tmp_path / "out"]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_the_example_is_what_its_generator_writes():
    records = b"".join(each for records in example_crawl.visits() for each in records)
    assert gzip.decompress(EXAMPLE.read_bytes()).endswith(records)


@pytest.mark.parametrize(("end", "is_kept"), [("", False), ("</b>", True)])
def test_a_page_of_countless_unclosed_tags_is_not_parsed(end, is_kept):
    page = "".join(f"<p><b id={n}>Word{end}" for n in range(1500))
    found = tokenmill.preview(texts=[page], html=True)
    assert bool(found.records[0].after) == is_kept
    assert any("unclosed tags" in warning for warning in found.warnings) != is_kept
