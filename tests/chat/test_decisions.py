from byheart.chat.decisions import choice, noul, telling_starts


def test_an_answer_is_scored_only_as_far_as_it_takes_to_tell_it_from_the_others():
    bill, bill_payment, shipping = [(1, 8), (1, 9)], [(1, 2, 3, 8), (1, 2, 3, 9)], [(4, 5, 8), (4, 5, 9)]
    assert telling_starts([bill, bill_payment, shipping]) == [{(1, 8), (1, 9)}, {(1, 2)}, {(4,)}]
    assert telling_starts([bill, bill]) == [{(1, 8), (1, 9)}] * 2


def test_descriptions_reach_the_model():
    assert choice("Who?", {"a": "", "b": ""}).text == "Who?\nOptions: a, b"
    assert choice("Who?", {"a": "The first", "b": ""}).text == "Who?\nOptions:\n- a: The first\n- b"
    assert noul("Spam?", "An advert", "A letter").text.endswith("\nYes: An advert\nNo: A letter")
