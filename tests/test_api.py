import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import byheart

QUESTION = "What is the capital of France?"
ENDLESS = {"logit_bias": {500: 100}}  # never the end-of-turn token


@pytest.fixture(scope="module")
def model(home, smollm2):
    with byheart.load("smollm2-135m", home=home, temperature=0) as model:
        yield model


@pytest.fixture
def cancels(model, monkeypatch):
    """Set when the request is cancelled, as opposed to run to its end."""
    engine, cancelled = model._runtime.engine, threading.Event()
    submit = engine.submit

    class Watched:
        def __init__(self, request, listener):
            self._ticket = submit(request, listener)

        def cancel(self):
            if engine.active:
                cancelled.set()
            self._ticket.cancel()

    monkeypatch.setattr(engine, "submit", Watched)
    return cancelled


def test_the_public_names_are_few_and_load_lazily():
    names = ["ByheartError", "Logprob", "Model", "Reply", "RequestError", "Stream", "ToolCall", "load"]
    assert byheart.__all__ == sorted([*names, "Answer", "Citation", "Quote", "TaskInfo", "Tasks"])
    assert all(hasattr(byheart, name) for name in byheart.__all__)
    check = "import sys, byheart; sys.exit('pydantic' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_chat_takes_a_string_or_messages(model):
    reply = model.chat(QUESTION)
    assert "Paris" in reply.text
    assert (reply.finish_reason, reply.logprobs) == ("stop", ())
    again = model.chat([{"role": "user", "content": QUESTION}])
    assert again.text == reply.text
    assert again.cached_tokens > 0


def test_complete_continues_the_text(model):
    reply = model.complete("The capital of France is", max_tokens=1, top_logprobs=2)
    assert (reply.text, reply.finish_reason, reply.completion_tokens) == (" Paris", "length", 1)
    (chosen,) = reply.logprobs
    assert [rival.token for rival in chosen.top][:1] == [chosen.token] == [b" Paris"]


def test_a_stream_yields_the_reply_in_pieces(model):
    stream = model.stream_chat(QUESTION, max_tokens=5)
    pieces = list(stream)
    assert len(pieces) == 5
    assert "".join(pieces) == stream.reply().text == model.chat(QUESTION, max_tokens=5).text


def test_an_answer_takes_a_form(model):
    assert model.chat(QUESTION, choice=["Oslo", "Paris"]).text == "Paris"
    assert model.complete("The year is", regex=r" \d{4}").text.strip().isdigit()
    assert json.loads(model.chat(QUESTION, json_schema={"const": [1]}).text) == [1]
    assert model.chat(QUESTION, json_object=True, max_tokens=2).text.lstrip().startswith("{")
    with pytest.raises(byheart.RequestError, match="regex and choice cannot be combined"):
        model.chat(QUESTION, regex="a", choice=["a"])


def test_a_repeated_request_says_that_it_came_from_the_memo(model):
    first, again = (model.chat("Name a river.", max_tokens=3, best_of=2) for _ in range(2))
    assert (first.memo_tokens, first.consensus[1]) == (0, 2)
    assert (again.text, again.consensus) == (first.text, first.consensus)
    assert again.memo_tokens == again.cached_tokens == again.prompt_tokens


def test_threads_share_a_model(model):
    def count(start):
        return model.complete(f"{start}, {start + 1},", max_tokens=6).text

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [count(start) for start in range(4)]


def test_dropping_a_stream_cancels_it(model, cancels):
    for _ in model.stream_complete("Once", **ENDLESS):
        break
    assert cancels.is_set()


def test_closing_a_stream_ends_its_reader_on_another_thread(model, cancels):
    with ThreadPoolExecutor(1) as pool:
        with model.stream_complete("Once", **ENDLESS) as stream:
            next(stream)
            reader = pool.submit(stream.reply)
        with pytest.raises(byheart.RequestError, match="closed before"):
            reader.result()
    assert cancels.is_set()


def test_ctrl_c_cancels_the_request(model, cancels):
    stream = model.stream_complete("Once", **ENDLESS)
    reading = threading.main_thread()

    def interrupt():
        while sys._current_frames()[reading.ident].f_code.co_name != "_read":
            time.sleep(0.001)
        signal.pthread_kill(reading.ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        stream.reply()
    assert cancels.is_set()


def test_bad_requests_fail_at_the_call(model):
    with pytest.raises(byheart.RequestError, match="temprature"):
        model.stream_chat("Hi", temprature=0)
    with pytest.raises(byheart.RequestError, match="surrogate"):
        model.stream_chat("\ud800")
    with pytest.raises(byheart.RequestError, match="token ids"):
        model.stream_complete(b"bytes")
    with pytest.raises(byheart.RequestError) as caught:
        model.stream_complete([1] * (model.context + 1))
    assert caught.value.code == "context_length_exceeded"


def test_bad_settings_fail_before_the_model_is_looked_for():
    with pytest.raises(byheart.ByheartError, match="threads cannot be 'many'"):
        byheart.load("no-such-model", threads="many")
    with pytest.raises(byheart.ByheartError, match="temperature must be from"):
        byheart.load("no-such-model", temperature=-1)


def test_closing_the_model_fails_running_and_later_requests(home, smollm2):
    with byheart.load("smollm2-135m", home=home) as model:
        stream = model.stream_complete("Once", **ENDLESS)
    with pytest.raises(byheart.ByheartError):
        stream.reply()
    with pytest.raises(byheart.ByheartError):
        model.chat("Hi")
    model.close()


def test_a_tool_call_comes_in_parts_and_whole(model):
    tools = [{"type": "function", "function": {"name": "now"}}]
    with model.stream_chat("The time?", tools=tools, tool_choice=tools[0]) as stream:
        kinds, texts = zip(*stream.parts(), strict=True)
        reply = stream.reply()
    assert (kinds[0], set(kinds[1:]), "".join(texts)) == ("call", {"arguments"}, "now{}")
    assert (reply.text, reply.finish_reason) == ("", "tool_calls")
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("now", "{}")]
