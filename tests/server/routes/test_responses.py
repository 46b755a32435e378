import json
from itertools import groupby
from typing import Literal

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from tests.server.tooling import (
    CAPITAL,
    EXAMPLE,
    QUESTION,
    WEATHER,
    bias_to_two_calls,
    check_two_calls,
    events_of,
    thinking_server,
)

RESPONSES = "/v1/responses"
GREEDY = {"model": "any", "temperature": 0, "max_output_tokens": 60}


def ask_with_example():
    question, cities, answer = EXAMPLE
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": question}]},
        *(
            {
                "type": "function_call",
                "call_id": city,
                "name": "weather",
                "arguments": json.dumps({"city": city}),
            }
            for city in cities
        ),
        *({"type": "function_call_output", "call_id": city, "output": "cold"} for city in cities),
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer}]},
        {"role": "user", "content": QUESTION},
    ]
    return GREEDY | {"input": items, "tools": [{"type": "function", **WEATHER}]}


def checked_kinds(events, first=0):
    """The types of the events, less repeats, once OpenAI's own types have checked them."""
    for event in events:
        TypeAdapter(ResponseStreamEvent).validate_python(event, strict=True)
    assert [event["sequence_number"] for event in events] == list(range(first, first + len(events)))
    return [kind.removeprefix("response.") for kind, _ in groupby(event["type"] for event in events)]


def test_a_response_is_the_chats_answer_in_openais_types(http, client):
    body = GREEDY | {"input": CAPITAL, "instructions": "Be brief."}
    response = Response.model_validate(http.post(RESPONSES, json=body).json(), strict=True)
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": CAPITAL}]
    same = client.chat.completions.create(model="any", messages=messages, temperature=0)
    assert (response.status, response.output_text) == ("completed", same.choices[0].message.content)
    assert response.usage.total_tokens == same.usage.total_tokens

    *_, last = client.responses.create(**body | {"max_output_tokens": 1}, stream=True)
    assert (last.type, last.response.incomplete_details.reason) == (
        "response.incomplete",
        "max_output_tokens",
    )


def test_calls_stream_and_their_outputs_go_back(http, client, runtime, monkeypatch):
    ask, bias = ask_with_example(), bias_to_two_calls(runtime, monkeypatch)
    call = [
        "output_item.added",
        "function_call_arguments.delta",
        "function_call_arguments.done",
        "output_item.done",
    ]
    events = events_of(http.post(RESPONSES, json=ask | bias | {"tool_choice": "required", "stream": True}))
    assert checked_kinds(events) == ["created", "in_progress", *call, *call, "completed"]

    with client.responses.stream(**ask, tool_choice="required", extra_body=bias) as stream:
        calls = stream.get_final_response().output
    check_two_calls([json.loads(call.arguments) for call in calls])
    outputs = [{"type": "function_call_output", "call_id": call.call_id, "output": "hot"} for call in calls]
    again = ask | {"input": [*ask["input"], *calls, *outputs]}
    named = client.responses.create(
        **again, tool_choice={"type": "function", "name": "weather"}, extra_body=bias
    )
    assert [item.name for item in named.output] == ["weather"]


def test_text_format_is_enforced(client):
    class Capital(BaseModel):
        city: Literal["Paris", "Rome"]

    assert client.responses.parse(**GREEDY, input=CAPITAL, text_format=Capital).output_parsed.city == "Paris"


def test_reasoning_is_an_item_of_its_own(start_server, runtime):
    body = GREEDY | {"input": CAPITAL}
    with thinking_server(start_server, runtime) as http:
        events = events_of(http.post(RESPONSES, json=body | {"stream": True}))
        response = Response.model_validate(events[-1]["response"])
        again = [
            {"role": "user", "content": CAPITAL},
            *events[-1]["response"]["output"],
            {"role": "user", "content": CAPITAL},
        ]
        plain = http.post(RESPONSES, json=body | {"input": again, "reasoning": {"effort": "none"}}).json()

    def item(name):
        return [
            "output_item.added",
            "content_part.added",
            f"{name}.delta",
            f"{name}.done",
            "content_part.done",
            "output_item.done",
        ]

    assert checked_kinds(events) == [
        "created",
        "in_progress",
        *item("reasoning_text"),
        *item("output_text"),
        "completed",
    ]
    assert "France" in response.output[0].content[0].text
    assert "think" not in response.output_text
    assert 0 < response.usage.output_tokens_details.reasoning_tokens < response.usage.output_tokens
    assert [item["type"] for item in plain["output"]] == ["message"]


@pytest.mark.parametrize(
    ("fields", "param", "named"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "previous_response_id"),
        (
            {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}},
            "tool_choice",
            "web_search",
        ),
        ({"tools": [{"type": "functon", "name": "a"}]}, "tools[0]", "functon"),
        ({"input": []}, "input", "input"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input[0]", "item_reference"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
            "input[0].content",
            "input_image",
        ),
        ({"input": "word " * 5000}, "input", "context"),
        ({"max_output_tokens": -5}, "max_output_tokens", "max_output_tokens"),
        ({"reasoning": {"effort": "lots"}}, "reasoning.effort", "reasoning.effort"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema", "text.format.schema"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(client, fields, param, named):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.responses.create(model="any", input="Hi", extra_body=fields)
    assert refusal.value.param == param
    assert named in refusal.value.body["message"]
