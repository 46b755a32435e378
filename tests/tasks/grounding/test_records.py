import json

import pytest

import byheart
from byheart.config.settings import Settings
from byheart.tasks.build import build_task
from byheart.tasks.fields import Field, parse_fields
from byheart.tasks.methods.base import answer_all
from byheart.tasks.stored.answers import read_answer
from byheart.tasks.template import Template
from tests.tasks.grounding.test_grounded_fields import Copyist, allows

ITEMS = "items:list(description:quote,quantity:integer,amount:money)"
INVOICE = """Invoice 77
Pen | 2 | 2.50 | 5.00
Pen refill | 1 | 5.00 | 5.00
Copy paper A4 | 3 | 4.00 | 12.00
Subtotal 22.00
VAT 20% 4.40
Total 26.40"""
WRITTEN = [("Pen", 2, "5.00"), ("Pen refill", 1, "5.00"), ("Copy paper A4", 3, "12.00")]
RIGHT = [("Pen", 2, 5), ("Pen refill", 1, 5), ("Copy paper A4", 3, 12)]


def task_of(fields=ITEMS):
    return build_task(Template.parse("{text}").bind(["text"], "in"), Settings(), fields=fields)


def records(rows, fields=ITEMS):
    names = [member.name for member in parse_fields(fields)[0].members]
    return [dict(zip(names, row, strict=True)) for row in rows]


def extract(text, written, fields=ITEMS):
    """The items and the review, if the model writes these."""
    task, name = task_of(fields), parse_fields(fields)[0].name
    (result,) = answer_all(task, [task.question({"text": text})], Copyist({name: records(written, fields)}))
    return [tuple(record.values()) for record in result.values[name]], "; ".join(result.review)


def test_members_are_written_as_fields_are():
    written = 'a,lines : List(what:quote!:"its name, :)", cost:money:net (of tax, if any)):the rows,b:list'
    members = (
        Field("what", "quote", True, "its name, :)"),
        Field("cost", "money", False, "net (of tax, if any)"),
    )
    assert parse_fields(written) == [
        Field("a", "string"),
        Field("lines", "records", False, "the rows", members),
        Field("b", "list"),
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        *[
            (f"a:list{rest}", "write a list of records as")
            for rest in ("()", "(b:money", "(str)", "(x|y)", "(b)c")
        ],
        ("a:list(b:list(c))", "cannot hold a list of records"),
        ("a:list(b,b)", "'b' twice"),
        ("a:list(b:mony)", "not name:type"),
        ("a:records", "not name:type"),
    ],
)
def test_a_list_that_is_miswritten_is_refused(fields, message):
    with pytest.raises(byheart.RequestError, match=message):
        parse_fields(fields)


def test_the_model_can_write_only_what_the_row_has_and_not_without_end():
    task = task_of()
    answer_all(task, [task.question({"text": INVOICE})], model := Copyist({"items": []}))
    for item in [
        ("Ink", 1, "5.00"),
        ("Pen", 1, "5.01"),
        ("Pen | 2", 2, "5.00"),
        ("Total 26.40", 1, None),
        ("text", 1, None),
    ]:
        assert not allows(model.grammar, {"items": records([item])})
    assert not allows(model.grammar, {"items": None})
    assert not allows(model.grammar, {"items": records(WRITTEN * 4)})


@pytest.mark.parametrize(
    "written",
    [
        WRITTEN,
        WRITTEN[::-1],
        [*WRITTEN, *WRITTEN],
        [WRITTEN[0], *WRITTEN],
        [*WRITTEN, ("Subtotal", 1, "22.00"), ("VAT 20%", None, "4.40"), (None, None, "26.40")],
        [("Pen", 2, "2.50"), WRITTEN[1], ("Copy paper A4", 3, "4.00")],
        [*WRITTEN, (None, None, None)],
    ],
    ids=["right", "reversed", "looped", "repeated", "totals", "prices", "empty"],
)
def test_what_can_be_mended_needs_no_review(written):
    assert extract(INVOICE, written) == (RIGHT, "")


@pytest.mark.parametrize(
    ("written", "doubt"),
    [
        (WRITTEN[:2], "amount adds up to 10, which is no total of the row"),
        (WRITTEN[:1], "amount adds up to 5,"),
        ([], "the model found none, but the row has 2.5, 5, 4 and 12"),
        (
            [("Pen", 2, "12.00"), WRITTEN[1], ("Copy paper A4", 3, "5.00")],
            "item 1, amount: 12 does not stand",
        ),
        ([("Pen", 7, "5.00"), *WRITTEN[1:]], "item 1, quantity: 7 may be 2"),
        ([*WRITTEN[:2], ("Copy paper A4", 4, "12.00")], "item 3, quantity: 4 may be 3"),
        ([*WRITTEN[:2], ("Copy paper A4", 3, None)], "item 3, amount: the model chose none"),
        ([*WRITTEN, ("Copy paper", 3, "4.00")], 'left out "Copy paper"'),
        ([("Invoice 77", None, None), *WRITTEN], 'left out "Invoice 77"'),
        ([*WRITTEN[:2], ("Copy", 3, "12.00")], 'item 3, description: "Copy" may go on with "paper"'),
        ([("Invoice", None, "26.40")], "item 1, amount: 26.4 does not stand"),
    ],
)
def test_what_is_wrong_is_named(written, doubt):
    assert f"items: {doubt}" in extract(INVOICE, written)[1]


