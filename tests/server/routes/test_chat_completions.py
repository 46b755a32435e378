import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.prompts import chat_tokens

CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
STORY = [{"role": "user", "content": "Tell me a story."}]


@pytest.fixture
def chat(client):
    def create(messages=CAPITAL, **fields):
        fields = {"model": "any name", "temperature": 0, "max_tokens": 12, **fields}
        return client.chat.completions.create(messages=messages, **fields)

    return create


def text_of(reply):
    return reply.choices[0].message.content


def streamed_text(stream):
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


def test_a_reply_is_whole_by_openais_own_types(http, runtime):
    response = http.post("/v1/chat/completions", json={"messages": CAPITAL, "temperature": 0})
    reply = ChatCompletion.model_validate(response.json(), strict=True)
    assert "Paris" in text_of(reply)
    assert reply.choices[0].finish_reason == "stop"
    assert (reply.model, reply.system_fingerprint) == (runtime.name, runtime.fingerprint)
    assert reply.usage.prompt_tokens == len(chat_tokens(runtime, CAPITAL))
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens


def test_a_stream_has_one_id_one_role_and_an_end(http):
    body = {
        "messages": [{"role": "user", "content": "Hi"}],
        "stream": True,
        "max_tokens": 4,
        "temperature": 0,
    }
    response = http.post("/v1/chat/completions", json=body)
    assert response.headers["content-type"].startswith("text/event-stream")
    *events, done = (line.removeprefix("data: ") for line in response.iter_lines() if line.startswith("data"))
    assert done == "[DONE]"

    chunks = [ChatCompletionChunk.model_validate_json(event, strict=True) for event in events]
    assert len({(chunk.id, chunk.created) for chunk in chunks}) == 1
    choices = [json.loads(event)["choices"][0] for event in events]
    others = len(choices) - 1
    assert [choice["index"] for choice in choices] == [0] * len(choices)
    assert [choice["delta"].get("role") for choice in choices] == ["assistant"] + [None] * others
    assert [choice["finish_reason"] for choice in choices] == [None] * others + ["length"]
    assert all(chunk.usage is None for chunk in chunks)


def test_include_usage_adds_a_last_chunk_without_choices(chat):
    *chunks, last = chat(stream=True, stream_options={"include_usage": True}, max_tokens=3)
    assert last.choices == []
    assert last.usage.completion_tokens == 3
    assert all(chunk.choices and chunk.usage is None for chunk in chunks)


def test_a_stream_joins_to_the_unstreamed_text(chat):
    messages = [{"role": "user", "content": "Repeat: 🦩龘"}]
    assert streamed_text(chat(messages, stream=True)) == text_of(chat(messages))


def test_a_repeated_prompt_reports_cached_tokens(chat):
    messages = [{"role": "user", "content": "Zebras graze at dawn. " * 20}]
    first, second = (chat(messages, max_tokens=2) for _ in range(2))
    assert text_of(first) == text_of(second)
    assert first.usage.prompt_tokens_details.cached_tokens < 40
    assert second.usage.prompt_tokens_details.cached_tokens > 100


def test_max_completion_tokens_beats_max_tokens(chat):
    reply = chat(STORY, max_tokens=5, max_completion_tokens=2)
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (2, "length")


def test_a_stop_string_ends_the_answer_before_itself(chat):
    before = text_of(chat()).partition("aris")[0]
    reply = chat(stop="aris")
    assert (text_of(reply), reply.choices[0].finish_reason) == (before, "stop")
    assert streamed_text(chat(stop="aris", stream=True)) == before


def test_text_parts_and_harmless_fields_change_nothing(chat):
    parts = [{"role": "user", "content": [{"type": "text", "text": CAPITAL[0]["content"]}]}]
    harmless = {"user": "ann", "n": 1, "tools": [], "response_format": {"type": "text"}, "stop": None}
    assert text_of(chat(parts, **harmless, extra_body={"keep_alive": "5m"})) == text_of(chat())


def test_logprobs_describe_each_token_streamed_or_not(chat):
    reply = chat(logprobs=True, top_logprobs=3, max_tokens=5)
    entries = reply.choices[0].logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == text_of(reply)
    for entry in entries:
        top = [rival.logprob for rival in entry.top_logprobs]
        assert (len(top), top[0], entry.top_logprobs[0].token) == (3, entry.logprob, entry.token)
        assert top == sorted(top, reverse=True)
        assert sum(map(math.exp, top)) <= 1.0001

    choices = [chunk.choices[0] for chunk in chat(logprobs=True, top_logprobs=3, max_tokens=5, stream=True)]
    assert [entry for choice in choices if choice.logprobs for entry in choice.logprobs.content] == entries
    assert chat(logprobs=True, max_tokens=1).choices[0].logprobs.content[0].top_logprobs == []
    assert chat(max_tokens=1).choices[0].logprobs is None


@pytest.mark.same_bits
def test_a_seed_gives_the_same_text_alone_and_among_seven_others(chat):
    def story(seed):
        return text_of(chat(STORY, temperature=0.8, seed=seed, max_tokens=16))

    alone = story(5)
    with ThreadPoolExecutor(8) as pool:
        crowd = list(pool.map(story, range(8)))
    assert crowd[5] == alone
    assert len(set(crowd)) > 1


@pytest.mark.parametrize("narrowing", [{"top_k": 1}, {"top_p": 0.001}, {"min_p": 1}])
def test_a_filter_that_leaves_one_token_is_greedy(chat, narrowing):
    assert text_of(chat(STORY, temperature=5, extra_body=narrowing)) == text_of(chat(STORY))


@pytest.mark.parametrize("penalty", ["repeat_penalty", "presence_penalty", "frequency_penalty"])
def test_a_penalty_changes_a_repeating_answer(client, penalty):
    def continuation(**fields):
        prompt = "The cat sat on the mat. The dog sat on the"
        return client.completions.create(model="", prompt=prompt, temperature=0, max_tokens=24, **fields)

    assert continuation(extra_body={penalty: 2}).choices[0].text != continuation().choices[0].text


def test_the_servers_settings_are_defaults(start_server, runtime):
    def usage(**fields):
        return http.post("/v1/chat/completions", json={"messages": STORY, **fields}).json()["usage"]

    def length_under(system):
        return len(chat_tokens(runtime, [{"role": "system", "content": system}, *STORY]))

    with start_server(runtime, max_tokens=2, system="Be brief.", temperature=0) as http:
        plain = usage()
        own = usage(max_tokens=3, messages=[{"role": "system", "content": "Rhyme, if you can."}, *STORY])
    assert (plain["completion_tokens"], plain["prompt_tokens"]) == (2, length_under("Be brief."))
    assert (own["completion_tokens"], own["prompt_tokens"]) == (3, length_under("Rhyme, if you can."))
