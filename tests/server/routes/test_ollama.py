"""Ollama's routes, through its own client."""

import json
from contextlib import closing
from dataclasses import replace

import jsonschema
import ollama
import pytest

from byheart.config.settings import Settings
from byheart.decoding.request import Delta, Failed, Ticket
from byheart.errors import EngineError
from byheart.media.parts import MediaPart
from byheart.protocols.ollama.request import messages_in
from byheart.runtime.registry import served_models
from byheart.server import answering
from tests.server.routes.test_agents import prompts  # noqa: F401 (a fixture)
from tests.server.tooling import CAPITAL, CITY, EXAMPLE, PARIS, QUESTION, TOOLS, thinking_server

MODEL, EMBEDDER = "smollm2:135m", "all-minilm"
ASKING = [{"role": "user", "content": CAPITAL}]
BRIEF = {"temperature": 0, "num_predict": 12}


def client_of(http, **more):
    return ollama.Client(str(http.base_url), trust_env=False, **more)


@pytest.fixture(scope="module")
def server(start_server, runtime, home):
    language, embedder = served_models(
        ["smollm2-135m", "all-minilm-l6-v2"], Settings(home=home, ctx_size=512)
    )
    language = replace(language, info=replace(language.info, context=runtime.context), load=lambda: runtime)
    encoder = embedder.load()
    with closing(encoder), start_server([language, replace(embedder, load=lambda: encoder)]) as http:
        yield http


@pytest.fixture(scope="module")
def sdk(server):
    with client_of(server) as client:
        yield client


def lines_of(response):
    assert response.headers["content-type"] == "application/x-ndjson"
    return [json.loads(line) for line in response.text.removesuffix("\n").split("\n")]


def test_a_chat_is_openais_answer_whole_and_streamed(sdk, server):
    body = {"messages": ASKING, "temperature": 0, "max_tokens": 12, "logprobs": True, "top_logprobs": 2}
    theirs = server.post("/v1/chat/completions", json=body).json()
    ask = {"messages": ASKING, "options": BRIEF, "logprobs": True, "top_logprobs": 2}
    whole, (*chunks, last) = sdk.chat(MODEL, **ask), sdk.chat(MODEL, stream=True, **ask)

    (choice,) = theirs["choices"]
    assert "Paris" in whole.message.content
    assert whole.message.content == "".join(c.message.content for c in chunks) == choice["message"]["content"]
    assert [each.logprob for each in whole.logprobs] == [e["logprob"] for e in choice["logprobs"]["content"]]
    assert [each for chunk in chunks for each in chunk.logprobs] == whole.logprobs
    assert not any(chunk.done for chunk in chunks)
    for end in (whole, last):
        assert (end.model, end.done, end.done_reason) == (MODEL, True, "stop")
        assert end.prompt_eval_count == theirs["usage"]["prompt_tokens"]
        assert end.eval_count == theirs["usage"]["completion_tokens"]
        parts = (end.load_duration, end.prompt_eval_duration, end.eval_duration)
        assert min(parts) > 0
        assert sum(parts) <= end.total_duration + len(parts)  # each is rounded


def test_curl_needs_no_content_type_and_gets_a_stream(server):
    body = json.dumps({"model": MODEL, "prompt": CAPITAL, "options": BRIEF | {"num_predict": 2}})
    response = server.post(
        "/api/generate", content=body, headers={"content-type": "application/x-www-form-urlencoded"}
    )
    *chunks, last = lines_of(response)
    assert "".join(chunk["response"] for chunk in chunks) == "The capital"
    assert (last["response"], last["done_reason"], last["eval_count"]) == ("", "length", 2)


def test_generate_writes_a_chat_unless_it_is_raw_or_has_a_suffix(sdk, runtime, prompts):  # noqa: F811
    one = {"num_predict": 1}
    sdk.generate(MODEL, "Hi", system="Be brief.", options=one)
    assert sdk.generate(MODEL, "Hi", raw=True, options=one).context is None
    assert prompts == ["system\nBe brief.\nuser\nHi\nassistant\n", "Hi"]
    with pytest.raises(ollama.ResponseError, match="cannot fill in the middle"):
        sdk.generate(MODEL, "def add(", suffix="return a + b")


