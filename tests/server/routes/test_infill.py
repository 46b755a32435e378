import json
from contextlib import closing

import pytest

from byheart.config.settings import Settings
from byheart.runtime.language import Runtime
from tests.tiny_models import make_tiny_model

MARKERS = ["<fim_prefix>", "<fim_suffix>", "<fim_middle>", "<fim_pad>", "<file_sep>"]
GREEDY = {"temperature": 0, "n_predict": 6}
GAP = {"input_prefix": "def add(a, b):\n", "input_suffix": "\nprint(add(1, 2))", **GREEDY}
WRITTEN_OUT = "<fim_prefix>def add(a, b):\n<fim_suffix>\nprint(add(1, 2))<fim_middle>"


@pytest.fixture(scope="module")
def coder(start_server, tmp_path_factory):
    """A server on a small random model, whose last merges have given their ids to the markers."""
    folder = tmp_path_factory.mktemp("coder")
    make_tiny_model("llama", folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    model = tokenizer["model"]
    for marker in MARKERS:
        model["vocab"][marker] = token = model["vocab"].pop("".join(model["merges"].pop()))
        tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | {"id": token, "content": marker})
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = Settings(home=tmp_path_factory.mktemp("home"))
    with closing(Runtime(str(folder), settings)) as runtime, start_server(runtime) as http:
        yield http


def post(http, path, **body):
    return http.post(path, json=body).raise_for_status().json()


def events(http, path, **body):
    lines = http.post(path, json={**body, "stream": True}).raise_for_status().text.splitlines()
    return [json.loads(line.removeprefix("data: ")) for line in lines if line and line[0] != ":"]


def test_every_route_fills_the_same_gap(coder):
    reply = post(coder, "/infill", **GAP)
    assert reply["content"]
    assert reply["tokens_evaluated"] == post(coder, "/tokenize", content=WRITTEN_OUT)["count"]
    assert post(coder, "/completion", prompt=WRITTEN_OUT, **GREEDY)["content"] == reply["content"]
    openai = post(coder, "/v1/completions", prompt=GAP["input_prefix"], suffix=GAP["input_suffix"], **GREEDY)
    assert openai["choices"][0]["text"] == reply["content"]
    gap = {"prompt": GAP["input_prefix"], "suffix": GAP["input_suffix"], "stream": False}
    assert post(coder, "/api/generate", **gap, options=GREEDY)["response"] == reply["content"]
    assert "insert" in post(coder, "/api/show", model="any")["capabilities"]


def test_a_stream_is_json_to_its_last_line(coder):
    *pieces, last = events(coder, "/infill", **GAP)
    assert "".join(piece["content"] for piece in pieces) == post(coder, "/infill", **GAP)["content"]
    assert not any(piece["stop"] for piece in pieces)
    assert (last["stop"], last["content"], last["stop_type"], last["tokens_predicted"]) == (
        True,
        "",
        "limit",
        6,
    )


def test_the_prompt_ends_the_prefix(coder):
    split = GAP | {"input_prefix": "def add", "prompt": "(a, b):\n"}
    assert post(coder, "/infill", **split)["content"] == post(coder, "/infill", **GAP)["content"]


def test_other_files_are_read_ahead_and_stay_cached(coder):
    extra = [{"filename": "sums.py", "text": "total = 1 + 2\n" * 5, "time": [1, 2]}]
    warmed = post(coder, "/infill", input_prefix="", input_suffix="", input_extra=extra, n_predict=0)
    assert warmed["content"] == ""
    assert post(coder, "/infill", **GAP, input_extra=extra)["tokens_cached"] >= warmed["tokens_evaluated"] - 2


@pytest.mark.parametrize("marker", ["<fim_pad>", "<file_sep>"])
def test_padding_or_another_file_ends_the_answer(coder, marker):
    (token,) = post(coder, "/tokenize", content=marker)["tokens"]
    reply = post(coder, "/infill", **GAP, logit_bias={token: 100})
    assert (reply["content"], reply["stop_type"], reply["tokens_predicted"]) == ("", "eos", 1)


@pytest.mark.parametrize("path", ["/completion", "/completions"])
def test_continue_gets_its_stop_strings_honoured(http, path):
    *pieces, last = events(
        http, path, prompt="The capital of France is", stop=["<|fim_pad|>", "ris"], **GREEDY
    )
    assert "".join(piece["content"] for piece in pieces) == " Pa"
    assert (last["stop_type"], last["stopping_word"]) == ("word", "ris")


@pytest.mark.parametrize(
    ("path", "body"), [("/infill", GAP), ("/v1/completions", {"prompt": "a", "suffix": "b"})]
)
def test_a_model_without_the_markers_says_so(http, path, body):
    response = http.post(path, json=body)
    assert response.status_code == 400
    assert "cannot fill in the middle" in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"input_suffix": None}, "input_suffix"),
        ({"input_prefix": "x" * 60_000}, "input_prefix"),
        ({"input_extra": [{"filename": "a.py"}]}, "input_extra[0].text"),
        ({"input_extra": [{"text": ""}] * 1001}, "input_extra"),
        ({"n_probs": 3}, "n_probs"),
    ],
)
def test_bad_input_is_named(coder, change, param):
    response = coder.post("/infill", json=GAP | change)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
