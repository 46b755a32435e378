import datetime
import json
import math
from types import SimpleNamespace

import pytest
from llguidance import LLMatcher, LLTokenizer

import byheart
from byheart.chat.reply import Logprob
from byheart.config.settings import Settings
from byheart.decoding.grammar.sources import define
from byheart.tables.table import Formatted
from byheart.tasks.build import build_task
from byheart.tasks.grounding.grammar import Quote, object_grammar
from byheart.tasks.template import Template
from tests.jobs.fake import FakeModel, reply, run

TEXT = 'He said "hi <b> there"\nto  Bob\\ stop= allow_invalid_utf8 東京都'


def allows(grammar, answer):
    matcher = LLMatcher(LLTokenizer("byte"), define("grammar", grammar).text, log_level=0)
    assert not matcher.is_error()
    written = json.dumps(answer, ensure_ascii=False).encode()
    return matcher.consume_tokens(list(written)) and matcher.is_accepting()


@pytest.mark.parametrize(
    ("quote", "allowed"),
    [
        *[(quote, True) for quote in ('said "hi', 'there" to Bob\\', "京", "Next", None)],
        *[(quote, False) for quote in ("aid", "Bob said", "", " to", "he", "都 Next")],
    ],
)
def test_a_quote_is_a_run_of_the_texts_words(quote, allowed):
    grammar = object_grammar(
        {"n": {"type": "integer"}, 'say "é"': Quote([TEXT, "", "Next cell"], may_be_null=True)}
    )
    assert allows(grammar, {"n": 12, 'say "é"': quote}) == allowed


class Copyist(FakeModel):
    builder = SimpleNamespace(read_chat=lambda messages, options: None)

    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    def chat(self, messages, options, forms):
        self.grammar = forms[0].source
        assert allows(self.grammar, self.answer)
        return reply(json.dumps(self.answer))


def test_spans_come_from_the_row_and_are_normalised_with_a_review_that_outlives_a_resume(tmp_path):
    (tmp_path / "in.csv").write_text('text\n"On 03/04/2020 ann.lee@example.co.uk. paid 1,234.50 EUR"\n')
    answer = {"day": "03/04/2020", "sum": "1,234.50", "from": "ann.lee@example.co.uk", "note": "free"}
    form = {"prompt": "Not 01/01/1999 or 9.99: {text}", "fields": "day:date,sum:money,from:email,note"}
    first = run(tmp_path, model := Copyist(answer), **form)
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert [row[name] for name in answer] == ["2020-04-03", 1234.5, "ann.lee@example.co.uk", "free"]
    assert allows(model.grammar, dict.fromkeys(answer))
    for other in ({"day": "01/01/1999"}, {"day": "2020-04-03"}, {"sum": "9.99"}, {"from": "a@example.com"}):
        assert not allows(model.grammar, answer | other)
    assert row["review"] == 'day: "03/04/2020" may be 2020-04-03 or 2020-03-04'
    for summary in (first, run(tmp_path, Copyist(None), **form)):
        assert f"To review: 1; the first is row 1, {row['review']}" in summary.lines()


def filled(tmp_path, row, answer, fields, prompt="{record}"):
    (tmp_path / "in.jsonl").write_text(json.dumps(row))
    run(tmp_path, Copyist(answer), "in.jsonl", prompt=prompt, fields=fields)
    return json.loads((tmp_path / "out.jsonl").read_text())


@pytest.mark.parametrize(
    ("text", "written", "value", "review"),
    [
        ("Refund -US$45.00", "-US$45.00", -45, None),
        ("Total 1.250", "1.250", 1250, 'sum: "1.250" may be 1250 or 1.25'),
        ("Net ($45.00)", "$45.00", -45, 'sum: "($45.00)" may be -45 or 45'),
        ("2 100.00", "100.00", 100, 'sum: "100.00" may be 100 or 2100'),
        ("It was $5 or $6", None, None, "sum: the model chose none, but the row has 5 and 6"),
        ("Fifty dollars", None, None, 'sum: no amount could be read from "Fifty dollars"'),
        ("Nothing to pay", None, None, None),
    ],
)
def test_a_value_is_right_or_its_review_names_the_readings(tmp_path, text, written, value, review):
    row = filled(tmp_path, {"text": text}, {"sum": written}, "sum:money")
    assert (row["sum"], row["review"]) == (value, review)


@pytest.mark.parametrize("row", [{"id": 7, "rate": 1.125}, {"line": {"rate": [1.125]}, "note": "2,50 €"}])
def test_a_number_cell_is_its_value(tmp_path, row):
    row = filled(tmp_path, row, {"sum": "1.125"}, "sum:money")
    assert (row["sum"], row["review"]) == (1.125, None)


