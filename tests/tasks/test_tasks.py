import math

import pytest

from byheart.chat.reply import Logprob
from byheart.config.settings import Settings
from byheart.errors import ByheartError
from byheart.tasks.advice import advise
from byheart.tasks.build import build_task
from byheart.tasks.fields import Field, parse_fields
from byheart.tasks.images import ImageColumns
from byheart.tasks.methods.choice import methods_for
from byheart.tasks.scoring import Scorer
from byheart.tasks.task import Result
from byheart.tasks.template import Template
from tests.jobs.fake import reply

ROW = {"Order ID": 7, "text": " a {b}\r\nc ", "team": "x", "note": None}


def task(**form):
    return build_task(Template.parse("{text}"), Settings(), **form)


@pytest.mark.parametrize(
    ("prompt", "rendered"),
    [
        ("{order_id}: { TEXT }{note}", "7: a {b}\nc"),
        ('Like {"a": {"b": 1}} or {}: {team}', 'Like {"a": {"b": 1}} or {}: x'),
        ("Like {'a': 1}: {team}", "Like {'a': 1}: x"),
        ('{{team}} {{"a": {team}}}', '{team} {"a": x}'),
        ("{record}", "Order ID: 7\ntext: a {b}\nc"),
    ],
)
def test_a_prompt_takes_its_fields_from_the_row(prompt, rendered):
    template = Template.parse(prompt).bind(list(ROW), "in", hidden=["Team"])
    assert template.render(template.cells(ROW)) == rendered


def test_a_column_named_record_is_only_that_column():
    template = Template.parse("{record}").bind(["id", "Record"], "in")
    assert template.cells({"id": 1, "Record": "a"}) == {"record": "a"}


def test_advice_says_what_moving_fixed_text_would_save():
    rows = [{"text": letter * 100, "rules": "r" * 100} for letter in "ab"]
    advice = advise(Template.parse("{text}{rules}" + "x" * 200), rows)
    assert "300 characters" in advice and "{text}" in advice and "75%" in advice
    assert advise(Template.parse("x" * 200 + "{rules}{text} Answer:"), rows) is None


def test_fields_have_a_type_a_mark_and_a_description():
    assert parse_fields(
        'name, total: Float !:"the sum, with tax",level:low|high:required,n:int:count (1, 2)'
    ) == [
        Field("name", "string"),
        Field("total", "number", True, "the sum, with tax"),
        Field("level", "low|high", True),
        Field("n", "integer", False, "count (1, 2)"),
    ]


@pytest.mark.parametrize("kind", ["<5|>5", "other (misc)|billing", "text|number", "email|none"])
def test_choices_may_look_a_little_like_types(kind):
    assert parse_fields(f"a:{kind}!")[0].schema() == {"enum": kind.split("|")}


def test_the_model_is_shown_the_fields_before_the_row():
    system, user = task(fields="level:low|high!,total:number:the sum").messages({"text": "A row"})
    assert system["content"].splitlines()[1:] == [
        '- level (one of "low", "high")',
        "- total (number or null): the sum",
    ]
    assert "with null for" in system["content"] and user["content"] == "A row"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('{"a": "x", "b": 125}', {"a": "x", "b": 125}),
        ('{"a": "x\\"}", "b": 12', {"a": 'x"}'}),
        ('{"a": "x', {}),
        ('{"a": "null", "b": null}', {"a": None, "b": None}),
    ],
)
def test_only_finished_fields_count(text, values):
    assert task(fields="a,b:int").values({}, reply(text, "length")) == values


def test_a_fields_probability_is_that_of_its_own_tokens():
    tokens = {'{"': 0.1, "a": 0.1, '":': 0.1, ' "': 0.1, "é": 0.5, '", "b":': 0.8, " 1": 0.6, "}": 0.5}
    logprobs = [Logprob(token_id=0, token=text.encode(), logprob=math.log(p)) for text, p in tokens.items()]
    values = task(fields="a,b:int", probabilities=True).values({}, reply("".join(tokens), logprobs=logprobs))
    assert values == {"a": "é", "a_probability": 0.4, "b": 1, "b_probability": 0.3}


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"fields": "a:strng"}, "the types are string, "),
        *[
            ({"fields": f"a:{kind}"}, "not name:type")
            for kind in ("list[a|b]", "enum(a|b)", "list<a|b>", "list of a|b", "str|None", "a|b[]", '"a"|"b"')
        ],
        ({"fields": "a,a"}, "'a' twice"),
        ({"fields": "rain,rain_probability", "probabilities": True}, "no field can have that name"),
        ({"labels": "only"}, "from 2 to 256"),
        ({"labels": "a,b", "fields": "c"}, "cannot be combined"),
        ({"schema": []}, "must be an object"),
        ({"schema": {"name": "string", "age": "integer"}}, 'no "type" or "properties"'),
        ({"schema": {"enum": []}}, "enum is empty"),
        ({"probabilities": True}, "are for a schema"),
        ({"options": {"max_tokens": 0}}, "at least 1"),
        ({"options": {"temperature": -1}}, "temperature must be"),
    ],
)
def test_a_mistake_in_the_task_is_named(form, cause):
    with pytest.raises(ByheartError, match=cause):
        task(**form)


@pytest.mark.parametrize(
    ("expect", "row"),
    [
        (["Total", "paid=right"], {"total": "12.50", "right": "no"}),
        (["right"], {"right": '{"total": 12.5, "paid": false}'}),
    ],
)
def test_accuracy_goes_field_by_field(expect, row):
    scorer = Scorer(expect, list(row), ["total", "paid"], "in")
    scorer.add(row, Result({"total": 12.5, "paid": True}))
    assert scorer.lines()[0] == "Accuracy: 50.0% (1 of 2); total 100.0%, paid 0.0%"


@pytest.mark.parametrize(
    ("field", "answer", "cell", "right"),
    [
        ("label", "top_up", "Top up", 1),
        ("label", "A-", "A", 0),
        ("tags", ["a", "b"], '["A","b"]', 1),
        ("tags", ["a", "b"], '["a"]', 0),
        ("place", {"x": 1.5, "y": 2}, '{"y":2,"x":"1.50"}', 1),
        ("place", {"x": 1.5}, '{"x":1.5,"y":2}', 0),
        ("shop", "Caf\u00e9", "Cafe\u0301", 1),
    ],
)
def test_a_right_answer_may_be_spelt_otherwise(field, answer, cell, right):
    scorer = Scorer([field], [field], [field], "in")
    scorer.add({field: cell}, Result({field: answer}))
    assert scorer.right[field] == right


def test_images_cannot_be_calibrated(tmp_path):
    template = Template.parse("Which?", ImageColumns(("photo",), tmp_path))
    with pytest.raises(ByheartError, match="cannot be combined with images"):
        methods_for(build_task(template, Settings(), labels="a,b"), [], Settings()).check("calibrated")
