import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tokenmill.inspector import flores, translation


@pytest.fixture(autouse=True)
def no_real_addresses(monkeypatch):
    """No test can reach the real services: their addresses are unusable until one sets them."""
    monkeypatch.setattr(translation, "OPENROUTER", "unset")
    monkeypatch.setattr(flores, "URL", "unset")
    for name in ("ENDPOINT", "MODEL", "KEY"):
        monkeypatch.delenv(f"TOKENMILL_TRANSLATE_{name}", raising=False)
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)


@pytest.fixture
def server(monkeypatch):
    """A local server that gives its `replies` in turn, the last for ever, and keeps `requests`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    state = SimpleNamespace(replies=[], requests=[], delay=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            state.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=sent))
            if state.delay:
                time.sleep(state.delay)
                return
            status, body, *headers = state.replies[min(len(state.requests), len(state.replies)) - 1]
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        state.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield state
        running.shutdown()
