from decimal import Decimal

import pytest

from byheart.chat.voting.final_number import final_number
from byheart.chat.voting.tally import Ballot, Winner, tally


def vote(*texts, cut_off=()):
    return tally([Ballot(index, text, cut_off=index in cut_off) for index, text in enumerate(texts)])


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("42", "42"),
        ("42.", "42"),
        ("The total is $1,234.50.", "1234.5"),
        ("It costs 1234.5 EUR", "1234.5"),
        ("The balance is -$20.", "-20"),
        ("The balance is €-20.", "-20"),
        ("It falls to −3.5°C!", "-3.5"),
        ("So x=-4", "-4"),
        ("About .5 of them", "0.5"),
        ("The chance is 3/4.", "0.75"),
        ("The share is **12%**.", "12"),
        ("1. 6 * 7 = 42\n2. 42 - 5 = 37 pens are left.\n\n", "37"),
        ("So\n\\[\n\\boxed{\\frac{1}{2}}\n\\]", "0.5"),
        ("The answer is 17. I checked it 2 times. Ask me more!", "17"),
        ("**Answer:**\n\n\\$1{,}200", "1200"),
        ("It opened in 1932. It still carries trains.", None),
        ("Steps:\n1. Mix.\n2. Bake.", None),
        ("It is due on 2026-01-05.", None),
        ("See INV-4471, on A4 paper, at 10:30, version 1.2.3", None),
        ("```python\nprint(5)\n```", None),
        ("That is 1/0", None),
        ("", None),
    ],
)
def test_the_final_number(text, number):
    assert final_number(text) == (number and Decimal(number))


def test_one_value_in_several_spellings_wins():
    assert vote("It is 99.", "Total: $1,234.50.", "-1234.5", "So we get 1234.5", "No idea") == Winner(1, 2)


def test_a_tie_goes_to_the_plain_answer():
    assert vote("It is 7.", "8", "8", "7") == Winner(0, 2)
    assert vote("It is 7.", "8", "9") == Winner(0, 1)


def test_answers_that_were_cut_off_vote_only_if_all_were():
    assert vote("6 * 7 = 42", "6 * 7 = 42", "37", cut_off={0, 1}) == Winner(2, 1)
    assert vote("no", "Yes", "yes", cut_off={0, 1, 2}) == Winner(1, 2)


def test_the_most_central_text_wins_though_some_end_on_a_number():
    winner = vote(
        "Cats have slept since 1900.",
        "The moon pulls the sea.",
        "The moon pulls the sea and makes tides.",
        "Gravity pulls and makes tides.",
        "Dogs have barked since 1900.",
    )
    assert winner == Winner(2, 1)


def test_case_and_a_full_stop_do_not_split_a_vote():
    assert vote("shipping", "Billing.", " billing") == Winner(1, 2)


def test_fields_are_merged_with_their_spelling():
    winner = vote(
        '{"to": {"name": "Zoë", "town": "Oslo"}, "sum": 1.50, "tags": ["x"]}',
        '{"to": {"name": "Zoë", "town": "Lima"}, "sum": 9, "tags": ["a", "b"]}',
        '{"to": {"name": "Joe", "town": "Oslo"}, "sum": 1.5, "tags": ["a", "b"]}',
    )
    assert winner == Winner(0, 2, '{"to": {"name": "Zoë", "town": "Oslo"}, "sum": 1.50, "tags": ["a", "b"]}')


def test_an_optional_field_needs_most_votes_and_keeps_its_place():
    winner = vote('{"a": 1, "c": 1, "z": 0}', '{"a": 1, "b": 2, "c": 3}', '{"a": 2, "b": 2, "c": 1}')
    assert winner.merged == '{"a": 1, "b": 2, "c": 1}'


def test_a_reason_comes_from_an_answer_with_the_winning_result():
    answers = ['{"why": "p", "ok": 1}', '{"why": "q", "ok": true}', '```json\n{"why": "r", "ok": true}\n```']
    assert vote(*answers) == Winner(1, 1)


def test_json_too_deep_to_vote_on_is_text():
    deep = "[" * 500 + "]" * 500
    assert vote("[]", deep, deep) == Winner(1, 2)
