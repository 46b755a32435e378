import json

import jsonschema
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from byheart.chat.tools import MAX_TOOL_CHARACTERS, MAX_TOOLS
from tests.server.tooling import (
    CAPITAL,
    CITY,
    PARIS,
    QUESTION,
    TOOLS,
    WEATHER,
    bias_to_two_calls,
    chat_with_example,
    check_two_calls,
    thinking_server,
)

CHAT = "/v1/chat/completions"
GREEDY = {"model": "any", "temperature": 0, "max_tokens": 60}
ASK = {**GREEDY, "messages": chat_with_example(), "tools": TOOLS}
FRANCE = {**GREEDY, "messages": [{"role": "user", "content": CAPITAL}]}


def arguments_of(message):
    return [json.loads(call.function.arguments) for call in message.tool_calls or ()]


@pytest.fixture
def two_calls(runtime, monkeypatch):
    return {"tool_choice": "required", **bias_to_two_calls(runtime, monkeypatch)}


def test_two_calls_come_whole_by_openais_own_types(http, two_calls):
    (choice,) = ChatCompletion.model_validate(
        http.post(CHAT, json=ASK | two_calls).json(), strict=True
    ).choices
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    check_two_calls(arguments_of(choice.message))


def test_two_streamed_calls_have_their_own_indices_and_ids(client, two_calls):
    chunks = list(client.chat.completions.create(**ASK | two_calls, stream=True))
    choices = [
        ChatCompletionChunk.model_validate(chunk.to_dict(), strict=True).choices[0] for chunk in chunks
    ]
    deltas = [call for choice in choices for call in choice.delta.tool_calls or ()]
    openings = [call for call in deltas if call.id]
    assert [(call.index, call.function.name) for call in openings] == [(0, "weather"), (1, "weather")]
    assert openings[0].id != openings[1].id
    arguments = [
        "".join(call.function.arguments for call in deltas if call.index == index) for index in (0, 1)
    ]
    check_two_calls(list(map(json.loads, arguments)))
    assert not any(choice.delta.content for choice in choices)
    assert [choice.finish_reason for choice in choices] == [None] * (len(choices) - 1) + ["tool_calls"]


@pytest.mark.parametrize(
    "fields",
    [
        {"parallel_tool_calls": False},
        {"tool_choice": {"type": "function", "function": {"name": "weather"}}},
    ],
)
def test_one_call_is_enforced_on_a_model_that_wants_two(client, two_calls, fields):
    assert arguments_of(client.chat.completions.create(**ASK | two_calls | fields).choices[0].message) == [
        PARIS
    ]


def test_the_model_chooses_to_call_unless_it_may_not(client):
    assert arguments_of(client.chat.completions.create(**ASK).choices[0].message) == [PARIS]
    message = (
        client.chat.completions.create(**ASK | {"tool_choice": "none", "max_tokens": 12}).choices[0].message
    )
    assert message.tool_calls is None
    assert "<tool_call>" not in message.content


def test_each_candidate_has_its_own_calls_and_all_its_logprobs(client):
    fields = {"n": 2, "tool_choice": "required", "parallel_tool_calls": False, "logprobs": True}
    with client.chat.completions.stream(
        **ASK | fields | {"tools": [{"type": "function", "function": WEATHER | {"strict": True}}]}
    ) as stream:
        first, second = stream.get_final_completion().choices
    assert first.message.tool_calls[0].id != second.message.tool_calls[0].id
    for choice in (first, second):
        (call,) = choice.message.tool_calls
        jsonschema.validate(call.function.parsed_arguments, CITY)
        assert call.function.arguments in "".join(token.token for token in choice.logprobs.content)


def test_a_session_keeps_calls_and_results(http, client):
    *earlier, question = chat_with_example()
    session = http.post("/v1/sessions", json={"messages": earlier}).json()["id"]
    in_session = ASK | {"extra_body": {"session": session}}
    called = client.chat.completions.create(**in_session | {"messages": [question]}).choices[0].message
    results = [{"role": "tool", "tool_call_id": call.id, "content": "hot"} for call in called.tool_calls]
    kept = client.chat.completions.create(**in_session | {"messages": results, "max_tokens": 6})
    whole = client.chat.completions.create(
        **ASK | {"messages": [*earlier, question, called, *results], "max_tokens": 6}
    )
    assert kept.usage.prompt_tokens == whole.usage.prompt_tokens
    assert kept.choices[0].message.content == whole.choices[0].message.content
    stored = http.get(f"/v1/sessions/{session}").json()["messages"][len(earlier) + 1]
    assert stored["tool_calls"] == [call.to_dict() for call in called.tool_calls]


