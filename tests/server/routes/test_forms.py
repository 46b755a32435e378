"""Schemas, patterns, choices and grammars, in every client's spelling."""

import json
import queue
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pydantic
import pytest

from tests.decoding.test_grammar import record
from tests.decoding.test_schema_checks import COLOURS, DECIMAL
from tests.server.test_answering import request_then_hang_up

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
FRUIT = [{"role": "user", "content": "Name a fruit"}]
SCHEMA = {"const": {"zebra": 7}}
ZEBRA = r'\s*\{\s*"zebra":\s*7\s*\}'


def under(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}}


@pytest.fixture
def answer(http):
    def answer(fields, route=CHAT):
        body = {"messages": FRUIT} if route == CHAT else {"prompt": "Name a fruit:"}
        response = http.post(route, json=body | {"temperature": 0, "max_tokens": 100} | fields)
        assert response.status_code == 200, response.text
        (choice,) = response.json()["choices"]
        assert choice["finish_reason"] == "stop"
        return choice["message"]["content"] if route == CHAT else choice["text"]

    return answer


@pytest.mark.parametrize("route", [CHAT, COMPLETIONS])
@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        (under(SCHEMA), ZEBRA),
        ({"response_format": {"type": "json_schema", "schema": SCHEMA}}, ZEBRA),
        ({"response_format": {"type": "json_object", "schema": SCHEMA}}, ZEBRA),
        ({"json_schema": SCHEMA, "grammar": "", "response_format": {"type": "text"}}, ZEBRA),
        ({"guided_json": json.dumps(SCHEMA)}, ZEBRA),
        ({"structured_outputs": {"json": SCHEMA, "regex": None, "disable_fallback": False}}, ZEBRA),
        ({"regex": r"\d{3}"}, r"\d{3}"),
        ({"guided_regex": r"\d{3}"}, r"\d{3}"),
        ({"structured_outputs": {"regex": r"\d{3}"}}, r"\d{3}"),
        ({"choice": ["oak", "elm"]}, "oak|elm"),
        ({"guided_choice": ["oak", "elm"]}, "oak|elm"),
        ({"structured_outputs": {"choice": ["oak", "elm"]}}, "oak|elm"),
        ({"grammar": 'root ::= "oak" | "elm"'}, "oak|elm"),
        ({"guided_grammar": 'start: "oak" | "elm"'}, "oak|elm"),
        ({"structured_outputs": {"grammar": 'root ::= "oak" | "elm"'}}, "oak|elm"),
    ],
)
def test_every_spelling_is_enforced(answer, route, fields, pattern):
    assert re.fullmatch(pattern, answer(fields, route))


@pytest.mark.parametrize(
    "fields", [{"response_format": {"type": "json_object"}}, {"structured_outputs": {"json_object": True}}]
)
def test_a_json_object_stops_at_its_closing_brace(answer, fields):
    asking = 'Ann is 31. Answer as JSON, like {"name": "Tom", "age": 5}.'
    text = answer(fields | {"messages": [{"role": "user", "content": asking}]})
    assert isinstance(json.loads(text), dict)
    assert text.endswith("}")


@pytest.mark.parametrize(("favoured", "value"), [("paid", "paid"), ("due", "due"), ("null", None)])
def test_every_branch_of_an_any_of_can_be_produced(answer, runtime, favoured, value):
    schema = {"anyOf": [{"enum": ["paid", "due"]}, {"type": "null"}]}
    bias = dict.fromkeys(runtime.tokenizer.encode_verbatim(favoured), 100)
    bias |= dict.fromkeys(runtime.tokenizer.encode_verbatim('"'), 50)
    assert json.loads(answer(under(schema) | {"logit_bias": bias})) == value


def test_the_openai_clients_parser_gets_properties_in_their_order(client):
    class Verdict(pydantic.BaseModel):
        why: str = pydantic.Field(max_length=12)
        answer: bool

    reply = client.chat.completions.parse(model="", messages=FRUIT, temperature=0, response_format=Verdict)
    assert isinstance(reply.choices[0].message.parsed, Verdict)
    assert list(json.loads(reply.choices[0].message.content)) == ["why", "answer"]


def test_a_long_max_length_is_served(http):
    schema = {
        "type": "object",
        "properties": {"a": {"type": "string", "maxLength": 100_000}},
        "required": ["a"],
    }
    reply = http.post(CHAT, json={"messages": FRUIT, "max_tokens": 6, **under(schema)}).json()
    assert re.match(r'\s*\{\s*"a":', reply["choices"][0]["message"]["content"])


