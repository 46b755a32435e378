import datetime
import json
import pickle
import random
import re

import pytest

import byheart
from byheart.config.settings import Settings
from byheart.store.protocol import digest
from byheart.tables.table import table_of
from byheart.tasks.build import build_task
from byheart.tasks.methods import picker
from byheart.tasks.methods.base import answer_all
from byheart.tasks.methods.examples import LabelledRow, read_examples
from byheart.tasks.methods.field_methods import FieldMethods
from byheart.tasks.methods.field_trial import duel
from byheart.tasks.methods.trial import Verdict
from byheart.tasks.template import Template
from tests.jobs.fake import reply
from tests.tasks.grounding.test_grounded_fields import Copyist

FIELDS = "total:money,due:date"


def bill(number):
    """The total is neither the largest amount nor the last, and every third bill has no due date."""
    draw = random.Random(number)
    net, tax, day = draw.randint(1000, 9000), draw.randint(100, 900), draw.randint(10, 19)
    due = f"2024-05-{day + 9}" if number % 3 else None
    lines = [f"Netto {net / 100:.2f}", f"Moms {tax / 100:.2f}", f"Att betala {(net + tax) / 100:.2f}"]
    lines += [f"Kontant {draw.randint(100, 500)}.00", f"Datum 2024-05-{day}", *[f"Senast {due}"] * bool(due)]
    draw.shuffle(lines)
    return {"text": "\n".join(lines), "total": (net + tax) / 100, "due": due, "shop": f"no. {number}"}


BILLS, UNSEEN = [bill(number) for number in range(60)], [bill(number) for number in range(100, 120)]


class Reader(Copyist):
    """A model that copies, for each field that it is asked for, what follows a word."""

    def __init__(self, **words):
        super().__init__(None)
        self.words, self.prompts = {"total": "Kontant", "due": "Senast", "shop": "Netto"} | words, []

    def chat(self, messages, options, forms):
        self.prompts.append(messages)
        asked = [name for name in self.words if f"- {name} " in messages[0]["content"]]
        found = {name: re.search(rf"{self.words[name]} (\S+)", messages[-1]["content"]) for name in asked}
        return reply(json.dumps({name: match and match[1] for name, match in found.items()}))


def methods(rows, fields=FIELDS, prompt="{text}", **more):
    plain = build_task(Template.parse(prompt).bind(list(rows[0]), "in", ["total"]), Settings(), fields=fields)
    right = [{name: row[name] for name in plain.answers() if name in row} for row in rows]
    labelled = [
        LabelledRow(plain.question(row), known, **more) for row, known in zip(rows, right, strict=True)
    ]
    return FieldMethods(plain, labelled, Settings())


def answers(taught, method, rows=UNSEEN, model=None):
    model = model or Reader()
    task = pickle.loads(pickle.dumps(taught.task(method, model)))
    return answer_all(task, [task.question(row) for row in rows], model)


def column(results, name):
    return [(each if isinstance(each, dict) else each.values)[name] for each in results]


def test_it_learns_values_and_null_and_wins_without_a_word_from_the_model():
    taught, model = methods(BILLS), Reader()
    assert taught.choose(model).method == "picker"
    results = answers(taught, "picker", model=model)
    assert [column(results, name) for name in ("total", "due")] == [
        column(UNSEEN, "total"),
        column(UNSEEN, "due"),
    ]
    assert all(0.8 < each.values["total_probability"] <= 1 and not each.review for each in results)
    assert set(column(taught.held_out("picker", range(60), model), "due")) == set(column(BILLS, "due"))
    assert {each.method for each in results} == {"picker"} and not model.prompts


def test_what_it_learns_has_the_same_bits_on_every_machine_and_in_any_order():
    for rows in (BILLS, BILLS[::-1]):
        learnt = methods(rows).task("picker", None).pickers[0].ranker.weights
        assert digest(json.dumps(learnt)).hex()[:16] == "89299ad001fffa98"


