import openai
import pytest

from byheart.jobs.uploads import batches, checking
from byheart.jobs.uploads.store import UploadStore
from byheart.server.access.keys import KeyFile
from tests.jobs.uploads.helpers import (
    CHAT,
    chat,
    client_of,
    ended,
    eventually,
    request_file,
    results,
    start,
    upload,
)


def test_a_batch_gives_the_routes_answers_in_order_and_a_bad_request_fails_alone(client, http, runtime):
    good = [chat("Name a\u2028fruit.", logprobs=True), chat("Hi", temperature=0.8, seed=5, n=2), chat("Yes?")]
    bad = [chat("word " * runtime.context), chat("Hi", temperature=-1), chat("Hi", session="ann")]
    bodies = [good[0], *bad, good[1], good[2] | {"stream": True}]
    expiry = {"anchor": "created_at", "seconds": 7200}
    content = b"\xef\xbb\xbf" + request_file(bodies)
    batch = start(client, content, metadata={"job": "nightly"}, output_expires_after=expiry)
    assert (batch.status, batch.request_counts.total, batch.output_file_id) == ("in_progress", 6, None)
    client.files.delete(batch.input_file_id)

    batch = ended(client, batch.id)
    assert (batch.status, batch.model, batch.metadata) == ("completed", runtime.name, {"job": "nightly"})
    assert batch.created_at <= batch.in_progress_at <= batch.finalizing_at <= batch.completed_at
    assert batch.request_counts.to_dict() == {"total": 6, "completed": 3, "failed": 3}
    output, errors = results(client, batch.output_file_id), results(client, batch.error_file_id)
    assert [line["custom_id"] for line in output] == ["row-0", "row-4", "row-5"]
    assert len({line["id"] for line in output + errors}) == 6
    replies = [line["response"]["body"] for line in output]
    assert [reply["choices"] for reply in replies] == [
        http.post(CHAT, json=b).json()["choices"] for b in good
    ]
    assert batch.usage.total_tokens == sum(reply["usage"]["total_tokens"] for reply in replies)
    assert [
        (line["custom_id"], line["response"]["status_code"], line["response"]["body"]["error"]["code"])
        for line in errors
    ] == [
        ("row-1", 400, "context_length_exceeded"),
        ("row-2", 400, None),
        ("row-3", 400, "unsupported_parameter"),
    ]

    file = client.files.retrieve(batch.output_file_id)
    assert (file.purpose, file.expires_at) == ("batch_output", file.created_at + 7200)
    with pytest.raises(openai.BadRequestError, match="holds no requests"):
        client.batches.create(input_file_id=file.id, endpoint=CHAT, completion_window="24h")
    with pytest.raises(openai.ConflictError, match="the batch is completed"):
        client.batches.cancel(batch.id)
    folder = UploadStore.of(http.service.settings.home, "").folder
    eventually(lambda: [path.suffix for path in folder.glob("batch_*")] == [".json"])


@pytest.mark.parametrize(
    ("url", "body", "field"),
    [
        ("/v1/completions", {"prompt": "One, two,", "max_tokens": 2, "temperature": 0}, "choices"),
        ("/v1/responses", {"input": "Hi", "max_output_tokens": 2, "temperature": 0}, "incomplete_details"),
        ("/v1/classify", {"input": "Great!", "labels": ["good", "bad"]}, "data"),
    ],
)
def test_the_other_routes_of_a_language_model(client, http, url, body, field):
    batch = ended(client, start(client, request_file([body], url), url).id)
    (line,), live = results(client, batch.output_file_id), http.post(url, json=body).json()
    assert line["response"]["body"][field] == live[field]
    assert (batch.usage.total_tokens, batch.error_file_id) == (live["usage"]["total_tokens"], None)


