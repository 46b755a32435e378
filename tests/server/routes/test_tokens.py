import pytest

from byheart.protocols.llama_server.tokens import MAX_TEXT_LENGTH, MAX_TOKENS

TEXT = "<|im_start|>Hello 🦩\n"


@pytest.fixture
def post(http):
    return lambda path, **body: http.post(path, json=body).raise_for_status().json()


@pytest.mark.parametrize("field", ["content", "prompt"])
def test_a_text_comes_back_under_either_servers_names(post, runtime, field):
    reply = post("/tokenize", **{field: TEXT})
    tokens = runtime.tokenizer.encode(TEXT)
    assert reply == {"tokens": tokens, "count": len(tokens), "max_model_len": runtime.context}
    assert post("/detokenize", tokens=tokens)[field] == TEXT


def test_each_server_has_its_own_default_for_bos(post, runtime, monkeypatch):
    monkeypatch.setattr(runtime.tokenizer, "_first_token", 1)  # SmolLM2 wants none
    assert post("/tokenize", content="a")["count"] == 1
    assert post("/tokenize", content="a", add_special=True)["count"] == 2
    assert post("/tokenize", prompt="a")["count"] == 2
    assert post("/tokenize", prompt="a", add_special_tokens=False)["count"] == 1


def test_control_tokens_can_stay_text(post):
    assert post("/tokenize", content="<|im_end|>")["tokens"] == [2]
    tokens = post("/tokenize", content="<|im_end|>", parse_special=False)["tokens"]
    assert 2 not in tokens
    assert post("/detokenize", tokens=tokens)["content"] == "<|im_end|>"


def test_a_piece_is_a_text_or_its_bytes(post):
    reply = post("/tokenize", content="Hello🦩", with_pieces=True, return_token_strs=True)
    first, *rest = reply["tokens"]
    assert first["piece"] == reply["token_strs"][0] == "Hello"
    assert bytes(byte for token in rest for byte in token["piece"]) == "🦩".encode()
    assert post("/detokenize", tokens=[first["id"], rest[0]["id"]])["content"] == "Hello\ufffd"


def test_messages_count_as_in_a_chat(post):
    messages = [{"role": "user", "content": "Hi"}]
    usage = post("/v1/chat/completions", messages=messages, max_tokens=1)["usage"]
    assert post("/tokenize", messages=messages)["count"] == usage["prompt_tokens"]


def test_a_text_may_be_empty_or_longer_than_the_context(post):
    assert post("/tokenize", content="")["tokens"] == []
    reply = post("/tokenize", content="word " * 5000)
    assert reply["count"] > reply["max_model_len"]


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/tokenize", {}, "content"),
        ("/tokenize", {"content": "a", "prompt": "b"}, "content"),
        ("/tokenize", {"prompt": "a" * (MAX_TEXT_LENGTH + 1)}, "prompt"),
        ("/detokenize", {"tokens": [1] * (MAX_TOKENS + 1)}, "tokens"),
        ("/detokenize", {"tokens": [1, -1]}, "tokens"),
        ("/detokenize", {"tokens": [2**70]}, "tokens"),
        ("/detokenize", {"tokens": [1, "2"]}, "tokens[1]"),
    ],
)
def test_bad_input_is_named(http, path, body, param):
    response = http.post(path, json=body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
