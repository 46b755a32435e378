"""Uploaded tables, their jobs and the review of their rows."""

import csv
import datetime
import io
import json
import shutil
from dataclasses import replace
from email.message import EmailMessage
from pathlib import Path

import pytest
import xlsxwriter

from byheart.errors import ModelError
from byheart.jobs.uploads import carrying_on, table_run, tables
from byheart.jobs.uploads.store import UploadStore
from byheart.tables.read import read_table
from byheart.tasks.labelling import LabelsTask
from byheart.tasks.prompted import TextTask
from byheart.tasks.task import Result
from tests.jobs.uploads.helpers import eventually
from tests.server.conftest import as_served

SORT = {"prompt": "{text}", "labels": ["food", "travel"], "method": "plain"}
TEXTS = ["Pizza with olives", "A flight to Rome", "", "Hello", "=1+1 soup"]


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response):
    return response.status_code, response.json()["error"]["message"]


def upload(http, name, content):
    return ok(http.post("/v1/files", files={"file": (name, content)}, data={"purpose": "user_data"}))["id"]


def ended(http, id):
    eventually(lambda: ok(http.get(f"/v1/jobs/{id}"))["status"] in ("completed", "cancelled", "failed"))
    return ok(http.get(f"/v1/jobs/{id}"))


def run(http, task, **source):
    return ended(http, ok(http.post("/v1/jobs", json={"task": task, **source}))["id"])


def rows_of(http, job, **query):
    return ok(http.get(f"/v1/jobs/{job['id']}/rows", params=query))["data"]


def quant_of(runtime, quant):
    """All the quants of a model have the same name of their own."""
    return replace(as_served(runtime), names=[quant], spellings=[f"{runtime.name}:{quant}"])


def workbook(rows):
    file = io.BytesIO()
    with xlsxwriter.Workbook(
        file, {"default_date_format": "yyyy-mm-dd", "strings_to_formulas": False}
    ) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return file.getvalue()


def test_a_table_is_run_checked_taught_and_run_again(http, tmp_path):
    day = datetime.date(2026, 3, 4)
    file = upload(http, "../Café.xlsx", workbook([("day", "text"), *((day, text) for text in TEXTS)]))
    table = ok(http.post("/v1/tables", json={"files": [file]}))
    assert (table["columns"], table["row_count"], table["format"]) == (["day", "text"], 5, "xlsx")
    assert table["rows"][0] == {"day": "2026-03-04", "text": TEXTS[0]}
    ok(http.delete(f"/v1/files/{file}"))
    ok(http.put("/v1/tasks/sort", json=SORT))
    sample = ok(http.post("/v1/tasks/sort/run", json={"table": table["id"], "limit": 2}))["rows"]
    job = run(http, "sort", table=table["id"])
    ok(http.delete(f"/v1/tables/{table['id']}"))
    assert (job["status"], job["counts"]["done"], job["counts"]["failed"]) == ("completed", 5, 1)

    rows, by_doubt = rows_of(http, job, order="index"), rows_of(http, job)
    assert [row["answers"]["label"] for row in rows[:2]] == [row["label"] for row in sample]
    sure = [row["candidates"]["label"][0]["probability"] for row in by_doubt[: job["counts"]["doubtful"]]]
    assert sure and [round(each, 2) for each in sure] == sorted(round(each, 2) for each in sure)
    assert by_doubt[0]["doubts"][0]["reason"].startswith(
        f"It is only {sure[0]:.0%} sure of the label. It may be"
    )
    assert by_doubt[len(sure)]["error"] == "the row has nothing in text"
    assert rows_of(http, job, after=by_doubt[1]["index"], limit=2) == by_doubt[2:4]
    assert rows_of(http, job, offset=2, limit=2) == by_doubt[2:4]

    url, other = f"/v1/jobs/{job['id']}", rows[0]["candidates"]["label"][1]["value"]
    assert refusal(http.post("/v1/tasks/sort/teach", json={"job": job["id"]}))[0] == 400
    assert "not one of the labels" in refusal(http.put(f"{url}/rows/0", json={"answers": {"label": "x"}}))[1]
    assert "has failed" in refusal(http.put(f"{url}/rows/2", json={}))[1]
    assert [http.put(f"{url}/rows/{index}").status_code for index in (5, -1, "x")] == [404] * 3
    checked = ok(http.put(f"{url}/rows/0", json={"answers": {"label": other.upper()}}))
    assert checked["row"]["check"] == {"status": "corrected", "answers": {"label": other}}
    for index in (1, 4):
        ok(http.put(f"{url}/rows/{index}"))
    counts = ok(http.delete(f"{url}/rows/1"))["counts"]
    assert (counts["accepted"], counts["corrected"]) == (1, 1)
    assert [row["index"] for row in rows_of(http, job, only="checked", order="index")] == [0, 4]
    left = [row for row in rows_of(http, job, only="doubtful") if not row["check"]]
    assert counts["to_review"] == len(left)

    download = http.get(f"{url}/content")
    assert download.headers["content-disposition"] == "attachment; filename*=UTF-8''Caf%C3%A9-sort.xlsx"
    (tmp_path / "out.xlsx").write_bytes(download.content)
    written = list(read_table(str(tmp_path / "out.xlsx")).rows)
    assert [row["accept"] or "" for row in written] == ["x", "", "", "", "x"]
    assert (written[0]["day"], written[0]["label"]) == (day, other)

    taught = ok(http.post("/v1/tasks/sort/teach", json={"job": job["id"]}))
    assert (taught["revision"], taught["added"], taught["before"]) == (2, 2, {"right": 1, "count": 2})
    assert [each["seconds_per_row"] for each in taught["revisions"]] == [job["seconds_per_row"], None]
    as_csv = upload(http, "out.csv", http.get(f"{url}/content?format=csv").content)
    assert ok(http.post("/v1/tasks/sort/teach", json={"files": [as_csv]}))["added"] == 0

    ok(http.put(f"{url}/rows/3"))  # never taught, and not lost either
    again = run(http, "sort", job=job["id"])
    assert [row["answered_by"] for row in rows_of(http, again, order="index")][::4] == ["taught"] * 2
    assert (again["revision"], again["counts"]["accepted"]) == (2, 3)
    assert [each["id"] for each in ok(http.get("/v1/jobs?task=sort"))["data"]] == [again["id"], job["id"]]
    for each in (job, again):
        ok(http.delete(f"/v1/jobs/{each['id']}"))
    folder = UploadStore.of(http.service.settings.home, "").folder
    eventually(lambda: not [*folder.glob("job_*"), *folder.glob("table_*")])


