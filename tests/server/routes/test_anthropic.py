import json
from itertools import groupby

import anthropic
import jsonschema
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter

from tests.server.tooling import (
    CAPITAL,
    CITY,
    EXAMPLE,
    PARIS,
    QUESTION,
    TOOLS,
    WEATHER,
    bias_to_two_calls,
    chat_with_example,
    check_two_calls,
    events_of,
    thinking_server,
)

MESSAGES = "/v1/messages"
FRANCE = {"model": "any", "messages": [{"role": "user", "content": CAPITAL}]}
GREEDY = {"max_tokens": 60, "extra_body": {"temperature": 0}}
TOOL = {"name": "weather", "description": WEATHER["description"], "input_schema": CITY}


def connect(http):
    return anthropic.Anthropic(base_url=str(http.base_url), api_key="none", max_retries=0)


@pytest.fixture(scope="module")
def messages(http):
    with connect(http) as client:
        yield client.messages


@pytest.fixture
def two_calls(runtime, monkeypatch):
    extras = {"temperature": 0, **bias_to_two_calls(runtime, monkeypatch)}
    return {**ask_with_example(), "max_tokens": 60, "tool_choice": {"type": "any"}, "extra_body": extras}


def ask_with_example():
    question, cities, answer = EXAMPLE
    uses = [{"type": "tool_use", "id": city, "name": "weather", "input": {"city": city}} for city in cities]
    results = [
        {"type": "tool_result", "tool_use_id": city, "content": [{"type": "text", "text": "cold"}]}
        for city in cities
    ]
    turns = zip(["user", "assistant"] * 3, [question, uses, results, answer, QUESTION], strict=False)
    return {
        "model": "any",
        "tools": [TOOL],
        "messages": [{"role": role, "content": content} for role, content in turns],
    }


def test_a_message_is_the_chats_answer_in_anthropics_types(http, messages):
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    message = Message.model_validate(
        messages.create(**FRANCE, **GREEDY, system=system).to_dict(), strict=True
    )
    chat = {"messages": [{"role": "system", "content": "Be brief."}, *FRANCE["messages"]], "temperature": 0}
    same = http.post("/v1/chat/completions", json=chat).json()
    assert [block.text for block in message.content] == [same["choices"][0]["message"]["content"]]
    assert (message.stop_reason, message.stop_sequence) == ("end_turn", None)
    prompt_tokens = message.usage.input_tokens + message.usage.cache_read_input_tokens
    assert prompt_tokens == same["usage"]["prompt_tokens"]
    assert messages.count_tokens(**FRANCE, system=system).input_tokens == prompt_tokens


def test_stop_reason_names_a_stop_sequence_or_the_limit(messages):
    with messages.stream(**FRANCE, **GREEDY, stop_sequences=["never", "Par"]) as stream:
        message = stream.get_final_message()
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "Par")
    assert "Par" not in message.content[0].text
    assert messages.create(**FRANCE, max_tokens=1).stop_reason == "max_tokens"


def test_tool_use_comes_whole_and_streamed(http, messages, two_calls):
    with messages.stream(**two_calls) as stream:
        streamed = stream.get_final_message()
    for message in (streamed, messages.create(**two_calls)):
        assert message.stop_reason == "tool_use"
        check_two_calls([block.input for block in message.content])
        assert len({block.id for block in message.content}) == 2
    chat = http.post(
        "/v1/chat/completions", json={"messages": chat_with_example(), "tools": TOOLS, "max_tokens": 0}
    )
    assert messages.count_tokens(**ask_with_example()).input_tokens == chat.json()["usage"]["prompt_tokens"]


@pytest.mark.parametrize(
    "choice", [{"type": "tool", "name": "weather"}, {"type": "any", "disable_parallel_tool_use": True}]
)
def test_tool_choice_is_enforced(messages, two_calls, choice):
    message = messages.create(**two_calls | {"tool_choice": choice})
    assert [block.input for block in message.content] == [PARIS]


def test_a_stream_has_anthropics_events_in_order(http, two_calls):
    extras = two_calls.pop("extra_body")
    events = events_of(http.post(MESSAGES, json=two_calls | extras | {"stream": True}))
    for event in events:
        TypeAdapter(RawMessageStreamEvent).validate_python(event, strict=True)
    block = ["content_block_start", "content_block_delta", "content_block_stop"]
    kinds = [kind for kind, _ in groupby(event["type"] for event in events)]
    assert kinds == ["message_start", *block, *block, "message_delta", "message_stop"]


def test_thinking_is_a_block_of_its_own_if_it_is_asked_for(start_server, runtime):
    ask = {**FRANCE, **GREEDY, "output_config": {"format": {"type": "json_schema", "schema": CITY}}}
    with thinking_server(start_server, runtime) as http, connect(http) as client:
        (plain,) = client.messages.create(**ask).content
        with client.messages.stream(**ask, thinking={"type": "enabled", "budget_tokens": 1024}) as stream:
            thought, text = stream.get_final_message().content
    assert "France" in thought.thinking
    for block in (plain, text):
        jsonschema.validate(json.loads(block.text), CITY)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "messages[0].role"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image", "source": {}}]}]},
            "messages[0].content[0]",
        ),
        ({"messages": [{"role": "user", "content": [{"type": "tool_result"}]}]}, "content[0].tool_use_id"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search_20250305"),
        ({"tools": [{"name": "a"}]}, "tools[0].input_schema"),
        ({"tools": [TOOL], "tool_choice": {"type": "tool", "name": "other"}}, "tool_choice"),
        ({"stop_sequences": [1]}, "stop_sequences[0]"),
        ({"max_tokens": -5}, "max_tokens"),
    ],
)
def test_a_bad_field_gets_anthropics_400(messages, fields, named):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        messages.create(**FRANCE, max_tokens=1, extra_body=fields)
    body = refusal.value.body
    assert (body["type"], body["error"]["type"]) == ("error", "invalid_request_error")
    assert named in body["error"]["message"]


def test_the_clients_key_is_checked(start_server, runtime):
    with start_server(runtime, api_key="right") as http, connect(http) as client:
        with pytest.raises(anthropic.AuthenticationError) as refusal:
            client.messages.count_tokens(**FRANCE)
        assert refusal.value.body["error"]["type"] == "authentication_error"
        assert client.with_options(api_key="right").messages.count_tokens(**FRANCE).input_tokens > 0
