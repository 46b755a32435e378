"""What Codex and Claude Code send, in the shapes that the real clients have."""

import copy
import json

import anthropic
import pytest
from anthropic.types import ModelInfo
from openai.types.responses import Response

from tests.chat.test_rendering import TWO_ROLES
from tests.server.routes.test_responses import GREEDY, RESPONSES, checked_kinds
from tests.server.tooling import CAPITAL, CITY, WEATHER, events_of, thinking_server

MESSAGES = "/v1/messages"
PATCH = 'start: "*** Begin\\n" line ~ 2 "*** End"\nline: /[+-]/ ("\\"é\\"" | "b") "\\n"'
TOOLS = [
    {"type": "function", **WEATHER},
    {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": PATCH}},
    {
        "type": "namespace",
        "name": "maps",
        "description": "Places",
        "tools": [{"type": "function", **WEATHER}],
    },
    {"type": "tool_search", "execution": "client", "parameters": CITY},
    {"type": "web_search", "external_web_access": False},
]
ASK = GREEDY | {"input": CAPITAL, "tools": TOOLS, "max_output_tokens": 90}


@pytest.fixture
def prompts(runtime, monkeypatch):
    """The text of each prompt that reaches the model."""
    seen, submit = [], runtime.answerer.submit

    def watch(request, listener):
        seen.append(runtime.tokenizer.decode(request.prompt))
        return submit(request, listener)

    monkeypatch.setattr(runtime.answerer, "submit", watch)
    return seen


def only_call(http, choice, **more):
    events = events_of(http.post(RESPONSES, json=ASK | {"tool_choice": choice, "stream": True} | more))
    # The first and last events repeat the request's tools, as they were sent.
    kinds = checked_kinds(events[2:-1], first=2)
    (item,) = events[-1]["response"]["output"]
    assert item == events[-2]["item"]
    return item, kinds


def test_a_custom_tool_gets_a_text_in_its_grammar_and_a_hosted_one_is_left_out(http, prompts, caplog):
    item, kinds = only_call(http, {"type": "custom", "name": "patch"})
    assert kinds[1:-1] == ["custom_tool_call_input.delta", "custom_tool_call_input.done"]
    first, *lines, last = item["input"].split("\n")
    assert (item["type"], item["name"], first, last) == ("custom_tool_call", "patch", "*** Begin", "*** End")
    assert [line[1:] in ('"é"', "b") for line in lines] == [True, True]
    assert "web_search" in caplog.text and "web_search" not in prompts[0]

    output = {"type": "custom_tool_call_output", "call_id": item["call_id"], "output": "Patched."}
    again = {"input": [{"role": "user", "content": CAPITAL}, item, output], "max_output_tokens": 0}
    http.post(RESPONSES, json=ASK | again).raise_for_status()
    assert json.dumps(item["input"], ensure_ascii=False) in prompts[1]
    assert "Result of patch: Patched." in prompts[1]


def test_a_call_in_a_namespace_says_so(http, prompts):
    item, _ = only_call(http, {"type": "function", "name": "weather", "namespace": "maps"})
    assert (item["type"], item["namespace"], item["name"]) == ("function_call", "maps", "weather")
    assert "Places" in prompts[0]


def test_tools_that_a_search_finds_or_an_item_adds_can_be_called(http):
    search, _ = only_call(http, {"type": "tool_search"})
    assert (search["type"], search["execution"], list(search["arguments"])) == (
        "tool_search_call",
        "client",
        ["city"],
    )
    found = [{"type": "function", "name": "clock"}]
    for items in (
        [search, {"type": "tool_search_output", "call_id": search["call_id"], "tools": found}],
        [{"type": "additional_tools", "role": "developer", "tools": found}],
    ):
        choice = {"type": "function", "name": "clock"}
        item, _ = only_call(http, choice, input=[{"role": "user", "content": CAPITAL}, *items])
        assert (item["name"], item["arguments"]) == ("clock", "{}")


def test_a_fault_is_blamed_on_the_tool_as_the_client_lists_it(http):
    broken = {
        "type": "custom",
        "name": "a",
        "format": {"type": "grammar", "syntax": "regex", "definition": "("},
    }
    tools = [TOOLS[-1], {"type": "namespace", "name": "n", "tools": [broken]}]
    assert http.post(RESPONSES, json=ASK | {"tools": tools}).json()["error"]["param"] == "tools[1].tools[0]"


def test_input_tokens_is_the_count_of_the_same_request(http, client):
    body = {"model": "any", "input": CAPITAL, "instructions": "Be brief.", "tools": TOOLS[:1]}
    used = client.responses.create(**body, max_output_tokens=0).usage.input_tokens
    assert client.responses.input_tokens.count(**body).input_tokens == used


@pytest.mark.same_bits
def test_a_response_has_the_logprobs_of_its_text_alone(start_server, runtime, http):
    body = GREEDY | {"input": CAPITAL, "include": ["message.output_text.logprobs"], "top_logprobs": 2}
    chat = {"messages": [{"role": "user", "content": CAPITAL}], "logprobs": True, "top_logprobs": 2}
    same = http.post("/v1/chat/completions", json=GREEDY | chat).json()["choices"][0]["logprobs"]["content"]
    response = http.post(RESPONSES, json=body).json()
    Response.model_validate(response, strict=True)
    assert response["output"][0]["content"][0]["logprobs"] == same != []

    with thinking_server(start_server, runtime) as thinker:
        (part,) = thinker.post(RESPONSES, json=body).json()["output"][1]["content"]
        events = events_of(thinker.post(RESPONSES, json=body | {"stream": True}))
    checked_kinds(events)
    deltas = [event for event in events if event["type"] == "response.output_text.delta"]
    assert [entry for delta in deltas for entry in delta["logprobs"]] == part["logprobs"]
    assert "".join(entry["token"] for entry in part["logprobs"]) == part["text"]


def claude_code(nonce):
    header = f"x-anthropic-billing-header: cc_version=2.1; cch={nonce};"
    result = {
        "type": "tool_result",
        "tool_use_id": "a",
        "content": [{"type": "tool_reference", "tool_name": "weather"}],
    }
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "clock"}}
    return {
        "max_tokens": 1,
        "system": [{"type": "text", "text": header}, {"type": "text", "text": "You are an agent."}],
        "tools": [{"name": "weather", "input_schema": CITY, "defer_loading": True}],
        "thinking": {"type": "adaptive"},
        "messages": [
            {"role": "user", "content": "Rain?"},
            {"role": "system", "content": [{"type": "text", "text": "It is Monday."}]},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "a", "name": "search", "input": {}}],
            },
            {"role": "user", "content": [result, {"type": "text", "text": "Go on."}]},
            {"role": "system", "content": [addition]},
        ],
    }


