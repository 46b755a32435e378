"""Batches beside live requests, other servers, crashes and full disks."""

import errno
import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from byheart.config.settings import Settings
from byheart.errors import ModelError, RequestError
from byheart.jobs.journal import Journal
from byheart.jobs.request_task import RequestTask
from byheart.jobs.runner import Runner
from byheart.jobs.uploads import background, run, worker
from byheart.jobs.uploads.batches import Batches
from byheart.jobs.uploads.store import UploadStore
from byheart.protocols.batches.lines import encode_line, response_line
from byheart.runtime.registry import served_models
from tests import release
from tests.cli.test_restarts import model, serving  # noqa: F401 (a fixture)
from tests.jobs.uploads.helpers import (
    CHAT,
    chat,
    client_of,
    ended,
    eventually,
    request_file,
    results,
    start,
)
from tests.server.conftest import as_served
from tests.server.test_metrics import Scrape

ENDLESS = chat("Count.", max_tokens=4000, logit_bias={"2": -100})


def choices(lines):
    return [line["response"]["body"]["choices"] for line in lines]


def test_a_live_request_overtakes_a_batch_that_fills_every_place(client, runtime):
    batch = start(client, request_file([ENDLESS] * 10))
    eventually(lambda: runtime.engine.stats().running == 8)
    assert client.chat.completions.create(**chat("Anyone there?")).usage.completion_tokens == 3
    assert client.batches.retrieve(batch.id).request_counts.completed == 0


def test_a_batch_makes_way_for_a_live_requests_model_and_carries_on(
    start_server, fresh_home, smollm2, monkeypatch
):
    monkeypatch.setattr(background, "_CALM_SECONDS", 0.1)
    settings = {"home": fresh_home, "memory_mb": 700, "cache": False}
    models = served_models(["chat=smollm2-135m", "embed=all-minilm-l6-v2"], Settings(**settings))
    with start_server(models, **settings) as http, closing(http.service.models), client_of(http) as client:

        def is_answering():
            return (loaded := http.service.models.loaded().get("chat")) and loaded.engine.stats().running

        endless = start(client, request_file([ENDLESS | {"model": "chat"}]))
        eventually(is_answering)
        body = {"model": "embed", "input": ["Hi", "Bye"]}
        live = http.post("/v1/embeddings", json=body).json()
        assert list(http.service.models.loaded()) == ["embed"]
        eventually(is_answering)

        vectors = start(client, request_file([body], "/v1/embeddings"), "/v1/embeddings")
        client.batches.cancel(endless.id)
        (line,) = results(client, ended(client, vectors.id).output_file_id)
        assert line["response"]["body"] == live
        wrong = start(client, request_file([chat("Hi", model="gpt"), chat("Hi", model="embed")]))
        assert [error.code for error in wrong.errors.data] == ["model_not_found", "invalid_request"]


def test_a_killed_server_keeps_finished_lines_and_the_next_does_the_rest(
    model,  # noqa: F811
    fresh_home,
    start_server,
    runtime,
):
    bodies = [chat(f"What is {number} squared?") for number in range(30)]
    with serving(model, "--parallel", "1", "--threads", "1") as http, client_of(http) as client:
        batch = start(client, request_file(bodies))
        told = eventually(lambda: client.batches.retrieve(batch.id).request_counts.completed)
    with closing(sqlite3.connect(UploadStore.of(fresh_home, "").folder / f"{batch.id}.sqlite")) as journal:
        kept = [
            json.loads(result)["values"]["body"]
            for (result,) in journal.execute("SELECT result FROM results")
        ]
    assert told <= len(kept) < len(bodies)

    served = as_served(runtime)
    served = replace(served, info=replace(served.info, name=batch.model))
    with start_server(served, home=fresh_home) as http, client_of(http) as client:
        batch = ended(client, batch.id)
        output = results(client, batch.output_file_id)
        replies = [line["response"]["body"] for line in output]
        assert all(reply in replies for reply in kept)  # a line that ran again would have another id
        assert choices(output) == [http.post(CHAT, json=b).json()["choices"] for b in bodies]
        assert batch.request_counts.completed == len(bodies)


@pytest.fixture
def old_home(tmp_path):
    """It has a batch of three lines, whose server died while it wrote the second result."""
    with next(release.copy_home(tmp_path).glob("batches/server/*/*.journal")).open("a") as journal:
        journal.write('{"id":"batch_req_1","custom_id":"row-1","resp')
    return tmp_path


def test_a_batch_waits_for_a_server_with_its_model(start_server, runtime, old_home, caplog):
    served = as_served(runtime)
    with start_server(replace(served, info=replace(served.info, name="other")), home=old_home):
        eventually(lambda: "waits for a server that has its model, smollm2-135m" in caplog.text)


def test_two_servers_on_one_home_run_each_line_once(start_server, runtime, old_home, monkeypatch):
    asked, answer = [], RequestTask.answer
    monkeypatch.setattr(RequestTask, "answer", lambda *call: (asked.append(call[-1]), answer(*call))[1])
    with start_server(runtime, home=old_home) as http, start_server(runtime, home=old_home) as other:
        one, another = (client_of(server, release.ANNS_KEY) for server in (http, other))
        batch, _ = one.batches.list()
        assert (batch := ended(one, batch.id)) == ended(another, batch.id)
        assert [line["custom_id"] for line in results(one, batch.output_file_id)] == [
            "row-0",
            "row-1",
            "row-2",
        ]
    assert sorted(question["custom_id"] for question in asked) == ["row-1", "row-2"]


