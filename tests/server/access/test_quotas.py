"""No tenant can take the disk from the others, and a refusal deletes nothing."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import openai
import pytest

from byheart.config.settings import Settings
from byheart.jobs.uploads import worker
from byheart.jobs.uploads.store import UploadStore
from byheart.runtime.language import Runtime
from byheart.server.access.keys import KeyFile
from byheart.server.routes import files as file_routes
from byheart.store.disk import DiskStore
from tests.jobs.uploads.helpers import CHAT, chat, client_of, ended, eventually, request_file, start, upload

KB = 1024
OVER = (400, "storage_limit_exceeded")


@pytest.fixture
def keys(fresh_home):
    return {name: KeyFile(fresh_home).add(name)[0] for name in ("ann", "bob")}


def outcome(response):
    return response.status_code, response.json().get("error", {}).get("code")


def create_session(http, key, id, size):
    body = {"id": id, "messages": [{"role": "user", "content": "x" * size}]}
    return outcome(http.post("/v1/sessions", json=body, headers={"x-api-key": key}))


def test_sessions(start_server, runtime, fresh_home, keys):
    ann, bob = keys.values()
    with start_server(runtime, home=fresh_home, max_sessions_mb=1) as http:
        http.headers["x-api-key"] = ann
        made = [create_session(http, ann, id, 400 * KB) for id in "abc"]
        assert made == [(200, None), (200, None), OVER]
        assert create_session(http, bob, "a", 400 * KB) == (200, None)

        empty = [create_session(http, ann, f"empty{number}", 1) for number in range(60)]
        assert empty[0] == (200, None) and empty[-1] == OVER  # each takes a block
        turn = chat("Hi", session="empty0") | {"messages": [{"role": "user", "content": " " * 5000}]}
        assert outcome(http.post(CHAT, json=turn)) == OVER
        assert http.get("/v1/sessions/empty0").json()["message_count"] == 1

        http.delete("/v1/sessions/a").raise_for_status()
        assert create_session(http, ann, "c", 400 * KB) == (200, None)
        assert len(http.get("/v1/sessions/b").json()["messages"][0]["content"]) == 400 * KB


def test_a_quota_larger_than_the_disk_leaves_half_of_it(start_server, runtime, fresh_home, keys, monkeypatch):
    def disk_usage(_):
        return SimpleNamespace(
            free=1000 * KB - sum(each.stat().st_size for each in fresh_home.glob("sess*/*/*"))
        )

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    with start_server(runtime, home=fresh_home) as http:
        for key, room in zip(keys.values(), (4, 2), strict=True):
            made = [create_session(http, key, str(number), 100 * KB) for number in range(room + 1)]
            assert made == [(200, None)] * room + [OVER]


def test_uploads_at_the_same_moment_do_not_pass_the_quota_together(start_server, runtime, fresh_home, keys):
    def attempt(key):
        form = {"files": {"file": ("a.jsonl", bytes(400 * KB))}, "data": {"purpose": "batch"}}
        return outcome(http.post("/v1/files", **form, headers={"x-api-key": key}))

    with start_server(runtime, home=fresh_home, max_files_mb=1) as http, ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(attempt, [keys["ann"]] * 8)) == [(200, None)] * 2 + [OVER] * 6
        assert attempt(keys["bob"]) == (200, None)
        assert len(list(client_of(http, keys["ann"]).files.list())) == 2


def test_uploads_under_way_are_limited_too(start_server, runtime, monkeypatch):
    monkeypatch.setattr(file_routes, "MAX_ARRIVING_MEGABYTES", 1)
    with start_server(runtime) as http, client_of(http) as client:
        with pytest.raises(openai.RateLimitError, match="uploads under way"):
            upload(client, bytes(1025 * KB))
        eventually(lambda: not http.service.admission.active)
        assert upload(client, bytes(1000 * KB)).bytes == 1000 * KB


def test_batches_that_fail_at_once_count(start_server, runtime):
    with start_server(runtime, max_files_mb=1) as http, client_of(http) as client:
        file = upload(client, b"no request".ljust(1000 * KB))
        with pytest.raises(openai.BadRequestError, match="limit of 1 MiB"):
            for _ in range(10):
                client.batches.create(input_file_id=file.id, endpoint=CHAT, completion_window="24h")


def test_a_batch_past_the_quota_waits_and_says_why(start_server, runtime, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(worker, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(worker, "_LOOK_SECONDS", 0.05)
    with start_server(runtime, home=tmp_path, max_files_mb=1) as http, client_of(http) as client:
        results = UploadStore.of(tmp_path, "").folder / "earlier results"
        with monkeypatch.context() as held:
            held.setattr(worker.BatchWorker, "_start_runs", lambda *_: None)
            batch = start(client, request_file([chat("Hi")]))
            results.write_bytes(bytes(1024 * KB))
        eventually(lambda: "has paused" in caplog.text)
        waiting = client.batches.retrieve(batch.id)
        assert (waiting.status, waiting.errors.data[0].code) == ("in_progress", OVER[1])
        results.unlink()
        done = ended(client, batch.id)
        assert (done.request_counts.completed, done.errors) == (1, None)


def test_pins(start_server, smollm2, fresh_home, keys):
    def pin(tenant, word):  # one piece, of 0.7 MiB
        body = {"prompt": f"{word} is pinned.", "pin": True}
        return outcome(http.post("/v1/warm", json=body, headers={"x-api-key": keys[tenant]}))

    with (
        closing(Runtime("smollm2-135m", Settings(home=fresh_home, cache_size_mb=4))) as runtime,
        start_server(runtime, home=fresh_home) as http,
        closing(DiskStore(fresh_home / "cache")) as store,
    ):
        assert [pin("ann", word) for word in ("One", "Two", "Three", "One")] == [
            *[(200, None)] * 2,
            OVER,
            (200, None),
        ]
        assert pin("bob", "One") == (200, None)
        held = store.summary().holdings["prefix"]
        assert (held.entries, held.pinned_bytes) == (4, held.bytes * 3 // 4)