def test_the_billing_header_is_no_part_of_the_prompt(http, prompts):
    usage = [http.post(MESSAGES, json=claude_code(nonce)).json()["usage"] for nonce in ("1a2b3", "c4d5e")]
    assert usage[1]["input_tokens"] <= 1
    assert "cch" not in prompts[0]
    for text in ("You are an agent.", "It is Monday.", "tool weather is", "Go on.", "tool clock is"):
        assert text in prompts[0]


def test_both_agents_work_on_a_template_that_knows_two_roles_in_turn(start_server, runtime):
    tokenizer, strict = copy.copy(runtime.tokenizer), copy.copy(runtime)
    tokenizer.chat_template = TWO_ROLES
    strict.template = type(runtime.template)(tokenizer)
    items = [{"role": role, "content": "Hi"} for role in ("developer", "developer", "user", "user")]
    with start_server(strict) as http:
        http.post(f"{MESSAGES}/count_tokens", json=claude_code("1")).raise_for_status()
        http.post(f"{RESPONSES}/input_tokens", json=ASK | {"input": items}).raise_for_status()


def test_anthropics_client_lists_the_models(http):
    with anthropic.Anthropic(base_url=str(http.base_url), api_key="none") as client:
        (model,) = client.models.list()
    assert (model.type, model.display_name) == ("model", model.id)
    assert ModelInfo.model_validate(model.to_dict()).created_at.year > 2000
