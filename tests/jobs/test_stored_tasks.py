import datetime
import json
from decimal import Decimal

import pandas as pd
import pytest
from pydantic import BaseModel

from byheart import RequestError, Tasks
from tests.cli.test_task import SAVE, byheart  # noqa: F401


@pytest.fixture
def tasks(fresh_home, smollm2):
    with Tasks(home=fresh_home, ctx_size=512, threads=1) as tasks:
        yield tasks


def lines_of(path):
    return list(map(json.loads, path.read_text().splitlines()))


def test_a_task_answers_and_learns_as_on_the_command_line(tasks, byheart, tmp_path):  # noqa: F811
    byheart(f"{SAVE} --probabilities --method plain")
    options = {"labels": ["food", "travel"], "probabilities": True, "method": "plain"}
    assert tasks.save("ours", "smollm2-135m", "{text}", **options).revision == 1
    assert tasks.save("ours", "smollm2-135m", "{text}", **options).revision == 1
    byheart("batch --task sort in.csv -o first.jsonl -t 1")
    first = list(tasks.run("ours", tmp_path / "in.csv"))
    assert first == lines_of(tmp_path / "first.jsonl")

    checked = tasks.run("ours", pd.read_csv("in.csv", dtype=str))
    checked.loc[0, "label"] = "food" if first[0]["label"] == "travel" else "travel"
    checked.loc[2, "accept"] = "x"
    checked.to_csv("checked.csv", index=False)
    byheart("task teach sort checked.csv -t 1")
    taught = tasks.teach("ours", checked)
    assert (taught.revision, taught.taught, taught.before) == (2, 2, (1, 2))
    assert tasks.teach("ours", checked) == taught == tasks.show("ours")

    byheart("batch --task ours in.csv -o second.jsonl -t 1")
    second = list(tasks.run("sort", tmp_path / "in.csv"))
    assert second == lines_of(tmp_path / "second.jsonl")
    assert [row["answered_by"] == "taught" for row in second] == [True, False, True, False]
    assert list(tasks.run("ours@1", tmp_path / "in.csv")) == first

    tasks.remove("sort")
    assert tasks.list() == [taught]


class Payment(BaseModel):
    day: datetime.date
    total: Decimal


def test_a_task_from_a_class_gives_and_takes_dates_and_decimals(tasks):
    known = {"text": "3 March 2026: net $1.00, total $1.250", "day": datetime.date(2026, 3, 3)}
    tasks.save(
        "pay", "smollm2-135m", "{text}", schema=Payment, examples=[known | {"total": Decimal("1.250")}]
    )
    rows = list(tasks.run("pay", [known, {"text": "$12.50 on 2026-04-25"}]))
    assert [str(row["total"]) for row in rows] == ["1.250", "12.50"]
    assert rows[1]["day"] == datetime.date(2026, 4, 25)
    with pytest.raises(RequestError, match="no row to teach"):
        tasks.teach("pay", rows)


def test_mistakes_are_raised_before_a_model_is_loaded(tasks):
    for call, cause in [
        (lambda: tasks.run("none", []), "no task named none"),
        (lambda: tasks.save("a/b", "no-model", labels="a,b"), "cannot name a task"),
        (lambda: tasks.save("a", "no-model", labels="a"), "labels needs"),
        (lambda: tasks.teach("a@1", []), "latest revision"),
        (lambda: tasks.remove("a@1"), "cannot be removed alone"),
    ]:
        with pytest.raises(RequestError, match=cause):
            call()
    assert tasks.list() == []
