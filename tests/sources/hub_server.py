"""A stand-in for the part of the Hub's HTTP API that `datasets` and `huggingface_hub` use."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_API = re.compile(r"/api/datasets/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)(?:/(.*))?)?")
_FILE = re.compile(r"/datasets/([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)")


def commit_of(files):
    return hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()


def make_server(repositories):
    """`repositories` maps a name to its branches, and each of those to its files' bytes."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.repositories = repositories
    return server


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        found = _API.fullmatch(url.path) or _FILE.fullmatch(url.path)
        name, action, revision, path = (
            [unquote(g or "") for g in found.groups()] if found else [""] * 4
        )
        if name not in self.server.repositories:
            return self._refuse(404, "RepoNotFound")
        branches = self.server.repositories[name]
        known = branches | {commit_of(files): files for files in branches.values()}
        if (files := known.get(revision or "main")) is None:
            return self._refuse(404, "RevisionNotFound")
        commit = commit_of(files)
        if action == "resolve":
            if "gated" in name:
                return self._refuse(403, "GatedRepo")
            if path not in files:
                return self._refuse(404, "EntryNotFound", {"X-Repo-Commit": commit})
            etag = hashlib.sha1(files[path]).hexdigest()
            return self._send(200, files[path], {"X-Repo-Commit": commit, "ETag": f'"{etag}"'})
        entries = _entries(files)
        if action == "tree":
            if path and entries.get(path, {}).get("type") != "directory":
                return self._refuse(404, "EntryNotFound")
            deep = parse_qs(url.query).get("recursive", [""])[0].lower() in ("true", "1")
            below = re.compile(re.escape(f"{path}/".lstrip("/")) + (".+" if deep else "[^/]+"))
            answer = [entry for key, entry in entries.items() if below.fullmatch(key)]
        elif action == "paths-info":
            answer = [entries[key] for key in form.get("paths", []) if key in entries]
        else:
            answer = {"id": name, "sha": commit, "siblings": [{"rfilename": f} for f in files]}
        return self._send(200, json.dumps(answer).encode(), {"Content-Type": "application/json"})

    do_HEAD = do_POST = do_GET

    def _refuse(self, status, code, headers=None):
        self._send(status, b"{}", {"X-Error-Code": code} | (headers or {}))

    def _send(self, status, body, headers):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _entries(files):
    entries = {}
    for path, data in files.items():
        oid = hashlib.sha1(data).hexdigest()
        entries[path] = {"type": "file", "path": path, "size": len(data), "oid": oid}
        while path := path.rpartition("/")[0]:
            entries[path] = {"type": "directory", "path": path, "size": 0, "oid": oid}
    return entries