def test_a_context_carries_a_conversation_on(sdk, runtime):
    first = sdk.generate(MODEL, "My name is Priya. Say hello.", options=BRIEF)
    second = sdk.generate(MODEL, "What is my name?", context=first.context, options=BRIEF)
    assert first.context[-1] in runtime.tokenizer.end_tokens
    assert second.context[: len(first.context)] == first.context
    assert "Priya" in second.response


def test_format_is_any_json_or_a_schema(sdk):
    ask = 'Give {"city": ...} for the capital of France.'
    assert isinstance(
        json.loads(sdk.generate(MODEL, ask, format="json", options={"temperature": 0}).response), dict
    )
    jsonschema.validate(json.loads(sdk.chat(MODEL, ASKING, format=CITY).message.content), CITY)
    jsonschema.validate(json.loads(sdk.generate(MODEL, CAPITAL, raw=True, format=CITY).response), CITY)


def test_any_json_may_follow_an_indented_example_but_not_write_endless_whitespace(sdk, runtime):
    def shown(name):
        return json.dumps({"people": [{"name": name}]}, indent=2)

    prompt = f"Q: Ann sings.\nA:\n{shown('Ann')}\nQ: Tom runs.\nA:\n"
    assert sdk.generate(MODEL, prompt, raw=True, format="json", options={"temperature": 0}).response == shown(
        "Tom"
    )
    (newline,) = runtime.tokenizer.encode_verbatim("\n")
    options = BRIEF | {"logit_bias": {newline: 100}}
    assert "\n\n" not in sdk.generate(MODEL, prompt, raw=True, format="json", options=options).response


def chat_with_example():
    question, cities, answer = EXAMPLE
    calls = [{"function": {"name": "weather", "arguments": {"city": city}}} for city in cities]
    return [
        {"role": "user", "content": question},
        {"role": "assistant", "tool_calls": calls},
        *({"role": "tool", "tool_name": "weather", "content": "cold"} for _ in cities),
        {"role": "assistant", "content": answer},
        {"role": "user", "content": QUESTION},
    ]


def test_a_tool_call_comes_whole_or_not_at_all(sdk):
    ask = {"messages": chat_with_example(), "tools": TOOLS, "options": {"temperature": 0}}
    whole, chunks = sdk.chat(MODEL, **ask), list(sdk.chat(MODEL, stream=True, **ask))
    call = whole.message.tool_calls[0].function
    assert (call.name, call.arguments, whole.done_reason) == ("weather", PARIS, "stop")
    assert [call for chunk in chunks for call in chunk.message.tool_calls or ()] == whole.message.tool_calls

    cut = sdk.chat(MODEL, **ask | {"options": {"temperature": 0, "num_predict": 14}})
    assert (cut.message.tool_calls, cut.done_reason) == (None, "length")


def test_a_python_function_with_a_union_is_a_tool(sdk, prompts):  # noqa: F811
    def weather(city: str | int, days: list[int] | None = None):
        """The weather in a city."""

    sdk.chat(MODEL, ASKING, tools=[weather], options={"num_predict": 1})
    assert '"type": ["integer", "string"]' in prompts[0]


def test_each_result_finds_its_call_by_id_or_name_or_order():
    calls = [{"id": id, "function": {"name": name}} for id, name in ("xa", "yb", "za", "wa")]
    results = [{"tool_call_id": "z"}, {"tool_name": "b"}, {"tool_name": "a"}, {}, {}]
    caller, *answers = messages_in(
        {"messages": [{"role": "Assistant", "tool_calls": calls}, *({"role": "tool"} | r for r in results)]}
    )
    x, y, z, w = (call["id"] for call in caller["tool_calls"])
    assert [answer["tool_call_id"] for answer in answers] == [z, y, x, w, None]


def test_an_image_is_data_and_never_an_address():
    (message,) = messages_in({"messages": [{"role": "user", "content": "Hi", "images": ["http://a/b.png"]}]})
    image, text = message["content"]
    assert (image, text) == (
        MediaPart("image", "data:;base64,http://a/b.png"),
        {"type": "text", "text": "Hi"},
    )


