"""Keys, origins, limits and TLS, through HTTP."""

import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager

import httpx
import openai
import pytest

from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.server import reading
from byheart.server.access.keys import KeyFile
from byheart.server.lifecycle import HttpThread
from byheart.server.listener import listen
from byheart.server.service import Service
from tests.server.test_answering import ENDLESS, PATIENCE, wait_until
from tests.tiers import require

COMPLETIONS = "/v1/completions"
SHORT = {"prompt": "Hi", "max_tokens": 1}
PAGE = "https://page.example"


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


@contextmanager
def unfinished_post(http, key="none"):
    with socket.create_connection((http.base_url.host, http.base_url.port), PATIENCE) as connection:
        headers = f"Host: localhost\r\nx-api-key: {key}\r\nContent-Length: 999"
        connection.sendall(f"POST /v1/completions HTTP/1.1\r\n{headers}\r\n\r\n{{".encode())
        yield connection


class TestKeys:
    @pytest.fixture(scope="class")
    @classmethod
    def http(cls, start_server, runtime):
        with start_server(runtime, api_key="sesame") as http:
            yield http

    @pytest.mark.parametrize(
        ("headers", "status"),
        [
            (bearer("sesame"), 200),
            ({"authorization": "bearer sesame"}, 200),
            ({"x-api-key": "sesame"}, 200),
            (bearer("placeholder") | {"x-api-key": "sesame"}, 200),
            (bearer("sesame") | {"Host": "any.example", "Origin": PAGE}, 200),
            ({}, 401),
            (bearer("sesam"), 401),
            ({"Authorization": "sesame"}, 401),
            ({"Authorization": "Bearer", "x-api-key": ""}, 401),
            ({"x-api-key": b"\xff"}, 401),
        ],
    )
    def test_either_header_carries_the_key(self, http, headers, status):
        assert http.post(COMPLETIONS, json=SHORT, headers=headers).status_code == status

    def test_the_client_names_a_wrong_key(self, http):
        client = openai.OpenAI(base_url=str(http.base_url.join("/v1")), api_key="guess")
        with client, pytest.raises(openai.AuthenticationError) as caught:
            client.models.list()
        assert caught.value.code == "invalid_api_key"
        assert "guess" not in caught.value.message

    def test_only_health_and_the_static_page_need_none(self, http):
        for path in ("/health", "/"):
            assert http.get(path).status_code == 200
        for path in ("/metrics", "/metrics/live", "/v1/models", "/v1/sessions", "/health/x", "/nothing"):
            assert http.get(path).status_code == 401
        assert http.get("/page/%2e%2e/metrics").status_code == 404

    def test_a_running_server_sees_keys_come_and_go(self, start_server, runtime, tmp_path):
        file = KeyFile(tmp_path)
        with start_server(runtime, home=tmp_path) as http:

            def statuses():
                return [
                    http.get("/v1/models", headers=headers).status_code for headers in ({}, bearer(secret))
                ]

            assert http.get("/v1/models").status_code == 200
            secret, _ = file.add("ann")
            assert statuses() == [401, 200]
            file.remove("ann")
            assert statuses() == [401, 401]


