import datetime
import json

import pytest

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tables.table import table_of
from byheart.tasks.definition import Definition
from byheart.tasks.stored.answering import StoredTask, plain_task, row_key
from byheart.tasks.stored.corrections import read_corrections
from byheart.tasks.task import Result
from byheart.tasks.template import Template

FIELDS = "day:date,sum:money,size:small|large"


def read(rows, prompt="{record}", expect=(), order=None, **form):
    plain = plain_task(Definition(prompt=prompt, expect=expect, **form or {"labels": "a,b"}), Settings())
    return read_corrections(plain, table_of("t.csv", rows), expect, order)


def ours(text, original, accept="", **cells):
    marks = {"truncated": "false", "error": "", "review": "", "answered_by": "plain", "accept": accept}
    return {"text": text, **original, **cells, **marks, "original_answers": json.dumps(original)}


def taught(found):
    return [(*row.cells.values(), *row.answers.values()) for row in found.rows]


def test_of_our_table_only_changed_and_accepted_rows_are_taught():
    rows = [
        ours("guess", {"label": "a"}),
        ours("changed", {"label": "a"}, label="B "),
        ours("accepted", {"label": "a"}, "X"),
        ours("refused", {"label": "a"}, "no"),
        ours("respelt", {"label": "a"}, label="A"),
        ours("failed", {"label": None}, label="b"),
        ours("'+44 20", {"label": "a"}, True),
    ]
    found = read(rows)
    assert taught(found) == [("changed", "b"), ("accepted", "a"), ("failed", "b"), ("+44 20", "a")]
    assert found[1:] == (2, 2, 3) and all(row.is_typical for row in found.rows)
    assert not read(rows[:2]).rows[0].is_typical


def test_rows_that_were_checked_for_their_reviews_are_not_typical():
    def row(number, accept):
        review = "label: 40% sure; it may be b" * (number % 4 == 0)
        return ours(f"row {number}", {"label": "a"}, "x" * accept) | {"review": review}

    assert read([row(n, n < 8) for n in range(16)]).rows[0].is_typical
    assert not read([row(n, n % 2 == 0) for n in range(16)]).rows[0].is_typical
    assert not read([row(n, True) for n in range(0, 16, 4)]).rows[0].is_typical  # the rest were deleted


def test_a_users_own_table_is_taught_whole_whatever_its_columns_are_called():
    rows = [
        {"review": "Good", "answered_by": "Ann", "Label": "a"},
        {"review": "?", "answered_by": "", "Label": ""},
    ]
    assert taught(read(rows)) == [("Good", "Ann", "a")]
    assert taught(read([{"text": "x", "kind": "b"}], expect=["kind"])) == [("x", "b")]


def test_our_marks_are_found_where_they_made_way_for_the_users():
    row = ours("x", {"label": "a"}, accept="maybe") | {"row_accept": "x", "review": "Good", "row_review": ""}
    assert read([row]).rows[0].cells == {"text": "x", "review": "Good", "accept": "maybe"}


@pytest.mark.parametrize("dropped", [["original_answers"], ["original_answers", "truncated", "error"]])
def test_our_guesses_are_never_taught_for_want_of_a_column(dropped):
    row = {name: cell for name, cell in ours("x", {"label": "a"}).items() if name not in dropped}
    with pytest.raises(RequestError, match="no change can be told from a guess"):
        read([row])
    assert taught(read([row | {"accept": "x"}])) == [("x", "a")]


def receipt(day, **cells):
    return ours("r", {"day": day, "sum": 1234.5, "size": None}, **cells)


@pytest.mark.parametrize(
    "cells",
    [{"sum": "1.234,50"}, {"sum": "$1,234.50"}, {"size": ""}, {"day": datetime.datetime(2020, 4, 3)}],
)
def test_a_spreadsheets_respelling_is_no_change(cells):
    row = receipt("2020-04-03") | cells
    with pytest.raises(RequestError, match="no row to teach: correct an answer"):
        read([row], fields=FIELDS)


def test_a_swapped_date_is_read_in_the_order_of_the_other_rows():
    rows = [receipt(f"2020-0{month}-03") | {"day": f"{month}/3/2020"} for month in (5, 6, 7)]
    swapped = receipt("2020-04-03") | {"day": "3/4/2020", "size": "Large"}
    assert taught(read([*rows, swapped], fields=FIELDS)) == [("r", "2020-03-04", 1234.5, "large")]
    with pytest.raises(RequestError, match=r"row 1: .* may be 2020-04-03 or 2020-03-04; .*--date-order"):
        read([swapped], fields=FIELDS)
    assert read([swapped], fields=FIELDS, order="mdy").rows[0].answers["day"] == "2020-03-04"


def test_an_answer_that_was_deleted_is_null_and_a_missing_column_is_unknown():
    assert taught(read([ours("r", {"sum": 5.0}, sum="")], fields="sum:money")) == [("r", None)]
    assert read([{"text": "r", "sum": "7"}], fields=FIELDS).rows[0].answers == {"sum": 7.0}