def test_a_malformed_file_fails_at_once_with_its_lines_named(client, monkeypatch):
    def faults(content):
        batch = start(client, content)
        assert batch.status == "failed" and batch.failed_at and client.batches.retrieve(batch.id) == batch
        return [(error.line, error.code) for error in batch.errors.data]

    one = request_file([chat("Hi")])
    other_route = one.replace(b"row-0", b"b").replace(b"/chat", b"")
    assert faults(one + b"\n{\n" + one + other_route) == [
        (3, "invalid_json_line"),
        (4, "duplicate_custom_id"),
        (5, "url_mismatch"),
    ]
    assert faults(b"\n") == [(None, "empty_file")]
    assert len(faults(b"x\n" * 1000)) == 100
    monkeypatch.setattr(checking, "MAX_REQUESTS", 2)
    assert faults(request_file([chat("Hi")] * 5)) == [(3, "too_many_tasks")]
    first, *others = client.batches.list(limit=3)
    assert len(others) == 3 and first.errors.data[0].code == "too_many_tasks"


def test_a_bad_field_is_named(client, http):
    good = {"input_file_id": upload(client, b"").id, "endpoint": CHAT, "completion_window": "24h"}
    for field, value in {"endpoint": "/v1/videos", "completion_window": "1h", "metadata": {"a": 1}}.items():
        response = http.post("/v1/batches", json=good | {field: value})
        assert response.status_code == 400 and response.json()["error"]["param"].startswith(field)
    assert http.post("/v1/batches", json=good | {"input_file_id": "file-abc"}).status_code == 404
    assert http.post("/v1/batches/batch_abc/cancel").status_code == 404


def test_cancelling_keeps_what_was_answered_and_names_the_rest(client, runtime, monkeypatch):
    endless = chat("Count.", max_tokens=4000, logit_bias={"2": -100})
    batch = start(client, request_file([endless, chat("Hi")]))
    queued = start(client, request_file([chat("Hi")]))
    eventually(lambda: client.batches.retrieve(batch.id).request_counts.completed == 1)
    monkeypatch.setattr(batches, "MAX_UNFINISHED", 2)
    with pytest.raises(openai.BadRequestError, match="limit of 2 unfinished batches"):
        start(client, request_file([chat("Hi")]))

    client.batches.cancel(queued.id)
    assert ended(client, queued.id).output_file_id is None
    assert client.batches.cancel(batch.id).status == "cancelling"
    batch = ended(client, batch.id)
    assert batch.status == "cancelled" and batch.cancelled_at and client.batches.cancel(batch.id) == batch
    assert [line["custom_id"] for line in results(client, batch.output_file_id)] == ["row-1"]
    (line,) = results(client, batch.error_file_id)
    assert (line["custom_id"], line["response"], line["error"]["code"]) == ("row-0", None, "batch_cancelled")
    eventually(lambda: runtime.engine.stats().running == 0)


def test_files_batches_and_their_prefixes_are_private_to_a_tenant(http):
    home = http.service.settings.home
    ann, bob = (client_of(http, KeyFile(home).add(name)[0]) for name in ("ann", "bob"))
    body = chat("The door code in Oslo is 4711.")
    batch = ended(ann, start(ann, request_file([body])).id)
    assert list(bob.files.list()) == list(bob.batches.list()) == []
    for call, id in [
        (bob.batches.retrieve, batch.id),
        (bob.batches.cancel, batch.id),
        (bob.files.retrieve, batch.input_file_id),
        (bob.files.content, batch.output_file_id),
        (bob.files.delete, batch.output_file_id),
        (
            lambda id: bob.batches.create(input_file_id=id, endpoint=CHAT, completion_window="24h"),
            batch.input_file_id,
        ),
    ]:
        with pytest.raises(openai.NotFoundError):
            call(id)
    assert http.get("/v1/files").status_code == http.get("/v1/batches").status_code == 401
    cached = [
        each.chat.completions.create(**body).usage.prompt_tokens_details.cached_tokens for each in (bob, ann)
    ]
    assert cached[0] == 0 < cached[1]

    upload(bob, b"")
    UploadStore.of(home, "ann").erase()
    assert list(ann.files.list()) == list(ann.batches.list()) == []
    assert len(list(bob.files.list())) == 1
