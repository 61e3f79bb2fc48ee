import re
import shlex

import tokenmill
from tests.checks.planting import framed, write_megatron
from tests.support import ROOT
from tokenmill.checks import CODES


def test_the_exit_status_follows_the_worst_finding(tmp_path, cli):
    def statuses(documents):
        arguments = "check", write_megatron(tmp_path / "x", documents), "-t", "bytes"
        return cli(*arguments).status, cli(*arguments, "--strict").status

    assert statuses(framed()) == (0, 0)
    assert statuses(framed() * 2) == (0, 1)
    assert statuses([*framed(), [256, 999, 257]]) == (1, 1)
    assert cli("check").status == cli("check", tmp_path, "-t", "no such one").status == 2


def test_json_has_every_part_of_a_finding(tmp_path, cli):
    result = cli("check", write_megatron(tmp_path / "x", framed(3) * 2), "-t", "bytes", "--json")
    [found] = result.json()["findings"]
    assert (found["code"], found["severity"], found["count"]) == ("duplicates", "warning", 3)
    assert found["examples"] == ["train:3", "train:4", "train:5"]
    assert "--dedup" in found["remedy"]
    assert "train:3 equals train:0" in found["message"]


def test_the_printed_command_shows_the_examples(tmp_path, cli):
    path = write_megatron(tmp_path / "my data" / "x", [*framed(), [256, *b"cut off"]])
    out = cli("check", path, "-t", "bytes").out
    assert "warning missing-eos" in out
    assert "Checked 41 documents" in out
    command = shlex.split(re.search("tokenmill (show .*)", out)[1])
    assert cli(*command, "--json").json()["text"] == "<bos>cut off"


def test_a_name_cannot_command_the_terminal(tmp_path, cli):
    out = cli("check", tmp_path / "\x1b[2J", tmp_path / "b").out
    assert "\\x1b[2J" in out
    assert "\x1b" not in out


def test_every_command_reads_a_url(tmp_path, cli):
    import fsspec

    local = tokenmill.pack(["one text", "two", "two"], tmp_path / "out", tokenizer="bytes")
    fsspec.filesystem("memory").put(local.path, "/checked", recursive=True)
    url = "memory://checked"
    assert [found.code for found in tokenmill.check(url).findings] == ["duplicates"]
    assert cli("search", url, "text", "--json").json()["index"] == 0
    assert len(tokenmill.sample(url)) == cli("info", url, "--json").json()["documents"] == 3


def test_the_docs_list_every_code():
    rows = [f"| `{name}` | {code.severity} | {code.meaning} |" for name, code in CODES.items()]
    page = (ROOT / "docs" / "checking.md").read_text()
    assert re.findall(r"(?m)^\| `.*` \| (?:error|warning|note) \|.*$", page) == rows