def test_a_prediction_that_the_schema_forbids_midway_is_cut_there(answer):
    form = under({"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 4, "maxItems": 4})
    plain = answer(form)
    prediction = {"type": "content", "content": plain[: len(plain) // 2] + ' "pear", "plum"]'}
    assert answer(form | {"prediction": prediction, "max_tokens": 99}) == plain


NESTED = {
    "$defs": {
        f"d{depth}": {"anyOf": [{"$ref": f"#/$defs/d{depth + 1}"}, {"$ref": f"#/$defs/d{depth + 1}"}]}
        for depth in range(26)
    }
    | {"d26": {"type": "integer"}},
    "$ref": "#/$defs/d0",
}


@pytest.mark.parametrize(
    "schema",
    [
        NESTED,
        {"enum": [f"value {index}" for index in range(50_000)]},
        {"type": "object", "properties": {f"key{index}": {"type": "integer"} for index in range(5000)}},
    ],
    ids=["nested", "enum", "properties"],
)
def test_a_huge_schema_is_served_or_refused(http, schema):
    response = http.post(CHAT, json={"messages": FRUIT, "max_tokens": 4, **under(schema)})
    assert response.status_code in (200, 400)


def test_a_hang_up_ends_a_slow_compilation(http, monkeypatch):
    trials, start = queue.SimpleQueue(), subprocess.Popen

    def endless(command, **options):
        trials.put(trial := start(["sleep", "600"], **options))
        return trial

    monkeypatch.setattr(subprocess, "Popen", endless)
    with request_then_hang_up(http, {"prompt": "Hi", "guided_choice": [f"gone {n}" for n in range(2000)]}):
        trial = trials.get(timeout=60)
    assert trial.wait(60) == -signal.SIGKILL


def test_a_slow_compilation_holds_up_no_other_request(answer, runtime, monkeypatch):
    compiling, released, compile = threading.Event(), threading.Event(), runtime.grammars.compile

    def slowly(kind, source):
        compiling.set()
        assert released.wait(60)
        return compile(kind, source)

    monkeypatch.setattr(runtime.grammars, "compile", slowly)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(answer, {"choice": ["oak"]})
        assert compiling.wait(60)
        assert answer({"stop": " "})
        released.set()
        assert slow.result() == "oak"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        (
            under({"type": "integer", "minimum": 9, "maximum": 1}),
            "response_format.json_schema.schema",
            "minimum",
        ),
        ({"json_schema": {"type": "array", "minItems": 2, "maxItems": 1}}, "json_schema", "minItems"),
        (under(None), "response_format.json_schema.schema", "missing"),
        (under([]), "response_format.json_schema.schema", "object"),
        ({"response_format": {"type": "yaml"}}, "response_format", "json_schema"),
        ({"response_format": "json"}, "response_format", "object"),
        ({"guided_json": "{"}, "guided_json", "not valid JSON"),
        ({"guided_regex": "("}, "guided_regex", "guided_regex"),
        ({"guided_regex": 5}, "guided_regex", "guided_regex"),
        ({"guided_choice": []}, "guided_choice", "guided_choice"),
        ({"guided_choice": [1]}, "guided_choice", "guided_choice"),
        ({"grammar": "root ::= missing"}, "grammar", "missing"),
        ({"structured_outputs": []}, "structured_outputs", "object"),
        ({"structured_outputs": {"structural_tag": "x"}}, "structured_outputs", "structural_tag"),
        ({"structured_outputs": {"json_object": 1}}, "structured_outputs.json_object", "true or false"),
        (under(SCHEMA) | {"guided_regex": "a"}, "guided_regex", "cannot be combined"),
    ],
)
def test_a_bad_form_is_a_400_before_any_token(http, fields, param, cause, stream):
    response = http.post(CHAT, json={"messages": FRUIT, "stream": stream, "max_tokens": 1} | fields)
    assert response.status_code == 400
    error = response.json()["error"]
    assert error["param"] == param
    assert cause in error["message"]


def test_a_real_model_is_held_to_a_look_ahead_and_to_a_set(http):
    """Its bias is for a price that is only a full stop, and for one colour."""
    properties = {"price": DECIMAL | {"maxLength": 6}, "colours": COLOURS | {"minItems": 3}}
    schema = record(**properties)
    pushed = http.post("/tokenize", json={"content": "."}).json()["tokens"]
    body = {"messages": [{"role": "user", "content": "Red, red and red."}], "temperature": 0}
    body["logit_bias"] = dict.fromkeys(pushed, 20)
    form = {"response_format": {"type": "json_schema", "schema": schema}}
    call = {"tools": [{"function": {"name": "order", "parameters": schema}}], "tool_choice": "required"}
    texts = [
        http.post("/v1/chat/completions", json=body | more | {"parallel_tool_calls": False}).json()[
            "choices"
        ][0]["message"]
        for more in (form, call)
    ]
    for text in (texts[0]["content"], texts[1]["tool_calls"][0]["function"]["arguments"]):
        jsonschema.validate(json.loads(text), schema)

    unmet = {"type": "array", "items": {"const": 1}, "maxItems": 1, "contains": {"const": 2}}
    refusal = http.post("/v1/chat/completions", json=body | {"json_schema": unmet})
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (400, "schema_violation")
