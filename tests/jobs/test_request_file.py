"""OpenAI's batch format, in and out of `byheart batch`."""

import json
import signal
import sys

import pytest
from openai.types import Completion, CreateEmbeddingResponse
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

import byheart
from byheart.cli import main
from tests.cli.test_restarts import PATIENCE, model, running  # noqa: F401 (a fixture)
from tests.jobs.uploads.helpers import CHAT, chat, request_file

ENDLESS = chat("Count.", max_tokens=4000, logit_bias={"2": -100})
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
STOP_AFTER_A_ROW = """
import signal
from byheart.jobs.journal import Journal
from byheart.cli import main
Journal.put = lambda *row: signal.raise_signal(signal.SIGINT)
main()
"""


@pytest.fixture
def batch(model, tmp_path, monkeypatch, capsys):  # noqa: F811
    """Runs it on these bytes, and gives its exit code or error, its summary and its output's bytes."""
    monkeypatch.setattr(signal, "signal", lambda *handler: None)  # the command would keep SIGTERM

    def run(content, *flags, name="in.jsonl", output="out.jsonl", model=model):
        source, target = tmp_path / name, tmp_path / output
        source.write_bytes(content)
        monkeypatch.setattr(sys, "argv", ["byheart", "batch", model, str(source), "-o", str(target), *flags])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, capsys.readouterr().err, target.exists() and target.read_bytes()

    return run


def line(custom_id, url, body):
    return json.dumps({"custom_id": custom_id, "method": "POST", "url": url, "body": body}).encode() + b"\n"


def parsed(output):
    return [json.loads(line) for line in output.decode().splitlines()]


def test_each_route_answers_in_order_and_cold_warm_and_resumed_runs_give_the_same_bytes(batch, model):  # noqa: F811
    weather = {"name": "weather", "parameters": CITY}
    calling = {"tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 40}
    content = b"\xef\xbb\xbf" + b"".join(
        [
            request_file([chat("Name a\u2028fruit."), chat("Hi", temperature=1, n=2, stream=True)]),
            line("call", CHAT, chat("Rain?", tools=[{"type": "function", "function": weather}], **calling)),
            line("text", "/v1/completions", {"prompt": "One, two,", "max_tokens": 2}),
            line(
                "item",
                "/v1/responses",
                {"input": "Rain?", "tools": [{"type": "function", **weather}], **calling},
            ),
            line("again", CHAT, chat("Name a\u2028fruit.", model="another")),
        ]
    )
    code, summary, cold = batch(content)
    assert code == 0 and "5 computed" in summary and "1 equal to another" in summary, summary
    lines = parsed(cold)
    assert [line["custom_id"] for line in lines] == ["row-0", "row-1", "call", "text", "item", "again"]
    kinds = (ChatCompletion, ChatCompletion, ChatCompletion, Completion, Response, ChatCompletion)
    bodies = [kind.model_validate(line["response"]["body"]) for kind, line in zip(kinds, lines, strict=True)]
    assert len({body.id for body in bodies}) == 6
    assert bodies[2].choices[0].message.tool_calls[0].function.name == bodies[4].output[0].name == "weather"
    with byheart.load(model, cache=False) as loaded:
        expected = loaded.chat("Name a\u2028fruit.", max_tokens=3, temperature=0).text
    assert bodies[0].choices[0].message.content == bodies[5].choices[0].message.content == expected

    _, summary, warm = batch(content, output="warm.jsonl")
    assert warm == cold and "from past answers" in summary
    _, summary, edited = batch(content.replace(b"One, two,", b"A, B,"))
    assert "1 computed" in summary
    assert [old == new for old, new in zip(lines, parsed(edited), strict=True)].count(False) == 1


def test_a_bad_line_fails_alone(batch):
    content = b"".join(
        [
            line("long", CHAT, chat("word " * 600)),
            b"{\n",
            line("long", CHAT, chat("Hi")),
            line("route", "/v1/videos", {}),
            line("half", CHAT, chat("\ud83e")),
            line("good", CHAT, {"messages": chat("Hi")["messages"]}),
        ]
    )
    code, summary, output = batch(content, "--ctx-size", "512", "--max-tokens", "2")
    assert code == 3 and "Failed: 5" in summary
    long, *faults, half, good = parsed(output)
    assert long["response"]["body"]["error"]["code"] == "context_length_exceeded"
    assert [(fault["custom_id"], fault["response"], fault["error"]["code"]) for fault in faults] == [
        (None, None, "invalid_json_line"),
        ("long", None, "duplicate_custom_id"),
        ("route", None, "invalid_url"),
    ]
    assert half["response"]["status_code"] == 400
    assert good["response"]["body"]["usage"]["completion_tokens"] == 2


def test_the_plain_model_does_not_answer_for_a_task(batch):
    code, _, output = batch(line("a", CHAT, chat("Hi") | {"model": "task:tickets"}))
    assert code and "cannot run a stored task" in parsed(output)[0]["error"]["message"]


def test_mistakes_are_found_before_a_model_is_loaded(batch):
    assert "give --prompt" in batch(b'{"text": "Hi"}\n', model="none")[0]
    assert "JSON Lines, and not csv" in batch(request_file([chat("Hi")]), output="out.csv", model="none")[0]


def test_an_encoder_answers_embeddings(batch):
    content = request_file([{"input": ["Hi", "Bye"]}, {"input": "Bye"}], "/v1/embeddings")
    code, _, output = batch(content, model="all-minilm-l6-v2")
    both, one = (CreateEmbeddingResponse.model_validate(line["response"]["body"]) for line in parsed(output))
    assert code == 0 and both.data[1].embedding == one.data[0].embedding != both.data[0].embedding


def test_ctrl_c_does_not_wait_for_long_answers(model, tmp_path):  # noqa: F811
    source = tmp_path / "in.jsonl"
    source.write_bytes(request_file([ENDLESS, chat("Hi")]))
    with running("-c", STOP_AFTER_A_ROW, "batch", model, str(source), "--threads", "1") as process:
        output, errors = process.communicate(timeout=PATIENCE / 2)
    assert (process.returncode, output) == (130, "") and "Traceback" not in errors


def test_a_table_can_be_written_as_results(batch):
    table = b"ID,text\n007,I live in Oslo.\n008,\n,I am from Oslo.\n"
    flags = ("--prompt", "{text}", "--schema", json.dumps(CITY), "--format", "openai")
    code, _, output = batch(table, *flags, name="in.csv")
    first, empty, last = parsed(output)
    assert (code, first["custom_id"], empty["custom_id"], last["custom_id"]) == (3, "007", "008", "row-3")
    completion = ChatCompletion.model_validate(first["response"]["body"])
    assert json.loads(completion.choices[0].message.content) == first["values"] == {"city": "Oslo"}
    assert completion.usage.prompt_tokens > completion.usage.completion_tokens > 0
    assert empty["response"] is None and "nothing in text" in empty["error"]["message"]
    assert batch(table, *flags, name="in.csv", output="warm.jsonl")[2] == output