def test_typed_cells_offer_dates_and_amounts_but_no_ids_or_shares():
    task = build_task(Template.parse("{record}").bind([], "in"), Settings(), fields="day:date,sum:money")
    row = {"id": 7, "off": Formatted("12.50%", 0.125), "fee": 40, "at": datetime.datetime(2020, 3, 4, 9)}
    model = Copyist(answer := {"day": "2020-03-04T09:00:00", "sum": "40"})
    assert task.answer(model, task.question(row)).values == {"day": "2020-03-04", "sum": 40}
    assert not any(allows(model.grammar, answer | {"sum": other}) for other in ("7", "12.50", "12.50%"))


def test_the_summary_names_the_order_that_other_rows_show_and_no_answer_follows_them(tmp_path):
    class FirstDate(Copyist):
        def chat(self, messages, options, forms):
            return reply(json.dumps({"day": messages[-1]["content"]}))

    (tmp_path / "in.csv").write_text("text\n03/04/2020\n04/25/2020\n")
    summary = run(tmp_path, FirstDate(None), fields="day:date")
    assert any(line.endswith("put the month first, so give --date-order mdy") for line in summary.lines())
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])["day"] == "2020-04-03"


def test_a_probability_is_the_share_among_the_candidates_and_null():
    def token(text, probability, **others):
        top = [Logprob(token_id=1, token=other.encode(), logprob=math.log(p)) for other, p in others.items()]
        return Logprob(token_id=0, token=text.encode(), logprob=math.log(probability), top=tuple(top))

    tokens = [
        token('{"sum":', 0.1),
        token(' "', 0.02, **{' "$': 0.01, " null": 0.01, " 12": 0.9}),
        token("12", 0.3, **{"7": 0.1, "about": 0.5}),
        token('.50"}', 0.1),
    ]
    model = Copyist(None)
    model.chat = lambda *_: reply('{"sum": "12.50"}', logprobs=tokens)
    task = build_task(Template.parse("{text}"), Settings(), fields="sum:money", probabilities=True)
    assert task.answer(model, {"text": "12.50 or 7.25"}).values["sum_probability"] == 0.75 * 0.75


def test_a_quote_keeps_its_line_breaks_and_a_columns_name_introduces_an_amount(tmp_path):
    (tmp_path / "in.csv").write_text('text,price\n"Acme (UK)\n  Ltd, Leeds",500\n')
    model = Copyist({"shop": "(UK) Ltd", "paid": "500"})
    run(tmp_path, model, prompt="{text} {price}", fields="shop:quote,paid:money")
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert (row["shop"], row["paid"]) == ("(UK)\n  Ltd", 500)


@pytest.mark.parametrize("written", ["-0.125", "RM-0.125", "RM -0.125", "$-0.125"])
def test_a_currency_may_come_before_an_amount(tmp_path, written):
    (tmp_path / "in.csv").write_text("text\nRounding (RM) -0.125\n")
    run(tmp_path, Copyist({"sum": written}), fields="sum:money")
    assert json.loads((tmp_path / "out.jsonl").read_text())["sum"] == -0.125


def test_an_example_spells_its_values_as_its_row_does():
    task = build_task(Template.parse("{text}"), Settings(), fields="day:date,sum:money,n:integer,id,ok:bool")
    right = {"day": "2021-03-25", "sum": 1200, "n": "3", "id": 7, "ok": "Yes"}
    written = task.write_answer({"text": "25 MAR 21: $1,200.00"}, right)
    assert written == '{"day": "25 MAR 21", "sum": "1,200.00", "n": 3, "id": "7", "ok": true}'
    assert task.write_answer({"text": "It is 12.30"}, {"sum": 12.3}) == '{"sum": "12.30"}'
    assert task.write_answer({"text": "It is 12.30"}, {"sum": 99}) is None


def test_with_a_real_model(home, smollm2):
    rows = [{"text": "Paid $1,250.00 to Acme Tools on 03/04/2021."}, {"text": "Thanks for coming."}]
    fields = "date:date!,total:money!,email:email,shop:quote!"
    with byheart.load("smollm2-135m", home=home, ctx_size=512, threads=1, date_order="mdy") as model:
        paid, other = model.batch(rows, fields=fields, probabilities=True)
    assert (paid["date"], paid["total"], paid["email"]) == ("2021-03-04", 1250.0, None)
    assert paid["total_probability"] == paid["email_probability"] == 1 and paid["review"] is None
    assert paid["shop"] in paid["text"] and 0 < paid["shop_probability"] <= 1
    assert other["error"] == "the field date is required, but the row has no date"