class TestWebPages:
    @pytest.mark.parametrize(
        ("headers", "status"),
        [
            ({"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200),
            ({"Host": "[::1]:8080"}, 200),
            ({"Host": "LLM.localhost"}, 200),
            ({"Origin": PAGE}, 403),
            ({"Origin": "null"}, 403),
            ({"Host": "localhost:8080", "Origin": "http://localhost:3000"}, 403),
            ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
            ({"Host": "localhost.rebound.example"}, 403),
            ({"Host": "127.0.0.1.rebound.example"}, 403),
            ({"Host": "["}, 403),
        ],
    )
    def test_a_keyless_server_answers_only_its_own(self, http, headers, status):
        assert http.post(COMPLETIONS, json=SHORT, headers=headers).status_code == status
        assert http.get("/v1/sessions", headers=headers).status_code == status
        assert http.get("/health", headers=headers).status_code == 200

    def test_a_proxy_may_keep_the_host_or_replace_it(self, start_server, runtime):
        origin = {"Origin": "https://llm.example"}
        with start_server(runtime, allowed_hosts=["llm.example"]) as http:
            for headers in (origin, origin | {"Host": "llm.example"}):
                assert http.get("/v1/models", headers=headers).status_code == 200
            assert http.get("/v1/models", headers={"Origin": PAGE}).status_code == 403

    @pytest.mark.parametrize(("api_key", "status", "for_others"), [(None, 200, 403), ("sesame", 401, 401)])
    def test_a_listed_origin_gets_cors(self, start_server, runtime, api_key, status, for_others):
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        with start_server(runtime, cors_origins=[PAGE], api_key=api_key) as http:
            preflight = http.options(COMPLETIONS, headers={"Origin": PAGE} | asking)
            listed = http.post(COMPLETIONS, json=SHORT, headers={"Origin": PAGE})
            other = http.post(COMPLETIONS, json=SHORT, headers={"Origin": "https://other.example"})
        seen = [
            (r.status_code, r.headers.get("access-control-allow-origin")) for r in (preflight, listed, other)
        ]
        assert seen == [(200, PAGE), (status, PAGE), (for_others, None)]


class TestLimits:
    def test_a_keys_rate_is_its_own(self, start_server, runtime, tmp_path):
        ann, bob = (bearer(KeyFile(tmp_path).add(name, requests_per_minute=1)[0]) for name in ("ann", "bob"))
        with start_server(runtime, home=tmp_path) as http:
            first, second, other = (
                http.post(COMPLETIONS, json=SHORT, headers=key) for key in (ann, ann, bob)
            )
            assert http.get("/v1/models", headers=ann).status_code == 200
        assert (first.status_code, second.status_code, other.status_code) == (200, 429, 200)
        assert 1 <= int(second.headers["retry-after"]) <= 60
        assert second.json()["error"]["code"] == "rate_limit_exceeded"

    def test_a_stream_holds_its_keys_slot_until_it_hangs_up(self, start_server, runtime, tmp_path):
        with start_server(runtime, home=tmp_path) as http:
            http.headers.update(bearer(KeyFile(tmp_path).add("ann", concurrency=1)[0]))
            with http.stream("POST", COMPLETIONS, json=ENDLESS | {"stream": True}):
                assert "limit of 1 at once" in http.post(COMPLETIONS, json=SHORT).text
            wait_until(lambda: http.service.admission.active == 0)
            assert http.post(COMPLETIONS, json=SHORT).status_code == 200

    def test_a_full_queue_refuses_before_reading_a_body(self, start_server, runtime):
        with start_server(runtime, parallel=1, max_queue=1) as http:
            with unfinished_post(http), unfinished_post(http):
                wait_until(lambda: http.service.admission.active == 2)
                with unfinished_post(http) as third:
                    head = third.recv(4096)
                assert head.startswith(b"HTTP/1.1 429") and b"retry-after: 1" in head
                assert http.get("/health").status_code == 200
            wait_until(lambda: http.service.admission.active == 0)

    def test_one_tenants_slow_bodies_leave_room_for_another(self, start_server, runtime, tmp_path):
        ann, ann_again = (KeyFile(tmp_path).add("ann")[0] for _ in range(2))
        with start_server(runtime, home=tmp_path, parallel=1, max_queue=3) as http:
            with ExitStack() as slow:
                for _ in range(4):
                    slow.enter_context(unfinished_post(http, ann))
                wait_until(lambda: http.service.admission.active == 4)  # the only tenant has the whole queue
            wait_until(lambda: http.service.admission.active == 0)

            bob = KeyFile(tmp_path).add("bob")[0]
            with unfinished_post(http, ann), unfinished_post(http, ann):
                wait_until(lambda: http.service.admission.active == 2)
                refused = http.post(COMPLETIONS, json=SHORT, headers=bearer(ann_again))
                assert refused.status_code == 429 and "its share of the queue" in refused.text
                assert http.post(COMPLETIONS, json=SHORT, headers=bearer(bob)).status_code == 200

    def test_a_body_that_trickles_loses_its_place(self, start_server, runtime, monkeypatch):
        monkeypatch.setattr(reading, "SILENCE_SECONDS", 0.5)
        with start_server(runtime) as http, unfinished_post(http) as slow:
            wait_until(lambda: http.service.admission.active)
            for _ in range(100):
                if not http.service.admission.active:
                    break
                slow.sendall(b" ")
                time.sleep(0.05)
            assert not http.service.admission.active
            assert slow.recv(4096).startswith(b"HTTP/1.1 408")

    def test_no_error_leaks_a_slot(self, start_server, runtime, monkeypatch):
        monkeypatch.setattr(reading, "SILENCE_SECONDS", 0.5)
        with start_server(runtime, max_body_mb=1) as http:
            assert "limit of 1 MiB" in http.post(COMPLETIONS, content=b" " * (2**20 + 1)).text
            assert http.post("/nothing").status_code == 404
            with unfinished_post(http) as silent:
                assert silent.recv(4096).startswith(b"HTTP/1.1 408")
            monkeypatch.setattr(runtime.answerer, "submit", lambda *_: 1 / 0)
            assert http.post(COMPLETIONS, json=SHORT).status_code == 500
            wait_until(lambda: http.service.admission.active == 0)

    @pytest.mark.parametrize(("depth", "status"), [(200, 200), (202, 400)])
    def test_nesting(self, http, depth, status):
        nested = "[" * (depth - 1) + "1" + "]" * (depth - 1)
        response = http.post(COMPLETIONS, content=f'{{"prompt": "Hi", "max_tokens": 1, "other": {nested}}}')
        assert (response.status_code, "limit of 200" in response.text) == (status, status == 400)


def make_certificate(folder):
    cert, key = folder / "cert.pem", folder / "key.pem"
    require("openssl")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    return {"tls_cert": cert, "tls_key": key}


class TestTls:
    def test_a_client_that_trusts_the_certificate_is_served(self, start_server, runtime, tmp_path):
        tls = make_certificate(tmp_path)
        with start_server(runtime, **tls) as http:
            trust = ssl.create_default_context(cafile=tls["tls_cert"])
            with httpx.Client(base_url=http.base_url, verify=trust, trust_env=False) as secure:
                assert secure.base_url.scheme == "https"
                assert secure.post(COMPLETIONS, json=SHORT | {"stream": True}).text.endswith("[DONE]\n\n")
            with pytest.raises(httpx.TransportError):
                http.get(http.base_url.copy_with(scheme="http", path="/health"))

    def test_a_file_that_is_no_certificate_is_named(self, tmp_path):
        (tmp_path / "cert.pem").write_text("no")
        service = Service(Settings(home=tmp_path, tls_cert=tmp_path / "cert.pem"))
        with listen("127.0.0.1", 0) as listener, pytest.raises(SettingsError, match=r"cert\.pem: .*PEM"):
            HttpThread(service, listener)