def test_documents_show_their_candidates(http):
    documents = {"/etc/a.txt": "🧾 Net $2.50\r\nTotal $12.50", "b.pdf": "no PDF"}
    files = [upload(http, name, text.encode()) for name, text in documents.items()]
    task = ok(http.put("/v1/tasks/bills", json={"prompt": "{text}", "fields": "total:money!"}))
    assert task["answers"] == [{"name": "total", "type": "money", "options": None}]
    job = run(http, "bills", files=files)
    first, second = rows_of(http, job, order="index")
    marked = {each["value"]: first["text"][slice(*each["spans"][0])] for each in first["candidates"]["total"]}
    assert marked == {2.5: "$2.50", 12.5: "$12.50"}
    assert [each["value"] for each in first["candidates"]["total"] if each["chosen"]] == [
        first["answers"]["total"]
    ]
    assert "b.pdf" in second["error"] and "file-" not in second["error"]
    ok(http.put(f"/v1/jobs/{job['id']}/rows/0", json={"answers": {"total": "$1,200.00"}}))
    written = csv.DictReader(io.StringIO(http.get(f"/v1/jobs/{job['id']}/content").text))
    assert [row["total"] for row in written] == ["1200.0", ""]


def test_a_job_carries_on_after_a_restart_and_can_be_cancelled(start_server, runtime, tmp_path, monkeypatch):
    asked, answer, budget = [], LabelsTask.answer, [3]

    def counted(task, worker, question):
        eventually(lambda: question["text"] < f"Dish {budget[0]}" or worker.is_over)
        result = answer(task, worker, question)
        asked.append(question["text"])
        return result

    monkeypatch.setattr(LabelsTask, "answer", counted)
    monkeypatch.setattr(table_run, "_WINDOW_ROWS", 2)
    rows = [{"text": f"Dish {number}"} for number in range(7)]
    with start_server(runtime, home=tmp_path) as http:
        ok(http.put("/v1/tasks/sort", json=SORT))
        job = ok(http.post("/v1/jobs", json={"task": "sort", "rows": rows}))
        url = f"/v1/jobs/{job['id']}"
        eventually(lambda: ok(http.get(url))["counts"]["done"] == 3)
        ok(http.put(f"{url}/rows/2"))
        ok(http.delete("/v1/tasks/sort"))
    budget[0] = 5
    with start_server(runtime, home=tmp_path) as http:
        eventually(lambda: ok(http.get(url))["counts"]["done"] == 5)
        ok(http.post(f"{url}/cancel"))
        job = ended(http, job["id"])
        written = list(map(json.loads, http.get(f"{url}/content").text.splitlines()))
    assert (job["status"], job["counts"]["accepted"]) == ("cancelled", 1)
    assert sorted(asked) == [row["text"] for row in rows[:5]]
    assert [row["error"] for row in written] == [None] * 5 + ["the job has not answered this row"] * 2


