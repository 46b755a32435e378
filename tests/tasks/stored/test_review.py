import datetime

import pytest

from byheart.config.settings import Settings
from byheart.tasks.definition import Definition
from byheart.tasks.stored import review as reviewing
from byheart.tasks.stored.answering import plain_task
from byheart.tasks.stored.review import answers_of, place_of, review
from byheart.tasks.task import Result


def task_of(prompt="{record}", **form):
    return plain_task(Definition(prompt=prompt, **form), Settings())


def marked(found, name):
    """Each value's places, with the character before each."""
    return {
        each.value: [found.text[max(start - 1, 0) : end] for start, end in each.spans]
        for each in found.candidates[name]
    }


@pytest.mark.parametrize("prompt", ["{record}", "From {the_note}:\n{text} on {sent}"])
def test_spans_mark_the_text_that_is_shown(prompt):
    row = {"sent": datetime.date(2026, 3, 4), "text": " Total:12.50\r\nTax=2.50 ", "The Note": "paid 12.50"}
    found = review(task_of(prompt, fields="total:money,day:date"), row, Result({"total": 2.5}))
    assert marked(found, "total") == {12.5: [":12.50", " 12.50"], 2.5: ["=2.50"]}
    assert marked(found, "day") == {"2026-03-04": [" 2026-03-04"]}
    assert [each.value for each in found.candidates["total"] if each.chosen] == [2.5]


def test_a_date_in_doubt_offers_both_readings_and_a_quote_is_found():
    result = Result({"day": "2026-03-04", "who": "Ann Lee", "level": "low"})
    task = task_of(fields="day:date,who:quote,level:low|high")
    found = review(task, {"text": "03/04/2026 by Ann\nLee"}, result)
    assert marked(found, "day") == {"2026-03-04": ["03/04/2026"], "2026-04-03": ["03/04/2026"]}
    assert marked(found, "who") == {"Ann Lee": [" Ann\nLee"]}
    assert marked(found, "level") == {"low": [], "high": [], None: []}
    assert [answer.type for answer in answers_of(task)] == ["date", "quote", "text"]


def test_a_long_text_is_cut(monkeypatch):
    monkeypatch.setattr(reviewing, "MAX_TEXT", 11)
    found = review(task_of(fields="total:money"), {"text": "Total $5.00 or $6.00"}, Result({"total": 6.0}))
    assert (found.text, found.text_is_cut) == ("Total $5.00", True)
    assert marked(found, "total") == {5.0: [" $5.00"], 6.0: []}


def test_doubts_in_plain_words_and_in_their_order():
    reasons = {
        "07% sure of total: it may be 12.5": "It is only 7% sure of total. It may be 12.5.",
        "label: 48% sure; it may be billing": "It is only 48% sure of the label. It may be billing.",
        "labels: 60% sure; iOS may be missing": "It is only 60% sure of the labels. iOS may be missing.",
        "total: the model chose none, but the row has 5": "The model chose none, but the row has 5.",
    }
    results = [Result(review=[doubt]) for doubt in reasons]
    assert [review(task_of(), {}, each).doubts[0].reason for each in results] == list(reasons.values())
    places = list(map(place_of, [*results, Result(error="it is empty"), Result()]))
    assert places == sorted(set(places))
