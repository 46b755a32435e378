"""Connections that do nothing, and a server that has few file descriptors."""

import resource
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest

from byheart.server import connections, lifecycle
from tests.jobs.uploads.helpers import client_of
from tests.server.access.test_gate import COMPLETIONS, SHORT, make_certificate
from tests.server.conftest import PATIENCE
from tests.server.test_answering import wait_until

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def connect(url):
    return socket.create_connection((url.host, url.port), PATIENCE)


def is_closed(connection, wait=PATIENCE):
    connection.settimeout(wait)
    with suppress(ConnectionResetError):
        try:
            while connection.recv(1 << 20):
                pass
        except BlockingIOError:
            return False
    return True


@pytest.fixture
def four_connections(monkeypatch):
    monkeypatch.setattr(lifecycle, "most_connections", lambda *_: 4)


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET /hea", HEALTH + b"GET", b"POST /nothing HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"],
    ids=["nothing", "half a request", "half a second request", "a body that nobody reads"],
)
def test_an_idle_connection_is_closed(start_server, monkeypatch, sent):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.2)
    with start_server(None) as http, connect(http.base_url) as idle:
        idle.sendall(sent)
        assert is_closed(idle)


def test_a_download_that_nobody_reads_is_closed(start_server, runtime, monkeypatch):
    with start_server(runtime) as http, client_of(http) as client:
        file = client.files.create(file=("big.jsonl", bytes(32 << 20)), purpose="batch")
        monkeypatch.setattr(connections, "IDLE_SECONDS", 0.2)
        with http.stream("GET", f"/v1/files/{file.id}/content") as download:
            wait_until(lambda: not any(file.id in each.path for each in psutil.Process().open_files()))
            with pytest.raises(httpx.TransportError):
                download.read()


def test_a_request_that_waits_for_the_engine_is_not_idle(
    start_server, runtime, engine_held, monkeypatch, four_connections
):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.5)
    body = b'{"prompt": "Hi", "max_tokens": 1, "temperature": 1}'
    head = f"POST {COMPLETIONS} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    with start_server(runtime) as http, ExitStack() as opened:
        with engine_held():
            waiting = opened.enter_context(connect(http.base_url))
            waiting.sendall(f"{head}X-Forwarded-For: 192.0.2.1\r\n\r\n".encode() + body)
            wait_until(lambda: runtime.engine.active == 2)  # with the request that holds it
            assert all(map(is_closed, [opened.enter_context(connect(http.base_url)) for _ in range(8)]))
        assert waiting.recv(4096).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "before a TLS handshake"])
def test_the_longest_idle_connection_makes_way(start_server, runtime, tmp_path, four_connections, secure):
    tls = make_certificate(tmp_path) if secure else {}
    trust = ssl.create_default_context(cafile=tls.get("tls_cert"))
    with start_server(runtime, **tls) as http, ExitStack() as opened:
        idle = [opened.enter_context(connect(http.base_url)) for _ in range(7)]
        with httpx.Client(base_url=http.base_url, verify=trust, trust_env=False) as newcomer:
            assert newcomer.post(COMPLETIONS, json=SHORT, timeout=PATIENCE).status_code == 200
        assert all(map(is_closed, idle[:4]))
        assert not any(is_closed(connection, wait=0) for connection in idle[4:])


@contextmanager
def serving_with_descriptors(home, soft, hard):
    script = (
        f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}));"
        "from byheart.cli import main; main()"
    )
    (home / "config.toml").write_text(f'home = "{home}"\nport = 0')
    command = [sys.executable, "-c", script, "serve", "smollm2-135m", "--config", home / "config.toml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if " at http" in line)
            yield server, httpx.URL(line.split(" at ")[1].split()[0])
        finally:
            server.terminate()


def test_more_idle_connections_than_descriptors_cost_no_request_and_little_log(smollm2, fresh_home):
    with serving_with_descriptors(fresh_home, 64, 128) as (server, url), ExitStack() as opened:
        assert resource.prlimit(server.pid, resource.RLIMIT_NOFILE) == (128, 128)
        for _ in range(200):
            opened.enter_context(connect(url))
        for _ in range(50):
            with connect(url) as garbled:
                garbled.sendall(b"\0\r\n\r\n")
                assert is_closed(garbled)
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
            assert http.post(COMPLETIONS, json=SHORT).status_code == 200
            assert http.post("/v1/sessions").status_code == 200
        server.terminate()
        assert len(server.stderr.readlines()) < 15
