import json
import re
import socket

import pytest

from tests.support import ROOT
from tests.web.serving import serving
from tokenmill.web.site import Site


def test_the_dockerfiles_command_serves_a_space(folder, stand_in, tmp_path):
    """The image is not built here; its command runs with its environment and a Space's."""
    dockerfile = (ROOT / "Dockerfile").read_text()
    program, name, *arguments = json.loads(re.search("^CMD (.*)", dockerfile, re.M)[1])
    env = dict(re.findall(r"^ENV (\w+)=(\S+)", dockerfile, re.M))
    assert (program, name, env["PORT"]) == ("tokenmill", "serve", "7860")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env |= {
        "PORT": str(port),
        "DATA_PATH": str(folder / "sampled.jsonl"),
        "SPACE_HOST": "owner-mill.hf.space",
        "TOKENMILL_ALLOW_HOST": "*.mill.example",
        "TOKENMILL_TITLE": "Our corpus",
        "TOKENMILL_DESCRIPTION": "What it holds",
        "TOKENMILL_TRANSLATE_ENDPOINT": stand_in.url,
        "TOKENMILL_CACHE": str(tmp_path),
    }
    asked = len(stand_in.asked)
    with serving(*arguments, env=env, usual=()) as server:
        assert server.url == f"http://127.0.0.1:{port}/"
        site = server.api("site")
        assert (site["title"], site["description"]) == ("Our corpus", "What it holds")
        assert server.api("datasets/sampled.jsonl/documents")["total"] == 75

        space = {"Host": "owner-mill.hf.space", "Origin": "https://owner-mill.hf.space"}
        policy = server.send("", headers=space).headers["Content-Security-Policy"]
        assert policy.endswith("frame-ancestors https://huggingface.co")
        hosts = {space["Host"]: 200, "a.mill.example": 200, "192.0.2.1:80": 200, "b.hf.space": 403}
        assert {h: server.send("", headers={"Host": h}).status_code for h in hosts} == hosts

        assert site["translation"] == {"state": "off"}
        assert server.refusal("translate", {"text": "Mühle"})[0] == 403
        assert len(stand_in.asked) == asked


def test_a_server_behind_a_proxy_is_not_private():
    assert Site().is_private
    assert Site(host="::1").is_private
    assert not Site(allowed_hosts=("mill.example",)).is_private


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["missing"], 1, "missing"),
        (["missing.jsonl"], 1, "missing.jsonl does not exist"),
        (["-t", "missing"], 2, 'no tokenizer "missing"'),
        (["--parallel", "missing"], 2, "missing is not a folder"),
        (["--allow-host", "https://mill.example"], 2, "no scheme or port"),
        (["--port", "70000"], 2, "--port"),
    ],
)
def test_a_mistake_stops_the_command(cli, monkeypatch, arguments, status, words):
    monkeypatch.delenv("DATA_PATH", raising=False)
    result = cli("serve", "--port", 0, *arguments)
    assert (result.status, words in result.err) == (status, True), result.err


def test_a_missing_data_path_says_what_to_do(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("DATA_PATH", str(tmp_path / "sampled.jsonl"))
    result = cli("serve", "--port", 0)
    assert result.status == 1
    assert re.search(r"DATA_PATH names .*sampled\.jsonl.*\n.*tokenmill sample", result.err)


def test_a_port_in_use_is_named(cli, folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli("serve", folder / "notes", "--port", port)
    assert (result.status, f"Port {port} is in use" in result.err) == (2, True)
