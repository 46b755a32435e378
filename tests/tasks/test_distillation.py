import math
import random

import pytest

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tasks import distillation
from byheart.tasks.definition import Definition
from byheart.tasks.distillation import BLOCK_ROWS, Distillation, safe_threshold
from byheart.tasks.task import Result


def assembly(**form):
    return Definition(prompt="{text}", **form or {"labels": "a,b"}).assemble_for(Settings(), ["text"], "in")


def guess(question):
    """A row's text is the student's confidence, which is always in the label a."""
    return Result({"label": "a", "label_probability": float(question["text"])})


class Student:
    def __init__(self, plain, labelled, settings):
        self.labelled = labelled

    def held_out(self, method, rows, executor):
        return [guess(self.labelled[row].question) for row in rows]

    def task(self, method, executor):
        return self

    def run(self, task, items):
        return ((key, guess(question)) for key, question in items)


def table(seed, count, wrong=lambda confidence: (1 - confidence) ** 2):
    rng = random.Random(seed)
    confidences = [1 - rng.random() ** 3 / 2 for _ in range(count)]
    return [{"text": str(each), "model": "b" if rng.random() < wrong(each) else "a"} for each in confidences]


@pytest.fixture
def distil(monkeypatch):
    monkeypatch.setattr(distillation, "methods_for", Student)

    def run(rows, **changes):
        run = Distillation(assembly().agreement(0.95)._replace(**changes), Student(*[None] * 3), Settings())
        blocks = (rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS))
        results = [
            result
            for block in blocks
            for result in run.answer(block, lambda some: [Result({"label": row["model"]}) for row in some])
        ]
        taken = [row["model"] == "a" for row, result in zip(rows, results, strict=True) if result.method]
        return results, taken, run.tally

    return run


@pytest.mark.parametrize("seed", range(5))
def test_the_student_keeps_its_promise_and_a_second_run_is_the_same(distil, seed):
    results, taken, tally = distil(rows := table(seed, 3000))
    assert not any(result.method for result in results[:200])
    assert tally.skipped == len(taken) > 1200 and sum(taken) >= 0.95 * len(taken) and tally.audited > 100
    assert distil(rows)[0] == results


@pytest.mark.parametrize("seed", range(5))
def test_it_steps_back_when_it_is_sure_and_wrong(distil, seed):
    results, taken, tally = distil([*table(seed, 1550), *table(-seed - 1, 1450, lambda _: 0.5)])
    assert tally.drifts and not any(result.method for result in results[2000:])
    assert taken.count(False) <= 0.05 * len(results)


def test_a_student_that_cannot_agree_takes_nothing_and_no_student_takes_a_taught_row(distil):
    assert distil(table(0, 1000, lambda _: 0.3))[1] == []
    results, taken, _ = distil(rows := table(0, 1000), is_taught=lambda row: float(row["text"]) > 0.999)
    assert taken and not any(
        each.method for row, each in zip(rows, results, strict=True) if float(row["text"]) > 0.999
    )


def test_the_threshold_needs_enough_rows_and_never_parts_equals():
    assert safe_threshold([(0.9, True)] * 40, 0.95) == math.inf
    assert safe_threshold([(0.9, True)] * 60 + [(0.5, True), (0.5, False)] * 9, 0.95) == 0.9


@pytest.mark.parametrize(("form", "rate"), [({"fields": "a:date,b"}, 0.9), ({}, 1), ({}, 95)])
def test_what_cannot_be_promised_is_refused(form, rate):
    with pytest.raises(RequestError, match="agree"):
        assembly(**form).agreement(rate)
