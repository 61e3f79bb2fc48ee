import gzip
import re
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import tokenmill
from tests.sources.helpers import read_all, saved
from tests.support import byte_texts, write_jsonl
from tokenmill import DataError, TokenmillError
from tokenmill.storage import remote

TEXTS = [f"Text number {number}." for number in range(300)]


class Handler(SimpleHTTPRequestHandler):
    """Python's own file server, unless `manner` asks for another way to answer."""

    def do_GET(self):
        server, path = self.server, Path(self.translate_path(self.path))
        if server.statuses:
            return self.send_error(server.statuses.pop(0))
        if server.manner == "no ranges" or not path.is_file():
            return super().do_GET()
        body, status, headers = path.read_bytes(), 200, {}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if server.manner == "ranges" and wanted:
            start, total = int(wanted[1]), len(body)
            body = body[start : int(wanted[2] or total) + 1]
            status, span = (206, f"{start}-{start + len(body) - 1}") if body else (416, "*")
            headers["Content-Range"] = f"bytes {span}/{total}"
        if "gzip" in server.manner:
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        if "no length" not in server.manner:
            headers["Content-Length"] = len(body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body[:-40] if "cut" in server.manner else body)
        return None

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "RETRY_DELAYS", (0, 0))
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    write_jsonl(tmp_path / "site/a.jsonl", TEXTS)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site")) as it:
        it.manner, it.statuses, it.url = "ranges", [], f"http://127.0.0.1:{it.server_port}"
        threading.Thread(target=it.serve_forever, args=(0.01,), daemon=True).start()
        yield it
        it.shutdown()


@pytest.mark.parametrize("manner", ["ranges", "no ranges", "no length", "gzip", "gzip, no length"])
def test_a_file_is_read_to_its_end(server, tmp_path, cli, manner):
    server.manner, url = manner, f"{server.url}/a.jsonl?key=secret"
    assert read_all(url, 1000).texts == TEXTS
    data = tokenmill.pack(url, tmp_path / "out", tokenizer="bytes")
    assert data["train"][299].source.file == f"{server.url}/a.jsonl"
    again = ("pack", url, "-o", tmp_path / "out", "-t", "bytes")
    assert "up to date" in cli(*again).err
    write_jsonl(tmp_path / "site/a.jsonl", TEXTS[::-1])
    assert "a.jsonl changed" in cli(*again).err


@pytest.mark.parametrize("manner", ["cut", "gzip, no length, cut"])
def test_a_reply_that_stops_early_is_not_the_file(server, manner):
    server.manner = manner
    with pytest.raises(TokenmillError, match="keeps failing"):
        read_all(f"{server.url}/a.jsonl")


def test_a_busy_server_is_asked_again(server):
    server.statuses = [503, 429]
    assert read_all(f"{server.url}/a.jsonl").texts == TEXTS


@pytest.mark.parametrize(
    ("statuses", "cause"),
    [([403], "refused .*HTTP 403"), ([503] * 3, "failing .*HTTP 503"), ([404] * 9, "not exist")],
)
def test_a_failure_gives_its_true_cause(server, statuses, cause):
    server.statuses = list(statuses)
    with pytest.raises(TokenmillError, match=cause) as caught:
        read_all(f"{server.url}/a.jsonl?key=secret")
    assert "secret" not in str(caught.value)


def test_remove_does_not_record_the_key_of_a_url(server, tmp_path):
    words = "one two three four five six seven eight nine ten eleven twelve thirteen"
    write_jsonl(tmp_path / "site/items.jsonl", [words])
    data = tokenmill.pack(texts=["One.", words], output=tmp_path / "all", tokenizer="bytes")
    url = f"{server.url}/items.jsonl?key=secret"
    assert len(tokenmill.remove(data, tmp_path / "out", decontaminate=url)["train"]) == 1
    assert "secret" not in (tmp_path / "out/manifest.json").read_text()


@pytest.mark.parametrize("manner", ["ranges", "no ranges"])
def test_folders_and_globs_on_a_server_that_lists_files(server, tmp_path, manner):
    server.manner = manner
    write_jsonl(tmp_path / "site/my news/b.jsonl", ["b"])
    saved(tmp_path, "site/my news/c.txt", "c")
    assert read_all(f"{server.url}/*.jsonl").texts == TEXTS
    assert read_all(f"{server.url}/**/[b-z].jsonl").texts == ["b"]
    assert read_all(f"{server.url}/my%20news").texts == ["b", "c"]
    assert read_all(f"{server.url}/").texts == [*TEXTS, "b", "c"]
    saved(tmp_path, "site/index.html", "<html><p>Welcome.</p>")
    with pytest.raises(DataError, match=f"does not list {server.url}/"):
        read_all(f"{server.url}/*.jsonl")


@pytest.mark.parametrize("manner", ["ranges", "no ranges", "no length"])
def test_a_dataset_opens_over_http(server, tmp_path, manner):
    server.manner = manner
    tokenmill.pack(texts=TEXTS[:3], output=tmp_path / "site/data", tokenizer="bytes")
    assert byte_texts(tokenmill.open(f"{server.url}/data")["train"]) == TEXTS[:3]
