import json
import threading

import anthropic
import httpx
import ollama
import pytest

from byheart import Tasks
from byheart.jobs.uploads import carrying_on
from byheart.server.access.keys import KeyFile
from byheart.tasks.labelling import LabelsTask, label_result
from tests.cli.test_task import SAVE, TEXTS, byheart  # noqa: F401
from tests.jobs.uploads.helpers import CHAT, chat, client_of, eventually
from tests.jobs.uploads.test_table_jobs import SORT, ok, quant_of, refusal, run, upload

ROWS = [{"id": f"00{number}", "text": text} for number, text in enumerate(TEXTS)]


@pytest.fixture
def http(start_server, runtime, fresh_home):
    """Its defaults for chats must never reach a task."""
    with start_server(runtime, home=fresh_home, threads=1, system="Say food.", temperature=1.5) as http:
        yield http


@pytest.mark.same_bits
def test_the_command_line_python_and_http_give_the_same_answers(http, byheart, fresh_home, tmp_path):  # noqa: F811
    known = {"soup": "food", "a taxi": "travel", "bread": "food", "a ferry": "travel"}
    examples = [{"text": text, "kind": kind} for text, kind in known.items()]
    (tmp_path / "known.jsonl").write_text("\n".join(map(json.dumps, examples)))
    byheart(f"{SAVE} --probabilities --examples known.jsonl --expect kind")
    byheart("batch --task sort in.csv -o out.jsonl -t 1")
    expected = (tmp_path / "out.jsonl").read_bytes()
    rows = list(map(json.loads, expected.splitlines()))

    theirs = ok(http.get("/v1/tasks/sort"))
    ours = ok(http.put("/v1/tasks/ours", json=theirs["definition"] | {"examples": examples}))
    assert (ours["method"], ours["taught"]) == (theirs["method"], 4)
    for name in ("sort", "ours"):
        assert ok(http.post(f"/v1/tasks/{name}/run", json={"rows": ROWS}))["rows"] == rows
    job = run(http, "ours", files=[upload(http, "in.csv", (tmp_path / "in.csv").read_bytes())])
    assert http.get(f"/v1/jobs/{job['id']}/content?format=jsonl").content == expected
    with Tasks(home=fresh_home, ctx_size=512, threads=1) as tasks:
        assert list(tasks.run("ours", ROWS)) == rows
    reply = ok(http.post(CHAT, json=chat(TEXTS[1], model="task:sort")))
    assert reply["choices"][0]["message"]["content"] == rows[1]["label"]


def test_a_jobs_student_is_the_command_lines(http, byheart, tmp_path, monkeypatch):  # noqa: F811
    def by_rule(task, worker, question):
        return label_result({"food": "soup" in question["text"], "travel": "taxi" in question["text"]})

    monkeypatch.setattr(LabelsTask, "answer", by_rule)
    monkeypatch.setattr(carrying_on, "TICK_SECONDS", 0)
    numbers = [*range(200), *[200, 201, 202] * 5]  # the model audits some twins of the student's rows
    table = "text\n" + "".join(f"{('soup', 'taxi')[number % 2]} {number}\n" for number in numbers)
    (tmp_path / "many.csv").write_text(table)
    ok(http.put("/v1/tasks/sort", json=SORT | {"agree": 0.8}))
    job = run(http, "sort", files=[upload(http, "many.csv", table.encode())])
    byheart("batch --task sort many.csv -o out.csv --ctx-size 512 -t 1")
    written = http.get(f"/v1/jobs/{job['id']}/content").content
    assert b",student," in written and written == (tmp_path / "out.csv").read_bytes()


