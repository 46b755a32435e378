import csv

import pytest

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tasks.definition import Definition
from byheart.tasks.scoring import Scorer
from tests.cli.test_task import byheart, rows_of  # noqa: F401

TASK = Definition(prompt="{text}", labels=["food", "day trip", "a, b"], multi_label=True).plain_task(
    Settings(), ["text"], "in"
)


@pytest.mark.parametrize(
    "cell",
    [["day trip", "food"], '["food", "day trip"]', "Day_Trip, food", "food;day trip;", "['food', day trip"],
)
def test_a_list_is_read_and_scored_however_it_was_typed(cell):
    assert TASK.read(cell) == ["food", "day trip"]
    scorer = Scorer(["known"], ["known"], ["labels"], "in")
    for odds in ([1, 1, -1], [1, -1, -1], [1, 1, 1]):
        scorer.add({"known": cell}, TASK.labels_result(odds))
    assert (scorer.right.total(), scorer.scored.total()) == (1, 3)


def test_no_label_an_odd_one_and_an_unknown_one():
    assert TASK.read("[]") == TASK.read("") == [] and TASK.read("a, b") == ["a, b"]
    with pytest.raises(RequestError, match="'drink' is not one of the labels"):
        TASK.read("food, drink")


def test_the_review_names_the_closest_call():
    assert TASK.labels_result([9, -0.1, -9]).review == ["labels: 52% sure; day trip may be missing"]
    assert not TASK.labels_result([9, -9, -9]).review


def test_a_stored_task_is_taught_from_its_own_table(byheart, tmp_path):  # noqa: F811
    byheart(
        "task save tags smollm2-135m --labels F,T --multi-label --describe F=food --describe T=travel -t 1"
    )
    byheart("batch --task tags in.csv -o first.csv")
    first = rows_of(tmp_path / "first.csv")
    checked = [
        first[0] | {"labels": "t, f", "accept": "x"},
        first[1] | {"labels": "", "accept": "x"},
        *first[2:],
    ]
    with (tmp_path / "checked.csv").open("w", newline="") as file:
        csv.writer(file).writerows([checked[0], *(row.values() for row in checked)])
    assert "Held-out accuracy" in byheart("task teach tags checked.csv")
    byheart("batch --task tags in.csv -o second.csv")
    second = rows_of(tmp_path / "second.csv")
    assert [(row["labels"], row["answered_by"]) for row in second[:2]] == [
        ('["F", "T"]', "taught"),
        ("[]", "taught"),
    ]
    assert {row["answered_by"] for row in second[2:]} <= {"embedder", "combined"}
