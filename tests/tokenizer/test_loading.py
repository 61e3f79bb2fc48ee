import hashlib
import json
import os
import pickle
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler

import pytest
import tokenizers

import tokenmill
from tests.support import real_tokenizer, run_process, write_jsonl
from tokenmill.tokenizer.names import KNOWN_NAMES, KnownName


def word_tokenizer(special=("</s>",), words=("hi", "there")):
    vocab = {word: number for number, word in enumerate(["[UNK]", *words])}
    library = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocab, unk_token="[UNK]"))
    library.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    library.add_special_tokens(list(special))
    return library


@pytest.fixture
def serve():
    servers = []

    def start(handler):
        servers.append(server := HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_bytes():
    tokenizer = tokenmill.load_tokenizer("bytes")
    assert tokenizer.encode("hé<eos>") == [104, 195, 169, 60, 101, 111, 115, 62]
    assert (tokenizer.bos_id, tokenizer.eos_id, tokenizer.vocab_size) == (256, 257, 258)


def test_a_folder_a_file_and_bytes_give_the_same_tokenizer(tmp_path):
    data = word_tokenizer().to_str().encode()
    (tmp_path / "tokenizer.json").write_bytes(b"\xef\xbb\xbf" + data)
    for source in (tmp_path, str(tmp_path / "tokenizer.json"), data):
        tokenizer = pickle.loads(pickle.dumps(tokenmill.load_tokenizer(source)))
        assert (tokenizer.encode("hi there you"), tokenizer.eos_id) == ([1, 2, 0], 3)


def test_the_config_names_the_eos(tmp_path):
    word_tokenizer(["</s>", "<|im_end|>"]).save(str(tmp_path / "tokenizer.json"))
    assert tokenmill.load_tokenizer(tmp_path).eos_id is None
    config = {"eos_token": {"content": "<|im_end|>"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert tokenmill.load_tokenizer(tmp_path).eos_id == 4


@pytest.mark.parametrize("special", [["</s>", "<|im_end|>"], ["<stop>"]])
def test_an_unclear_eos_stops_and_lists_the_candidates(special, tmp_path):
    pack = partial(
        tokenmill.pack,
        write_jsonl(tmp_path / "in.jsonl", ["hi"]),
        tmp_path / "out",
        tokenizer=word_tokenizer(special).to_str().encode(),
    )
    with pytest.raises(tokenmill.UsageError, match="--eos-token") as error:
        pack()
    assert all(name in str(error.value) for name in special)
    assert pack(eos_token=special[0])["train"][0].ids.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("size", "format", "dtype"),
    [
        (65_499, "megatron", "uint16"),
        (65_500, "megatron", "int32"),
        (65_536, "flat", "uint16"),
        (65_537, "flat", "uint32"),
    ],
)
def test_the_width_follows_the_highest_id(size, format, dtype, tmp_path):
    library = word_tokenizer(words=[f"w{n}" for n in range(1, size - 1)])
    source = write_jsonl(tmp_path / "in.jsonl", [f"w1 w{size - 2}"])
    data = tokenmill.pack(
        source, tmp_path / "out", tokenizer=library.to_str().encode(), format=format
    )
    assert (data.dtype, data["train"][0].ids.tolist()) == (dtype, [1, size - 2, size - 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"hello": 0}', "not a valid tokenizer.json"),
        (b'{"model": {"type": "BPE", "vocab": {"a": 0}, "merges": [], "dropout": 0.1}}', "dropout"),
        (b"IQ== 0\n", "neither a SentencePiece model"),
        (b"", "neither a SentencePiece model"),
    ],
)
def test_a_file_that_is_no_tokenizer(content, message, cli, tmp_path):
    (tmp_path / "vocab").write_bytes(content)
    source = write_jsonl(tmp_path / "in.jsonl", ["hi"])
    result = cli("pack", source, "-o", tmp_path / "out", "-t", tmp_path / "vocab")
    assert result.status == 1
    assert message in result.err


@pytest.mark.parametrize("name", ["gpt3", "missing/tokenizer.json", ""])
def test_an_unknown_name_lists_the_known(name):
    with pytest.raises(tokenmill.UsageError, match="one of: bytes, gpt2"):
        tokenmill.load_tokenizer(name)


def test_a_fetched_tokenizer_needs_no_network_and_no_hub_client():
    real_tokenizer("gpt2")
    script = (
        "import sys; sys.modules['huggingface_hub'] = sys.modules['requests'] = None\n"
        "import tokenmill; print(tokenmill.load_tokenizer('gpt2').encode('hi'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"[5303]"


def test_a_download_is_checked_against_its_hash_and_cached(serve, tmp_path, monkeypatch):
    model = real_tokenizer("mistral-spm").files["tokenizer.model"]
    (tmp_path / "a.model").write_bytes(model)
    address = serve(partial(SimpleHTTPRequestHandler, directory=tmp_path)) + "/a.model"
    monkeypatch.setenv("TOKENMILL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(KNOWN_NAMES, "local", KnownName("url", address, "0" * 64))
    with pytest.raises(tokenmill.DataError, match="SHA-256"):
        tokenmill.load_tokenizer("local")
    digest = hashlib.sha256(model).hexdigest()
    monkeypatch.setitem(KNOWN_NAMES, "local", KnownName("url", address, digest))
    tokenmill.load_tokenizer("local")
    (tmp_path / "a.model").unlink()
    assert tokenmill.load_tokenizer("local").vocab_size == 32000


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [(403, "GatedRepo", "Accept its terms"), (404, "RepoNotFound", "Check the spelling")],
)
def test_the_hubs_refusals_say_what_to_do(status, code, message, serve, tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("Content-Length", "0")
            self.end_headers()

    environment = os.environ | {
        "HF_ENDPOINT": serve(Refusing),
        "HF_HOME": str(tmp_path / "hub"),
        "TOKENMILL_CACHE": str(tmp_path / "cache"),
    }
    source = write_jsonl(tmp_path / "in.jsonl", ["hi"])
    result = run_process("pack", source, "-o", tmp_path / "out", "-t", "gemma-2", env=environment)
    assert result.status == 1
    assert message in result.err


def test_a_mirror_of_single_files_serves_but_two_commits_are_never_mixed(serve, tmp_path):
    files = {
        "tokenizer.json": word_tokenizer(["</s>", "<stop>"]).to_str().encode(),
        "tokenizer_config.json": b'{"eos_token": "<stop>"}',
    }
    commits = dict(zip(files, ["1" * 40, "0" * 40], strict=True))
    listing = {"id": "owner/name", "siblings": [{"rfilename": name} for name in files]}

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rpartition("/")[2]
            body = json.dumps(listing).encode() if name == "name" else files.get(name, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", commits.get(name, ""))
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    environment = os.environ | {
        "HF_ENDPOINT": serve(Mirror),
        "HF_HOME": str(tmp_path / "hub"),
        "TOKENMILL_CACHE": str(tmp_path / "cache"),
    }
    source = write_jsonl(tmp_path / "in.jsonl", ["hi"])
    pack = partial(run_process, "pack", source, "-o", tmp_path / "out", "-t", "owner/name")
    assert "changed while its files were downloaded" in pack(env=environment).err
    commits["tokenizer_config.json"] = commits["tokenizer.json"]
    assert pack(env=environment).status == 0
    assert tokenmill.open(tmp_path / "out")["train"][0].ids.tolist() == [1, 4]


def test_lone_surrogates_and_foreign_ids_are_refused():
    tokenizer = tokenmill.load_tokenizer("bytes")
    with pytest.raises(tokenmill.UsageError, match="Character 2"):
        tokenizer.encode("x\ud83d")
    with pytest.raises(tokenmill.UsageError, match="no id 300"):
        tokenizer.decode([1, 300])


def test_a_part_of_a_repository_in_the_hubs_cache_is_not_taken_for_the_whole(tmp_path):
    repository = tmp_path / "hub/models--owner--name"
    snapshot = repository / "snapshots" / ("0" * 40)
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    word_tokenizer(["</s>", "<stop>"]).save(str(snapshot / "tokenizer.json"))
    environment = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "TOKENMILL_CACHE": str(tmp_path / "cache"),
    }
    source = write_jsonl(tmp_path / "in.jsonl", ["hi"])
    pack = partial(run_process, "pack", source, "-o", tmp_path / "out", "-t", "owner/name")
    result = pack(env=environment)
    assert result.status == 1
    assert "tokenizer_config.json" in result.err
    (snapshot / "tokenizer_config.json").write_text('{"eos_token": "<stop>"}')
    assert "has no chat template" in pack(env=environment).err
    assert tokenmill.open(tmp_path / "out")["train"][0].ids.tolist() == [1, 4]
    assert not (tmp_path / "cache/tokenizers").exists()


def test_a_part_that_an_earlier_release_copied_is_completed(tmp_path, monkeypatch):
    whole = real_tokenizer("smollm2")
    copy = tmp_path / "tokenizers" / whole.name.replace("/", "%2F")
    copy.mkdir(parents=True)
    (copy / "tokenizer.json").write_bytes(whole.files["tokenizer.json"])
    monkeypatch.setenv("TOKENMILL_CACHE", str(tmp_path))
    assert tokenmill.load_tokenizer(whole.name).files == whole.files
    assert (copy / "tokenizer_config.json").exists()


@pytest.mark.parametrize("config", [{}, {"added_tokens_decoder": {}}])
def test_an_added_tokens_file_that_adds_nothing_changes_no_hash(config, tmp_path):
    word_tokenizer().save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    before = tokenmill.load_tokenizer(tmp_path).hashes
    (tmp_path / "added_tokens.json").write_text('{"</s>": 3}')
    assert tokenmill.load_tokenizer(tmp_path).hashes == before


@pytest.mark.parametrize("table", [[], {"x": {}}, {"4": "</s>"}, {"4": {"content": 1}}])
def test_a_malformed_list_of_added_tokens(table, tmp_path):
    word_tokenizer().save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": table}))
    with pytest.raises(tokenmill.DataError, match="declare a token wrongly"):
        tokenmill.load_tokenizer(tmp_path).encode("hi")