def test_a_task_is_saved_taught_and_removed(http):
    assert [ok(http.put("/v1/tasks/sort", json=SORT))["revision"] for _ in range(2)] == [1, 1]
    first, *rest = ok(http.post("/v1/tasks/sort/run", json={"rows": ROWS[:3]}))["rows"]
    other = "food" if first["label"] == "travel" else "travel"
    checked = [first | {"label": other}, rest[0] | {"accept": True}, rest[1]]
    assert ok(http.post("/v1/tasks/sort/teach", json={"rows": checked}))["added"] == 2
    labels = [
        ok(http.post(f"/v1/tasks/{name}/run", json={"rows": ROWS[:1]}))["rows"][0]["label"]
        for name in ("sort", "sort@1")
    ]
    assert labels == [other, first["label"]]
    assert ok(http.post("/v1/tasks/sort/run", json={"rows": []}))["rows"] == []
    described = SORT | {"labels": {"food": "things to eat", "travel": None}, "system": "Sort.", "seed": 0}
    task = ok(http.put("/v1/tasks/sort", json=described))
    assert (task["revision"], task["taught"], task["definition"]) == (3, 2, described)
    assert ok(http.get("/v1/tasks"))["data"] == [task]
    ok(http.delete("/v1/tasks/sort"))
    assert http.get("/v1/tasks/sort").json()["error"]["code"] == "task_not_found"


def test_a_definition_that_is_sent_back_changes_nothing(start_server, runtime):
    with start_server([quant_of(runtime, "q4_0"), quant_of(runtime, "q8_0")]) as http:
        task = ok(http.put("/v1/tasks/any", json={"model": "q8_0", "prompt": "{text}", "schema": {}}))
        assert ok(http.put("/v1/tasks/any", json=task["definition"])) == task
        assert ok(http.put("/v1/tasks/any", json=SORT | {"model": "q4_0"}))["model"] == "q4_0"


def test_every_protocol_can_chat_with_a_task(http):
    ok(http.put("/v1/tasks/due", json={"prompt": "{text}", "fields": ["due:date!", "total:money!"]}))
    messages = [{"role": "user", "content": "Pay $12.50 by 4 March 2026"}]
    right = json.dumps({"due": "2026-03-04", "total": 12.5})
    with client_of(http) as client:
        whole = client.chat.completions.create(model="task:due", messages=messages, max_tokens=1)
        assert (whole.model, whole.choices[0].message.content) == ("task:due", right)
        assert whole.usage.prompt_tokens > 0
        stream = client.chat.completions.create(model="task:due@1", messages=messages, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == right
        assert client.responses.create(model="task:due", input=messages).output_text == right
    with anthropic.Anthropic(base_url=str(http.base_url), api_key="none") as client:
        assert (
            client.messages.create(model="task:due", messages=messages, max_tokens=9).content[0].text == right
        )
        with client.messages.stream(model="task:due", messages=messages, max_tokens=9) as events:
            assert events.get_final_text() == right
    with ollama.Client(str(http.base_url)) as client:
        assert client.chat("task:due", messages).message.content == right
        assert (
            "".join(part.message.content for part in client.chat("task:due", messages, stream=True)) == right
        )

    assert http.post(CHAT, json=chat("Hi", model="task:other")).status_code == 404
    assert "the row has no date" in refusal(http.post(CHAT, json=chat("Hi", model="task:due")))[1]
    assert "nothing in text" in refusal(http.post(CHAT, json=chat(" ", model="task:due", stream=True)))[1]
    for route in ("/v1/completions", "/tokenize"):
        assert "chats" in refusal(http.post(route, json={"model": "task:due", "prompt": "Hi"}))[1]


def test_a_chat_gives_several_columns_as_json(http):
    ok(http.put("/v1/tasks/sort", json=SORT | {"prompt": "{id}: {text}"}))
    assert "JSON object with id, text" in refusal(http.post(CHAT, json=chat("Hi", model="task:sort")))[1]
    reply = ok(http.post(CHAT, json=chat(json.dumps(ROWS[0]), model="task:sort")))
    (row,) = ok(http.post("/v1/tasks/sort/run", json={"rows": ROWS[:1]}))["rows"]
    assert reply["choices"][0]["message"]["content"] == row["label"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"resume": "x"}, "resume"),
        ({"labels": 3}, "labels"),
        ({"labels": ["a", "b"], "fields": "a"}, "cannot be combined"),
        ({"schema": "schema.json"}, "schema"),
        ({"schema": {"properties": {"a": {"type": "str"}}}}, "Invalid type"),
        ({"schema": {"properties": {"a": {"enum": 3}}}}, "enum"),
        ({"labels": "a,b", "examples": "known.csv"}, "examples"),
        ({"labels": "a,b", "method": "magic"}, "magic"),
        ({"labels": "a,b", "agree": 2}, "agree"),
        ({"prompt": "@prompt.txt"}, "no {column} field"),
        ({"images": "photo"}, "mmproj"),
        ({"embedder": "model.gguf"}, "embedder"),
    ],
)
def test_a_mistake_saves_nothing(http, body, cause):
    status, message = refusal(http.put("/v1/tasks/sort", json=body))
    assert status == 400 and cause in message
    assert ok(http.get("/v1/tasks"))["data"] == []