def test_a_picker_with_few_mistakes_meets_the_model_without_examples():
    def paid_in_cash(row):
        return row | {"total": float(re.search(r"Kontant (\S+)", row["text"])[1])}

    taught, model = methods([*BILLS[:-2], *map(paid_in_cash, BILLS[-2:])]), Reader()
    assert taught.choose(model).method == "picker"
    assert model.prompts and {len(prompt) for prompt in model.prompts} == {2}


def test_the_model_keeps_a_field_that_it_does_better_and_is_asked_for_no_other():
    # Only a reader can tell which line is meant.
    rows = [
        row | {"text": f"{row['text']}\nA {at}.10\nA {at}.20", "total": at + at % 2 / 10 + 0.1}
        for at, row in enumerate(BILLS)
    ]

    class Knower(Reader):
        def chat(self, messages, options, forms):
            self.words["total"] = r"A(?= \d*[02468]\.1| \d*[13579]\.2)"
            return super().chat(messages, options, forms)

    taught, model = methods([row | {"total": round(row["total"], 2)} for row in rows]), Knower()
    assert taught.choose(model).method == "picker:due"
    (result,) = answers(taught, "picker:due", rows[59:], model)
    assert (result.values["total"], result.values["due"], result.method) == (
        59.2,
        rows[59]["due"],
        "picker+examples",
    )
    system, _, first_answer, *_ = model.prompts[-1]
    assert "due" not in system["content"] and first_answer["content"] == '{"total": "0.10"}'


@pytest.mark.parametrize("seed", range(20))
def test_a_duel_ends_as_if_the_model_had_answered_every_row(seed):
    draw = random.Random(seed)
    ours, theirs, count = draw.uniform(0.7, 1), draw.uniform(0.6, 1), draw.randint(20, 100)
    verdicts = {row: Verdict(draw.random(), draw.random() < ours) for row in range(count)}
    model = [draw.random() < theirs for _ in range(count)]
    ended = duel(verdicts, (), lambda rows: [model[row] for row in rows])
    assert ended.model_wins == (sum(model) - sum(each.right for each in verdicts.values()) > 0.03 * count)


def test_a_model_that_shares_the_pickers_mistakes_is_asked_about_nothing_else():
    verdicts = {row: Verdict(0.9, row > 5) for row in range(50)}
    assert list(duel(verdicts, {0}, lambda rows: [False] * len(rows)).model) == [1, 2, 3, 4]


def test_doubts_are_kept_and_the_least_sure_sorts_first():
    texts = ["X 1.10\n" + "".join(f"X {n}.{n}7\n" for n in range(2, count)) for count in (3, 9, 40)]
    results = answers(methods(BILLS, "total:money!"), "picker", [{"text": text} for text in texts])
    reviews = {each.review[0]: each.values["total_probability"] for each in results}
    assert all(re.fullmatch(r"\d\d% sure of total: it may be [\d.]+", review) for review in reviews)
    assert sorted(reviews) == sorted(reviews, key=reviews.get)
    rows = [{"text": "Att betala 1.250\nSenast 31/02/2024"}, {"text": "Nothing"}]
    unclear, empty = answers(methods(BILLS, "total:money!,due:date"), "picker", rows)
    assert unclear.review == [
        'total: "1.250" may be 1250 or 1.25',
        'due: no date could be read from "31/02/2024"',
    ]
    assert empty.error == "the field total is required, but the row has no money"


def test_five_examples_will_do_for_a_picker_and_not_for_a_trial(caplog):
    taught = methods([*BILLS[:5], BILLS[5] | {"total": 0.01}], "total:money")
    assert column(answers(taught, "picker"), "total") == column(UNSEEN, "total")
    assert "cannot learn from 1 examples" in caplog.text and taught.choose(Reader()).method == "examples"