@pytest.mark.parametrize("step", ["put", "sync"])
def test_a_migration_that_is_cut_short_loses_no_line(
    start_server, runtime, tmp_path, monkeypatch, caplog, step
):
    old = next(release.copy_home(tmp_path).glob("batches/server/*/*.journal"))
    answered = old.read_bytes()
    refused = encode_line(response_line(old.stem, "row-2", 400, {"error": {"message": "too long that day"}}))
    old.write_bytes(answered + b"\0\0\0\n" + refused)  # a power cut can leave zeros
    with monkeypatch.context() as full:
        full.setattr(Journal, step, raising(OSError(errno.ENOSPC, "No space left on device")))
        with start_server(runtime, home=tmp_path):
            eventually(lambda: "has paused" in caplog.text)
    with start_server(runtime, home=tmp_path) as http, client_of(http, release.ANNS_KEY) as client:
        batch = ended(client, old.stem)
        assert batch.request_counts.to_dict() == {"total": 3, "completed": 2, "failed": 1}
        assert client.files.content(batch.output_file_id).content.startswith(answered)
        assert client.files.content(batch.error_file_id).content == refused
    assert not old.exists()


def test_a_lines_key_in_the_journal_never_changes():
    task, row = run.UploadTask(None), {"number": 1, "custom_id": "a", "url": CHAT, "body": {"n": 1}}
    key = Runner(task, background.BackgroundExecutor, None).key(task.question(row))
    assert key.hex() == "64982f6679dc18eb84eeba95ec042147"


def test_a_refusal_stands_after_a_restart(start_server, runtime, tmp_path):
    with start_server(runtime, home=tmp_path) as http, client_of(http) as client:
        batch = start(client, request_file([ENDLESS, chat("Hi", temperature=-1)]))
        eventually(lambda: client.batches.retrieve(batch.id).request_counts.failed)
    Batches(UploadStore.of(tmp_path, "")).cancel(batch.id)  # so that no line can run again
    with start_server(runtime, home=tmp_path) as http, client_of(http) as client:
        cancelled, refused = results(client, ended(client, batch.id).error_file_id)
    assert (cancelled["error"]["code"], refused["response"]["status_code"]) == ("batch_cancelled", 400)


def test_equal_bodies_each_get_an_answer_and_their_reuse_is_counted(client, http):
    def reused():
        total = Scrape(http)
        return sum(total("prompt_tokens_total", source=source) for source in ("ram", "disk", "memo"))

    before = reused()  # the engine is shared with other tests
    batch = ended(client, start(client, request_file([chat("Name a colour.", temperature=1)] * 3)).id)
    assert len({line["response"]["body"]["id"] for line in results(client, batch.output_file_id)}) == 3
    assert reused() - before == batch.usage.input_tokens_details.cached_tokens > 0


@pytest.mark.parametrize(("owner", "step"), [(Journal, "put"), (Journal, "get"), (run.BatchRun, "_publish")])
def test_a_full_disk_only_pauses_a_batch(client, monkeypatch, caplog, owner, step):
    monkeypatch.setattr(worker, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(worker, "_LOOK_SECONDS", 0.05)
    with monkeypatch.context() as full:
        full.setattr(owner, step, raising(OSError(errno.ENOSPC, "No space left on device")))
        batch = start(client, request_file([chat("Hi"), chat("Bye")]))
        eventually(lambda: "has paused" in caplog.text and "No space left" in caplog.text)
    batch = ended(client, batch.id)
    assert [line["custom_id"] for line in results(client, batch.output_file_id)] == ["row-0", "row-1"]
    assert len(list(client.files.list())) == 2


def blamed_on_the_request():
    try:
        raise OSError(errno.EMFILE, "Too many open files")
    except OSError as error:
        raise RequestError(f"cannot fetch the image: {error.strerror}") from None


def raising(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.mark.parametrize(
    "fail",
    [
        raising(OSError(errno.EMFILE, "Too many open files")),
        raising(ImportError("_core.so: cannot open shared object file: Too many open files")),
        raising(MemoryError()),
        blamed_on_the_request,
    ],
    ids=["descriptors", "import", "memory", "wrapped"],
)
def test_a_line_that_lacked_a_resource_is_tried_again(client, runtime, monkeypatch, fail):
    faults, submit = [fail] * 3, runtime.answerer.submit
    monkeypatch.setattr(run.UploadTask, "retry_waits", [0.01] * 3)
    monkeypatch.setattr(runtime.answerer, "submit", lambda *call: faults.pop()() if faults else submit(*call))
    counts = ended(client, start(client, request_file([chat("Hi")])).id).request_counts
    assert (counts.completed, counts.failed, faults) == (1, 0, [])


def test_a_model_that_cannot_be_loaded_fails_no_line(start_server, runtime, caplog):
    first = as_served(runtime)
    info = replace(first.info, name="gone")
    gone = replace(first, names=["gone"], info=info, load=raising(ModelError("no such file")))
    with start_server([first, gone]) as http, client_of(http) as client:
        batch = start(client, request_file([chat("Hi") | {"model": "gone"}]))
        eventually(lambda: "has paused: no such file" in caplog.text)
        assert client.batches.retrieve(batch.id) == batch


def test_a_stopped_engine_fails_no_line(start_server, fresh_home, smollm2, caplog):
    models = served_models(["smollm2-135m"], Settings(home=fresh_home, cache=False))
    with start_server(models, home=fresh_home) as http, client_of(http) as client:
        batch = start(client, request_file([ENDLESS]))
        eventually(lambda: http.service.models.loaded()["smollm2-135m"].engine.stats().running)
        http.service.models.close()
        eventually(lambda: "has paused" in caplog.text)
        assert client.batches.retrieve(batch.id) == batch