@pytest.mark.parametrize(
    ("row", "form", "cause"),
    [
        ({"text": "x", "label": "c"}, {}, "row 1: its answer 'c' is not one of the labels"),
        ({"text": "x", "lable": "a"}, {}, "did you mean 'lable'"),
        ({"txt": "x", "label": "a"}, {}, "no column 'text'"),
        ({"text": "x", "size": "huge"}, {"fields": FIELDS}, "does not fit"),
        ({"text": "x", "sum": "1.250"}, {"fields": FIELDS}, "may be 1250 or 1.25"),
        ({"text": "x", "day": "soon"}, {"fields": FIELDS}, "no date"),
        ({"text": "x", "n": "2.5"}, {"fields": "n:integer"}, "does not fit"),
        (ours("x", {"label": "a"}, "later"), {}, "write x to accept it"),
        (ours("x", {"label": "a"}) | {"original_answers": "b"}, {}, "was edited"),
        (ours("x", {"label": "a"}) | {"original_answers": ""}, {}, "was edited"),
    ],
)
def test_a_mistake_names_its_row(row, form, cause):
    with pytest.raises(RequestError, match=cause):
        read([row], "{text}", **form)


def written(row, values, prompt="{record}", **form):
    """The row as a stored task writes it."""
    plain = plain_task(Definition(prompt=prompt, **form or {"labels": "a,b"}), Settings(), list(row))
    return StoredTask(plain, plain.template, tuple(values), {}).output(row, Result(values), list(row))


TICKET = {"id": "001", "day": "2026-03-04", "paid": "12.50", "by": "Ann", "text": "Charged twice. " * 5}


@pytest.mark.parametrize("prompt", ["{record}", "{id} {day} {paid} {by} {text}"])
def test_a_row_is_taught_as_the_task_saw_it_whatever_a_spreadsheet_made_of_it(prompt):
    saved = {"id": 1, "day": "3/4/2026", "paid": "12,5", "notes": "Ask Bob", "label": "b"}
    row = written(TICKET, {"label": "a"}, prompt) | saved
    assert read([row], prompt).rows[0].cells == TICKET
    assert read([row | {"paid": "13"}], prompt).rows[0].cells == TICKET | {"paid": "13"}


def test_a_deleted_column_of_the_record_is_put_back_or_asked_for():
    row = written(TICKET, {"label": "a"}) | {"accept": "x"}
    del row["by"]
    assert read([row]).rows[0].cells == TICKET
    del row["text"]
    with pytest.raises(RequestError, match="lacks the column 'text'"):
        read([row])


def test_a_task_that_is_run_on_its_own_table_reads_none_of_its_marks():
    again = written(written(TICKET, {"label": "a"}), {"label": "b"})
    assert taught(read([again | {"row_accept": "x"}])) == [(*TICKET.values(), "b")]


def test_a_second_tasks_marks_do_not_make_the_first_ones_guesses_corrections():
    first = [written({"text": text}, {"label": "a"}) for text in ("guess", "checked")]
    first[1]["accept"] = "x"
    rows = [written(row, {"sum": 5.0}, "{text}", fields="sum:money") for row in first]
    assert taught(read(rows, "{text}")) == [("checked", "a")]


def test_expect_does_not_make_our_guesses_labels():
    rows = [ours("guess", {"label": "a"}, team="b"), ours("checked", {"label": "a"}, "x", team="")]
    assert taught(read(rows, "{text}", ["label"])) == [("checked", "a")]
    assert taught(read(rows, "{text}", ["team"])) == [("guess", "b")]


@pytest.mark.parametrize(
    ("original", "cell", "is_change"),
    [
        ("007", "7", False),
        ("12.50", "12,5", False),
        ("2026-03-04", "04.03.2026", False),
        ("2026-03-04T10:15:30", "3/4/2026 10:15", False),
        ("true", "TRUE", False),
        ("4006381333931", "4.00638E+12", False),
        ("7", "007", True),
        ("4006381333931", "4006381333932", True),
        ("$5.00", "5", True),
        ("2026-03-04", "2026-03-05", True),
        ("due on 2026-03-04", "2026-03-04", True),
    ],
)
def test_a_text_that_a_spreadsheet_retyped_is_no_change(original, cell, is_change):
    assert read([ours("r", {"code": original}, "x", code=cell)], fields="code").changed == is_change


def test_a_row_that_a_user_added_is_taught_unless_it_sums_the_others():
    blank = dict.fromkeys(
        row := written({"id": "1", "text": "Paid 5.00"}, {"sum": 5.0}, fields="sum:money"), ""
    )
    rows = [row, blank | {"text": "A fee of 7.00", "sum": 7}, blank | {"id": "Grand total", "sum": 12}]
    assert taught(read(rows, fields="sum:money")) == [("", "A fee of 7.00", 7)]


def test_a_row_is_the_same_with_other_accents_or_without_its_apostrophe():
    template = Template.parse("{text}")
    assert row_key(template, {"text": "'-5 cafe\u0301"}) == row_key(template, {"text": "-5 caf\xe9"})


def test_a_label_may_be_typed_as_a_number():
    assert taught(read([ours("r", {"label": "01"}, label=2)], labels="01,02")) == [("r", "02")]


def test_rows_that_contradict_each_other_are_named(caplog):
    read([{"text": "a b", "label": "a"}, {"text": "c", "label": "a"}, {"text": "a  b", "label": "b"}])
    assert "rows 1 and 3 are the same but have different answers" in caplog.text