def test_a_held_out_row_is_never_learnt_from_or_shown(monkeypatch):
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghij", k=8)) for _ in range(60)]
    rows = [
        {"text": f"{a} 1.00\n{b} 2.00", "total": draw.choice([1, 2])}
        for a, b in zip(words[:30], words[30:], strict=True)
    ]
    taught, model = methods(rows, "total:money"), Reader()
    assert column(answers(taught, "picker", rows), "total") == column(rows, "total")
    guesses = column(taught.held_out("picker", range(30), model), "total")
    assert sum(guess == row["total"] for guess, row in zip(guesses, rows, strict=True)) < 22
    assert all(taught.held_out("examples", range(30), model))
    assert all(len(sent) > 2 and sent[-1] not in sent[:-1] for sent in model.prompts)

    monkeypatch.setattr(picker, "MAX_LEARNT", 20)
    assert column(methods(BILLS).held_out("picker", range(60), model), "total") == column(BILLS, "total")


def test_corrections_alone_mend_the_same_mistake_and_leave_other_rows_to_the_model():
    # All that went wrong were bills without a due date, so a picker by itself would always answer null.
    taught = methods(BILLS[::3], is_typical=False)
    model = Reader()
    assert taught.choose(model).method == "corrections" and not model.prompts
    *known, other = answers(taught, "corrections", [*UNSEEN, {"text": "Kontant 5.00\nOther 7.00"}], model)
    assert all(column(known, name) == column(UNSEEN, name) for name in ("total", "due"))
    assert (other.values["total"], other.method) == (5, "plain")
    assert {len(sent) for sent in model.prompts} == {2}
    (dated,) = answers(taught, "corrections", [{"text": "Datum 2024-05-01"}], Reader(due="Datum"))
    assert (dated.values["due"], dated.method) == (None, "picker+plain")


def test_corrections_go_in_the_prompt_unless_they_all_say_the_same():
    assert methods(BILLS[:5], "shop", is_typical=False).choose(None).method == "examples"
    alike = [row | {"shop": None} for row in BILLS[:5]]
    assert methods(alike, "shop", is_typical=False).choose(None).method == "plain"


def test_typed_cells_are_told_apart_by_their_columns():
    def order(n):
        days = [datetime.date(2024, 1, 1 + n * step % 28) for step in (3, 5)]
        return {"net": n + 0.5, "gross": 30.25 - n, "placed": days[0], "sent": days[1], "total": 30.25 - n}

    rows = [order(n) for n in range(30)]
    taught = methods(
        [row | {"due": row["sent"]} for row in rows[:20]], prompt="{net} {gross} {placed} {sent}"
    )
    results = answers(taught, "picker", rows[20:])
    assert column(results, "total") == column(rows[20:], "gross")
    assert column(results, "due") == [str(day) for day in column(rows[20:], "sent")]


def test_an_empty_cell_teaches_a_lone_field_null_unless_the_labelling_stopped_there():
    plain = methods(BILLS, "due:date").plain
    table = table_of("examples", [*BILLS[:3], BILLS[3], BILLS[4] | {"due": ""}])
    known = read_examples(plain, [table], ["text"], ["due"])
    assert [row.right["due"] for row in known] == column(BILLS[:3], "due")


@pytest.mark.parametrize(
    ("fields", "method", "message"),
    [
        ("shop", "picker", "needs a date, money or email field"),
        ("shop,total:money", "picker:shop", "shop cannot be picked"),
        ("total:money", "picker:totl", "did you mean 'total'"),
        ("total:money,to:email", "picker:to", "no example has a right to"),
    ],
)
def test_a_picker_that_cannot_be_is_refused(fields, method, message):
    with pytest.raises(byheart.RequestError, match=message):
        methods(BILLS[:5], fields).check(method)


def test_a_picker_reads_a_long_row_whole_while_a_real_model_reads_its_passages(home, smollm2):
    text = "The shop is called Lindgren.\n\n" + "We thank you for your order.\n\n" * 400 + UNSEEN[0]["text"]
    given = {"examples": BILLS[:8], "expect": "total", "method": "picker", "long": "passages"}
    with byheart.load("smollm2-135m", home=home, ctx_size=512, threads=1) as model:
        (row,) = model.batch(
            [{"text": text}], "{text}", fields="shop:quote!,total:money", max_tokens=40, **given
        )
    assert (row["total"], row["answered_by"]) == (UNSEEN[0]["total"], "picker+plain")
    assert row["citations"] and "total_probability" not in row
