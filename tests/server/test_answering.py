"""Streams side by side, keep-alives, hang-ups, and an engine that stops in mid-answer."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from queue import SimpleQueue
from types import SimpleNamespace

import openai
import pytest

from byheart.config.settings import Settings
from byheart.decoding.request import Delta, Finished
from byheart.runtime.language import Runtime
from byheart.server import answering

PATIENCE = 60
ENDLESS = {"prompt": "Once", "logit_bias": {"500": 100}}  # never the end-of-turn token


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def submitted(runtime, monkeypatch):
    """A queue with a record of each request that the server submits: its events, and its cancellation."""
    records = SimpleQueue()
    submit = runtime.engine.submit

    def recorded(request, listener):
        record = SimpleNamespace(events=[], cancelled=threading.Event())

        def hear(event):
            record.events.append(event)
            listener(event)

        def cancel():
            ticket.cancel()
            record.cancelled.set()

        ticket = submit(request, hear)
        if threading.current_thread() is not threading.main_thread():
            records.put(record)
        return SimpleNamespace(cancel=cancel)

    monkeypatch.setattr(runtime.engine, "submit", recorded)
    return records


@contextmanager
def request_then_hang_up(http, body):
    content = json.dumps(body)
    with socket.create_connection((http.base_url.host, http.base_url.port)) as connection:
        head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}"
        connection.sendall(f"{head}\r\n\r\n{content}".encode())
        yield


@pytest.mark.parametrize("stream", [False, True])
class TestAHangUpStopsTheWork:
    def test_while_queued(self, http, runtime, submitted, engine_held, stream):
        with engine_held():
            with request_then_hang_up(http, ENDLESS | {"stream": stream}):
                record = submitted.get(timeout=PATIENCE)
            assert record.cancelled.wait(PATIENCE)
        wait_until(lambda: runtime.engine.active == 0)
        assert record.events == []

    def test_in_the_prompt(self, http, runtime, submitted, stream):
        with request_then_hang_up(http, {"prompt": [600 + stream] * 4000, "stream": stream}):
            record = submitted.get(timeout=PATIENCE)
            # A short request that came later has ended, so the long one is some steps in.
            http.post("/v1/completions", json={"prompt": "Hi", "max_tokens": 1}).raise_for_status()
        wait_until(lambda: runtime.engine.active == 0)
        assert record.cancelled.is_set()
        assert record.events == []

    def test_in_the_answer(self, http, runtime, submitted, stream):
        with request_then_hang_up(http, ENDLESS | {"stream": stream}):
            record = submitted.get(timeout=PATIENCE)
            wait_until(lambda: record.events)
        wait_until(lambda: runtime.engine.active == 0)
        assert all(isinstance(event, Delta) for event in record.events)


def test_a_later_stream_runs_beside_an_earlier_one(client, submitted):
    def start():
        return client.completions.create(model="", max_tokens=100, stream=True, **ENDLESS)

    with start() as first:
        next(first)
        with start() as second:
            next(second)
            earlier = submitted.get(timeout=PATIENCE)
            assert not isinstance(earlier.events[-1], Finished)
            assert [list(stream)[-1].choices[0].finish_reason for stream in (first, second)] == ["length"] * 2


def test_a_busy_engine_leaves_health_answering_and_streams_alive(http, engine_held, monkeypatch):
    monkeypatch.setattr(answering, "KEEP_ALIVE_SECONDS", 0.01)
    body = {"prompt": "Hi", "max_tokens": 2, "stream": True}
    with engine_held():
        response = http.send(http.build_request("POST", "/v1/completions", json=body), stream=True)
        lines = filter(None, response.iter_lines())
        assert [next(lines), next(lines)] == [": keep-alive"] * 2
        assert http.get("/health").json() == {"status": "ok"}
    assert list(lines)[-1] == "data: [DONE]"


def test_a_stopped_engine_fails_its_requests_and_the_health_check(start_server, home, smollm2):
    runtime = Runtime("smollm2-135m", Settings(home=home))
    with closing(runtime), start_server(runtime) as http, ThreadPoolExecutor() as pool:
        client = openai.OpenAI(base_url=str(http.base_url.join("/v1")), api_key="none")
        stream = client.completions.create(model="", stream=True, **ENDLESS)
        unstreamed = pool.submit(http.post, "/v1/completions", json=ENDLESS)
        wait_until(lambda: runtime.engine.active == 2)
        runtime.close()

        with pytest.raises(openai.APIError) as caught:
            list(stream)
        assert caught.value.type == "server_error"
        assert unstreamed.result().status_code == 503
        assert http.get("/health").status_code == 503
