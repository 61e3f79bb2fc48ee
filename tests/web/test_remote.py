"""What the server fetches: datasets in object storage, and a first tokenizer or parallel text."""

import hashlib
import io
import json
import os
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.cluster.lab import SECRET, Lab, why_not
from tests.support import ROOT
from tests.web.serving import forgive_refusals, serving

COMMIT = "0" * 40
# It runs beside the storage server, in a network namespace that a browser is not in.
VISIT = """
import json, sys
sys.path.insert(0, sys.argv[1])
import s3fs, tokenmill
from tests.web.data import text_of
from tests.web.serving import serving

store, found = s3fs.S3FileSystem(), {}
store.pipe("bucket/raw/a.txt", b"a mill\\nthe river\\na mill\\nno\\n")
def pack(**options):
    tokenmill.pack("s3://bucket/raw", "s3://bucket/mills", tokenizer="bytes", workers=1, **options)
pack(dedup=True, min_chars=3)
with serving("s3://bucket/mills", "s3://bucket/raw") as server:
    def ask(part, body=None, **values):
        return server.api(f"datasets/mills{part}", body, **values)
    found["overview"] = ask("")
    found["texts"] = list(map(text_of, ask("/documents")["documents"]))
    found["matches"] = ask("/search", text="river")["matches"]
    found["dropped"] = [each["excerpt"] for each in ask("/dropped")["records"]]
    found["past"] = ask("/signal", signal="characters")["limits"][0]["documents_past"]
    found["tried"] = len(server.api("datasets/raw/recipe", {"options": {"min_chars": 7}})["kept"])
    errors = lambda: [f["code"] for f in ask("/check")["findings"] if f["severity"] == "error"]
    found["errors"] = errors()
    store.rm("bucket/mills", recursive=True)
    pack()
    old = found["overview"]["version"]
    found["stale"] = server.refusal("datasets/mills/documents", version=old)
    found["rebuilt"] = ask("/documents")["total"]
    errors()
    store.rm("bucket/mills/train-00000.bin")
    found["errors_after"] = errors()
print(json.dumps(found))
"""


def test_a_dataset_and_an_input_are_served_from_object_storage():
    if reason := why_not():
        pytest.skip(reason)
    with Lab() as lab:
        lab.start_s3()
        printed = lab.python(VISIT, ROOT)
    found = json.loads(printed)
    assert SECRET not in printed
    assert found["overview"]["command"].startswith("tokenmill pack s3://bucket/raw -o out")
    assert found["texts"] == ["<bos>a mill<eos>", "<bos>the river<eos>"]
    assert (found["matches"], found["dropped"]) == (1, ["a mill", "no"])
    assert (found["past"], found["tried"]) == (1, 1)
    assert (found["stale"][0], found["rebuilt"]) == (409, 4)
    assert (found["errors"], bool(found["errors_after"])) == ([], True)


def tiny_tokenizer():
    tokenizer = Tokenizer(models.WordLevel({"<unk>": 0, "the": 1, "mill": 2}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer.to_str().encode()


def sentences():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as members:
        for language, text in {"eng_Latn": "mill", "kas_Arab": "گرٛٹہ"}.items():
            member = tarfile.TarInfo(f"flores200_dataset/dev/{language}.dev")
            member.size = len(text.encode())
            members.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()


@pytest.fixture(scope="module")
def source():
    """Stands in for the Hub and for FLORES-200's host. A file waits for `may_send`."""
    model = tiny_tokenizer()
    listing = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": "tokenizer.json"}]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/api/"):
                body = json.dumps(listing).encode()
            else:
                body = server.archive if self.path == "/flores" else model
                if self.command == "GET":
                    server.sent.append(self.path.rpartition("/")[2])
                    server.may_send.wait(60)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{COMMIT}"')
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.archive, server.sent, server.may_send = sentences(), [], threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def fresh(source, tmp_path_factory):
    """A server with an empty cache. It and its workers take FLORES-200 from the stand-in."""
    root = tmp_path_factory.mktemp("fresh")
    (root / "sitecustomize.py").write_text(
        "from tokenmill.inspector import flores\n"
        f"flores.URL = '{source.url}/flores'\n"
        f"flores.SHA256 = '{hashlib.sha256(source.archive).hexdigest()}'\n"
    )
    paths = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
    env = {"TOKENMILL_CACHE": str(root), "HF_HOME": str(root), "PYTHONPATH": paths}
    # Whatever was still meant for a real host goes no further than the stand-in.
    env |= dict.fromkeys(("HF_ENDPOINT", "HTTPS_PROXY", "https_proxy"), source.url)
    with serving(env=env, usual=("--port=0",)) as server:
        yield server


def test_a_first_tokenizer_is_downloaded_once_while_others_work(page, expect, source, fresh):
    source.may_send.clear()
    page.goto(f"{fresh.url}#/inspect?t=bytes&text=the+mill")
    page.get_by_label("Add a tokenizer").select_option("mistral")
    plain, new = page.locator(".column").first, page.locator(".column").nth(1)
    expect(new).to_contain_text("It is downloaded only once")
    expect(plain.locator(".headline dd").first).to_have_text("8")
    source.may_send.set()
    expect(new.locator(".headline dd").first).to_have_text("2")
    offered = {each["name"]: each["cached"] for each in fresh.api("tokenizers")["tokenizers"]}
    assert (offered["mistral"], source.sent.count("tokenizer.json")) == (True, 1)


def test_a_damaged_first_download_of_parallel_text_is_tried_again(page, expect, source, fresh):
    source.may_send.set()
    whole, source.archive = source.archive, source.archive[:-9]
    page.goto(f"{fresh.url}#/compare")
    expect(page.locator(".setup")).to_contain_text("The first comparison downloads FLORES-200")
    page.get_by_label("Languages", exact=True).fill("Kashmiri")
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("alert")).to_contain_text("SHA-256")
    forgive_refusals(page)
    assert not fresh.api("site")["parallel"]["cached"]
    source.archive = whole
    page.get_by_role("button", name="Try again").click()
    rows = page.get_by_role("table", name="Languages").locator("tbody tr")
    expect(rows).to_contain_text(["English", "Kashmiri kas_Arab2.50"])
    assert fresh.api("compare", tokenizer="bytes", language="ks")["rows"][1]["premium"] == 2.5
    assert (fresh.api("site")["parallel"]["cached"], source.sent.count("flores")) == (True, 2)