def test_a_job_runs_only_on_its_own_quant_and_says_why_it_waits(start_server, runtime, tmp_path, monkeypatch):
    def fail(*_):
        raise ModelError(f"{tmp_path}/model.gguf is damaged")

    def error():
        return ok(http.get(f"/v1/jobs/{job['id']}"))["error"]

    own, other = quant_of(runtime, "q8_0"), quant_of(runtime, "q4_0")
    with start_server(own, home=tmp_path) as http, monkeypatch.context() as patch:
        ok(http.put("/v1/tasks/sort", json=SORT))
        patch.setattr(table_run, "runner_for", fail)
        job = ok(http.post("/v1/jobs", json={"task": "sort", "rows": [{"text": "soup"}]}))
        assert "the server's log" in eventually(error) and str(tmp_path) not in error()
    with start_server(other, home=tmp_path) as http:
        assert "has to wait: the task needs the model smollm2-135m:q8_0" in error()
    with start_server([other, own], home=tmp_path) as http:
        assert (ended(http, job["id"])["status"], error()) == ("completed", None)
        counted = [line for line in http.get("/metrics").text.splitlines() if 'source="' in line]
        assert any('model="q8_0"' in line and not line.endswith(" 0.0") for line in counted)


def test_equal_rows_count_towards_the_quota(start_server, runtime, monkeypatch, caplog):
    monkeypatch.setattr(TextTask, "answer", lambda *_: Result({"answer": "word " * 400}))
    monkeypatch.setattr(carrying_on, "TICK_SECONDS", 0)
    with start_server(runtime, max_files_mb=1) as http:
        ok(http.put("/v1/tasks/say", json={"prompt": "{text}"}))
        job = ok(http.post("/v1/jobs", json={"task": "say", "rows": [{"text": "a"}] * 3000}))
        eventually(lambda: "has paused" in caplog.text)
        job = ok(http.get(f"/v1/jobs/{job['id']}"))
    assert job["counts"]["done"] <= 1000 and "delete some first" in job["error"]


def test_a_job_tells_what_was_left_out_of_its_file(http):
    mail = EmailMessage()
    mail.set_content("Soup is attached")
    mail.add_attachment(b"\0", "application", "octet-stream", filename="soup.dwg")
    ok(http.put("/v1/tasks/sort", json=SORT))
    job = run(http, "sort", files=[upload(http, "a.eml", mail.as_bytes())])
    (warning,) = job["warnings"]
    assert "'soup.dwg' in a.eml is left out" in warning
    assert ok(http.post("/v1/tasks/sort/run", json={"job": job["id"]}))["warnings"] == [warning]


@pytest.mark.parametrize(
    ("files", "more", "cause"),
    [
        ({"a.csv": b"text\n\xe9t\xe9\n"}, {}, "a.csv"),
        ({"a.csv": b"text\na\n", "b.txt": b"b"}, {}, "a.csv is not one"),
        ({"a.csv": b"text\na\n"}, {"sheet": "x"}, "is for workbooks"),
    ],
)
def test_files_that_are_no_table(http, files, more, cause):
    ids = [upload(http, *file) for file in files.items()]
    status, message = refusal(http.post("/v1/tables", json={"files": ids, **more}))
    home = http.service.settings.home
    assert status == 400 and cause in message and str(home) not in message
    assert not list(UploadStore.of(home, "").folder.glob("table_*"))


def test_a_table_that_takes_too_long(http, monkeypatch):
    monkeypatch.setattr(tables, "MAX_SECONDS", 0.001)
    response = http.post("/v1/tables", json={"files": [upload(http, "a.csv", b"text\na\n")]})
    assert response.json()["error"]["code"] == "read_timeout"


def test_format_1_opens(start_server, runtime, tmp_path):
    """The folder has a table, and a job with a corrected row and one row to go. Never change it."""
    shutil.copytree(Path(__file__).parent / "data" / "format-1", UploadStore.of(tmp_path, "").folder)
    with start_server(runtime, home=tmp_path) as http:
        (job,) = ok(http.get("/v1/jobs"))["data"]
        assert ended(http, job["id"])["counts"]["done"] == 2
        first, second = rows_of(http, job, order="index")
        (table,) = UploadStore.of(tmp_path, "").ids(tables.StoredTable)
        assert ok(http.get(f"/v1/tables/{table}"))["rows"] == [first["cells"], second["cells"]]
    assert first["cells"] == {"day": "2026-03-04", "text": "Dish 0"}
    assert first["check"] == {"status": "corrected", "answers": {"label": "travel"}}
    assert second["answers"]["label"] in SORT["labels"]
