import csv
import json

import pytest

import byheart
from byheart.tasks.worker import Worker
from tests.jobs.test_real_model import command

SUBJECTS = {
    "a": ["soup", "bread", "pasta", "salad", "cheese", "rice", "cake", "steak", "curry", "pizza"],
    "b": ["train", "bus", "taxi", "ferry", "plane", "tram", "bicycle", "subway", "truck", "boat"],
}
# The labels say nothing, so only the examples can teach them.
EXAMPLES = [{"text": word, "kind": label} for label, words in SUBJECTS.items() for word in words]
ROWS = [{"text": "noodles"}, {"text": "airport shuttle"}]


@pytest.fixture(scope="module")
def model(home, smollm2):
    with byheart.load("smollm2-135m", home=home, ctx_size=512, threads=1) as model:
        yield model


@pytest.fixture
def prompts(model, monkeypatch):
    """What the model is sent."""
    sent, replies = [], Worker.replies

    def listen(worker, requests, *syntax):
        sent.append(b"".join(map(worker.runtime.tokenizer.token_bytes, requests[0].prompt)).decode())
        return replies(worker, requests, *syntax)

    monkeypatch.setattr(Worker, "replies", listen)
    return sent


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])


def test_the_trial_chooses_and_a_resume_keeps_its_choice(fresh_home, smollm2, tmp_path):
    write(tmp_path / "in.csv", ROWS)
    write(
        tmp_path / "known.csv",
        [{"Kind": row["kind"].upper(), "Text": row["text"], "by": "x"} for row in EXAMPLES],
    )
    flags = ["--labels", "a,b", "--examples", "known.csv", "--expect", "kind", "--probabilities"]
    first, again = (command(tmp_path, fresh_home, *flags) for _ in range(2))
    assert [json.loads(line)["label"] for line in first.stdout.splitlines()] == ["a", "b"]
    table = [line.split()[0] for line in first.stderr.splitlines() if " of 10 " in line and " to " in line]
    assert table == ["classifier", "combined", "plain", "examples", "calibrated"]
    assert "Method: classifier" in first.stderr and "Rows to review" in first.stderr
    assert again.stdout == first.stdout
    assert "as an earlier run found it" in again.stderr and "2 from an earlier run" in again.stderr


def test_repeated_flags_add_up_or_are_refused(fresh_home, smollm2, tmp_path):
    write(tmp_path / "in.csv", ROWS)
    write(tmp_path / "a.csv", EXAMPLES[:10])
    write(tmp_path / "b.csv", EXAMPLES[10:])
    flags = [
        "--labels",
        "a",
        "--labels",
        "b",
        "--examples",
        "a.csv",
        "--examples",
        "b.csv",
        "--expect",
        "kind",
    ]
    done = command(tmp_path, fresh_home, *flags, "--method", "classifier")
    assert [json.loads(line)["label"] for line in done.stdout.splitlines()] == ["a", "b"]
    assert (
        "--prompt is given more than once" in command(tmp_path, fresh_home, "-p", "{text}", "-p", "?").stderr
    )


def test_examples_come_before_the_row_and_calibration_divides_by_the_prior(model, prompts):
    def share_of_a(rows, method):
        given = {"examples": EXAMPLES[9:11], "expect": "kind", "method": method, "probabilities": True}
        labelled = model.batch(rows, "Sort it.\nIt is {text}", labels="a,b", **given)
        return [abs((row["label"] == "b") - row["label_probability"]) for row in labelled]

    (taught,) = share_of_a(ROWS[:1], "examples")
    before, _, after = prompts[0].partition("It is noodles")
    assert before.count("Sort it.") == 1 and "It is pizza" in before and 'category "b".' in before
    assert after.endswith('category "')
    assert share_of_a(ROWS[:1], "plain") != [taught] and "pizza" not in prompts[-1]
    (calibrated,) = share_of_a(ROWS[:1], "calibrated")
    assert 0 < calibrated < 1 and calibrated != taught


def test_fields_get_examples_without_the_column_of_answers(model, prompts):
    examples = [{"text": "Bo is 7.", "age": "7"}, {"text": "Unknown", "age": ""}]
    rows = [{"text": "Al is 41.", "age": "secret"}]
    (row,) = model.batch(rows, fields="age:integer!", examples=examples, expect="age")
    assert row["age"] == 41 and '{"age": 7}' in prompts[0]
    assert "secret" not in prompts[0] and "Unknown" not in prompts[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"expect": ()}, "examples need --expect"),
        ({"expect": "knd"}, "did you mean 'kind'"),
        ({"examples": [{"txt": "x", "kind": "a"}]}, "examples has no column 'text'"),
        ({"examples": [*EXAMPLES, {"text": "x", "kind": "c"}]}, "example 21: its answer 'c' is not one of"),
        ({"examples": [{"text": "x", "kind": ""}]}, "no row with both a text and an answer"),
        ({"examples": [{"text": "x" * 9000, "kind": "a"}], "method": "examples"}, "no example fits"),
        ({"method": "best"}, "it is one of classifier, combined, plain"),
        ({"method": "classifier", "examples": None}, "needs examples"),
        ({"method": "classifier", "labels": None}, "only for labels"),
    ],
)
def test_a_mistake_is_named_before_any_row_is_asked(model, given, message):
    with pytest.raises(byheart.RequestError, match=message):
        model.batch(ROWS, "{text}", **{"labels": "a,b", "examples": EXAMPLES, "expect": "kind"} | given)