@pytest.mark.parametrize(
    "text",
    [
        "2 x Tea 4.40\n2 x Tea 4.40\n1 x Bun 1.00\nTotal 9.80",
        "Tea\n 2 x 2.20 4.40\nTea\n 2 x 2.20 4.40\nBun\n 1 x 1.00 1.00\nTotal:\n9.80",
        "2 2.20 4.40 SR\nTea\n2 2.20 4.40 SR\nTea\n1 1.00 1.00 SR\nBun\nVAT 0.98\nTotal 10.78",
        "Tea\n2\n2,20 €\n4,40 €\nTea\n2\n2,20 €\n4,40 €\nBun\n1\n1,00 €\n1,00 €\nSumme\n9,80 €",
        "We sent 2 Tea for $4.40, again 2 Tea for $4.40 and 1 Bun for $1.00, in total $9.80.",
    ],
)
def test_equal_items_are_kept_as_often_as_the_row_has_them(text):
    tea, bun = ("4,40", "1,00") if "€" in text else ("4.40", "1.00")
    written = [("Tea", 2, tea)] * 3 + [("Bun", 1, bun)]
    assert extract(text, written) == ([("Tea", 2, 4.4), ("Tea", 2, 4.4), ("Bun", 1, 1)], "")


def test_a_quantity_that_is_not_printed_is_null_and_a_size_is_none():
    text = "Cable 2 m  15.00\nLamp  9.00"
    assert extract(text, [("Cable 2 m", 2, "15.00"), ("Lamp", 1, "9.00")]) == (
        [("Cable 2 m", 2, 15), ("Lamp", None, 9)],
        "items: item 1, quantity: 2 does not stand with the rest of the item",
    )


def test_amounts_may_lack_cents_and_the_total_settles_their_readings():
    assert extract("Desk 2 300\nLamp 1 40\nTotal 340", [("Desk", 2, "300"), ("Lamp", 1, "40")]) == (
        [("Desk", 2, 300), ("Lamp", 1, 40)],
        "",
    )
    assert 'item 1, amount: "1.250" may be' in extract("Desk 1.250", [("Desk", None, "1.250")])[1]
    assert extract("Desk 1.250\nTotal 1250", [("Desk", None, "1.250")]) == ([("Desk", None, 1250)], "")


def test_the_name_of_a_member_tells_the_price_of_one_from_the_amount():
    fields = "items:list(what:quote,qty:integer,unit_price:money)"
    assert extract(INVOICE, WRITTEN, fields) == ([("Pen", 2, 2.5), RIGHT[1], ("Copy paper A4", 3, 4)], "")


def test_a_row_without_items_has_an_empty_list():
    assert extract("Thank you. Total due: $20.00", [("Total due", 1, "$20.00")]) == ([], "")
    assert extract("Thank you.", [], ITEMS.replace("money", "money!")) == ([], "")
    assert extract("Thank you.", [("Thank you", 1, None)])[0] == []


def test_a_payment_is_no_item_and_a_lone_amount_is_in_doubt():
    assert extract("Thanks for your payment of $9.00", [("your payment", None, "$9.00")])[0] == []
    assert extract("Reminder. The balance is $9.00", [("Reminder", None, "$9.00")])[0] == []
    written = [("Pen", 1, "9.00"), (None, None, "9.00")]
    assert extract("Pen 1 9.00\nTotal 9.00", written) == ([("Pen", 1, 9)], "")
    assert "may be no item" in extract("You won $9.00", [("You won", None, "$9.00")])[1]


def test_the_items_end_at_their_total_and_a_quantity_is_no_part_of_their_words():
    text = "2 x Tee 4,00 €\nKuchen 3,00 €\nSumme 7,00 €\nAnzahlung 2,00 €"
    assert extract(text, [("2 x Tee", 2, "4,00"), ("Kuchen", None, "3,00"), ("Anzahlung", None, "2,00")]) == (
        [("Tee", 2, 4), ("Kuchen", None, 3)],
        'items: left out "Anzahlung", which may be no item',
    )


def test_other_lists_than_an_invoices():
    taxes = extract(INVOICE, [("VAT", "4.40")], "taxes:list(name:quote,amount:money)")
    assert taxes[0] == [("VAT", 4.4)]
    text, fields = "Ann Lee\nann@a.org\nBo, 3 May 2020, bo@b.org", "people:list(name:quote,to:email,on:date)"
    written = [("Bo", "bo@b.org", "3 May 2020"), ("Ann Lee", "ann@a.org", None)]
    assert extract(text, written, fields) == ([written[1], ("Bo", "bo@b.org", "2020-05-03")], "")


def test_an_example_is_spelt_as_its_row_is():
    task = task_of()
    question = task.question({"text": INVOICE})
    for right in (records(RIGHT), json.dumps(records(RIGHT))):
        assert json.loads(task.write_answer(question, {"items": right})) == {"items": records(WRITTEN)}
    assert task.write_answer(question, {"items": None}) == '{"items": []}'
    assert task.write_answer(question, {"items": records([("Pen", 2, 7)])}) is None


def test_a_taught_cell_is_read_member_by_member():
    cell = '[{"Description": "Pen", "quantity": "2", "amount": "$1,005.00"}, {"amount": 3}]'
    assert read_answer(task_of(), "items", cell) == records([("Pen", 2, 1005), (None, None, 3)])
    assert read_answer(task_of(), "items", " ") == []
    for cell, message in [
        ("Pen, 2", "no JSON list"),
        ('[{"amont": 1}]', "amont"),
        ('[{"quantity": 1.5}]', "not fit"),
    ]:
        with pytest.raises(byheart.RequestError, match=message):
            read_answer(task_of(), "items", cell)