def test_a_prefill_is_continued_and_kept_as_one_message(http):
    session = http.post("/v1/sessions").json()["id"]
    messages = [*FRANCE["messages"], {"role": "assistant", "content": "Why, it is"}]
    reply = http.post(CHAT, json=FRANCE | {"messages": messages, "session": session, "max_tokens": 8}).json()
    text = reply["choices"][0]["message"]["content"]
    assert text.startswith(" ")
    assert "Paris" in text
    stored = http.get(f"/v1/sessions/{session}").json()["messages"]
    assert stored[1:] == [{"role": "assistant", "content": "Why, it is" + text}]


@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({}, True),
        ({"reasoning_effort": "none"}, False),
        ({"chat_template_kwargs": {"enable_thinking": False}}, False),
        ({"think": False}, False),
    ],
)
def test_a_schema_holds_with_thinking_on_and_off(start_server, runtime, fields, thinks):
    format = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    body = FRANCE | fields | {"response_format": format}
    with thinking_server(start_server, runtime) as http:
        reply = http.post(CHAT, json=body).json()
        lines = http.post(CHAT, json=body | {"stream": True}).iter_lines()
    message = reply["choices"][0]["message"]
    jsonschema.validate(json.loads(message["content"]), CITY)
    assert bool(message.get("reasoning_content")) == thinks
    assert bool(reply["usage"]["completion_tokens_details"]["reasoning_tokens"]) == thinks
    deltas = [json.loads(line[6:])["choices"][0]["delta"] for line in lines if line.startswith("data: {")]
    for key in ("content", "reasoning_content"):
        assert "".join(delta.get(key, "") for delta in deltas) == message.get(key, "")


def test_other_servers_names_for_options_work(http):
    def answer(**fields):
        reply = http.post(CHAT, json={"messages": FRANCE["messages"], "temperature": 0, **fields}).json()
        return reply["choices"][0]["message"]["content"]

    ours = answer(max_tokens=5, repeat_penalty=5)
    assert answer(n_predict=5, repetition_penalty=5, top_k=-1, cache_prompt=True, keep_alive="5m") == ours
    assert ours != answer(max_tokens=5)
    assert "Paris" in answer(n_predict=-1)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tools": "all"}, "tools"),
        ({"tools": [{"type": "custom", "custom": {"name": "a"}}]}, "tools[0].type"),
        ({"tools": [{"type": "function", "function": {"name": 'a"b'}}]}, "tools[0].function.name"),
        ({"tools": TOOLS * 2}, "tools[1]"),
        ({"tools": TOOLS * (MAX_TOOLS + 1)}, "tools"),
        ({"tools": [{"function": WEATHER | {"description": "a" * MAX_TOOL_CHARACTERS}}]}, "tools"),
        ({"tools": [{"function": {"name": "a", "strict": True, "parameters": {"not": {}}}}]}, "tools[0]"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": "sometimes", "tools": TOOLS}, "tool_choice"),
        ({"tool_choice": {"type": "function", "function": {"name": "other"}}, "tools": TOOLS}, "tool_choice"),
        ({"parallel_tool_calls": "maybe"}, "parallel_tool_calls"),
        ({"reasoning_effort": "lots"}, "reasoning_effort"),
        ({"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs"),
        ({"chat_template_kwargs": {"enable_thinking": "false"}}, "chat_template_kwargs.enable_thinking"),
        ({"messages": chat_with_example()[:-1], "json_object": True}, "json_object"),
        ({"echo": True}, "echo"),
    ],
)
def test_a_bad_field_gets_a_400_that_names_it(client, fields, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat.completions.create(**FRANCE, extra_body=fields)
    assert refusal.value.param == param
    assert param in refusal.value.body["message"]


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_langchain_calls_tools_and_gets_structured_output(http, monkeypatch, use_responses_api):
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    from langchain_core.messages import ToolMessage
    from langchain_openai import ChatOpenAI

    url = str(http.base_url.join("/v1"))
    model = ChatOpenAI(
        **GREEDY, base_url=url, api_key="none", max_retries=0, use_responses_api=use_responses_api
    )
    with_tools = model.bind_tools(TOOLS)
    first, *chunks = with_tools.stream(chat_with_example())
    called = sum(chunks, first)
    assert [call["args"] for call in called.tool_calls] == [PARIS]
    results = [ToolMessage("hot", tool_call_id=call["id"]) for call in called.tool_calls]
    answered = with_tools.invoke([*chat_with_example(), called, *results])
    assert answered.text or answered.tool_calls

    for method in ("json_schema", "function_calling"):
        structured = model.with_structured_output(
            {"title": "weather", "description": "", **CITY}, method=method
        )
        jsonschema.validate(structured.invoke(QUESTION), CITY)
