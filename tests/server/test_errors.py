import copy

import openai
import pytest

from byheart.chat.template import ChatTemplate
from tests.prompts import chat_tokens

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
HI = [{"role": "user", "content": "Hi"}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
ALTERNATING = "{{ raise_exception('roles must alternate') if messages[-1].role == messages[-2].role }}"
TOOL = {"type": "function", "function": {"name": "weather"}}


def error_of(response, status):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    assert error["type"] == ("invalid_request_error" if status < 500 else "server_error")
    assert "\n" not in error["message"]
    return error


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("route", "fields", "param"),
    [
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": None}, "messages"),
        (CHAT, {"messages": [{"role": "wizard", "content": "Hi"}]}, "messages[0].role"),
        (CHAT, {"messages": [{"role": "user", "content": [IMAGE]}]}, "messages[0].content"),
        (CHAT, {"temperature": -1}, "temperature"),
        (CHAT, {"logit_bias": {"9999999": 1}}, "logit_bias"),
        (CHAT, {"logit_bias": {"-1": 1}}, "logit_bias"),
        (CHAT, {"logprobs": True, "top_logprobs": 1000000}, "top_logprobs"),
        (CHAT, {"top_logprobs": 1000000}, "top_logprobs"),
        (CHAT, {"max_tokens": -5}, "max_tokens"),
        (CHAT, {"max_completion_tokens": -5}, "max_completion_tokens"),
        (CHAT, {"stream_options": {"include_usage": "maybe"}}, "stream_options.include_usage"),
        (CHAT, {"functions": [TOOL["function"]]}, "functions"),
        (CHAT, {"n": 0}, "n"),
        (CHAT, {"n": 17}, "n"),
        (CHAT, {"best_of": 17}, "best_of"),
        (CHAT, {"n": 2, "best_of": 3}, "best_of"),
        (CHAT, {"n": 2, "session": "any"}, "n"),
        (CHAT, {"store": "never"}, "store"),
        (CHAT, {"prediction": {"type": "image"}}, "prediction"),
        (CHAT, {"prediction": {"type": "content", "content": "x" * 200_001}}, "prediction"),
        (COMPLETIONS, {"session": "any"}, "session"),
        (COMPLETIONS, {"prompt": ""}, "prompt"),
        (COMPLETIONS, {"prompt": []}, "prompt"),
        (COMPLETIONS, {"prompt": 5}, "prompt"),
        (COMPLETIONS, {"prompt": [1, 2**70]}, "prompt"),
        (COMPLETIONS, {"prompt": [1, -1]}, "prompt"),
        (COMPLETIONS, {"logprobs": 21}, "logprobs"),
    ],
)
def test_a_bad_field_gets_a_400_that_names_it(http, route, fields, param, stream):
    body = {"messages": HI} if route == CHAT else {"prompt": "Hi"}
    error = error_of(http.post(route, json=body | {"max_tokens": 1, "stream": stream} | fields), 400)
    assert error["param"] == param
    assert param in error["message"]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"messages": [',
        b"[]",
        b"\xff\xfe",
        b'{"temperature": NaN}',
        b'{"user": "\\ud800"}',
        b"[" * 100_000,
    ],
    ids=["empty", "cut", "array", "not UTF-8", "NaN", "lone surrogate", "deep"],
)
def test_a_body_that_is_no_json_object_gets_a_400(http, content):
    assert "JSON" in error_of(http.post(CHAT, content=content), 400)["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_past_the_context_gets_both_counts(client, runtime, stream):
    messages = [{"role": "user", "content": "word " * 5000}]
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(model="", messages=messages, stream=stream)
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "messages")
    assert str(len(chat_tokens(runtime, messages))) in caught.value.message
    assert str(runtime.context) in caught.value.message


@pytest.mark.parametrize(
    ("source", "reason"), [(ALTERNATING, "roles must alternate"), (None, "no chat template")]
)
def test_a_templates_refusal_is_a_400_with_its_reason(start_server, runtime, monkeypatch, source, reason):
    tokenizer = copy.copy(runtime.tokenizer)
    tokenizer.chat_template = source
    monkeypatch.setattr(runtime, "template", ChatTemplate(tokenizer))
    with start_server(runtime) as http:
        response = http.post(CHAT, json={"messages": [{"role": "system", "content": "Be brief."}, *HI, *HI]})
    assert reason in error_of(response, 400)["message"]


@pytest.fixture
def tokenised(runtime, monkeypatch):
    """The length of each text that reaches the tokenizer."""
    lengths = []
    encode = runtime.tokenizer.encode_verbatim

    def counted(text, **options):
        lengths.append(len(text))
        return encode(text, **options)

    monkeypatch.setattr(runtime.tokenizer, "encode_verbatim", counted)
    return lengths


def test_fifty_thousand_messages_are_refused_untokenised(http, tokenised):
    assert error_of(http.post(CHAT, json={"messages": HI * 50_000}), 400)["param"] == "messages"
    assert tokenised == []


@pytest.mark.parametrize(("words", "most_tokenised"), [(1_000_000, 0), (60_000, 100_000)])
def test_a_huge_text_is_refused_without_tokenising_it_all(http, tokenised, words, most_tokenised):
    text = "word " * words
    for route, body in [
        (CHAT, {"messages": [{"role": "user", "content": text}]}),
        (COMPLETIONS, {"prompt": text}),
    ]:
        tokenised.clear()
        assert error_of(http.post(route, json=body), 400)["code"] == "context_length_exceeded"
        assert sum(tokenised) <= most_tokenised


def test_a_body_past_the_limit_gets_a_413_declared_or_chunked(http, client):
    with pytest.raises(openai.APIStatusError, match="8 MiB") as caught:
        client.completions.create(model="", prompt="x" * 15_000_000)
    assert caught.value.status_code == 413
    assert "8 MiB" in error_of(http.post(CHAT, content=iter([b" " * (8 << 20), b"{}"])), 413)["message"]


def test_a_wrong_path_or_method_is_named(http):
    assert "POST /v1/nothing" in error_of(http.post("/v1/nothing"), 404)["message"]
    response = http.get(CHAT)
    assert f"GET {CHAT}" in error_of(response, 405)["message"]
    assert response.headers["allow"] == "POST"


def test_a_bug_is_a_500_that_keeps_its_details_in_the_log(start_server, runtime, monkeypatch, caplog):
    def fail(*arguments):
        raise ZeroDivisionError("private detail")

    monkeypatch.setattr(runtime.template, "render", fail)
    with start_server(runtime) as http:
        assert "private detail" not in error_of(http.post(CHAT, json={"messages": HI}), 500)["message"]
    assert "private detail" in caplog.text


def test_every_route_is_a_503_while_the_model_loads(start_server):
    with start_server(None) as http:
        for response in (http.get("/health"), http.get("/v1/models"), http.post(CHAT, json={"messages": HI})):
            assert error_of(response, 503)["message"] == "the model is loading"
