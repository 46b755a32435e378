import csv
import os
import re
import subprocess
import sys

import pytest

import byheart
from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.retrieval import judge
from byheart.tasks import long_rows
from byheart.tasks.build import build_task
from byheart.tasks.methods import label_methods
from byheart.tasks.template import Template
from tests.retrieval.handbook import FACTS, handbook
from tests.tables.samples import pdf

PROMPT = "{text}\n\n{question}"
LEAVE, BICYCLES, _ = FACTS.values()
QUESTION = "How many days of leave do employees get?"
ROWS = [
    {"question": QUESTION, "text": f"\n{handbook(12)}"},
    {"question": "Where do bicycles belong?", "text": f"\n{handbook(12)}"},
    {"question": QUESTION, "text": LEAVE},
]


@pytest.fixture(scope="module")
def model(home, smollm2):
    with byheart.load("smollm2-135m", home=home, ctx_size=320, passages=1, max_tokens=24) as model:
        yield model


def test_only_an_overlong_row_is_answered_from_passages_and_without_them_it_fails(model):
    plain = list(model.batch(ROWS, PROMPT))
    assert all("context of 320" in row["error"] and "--long passages" in row["error"] for row in plain[:2])

    leave, bicycles, short = model.batch(ROWS, PROMPT, long="passages")
    (by_hand,) = model.batch([{"question": QUESTION, "text": handbook(12).split("\n\n")[3]}], PROMPT)
    assert leave["answer"] == by_hand["answer"]
    assert leave["citations"] == 'text, line 8: "Every employee may take 27 days of annual leave on full ..."'
    assert bicycles["citations"].startswith(f'text, line 14: "{BICYCLES}')
    assert leave["text"] == ROWS[0]["text"]
    assert short == plain[2] | {"citations": None}


def test_a_long_cell_is_shortened_even_if_it_fits(model, monkeypatch):
    monkeypatch.setattr(long_rows, "LONG_CELL", len(LEAVE))
    (row,) = model.batch(ROWS[2:], PROMPT, long="passages")
    assert row["citations"].startswith("text, line 1: ")


def test_each_field_gets_a_passage_and_the_whole_row_keeps_its_other_cells(model):
    rows = [{"name": "Handbook", "text": handbook(12)}]
    (row,) = model.batch(rows, fields="days_of_leave:integer", long="passages")
    assert (row["error"], row["days_of_leave"]) == (None, 27)
    assert "Every employee" in row["citations"]


def test_an_unanswered_question_is_null_with_a_review_but_a_request_is_answered(model):
    asked = ["What is the dress code?", "Summarise this."]
    declined, summary = model.batch([ROWS[0] | {"question": each} for each in asked], PROMPT, long="passages")
    assert (declined["answer"], declined["citations"], declined["error"]) == (None, None, None)
    assert declined["review"] == "answer: not found in the document"
    assert summary["answer"]
    assert summary["review"] is None


def test_an_unanswered_field_is_null_even_if_required_and_a_choice_is_only_doubted(model):
    fields = "days_of_leave:integer,tax_rate:integer!,gym:boolean!"
    options = {"fields": fields, "long": "passages", "probabilities": True, "max_tokens": 40}
    (row,) = model.batch([{"text": handbook(12)}], **options)
    assert (row["days_of_leave"], row["tax_rate"], row["tax_rate_probability"]) == (27, None, None)
    assert row["gym"] in (True, False)
    assert row["review"].startswith("tax_rate: not found in the document; gym: no passage speaks of it")
    assert "Every employee" in row["citations"]


def test_a_short_cell_may_answer_a_field(model):
    rows = [{"note": note, "text": handbook(12)} for note in ("The late fee is $25.", "Second edition.")]
    answered, declined = model.batch(rows, fields="late_fee:money!", long="passages")
    assert (answered["late_fee"], answered["review"]) == (25, None)
    assert (declined["late_fee"], declined["review"]) == (None, "late_fee: not found in the document")


def test_a_field_for_the_prompts_question_goes_by_that_question(model):
    rows = [ROWS[0], ROWS[0] | {"question": "How high is the tax rate?"}]
    answered, declined = model.batch(rows, PROMPT, fields="figure:integer", long="passages")
    assert (answered["figure"], answered["review"]) == (27, None)
    assert (declined["figure"], declined["review"]) == (None, "figure: not found in the document")


@pytest.mark.parametrize(("form", "is_redone"), [({}, True), ({"labels": "cars,bicycles"}, False)])
def test_a_new_rule_redoes_only_tasks_that_it_applies_to(monkeypatch, form, is_redone):
    settings = Settings()
    plain = build_task(Template.parse(PROMPT), settings, **form)
    task = long_rows.for_long_rows(plain, "passages", settings, plain)
    before = task.identity()
    monkeypatch.setattr(judge, "VERSION", judge.VERSION + 1)
    assert (task.identity() != before) == is_redone


def test_labels_are_searched_for(model):
    (row,) = model.batch(ROWS[:1], "{text}", labels="bicycles,cars", long="passages")
    assert (row["error"], row["review"]) == (None, None)
    assert BICYCLES in row["citations"]


def test_a_trial_reads_long_examples_from_passages_and_the_classifier_needs_none(model, monkeypatch, caplog):
    monkeypatch.setattr(label_methods, "LEAST_FOR_A_TRIAL", 2)
    monkeypatch.setattr(label_methods.LabelMethods, "_to_show", lambda self: ())
    caplog.set_level("INFO", "byheart.progress")
    # The same text has both labels, so any answer is right once, and only a failure is wrong twice.
    examples = [{"text": handbook(12), "kind": kind} for kind in ("bicycles", "cars")]
    given = {"labels": "bicycles,cars", "long": "passages", "examples": examples, "expect": "kind"}
    list(model.batch(ROWS[2:], "{text}", **given))
    assert re.search(r"plain +1 of 2", caplog.text)
    (row,) = model.batch(ROWS[:1], "{text}", method="classifier", **given)
    assert (row["error"], row["citations"]) == (None, None)


def test_a_prompt_that_asks_nothing_fails_its_row(model):
    (row,) = model.batch(ROWS[:1], "{text}", long="passages")
    assert "asks nothing" in row["error"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"long": "cut"}, "long cannot be 'cut'"),
        ({"long": "passages", "fields": "Citations"}, "no field can"),
    ],
)
def test_mistakes_are_refused(model, options, cause):
    with pytest.raises(RequestError, match=cause):
        list(model.batch(ROWS, PROMPT, **options))


def test_the_command_cites_a_pdfs_pages_and_resumes_only_under_the_same_passages(fresh_home, tmp_path):
    (tmp_path / "in").mkdir()
    filler = ["Nothing happens here. " * 3] * 20
    (tmp_path / "in" / "a.pdf").write_bytes(pdf("", *filler, LEAVE))

    def run(*flags):
        command = [sys.executable, "-m", "byheart", "batch", "smollm2-135m", "in", "-o", "out.csv", "-n", "1"]
        command += ["-p", f"{{text}} {QUESTION}", "-c", "200", "--long", "passages", *flags]
        environment = os.environ | {"BYHEART_HOME": str(fresh_home)}
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
            return next(csv.DictReader(file))["citations"].splitlines()

    (best,) = run("--passages", "1")
    assert best.partition(":")[0].endswith((" 22", "-22"))
    assert len(run()) > 1
