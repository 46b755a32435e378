import pytest

from byheart.tasks.methods.trial import Verdict, interval, race
from byheart.tasks.scoring import Scorer
from byheart.tasks.task import Result


def judge_by(**rules):
    return lambda methods, rows: {name: [Verdict(1, rules[name](row)) for row in rows] for name in methods}


def test_a_method_that_is_clearly_behind_is_dropped_and_a_close_one_is_not():
    judge = judge_by(poor=lambda row: row % 5 == 0, close=lambda row: row > 1, best=lambda row: row != 7)
    winner, verdicts = race(["poor", "close", "best"], 45, judge)
    assert winner == "best" and [len(each) for each in verdicts.values()] == [10, 45, 45]


def test_of_equals_the_first_wins():
    judge = judge_by(cheap=lambda row: row % 2 == 0, dear=lambda row: row % 2 == 1)
    assert race(["cheap", "dear"], 20, judge)[0] == "cheap"


@pytest.mark.parametrize(
    ("right", "count", "expected"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (20, 20, (0.8389, 1))]
)
def test_wilsons_interval(right, count, expected):
    assert interval(right, count) == pytest.approx(expected, abs=1e-4)


def test_a_row_is_reviewed_for_its_most_doubtful_field_and_wrong_for_any():
    scorer = Scorer(["a", "b"], ["a", "b"], ["a", "b"], "in.csv")
    for b, probability in [("y", 0.99), ("n", 0.9), ("n", 0.6)]:
        values = {"a": "x", "a_probability": 1.0, "b": b, "b_probability": probability}
        scorer.add({"a": "x", "b": "y"}, Result(values))
    scorer.add({"a": "x", "b": "y"}, Result(error="too long"))
    lines = [" ".join(line.split()) for line in scorer.lines()]
    assert lines[2:4] == ["none 0 (0%) 75.0% (3 of 4)", "0.5 1 (25%) 66.7% (2 of 3)"]
    assert lines[6:8] == ["0.9 2 (50%) 50.0% (1 of 2)", "0.95 3 (75%) 0.0% (0 of 1)"]
