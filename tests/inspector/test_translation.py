"""`--translate`, against a local server that answers as OpenRouter documents."""

import json
from types import SimpleNamespace

import pytest

from tokenmill import TokenmillError, UsageError
from tokenmill.inspector import Translator, translation

KEY = "sk-or-v1-not-a-real-key"


def reply(content, **choice):
    return 200, {"model": "small", "choices": [{"message": {"content": content}, **choice}]}


def error(code, status=None, *headers):
    return status or code, {"error": {"code": code, "message": f"no luck with {KEY}"}}, *headers


@pytest.fixture
def openrouter(server, monkeypatch):
    """The local server in the default endpoint's place, with pauses noted instead of taken."""
    server.pauses = []
    monkeypatch.setattr(translation, "OPENROUTER", f"{server.url}/api/v1")
    monkeypatch.setattr(translation, "time", SimpleNamespace(sleep=server.pauses.append))
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    return server


def test_the_translation_gives_the_premium_and_is_shown_as_machine_made(openrouter, cli):
    openrouter.replies = [reply("<think>Russian.</think>\nhello\n")]
    found = cli("inspect", "привет", "-t", "bytes", "--translate", "--json").json()
    assert found["english"] == {"text": "hello", "machine_translated": True, "model": "small"}
    assert found["results"][0]["english"]["premium"] == 2.4
    [request] = openrouter.requests
    assert request.path == "/api/v1/chat/completions"
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert json.loads(request.body)["messages"][-1] == {"role": "user", "content": "привет"}
    assert "machine-translated by small" in cli("inspect", "да", "-t", "bytes", "--translate").out


def test_nothing_is_sent_unless_asked(openrouter, cli):
    assert cli("inspect", "привет", "-t", "bytes", "--english", "hello").status == 0
    assert cli("inspect", "да", "-t", "bytes", "--translate-endpoint", openrouter.url).status == 2
    assert cli("inspect", "да", "-t", "nope", "--translate").status == 2
    assert cli("inspect", "д" * 20_001, "-t", "bytes", "--translate").status == 2
    assert openrouter.requests == []


def test_another_endpoint_never_gets_the_openrouter_key(server, monkeypatch):
    server.replies = [reply("hello")]
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    Translator(endpoint=f"{server.url}/v1/").translate("привет")
    monkeypatch.setenv("TOKENMILL_TRANSLATE_KEY", "its-own-key")
    monkeypatch.setenv("TOKENMILL_TRANSLATE_ENDPOINT", f"{server.url}/v1/chat/completions")
    Translator(model="mine").translate("привет")
    assert [r.headers["Authorization"] for r in server.requests] == [None, "Bearer its-own-key"]
    assert [json.loads(r.body).get("model") for r in server.requests] == [None, "mine"]
    assert {r.path for r in server.requests} == {"/v1/chat/completions"}


def test_a_missing_or_malformed_key_is_named_but_not_shown(openrouter, monkeypatch):
    for key in ("", f"{KEY}\nx"):
        monkeypatch.setenv("OPENROUTER_API_KEY", key)
        with pytest.raises(UsageError, match="OPENROUTER_API_KEY") as raised:
            Translator().translate("привет")
        assert KEY not in str(raised.value)
    assert openrouter.requests == []


@pytest.mark.parametrize(
    ("answer", "attempts", "said"),
    [
        (error(400), 1, "--translate-model"),
        (error(401), 1, "Check OPENROUTER_API_KEY"),
        (error(402), 1, "Add credits"),
        (error(403), 1, "moderation"),
        (error(408), 3, "answered 408"),
        (error(429), 3, "rate limit"),
        (error(429, 429, ("Retry-After", "600")), 1, "in 600 seconds"),
        (error(503), 3, "answered 503"),
        (error(502, 200), 3, "answered 502"),
        (reply("hel", error={"code": 500, "message": "gone"}), 1, "500: gone"),
        (reply("hel", finish_reason="length"), 1, "cut the translation short"),
        (reply(None), 3, "empty reply"),
        ((200, {"choices": []}), 3, "empty reply"),
        ((200, b"<html>"), 1, "did not reply with JSON"),
        ((500, b"<html>"), 1, "answered 500"),
        ((307, b"", ("Location", "/elsewhere")), 1, "answered 307"),
    ],
)
def test_failures(openrouter, cli, answer, attempts, said):
    openrouter.replies = [answer]
    done = cli("inspect", "привет", "-t", "bytes", "--translate")
    assert (done.status, len(openrouter.requests)) == (1, attempts)
    assert said in done.err
    assert KEY not in done.out + done.err


def test_a_rate_limit_is_waited_out(openrouter):
    openrouter.replies = [error(429, 429, ("Retry-After", "7")), reply(""), reply("hello")]
    assert Translator().translate("привет").text == "hello"
    assert openrouter.pauses == [7, 2]


def test_a_time_out(server):
    server.delay = 0.3
    with pytest.raises(TokenmillError, match=r"did not answer within 0\.05 seconds"):
        Translator(endpoint=server.url, timeout=0.05).translate("привет")


def test_an_endpoint_must_be_an_address():
    with pytest.raises(UsageError, match="is not an endpoint"):
        Translator(endpoint="no address")