def test_no_cell_or_name_is_read_as_a_path(http, fresh_home, tmp_path):
    assert ok(http.put("/v1/tasks/sort", json=SORT | {"model": "/no/such.gguf"}))["model"] == "smollm2-135m"
    assert http.put("/v1/tasks/..%2Fsort", json=SORT).status_code in (400, 404)
    assert http.post("/v1/tasks/sort/run", json={"files": [str(tmp_path / "in.csv")]}).status_code == 404

    (file,) = fresh_home.glob("tasks/*/sort.json")
    record = json.loads(file.read_text())
    record["revisions"][0]["definition"]["images"] = ["photo"]
    file.write_text(json.dumps(record))
    (tmp_path / "a.png").write_bytes(b"\x89PNG")
    rows = [{"text": "a", "photo": cell} for cell in (str(tmp_path / "a.png"), {"path": "a.png"})]
    answered = ok(http.post("/v1/tasks/sort/run", json={"rows": rows}))["rows"]
    assert all("a server reads no path" in row["error"] for row in answered)

    record["revisions"][0]["model"] = "/models/other.gguf"
    file.write_text(json.dumps(record))
    assert refusal(http.post("/v1/tasks/sort/run", json={"rows": rows})) == (
        404,
        "the task needs the model other.gguf, which this server does not have",
    )
    file.write_text("{")
    assert refusal(http.get("/v1/tasks/sort")) == (409, "the file of the task sort is damaged or cut short")


def test_tenants_are_apart_under_their_quotas_and_can_be_erased(start_server, runtime, fresh_home, byheart):  # noqa: F811
    ann, bob = (KeyFile(fresh_home).add(name)[0] for name in ("ann", "bob"))
    with start_server(runtime, home=fresh_home, max_files_mb=1) as http:
        http.headers["x-api-key"] = ann
        ok(http.put("/v1/tasks/sort", json=SORT))
        job = run(http, "sort", rows=ROWS[:1])
        large = "word " * 300_000
        for response in (
            http.put("/v1/tasks/large", json=SORT | {"system": large}),
            http.post("/v1/jobs", json={"task": "sort", "rows": [{"text": large}]}),
        ):
            assert response.json()["error"]["code"] == "storage_limit_exceeded"
        assert len(list(fresh_home.glob("batches/server/*/job_*.rows"))) == 1

        routes = ["/v1/tasks/sort", *(f"/v1/jobs/{job['id']}{end}" for end in ("", "/rows", "/content"))]
        assert {http.get(route).status_code for route in routes} == {200}
        assert {http.get(route, headers={"x-api-key": bob}).status_code for route in routes} == {404}
        byheart("cache clear --tenant ann")
        assert {http.get(route).status_code for route in routes} == {404}
    assert not [*fresh_home.glob("tasks/*/*.json"), *fresh_home.glob("batches/server/*/job_*")]


def test_a_hang_up_stops_the_trial_and_teaches_nothing(http, monkeypatch):
    ok(http.put("/v1/tasks/sort", json=SORT))
    stopped, answer = threading.Event(), LabelsTask.answer

    def held(task, worker, question):
        eventually(lambda: worker.is_over)
        stopped.set()
        return answer(task, worker, question)

    monkeypatch.setattr(LabelsTask, "answer", held)
    with pytest.raises(httpx.ReadTimeout):
        http.post("/v1/tasks/sort/teach", json={"rows": [{"text": "soup", "label": "food"}]}, timeout=1)
    eventually(stopped.is_set)
    assert ok(http.get("/v1/tasks/sort"))["revision"] == 1


def test_a_page_of_another_origin_may_put(start_server, runtime):
    with start_server(runtime, cors_origins=["https://app.example"]) as http:
        headers = {"origin": "https://app.example", "access-control-request-method": "PUT"}
        assert http.options("/v1/tasks/sort", headers=headers).status_code == 200