def test_thinking_is_apart_from_the_answer(start_server, runtime):
    options = {"temperature": 0, "num_predict": 24}
    with thinking_server(start_server, runtime) as http, client_of(http) as sdk:
        message = sdk.chat("any", ASKING, think=True, options=options).message
        chunks = list(sdk.generate("any", CAPITAL, think="high", stream=True, options=options))
        assert "thinking" in sdk.show("any").capabilities
        assert sdk.chat("any", ASKING, think=False, format=CITY).message.thinking is None
    assert (message.thinking, message.content) == ("I know France.", "Paris")
    assert "".join(chunk.thinking or "" for chunk in chunks) == message.thinking
    assert "".join(chunk.response for chunk in chunks) == message.content
    assert chunks[0].model == runtime.name  # and not "any"


def test_options_are_sampled_as_on_other_routes(sdk, server):
    sampling = {"seed": 7, "temperature": 1.5, "top_k": 20, "repeat_penalty": 1.3, "stop": ["."]}
    theirs = server.post("/v1/completions", json={"prompt": "Once", "max_tokens": 8} | sampling).json()
    unused = {"num_gpu": 1, "num_thread": 64, "num_keep": 4, "mirostat": 2, "repeat_last_n": 64}
    ours = sdk.generate(
        MODEL, "Once", raw=True, options=sampling | unused | {"num_predict": 8}, keep_alive="5m"
    )
    assert ours.response == theirs["choices"][0]["text"]


def test_no_prompt_is_ever_cut(sdk, server, runtime):
    assert sdk.chat(MODEL, ASKING, options={"num_ctx": 4, "num_predict": 1}).prompt_eval_count > 30
    long = {"prompt": "word " * 5000, "truncate": True, "options": {"num_ctx": 8192}}
    for body in (long, long | {"raw": True}, {"prompt": "Hi", "context": [5] * runtime.context}):
        response = server.post("/api/generate", json=body)
        assert response.status_code == 400
        assert str(runtime.context) in response.json()["error"]


def test_an_empty_request_loads_the_model(start_server, runtime, server):
    with start_server(server.service.models.served) as http, client_of(http) as sdk:
        assert [model.model for model in sdk.ps().models] == ["smollm2-135m:latest"]
        assert sdk.generate(MODEL).done_reason == sdk.chat(MODEL).done_reason == "load"
        assert [chunk.done_reason for chunk in sdk.chat(MODEL, stream=True, keep_alive=-1)] == ["load"]
        assert {sdk.generate(MODEL, keep_alive=zero).done_reason for zero in (0, "0", "0m")} == {"unload"}
        assert sdk.embed(EMBEDDER).embeddings == sdk.embeddings(EMBEDDER).embedding == []
        assert [model.context_length for model in sdk.ps().models] == [runtime.context, 512]


def test_embeddings_are_openais_and_cut_only_on_request(sdk, server):
    texts = ["Berlin has museums.", "世界"]
    theirs = server.post("/v1/embeddings", json={"model": "all-minilm:latest", "input": texts}).json()
    ours = sdk.embed(EMBEDDER, texts)
    assert ours.embeddings == [each["embedding"] for each in theirs["data"]]
    assert (ours.model, ours.prompt_eval_count) == (EMBEDDER, theirs["usage"]["prompt_tokens"])
    assert sdk.embeddings(EMBEDDER, texts[0]).embedding == ours.embeddings[0]
    assert len(sdk.embed(EMBEDDER, texts[0], dimensions=8).embeddings[0]) == 8
    for embed in (sdk.embed, sdk.embeddings):
        with pytest.raises(ollama.ResponseError, match=r'602 tokens.*"truncate": true'):
            embed(EMBEDDER, "word " * 600)
    assert sdk.embed(EMBEDDER, "word " * 600, truncate=True).prompt_eval_count == 512


