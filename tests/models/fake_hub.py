"""A local server that speaks as much of the Hugging Face hub's protocol as a download needs."""

import hashlib
import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REVISION = "a" * 40


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # id: {file name: bytes}
        self.gated = False
        self.honours_range = True
        self.corrupts = False
        self.git_hash = hashlib.sha1
        self.busy_once = set()  # of "listing", "HEAD" and "GET": the next such request gets a 429
        self.claimed_sizes = {}  # by file name
        self.budget = None  # bytes of files to send before every connection drops
        self.before_sending = lambda: None
        self.downloads = []  # (file name, first byte asked for)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_listing = self.path.startswith("/api/models/")
        repository, _, name = self.path.removeprefix("/api/models")[1:].partition(f"/resolve/{REVISION}/")
        files = self.server.repositories.get(repository)
        if (step := "listing" if is_listing else self.command) in self.server.busy_once:
            self.server.busy_once.remove(step)
            self._answer(429, {"Retry-After": 0})
        elif files is None:
            self._answer(404, {"X-Error-Code": "RepoNotFound"})
        elif is_listing:
            listing = {"id": repository, "sha": REVISION, "siblings": [{"rfilename": name} for name in files]}
            body = json.dumps(listing).encode()
            self._answer(200, {"Content-Length": len(body)})
            self.wfile.write(body)
        elif self.server.gated:
            self._answer(401, {"X-Error-Code": "GatedRepo"})
        elif self.command == "HEAD":
            size = self.server.claimed_sizes.get(name, len(files[name]))
            self._answer(
                200, {"Content-Length": size, "ETag": _etag(name, files[name], self.server.git_hash)}
            )
        else:
            self._send_file(name, files[name])

    do_HEAD = do_GET

    def _send_file(self, name, data):
        hub = self.server
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        hub.downloads.append((name, start))
        hub.before_sending()
        if start and hub.honours_range:
            part = f"bytes {start}-{len(data) - 1}/{len(data)}"
            data = data[start:]
            self._answer(206, {"Content-Length": len(data), "Content-Range": part})
        else:
            self._answer(200, {"Content-Length": len(data)})
        if hub.budget is not None:
            data = data[: hub.budget]
            hub.budget -= len(data)
        with suppress(ConnectionError):  # a client that wanted only the header
            self.wfile.write(data[::-1] if hub.corrupts else data)

    def _answer(self, status, headers):
        self.send_response(status)
        for key, value in ({"Content-Length": 0, "X-Repo-Commit": REVISION} | headers).items():
            self.send_header(key, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


def _etag(name, data, git_hash):
    if name.endswith(".json"):
        return git_hash(b"blob %d\0" % len(data) + data).hexdigest()
    return hashlib.sha256(data).hexdigest()
