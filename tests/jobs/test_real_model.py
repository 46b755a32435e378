import json
import os
import subprocess
import sys
import threading

import pytest

import byheart
from byheart.jobs.executor import LocalExecutor
from byheart.tasks.build import build_task
from byheart.tasks.task import Item
from byheart.tasks.template import Template
from byheart.tasks.worker import Worker

ROWS = [{"id": "01", "text": "Ada Lovelace is 36 years old."}, {"id": "02", "text": "Alan Turing is 41."}]
FIELDS = "name:string!,age:integer!"


@pytest.fixture(scope="module")
def model(home, smollm2):
    with byheart.load("smollm2-135m", home=home, ctx_size=256, threads=1) as model:
        yield model


def test_a_rows_answer_is_the_one_that_a_chat_gets(model):
    rows = list(model.batch(iter(ROWS), "Repeat: {text}", system="Be brief.", max_tokens=3))
    for row in rows:
        messages = [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": f"Repeat: {row['text']}"},
        ]
        assert row["answer"] == model.chat(messages, temperature=0, max_tokens=3).text.strip()
        assert row["truncated"] and row["error"] is None


def test_fields_are_the_same_with_probabilities_or_a_vote(model):
    plain, likely, voted = (
        list(model.batch(ROWS, "{text}", fields=FIELDS, **more))
        for more in ({}, {"probabilities": True}, {"best_of": 3})
    )
    assert [row["age"] for row in plain] == [row["age"] for row in voted] == [36, 41]
    assert all(row.items() <= other.items() for row, other in zip(plain, likely, strict=True))
    assert all(0.3 < row["age_probability"] <= 1 for row in likely)


def test_labels_and_an_overlong_row(model):
    rows = [{"text": "The striker scored a goal in the football match."}, {"text": "word " * 300}]
    good, long = model.batch(rows, labels=["cooking", "sports"], probabilities=True)
    assert good["label"] == "sports" and 0.5 < good["label_probability"] <= 1
    assert long["label"] is None and "context of 256 tokens" in long["error"]


def test_a_named_job_resumes_and_a_typo_is_raised_at_the_call(model, tmp_path, monkeypatch):
    monkeypatch.setattr(model, "_settings", model._settings.model_copy(update={"home": tmp_path}))
    first = list(model.batch(ROWS, "{text}", max_tokens=2, resume="people"))
    monkeypatch.delattr(Worker, "replies")
    assert list(model.batch(ROWS, "{text}", max_tokens=2, resume="people")) == first
    with pytest.raises(byheart.RequestError, match="did you mean 'text'"):
        model.batch(ROWS, "{txet}")


def test_a_schema_that_no_row_could_use_ends_the_run(model):
    with pytest.raises(byheart.ByheartError, match="schema"):
        list(model.batch(ROWS, schema={"type": "array", "items": {"$ref": "#/nowhere"}}))


def test_a_stopped_run_leaves_no_thread_and_the_model_usable(model):
    task = build_task(Template.parse("{text}"), model._settings, options={"logit_bias": {500: 100.0}})
    items = [
        Item(b"too long", {"text": "word " * 300}),
        *(Item(b"endless", {"text": str(n)}) for n in range(30)),
    ]
    results = LocalExecutor(Worker(model._runtime, model._settings)).run(task, items)
    assert next(results)[0] == b"too long"
    results.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("byheart-row")]
    assert model.chat("Hi", max_tokens=1).completion_tokens == 1


def command(folder, home, *arguments, model="smollm2-135m"):
    words = [sys.executable, "-m", "byheart", "batch", model, "in.csv", "--threads", "1", *arguments]
    environment = os.environ | {"BYHEART_HOME": str(home)}
    return subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_command_fills_a_table_and_its_exit_code_tells_of_a_failed_row(tmp_path, fresh_home, smollm2):
    (tmp_path / "in.csv").write_text("People\n\nid;Text;age\n007;Ada Lovelace is 36 years old.;36\n008;;\n")
    (tmp_path / "schema.json").write_text('{"properties": {"age": {"type": "integer"}}, "required": ["age"]}')
    flags = ["--prompt", r"Extract.\n\n{text}", "--schema", "schema.json", "--expect", "age"]
    done = command(tmp_path, fresh_home, *flags)
    good, bad = map(json.loads, done.stdout.splitlines())
    assert (good["id"], good["input_age"], good["age"], good["error"]) == ("007", "36", 36, None)
    assert bad["error"] and done.returncode == 3
    assert "Accuracy: 100.0% (1 of 1)" in done.stderr and "Null: age 0%" in done.stderr

    typo = command(tmp_path, fresh_home, "--prompt", "{txet}", model="missing.gguf")
    assert typo.returncode == 1 and "did you mean 'Text'?" in typo.stderr