def test_what_applications_ask_at_their_start(sdk, server, runtime):
    assert "Ollama is running" in server.get("/").text
    assert server.head("/").status_code == server.head("/api/tags").status_code == 200
    assert all(map(str.isdigit, server.get("/api/version").json()["version"].split(".")))
    models = sdk.list().models
    names = ["smollm2-135m:latest", MODEL, "all-minilm-l6-v2:latest", "all-minilm:22m"]
    assert [model.model for model in models] == names
    details = models[0].details
    assert (details.family, details.parameter_size) == ("llama", "135M")
    assert details.quantization_level == "Q8_0"
    assert len(models[0].digest) == 64
    shown = [sdk.show(name) for name in names]
    assert [each.capabilities for each in shown[1:3]] == [["completion", "tools"], ["embedding"]]
    assert shown[0].modelinfo["llama.context_length"] == runtime.context
    assert shown[2].modelinfo["bert.embedding_length"] == 384
    assert sdk.pull(MODEL).status == "success"


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("chat", {"model": "llama3.2", "messages": ASKING}, 404, "the models are smollm2-135m"),
        ("chat", {"model": EMBEDDER, "messages": ASKING}, 400, "needs a language model"),
        ("chat", {"messages": "Hi"}, 400, "messages: "),
        ("chat", {"prompt": "Hi"}, 400, "prompt is not supported"),
        ("chat", {"messages": [{"role": "robot"}]}, 400, "messages[0].role"),
        ("chat", {"messages": [ASKING[0] | {"images": ["AAAA"]}]}, 400, "--mmproj"),
        ("chat", {"messages": ASKING, "format": "yaml"}, 400, 'format: it must be "json"'),
        ("chat", {"messages": ASKING, "format": {"type": "thing"}}, 400, "format: "),
        ("chat", {"messages": ASKING, "think": 1}, 400, "think: "),
        ("chat", {"messages": ASKING, "tools": [{"function": 3}]}, 400, "tools[0].function"),
        ("chat", {"messages": ASKING, "options": {"num_predict": "many"}}, 400, "num_predict: "),
        ("chat", {"messages": ASKING, "options": {"typical_p": 0.5}}, 400, "typical_p"),
        ("chat", {"messages": ASKING, "options": {"repeat_last_n": 9, "repeat_penalty": 2}}, 400, "last_n"),
        ("generate", {"messages": ASKING}, 400, "messages is not supported"),
        ("generate", {"prompt": "Hi", "images": ["AAAA"]}, 400, "--mmproj"),
        ("generate", {"prompt": "Hi", "raw": True, "system": "Be brief."}, 400, "system needs"),
        ("generate", {"prompt": "Hi", "template": "{{ .Prompt }}"}, 400, "template is not supported"),
        ("generate", {"prompt": "Hi", "context": [10**9]}, 400, "token"),
        ("embed", {"model": MODEL, "input": "Hi"}, 400, "needs an embedding"),
        ("embed", {"prompt": "Hi"}, 400, "prompt is not supported"),
        ("embeddings", {"input": "Hi"}, 400, "input is not supported"),
        ("show", {}, 400, "model must be"),
        ("show", {"name": "/etc/passwd"}, 404, "there is no model"),
        ("pull", {"model": "qwen3:4b"}, 404, "add it to `byheart serve`"),
        ("create", {"model": "mine"}, 501, "give a GGUF file"),
        ("me", {}, 404, "POST /api/me"),
    ],
)
def test_an_error_is_one_text_that_names_its_cause(server, route, body, status, cause):
    response = server.post(f"/api/{route}", json=body)
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_a_wait_sends_empty_chunks_and_a_failure_ends_the_stream(sdk, runtime, monkeypatch):
    listeners = []
    monkeypatch.setattr(answering, "KEEP_ALIVE_SECONDS", 0.01)
    monkeypatch.setattr(runtime.answerer, "submit", lambda _, hear: listeners.append(hear) or Ticket(list))
    stream = sdk.chat(MODEL, ASKING, stream=True)
    assert next(stream).message.content == ""
    listeners[0](Delta("Paris", ()))
    listeners[0](Failed(EngineError("the engine has stopped")))
    assert next(chunk.message.content for chunk in stream if chunk.message.content) == "Paris"
    with pytest.raises(ollama.ResponseError, match="the engine has stopped"):
        next(stream)


def test_keys_origins_and_metrics_apply(start_server, runtime, server):
    assert "--cors-origin" in server.get("/api/tags", headers={"origin": "https://a.example"}).json()["error"]
    with start_server(runtime, api_key="secret-of-ours") as http:
        with client_of(http) as stranger, pytest.raises(ollama.ResponseError, match="needs an API key"):
            stranger.list()
        with client_of(http, headers={"Authorization": "Bearer secret-of-ours"}) as sdk:
            sdk.chat(MODEL, ASKING, options=BRIEF)
        metrics = http.get("/metrics", headers={"x-api-key": "secret-of-ours"}).text
    assert 'byheart_requests_total{model="smollm2-135m",route="/api/chat",status="200"} 1.0' in metrics
