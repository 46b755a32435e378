import base64
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

from byheart.media.urls import read_url

DATA = bytes(range(250, 256)) * 20 + b"x"
HERE = ["127.0.0.1"]


def read(url, hosts=(), seconds=10):
    return read_url(url, hosts, time.monotonic() + seconds)


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        elsewhere = f"http://localhost:{self.server.server_port}/image"
        location = {"/moved": "/image", "/loop": "/loop", "/away": elsewhere}.get(self.path)
        self.send_response(302 if location else 404 if self.path == "/gone" else 200)
        if location:
            self.send_header("Location", location)
        if length := {"/huge": 10**10, "/cut": 1000, "/image": len(DATA)}.get(self.path):
            self.send_header("Content-Length", length)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(DATA)
            while self.path == "/trickle":
                self.wfile.write(b"x")
                time.sleep(0.02)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "text",
    [
        base64.b64encode(DATA).decode(),
        base64.encodebytes(DATA).decode(),
        base64.urlsafe_b64encode(DATA).decode().rstrip("="),
        quote(base64.b64encode(DATA)),
    ],
    ids=["plain", "wrapped", "for URLs", "escaped"],
)
def test_a_data_url(text):
    assert read(f"data:image/png;base64,{text}") == DATA


@pytest.mark.parametrize(
    "url", ["data:image/png,abcd", "data:;base64,b'AAAA'", "data:;base64,A", "data:;base64,\ud800"]
)
def test_data_that_is_not_base64(url):
    with pytest.raises(ValueError, match="not base64"):
        read(url)


def test_no_url_names_a_file(tmp_path):
    (path := tmp_path / "a.png").write_bytes(DATA)
    for url in (str(path), path.as_uri()):
        with pytest.raises(ValueError, match="must start with data:"):
            read(url, ["*"])


@pytest.mark.parametrize(
    ("hosts", "reason"), [([], "--fetch-host"), (["localhost"], "not allowed"), (["*"], "not a public host")]
)
def test_nothing_is_fetched_unless_it_is_allowed(site, hosts, reason):
    with pytest.raises(ValueError, match=reason):
        read(f"{site.url}/image", hosts)
    assert site.asked == []


@pytest.mark.parametrize("path", ["/image", "/moved", "/my café.png?size=a%20b"])
def test_an_allowed_host_is_fetched_from(site, path):
    assert read(site.url + path, HERE) == DATA


def test_a_redirect_needs_an_allowed_host_too(site):
    with pytest.raises(ValueError, match="localhost is not allowed"):
        read(f"{site.url}/away", HERE)
    assert site.asked == ["/away"]


@pytest.mark.parametrize(
    ("path", "reason"),
    [("/gone", "404"), ("/loop", "redirects"), ("/huge", "100 MiB"), ("/cut", "cut short")],
)
def test_a_failed_fetch_says_why(site, path, reason):
    with pytest.raises(ValueError, match=reason):
        read(site.url + path, HERE)


def test_a_sender_that_trickles_is_cut_off(site):
    with pytest.raises(ValueError, match="took longer"):
        read(f"{site.url}/trickle", HERE, seconds=0.2)
