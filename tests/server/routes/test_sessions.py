import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.prompts import chat_tokens

CHAT, SESSIONS = "/v1/chat/completions", "/v1/sessions"
BRIEF = {"role": "system", "content": "Be brief. You help people who plan to move house."}


@pytest.fixture
def http(start_server, runtime, tmp_path):
    with start_server(runtime, home=tmp_path, temperature=0, max_tokens=6) as http:
        http.post(SESSIONS, json={"id": "chat", "messages": [BRIEF]}).raise_for_status()
        yield http


def user(text):
    return {"role": "user", "content": text}


def turn(text, **fields):
    return {"session": "chat", "messages": [user(text)], **fields}


def history(http):
    return http.get(f"{SESSIONS}/chat").json()["messages"]


def failure(response):
    return response.status_code, response.json()["error"]["code"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_sessions_are_created_listed_and_deleted(http):
    unnamed = http.post(SESSIONS).json()
    listed = http.get(SESSIONS).json()["data"]
    assert [(entry["id"], entry["message_count"]) for entry in listed] == [("chat", 1), (unnamed["id"], 0)]
    assert failure(http.post(SESSIONS, json={"id": "chat"})) == (409, "session_exists")

    assert http.delete(f"{SESSIONS}/chat").json()["deleted"]
    for response in (
        http.get(f"{SESSIONS}/chat"),
        http.delete(f"{SESSIONS}/chat"),
        http.post(f"{SESSIONS}/chat/save"),
        http.post(CHAT, json=turn("Hi", stream=True)),
    ):
        assert failure(response) == (404, "session_not_found")


@pytest.mark.parametrize(
    ("route", "body", "param"),
    [
        (SESSIONS, {"id": "../escape"}, "id"),
        (SESSIONS, {"id": 5}, "id"),
        (SESSIONS, {"messages": [{"role": "wizard"}]}, "messages[0].role"),
        (SESSIONS, {"store": False}, "store"),
        (CHAT, turn("Hi", session="../default/chat"), "session"),
        (CHAT, turn("Hi", messages=[{"role": "wizard"}]), "messages[0].role"),
        (CHAT, turn("word " * 5000), "messages"),
    ],
)
def test_a_bad_field_is_named_and_changes_nothing(http, route, body, param):
    response = http.post(route, json=body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert [entry["message_count"] for entry in http.get(SESSIONS).json()["data"]] == [1]


def test_a_session_answers_as_if_its_history_had_been_sent_again(http):
    assert http.post(CHAT, json=turn("I live in Oslo.", stream=True)).text.endswith("[DONE]\n\n")
    opening = [BRIEF, user("I live in Oslo.")]
    first = http.post(CHAT, json={"messages": opening}).json()["choices"][0]["message"]["content"]
    resent = [*opening, {"role": "assistant", "content": first}, user("Which city?")]

    (kept,) = http.post(CHAT, json=turn("Which city?", logprobs=True)).json()["choices"]
    assert [kept] == http.post(CHAT, json={"messages": resent, "logprobs": True}).json()["choices"]
    assert history(http) == [*resent, {"role": "assistant", "content": kept["message"]["content"]}]


def test_store_false_reads_the_history_and_adds_nothing(http, runtime):
    reply = http.post(CHAT, json=turn("Hi", store=False)).json()
    assert reply["usage"]["prompt_tokens"] == len(chat_tokens(runtime, [BRIEF, user("Hi")]))
    assert history(http) == [BRIEF]


def test_turns_at_the_same_time_are_all_kept_whole(http):
    questions = [f"Count from {start}." for start in range(4)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda text: http.post(CHAT, json=turn(text)).json(), questions))
    answers = [reply["choices"][0]["message"]["content"] for reply in replies]
    contents = [message["content"] for message in history(http)[1:]]
    assert sorted(zip(contents[::2], contents[1::2], strict=True)) == list(
        zip(questions, answers, strict=True)
    )


def test_a_turn_that_is_hung_up_on_adds_nothing(http, runtime):
    with http.stream(
        "POST", CHAT, json=turn("Hi", stream=True, logit_bias={"500": 100}, max_tokens=4000)
    ) as reply:
        lines = filter(None, reply.iter_lines())
        assert "role" in next(lines)
        assert "content" in next(lines)
    wait_until(lambda: runtime.engine.active == 0)
    assert history(http) == [BRIEF]


def test_a_stream_whose_turn_cannot_be_kept_ends_with_the_error(http, engine_held):
    with engine_held():
        request = http.build_request(
            "POST", CHAT, json=turn("Will this be kept?", stream=True, temperature=1)
        )
        response = http.send(request, stream=True)
        http.delete(f"{SESSIONS}/chat").raise_for_status()
    *chunks, last = filter(None, response.iter_lines())
    assert "session_not_found" in last
    assert all('"finish_reason":null' in chunk for chunk in chunks)


def test_a_file_cut_short_is_named_and_the_others_load(http, tmp_path):
    http.post(SESSIONS, json={"id": "other", "messages": [BRIEF]})
    file = tmp_path / "sessions" / "default" / "chat.json"
    file.write_bytes(file.read_bytes()[:50])

    for response in (http.post(f"{SESSIONS}/chat/load"), http.post(CHAT, json=turn("Hi"))):
        assert failure(response) == (409, "session_unreadable")
        assert "chat.json" in response.text
    cut, other = http.get(SESSIONS).json()["data"]
    assert (cut["error"]["code"], other["message_count"]) == ("session_unreadable", 1)
    assert http.post(f"{SESSIONS}/other/load").json()["loaded"]


def test_save_reads_all_that_the_next_turn_starts_with(http):
    messages = [user("My cat is called Brunhilde."), {"role": "assistant", "content": "What a fine name."}]
    http.post(SESSIONS, json={"id": "cat", "messages": messages})
    saved = http.post(f"{SESSIONS}/cat/save").json()
    usage = http.post(CHAT, json=turn("Her name?", session="cat")).json()["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == saved["tokens"] > usage["prompt_tokens"] - 12


def test_with_the_cache_off_a_session_has_no_tokens_to_save(http, start_server, runtime, tmp_path):
    with start_server(runtime, home=tmp_path, cache=False) as other:
        saved = other.post(f"{SESSIONS}/chat/save").json()
    assert (saved["saved"], saved["message_count"], saved["tokens"]) == (True, 1, 0)
