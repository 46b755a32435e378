"""Requests that lm-evaluation-harness 0.4.13 sent, and what it reads from the replies."""

import pytest

GREEDY = {"model": "smollm2-135m", "temperature": 0, "seed": 1234}
# After the second, the model ends its turn.
CHAT = "<|im_start|>user\nSay OK.<|im_end|>\n<|im_start|>assistant\nOK, the capital of France is"
ROWS = [("The opposite of hot is", " cold"), (CHAT, " Rome.")]


@pytest.fixture
def post(http):
    return lambda path, **body: http.post(path, json=body).raise_for_status().json()


@pytest.fixture
def encode(post):
    return lambda text: post("/tokenize", prompt=text, add_special_tokens=False)["tokens"]


def test_loglikelihoods_are_near_those_of_transformers(post, encode):
    prompts = [encode(context + rest) for context, rest in ROWS]
    choices = post("/v1/completions", prompt=prompts, max_tokens=1, logprobs=1, echo=True, **GREEDY)[
        "choices"
    ]
    scores = []
    for choice, prompt, (context, _) in zip(choices, prompts, ROWS, strict=True):
        logprobs = choice["logprobs"]["token_logprobs"]
        assert len(logprobs) == len(prompt) + 1  # the harness drops the last one unseen
        scores.append(sum(logprobs[len(encode(context)) : -1]))
    assert choices[1]["logprobs"]["tokens"][-1] == "<|im_end|>"
    assert scores == [pytest.approx(-0.134, abs=0.05), pytest.approx(-9.043, abs=0.6)]  # in float32


def test_generate_until(http, post, encode):
    stop = [".", ",", http.get("/tokenizer_info").json()["eos_token"]]
    prompts = [encode(f"The capital of {country} is") for country in ("France", "Japan")]
    choices = post("/v1/completions", prompt=prompts, max_tokens=12, stop=stop, **GREEDY)["choices"]
    assert [(choice["index"], choice["text"]) for choice in choices] == [(0, " Paris"), (1, " Tokyo")]


def test_generate_until_in_a_chat(post):
    messages = [{"role": "user", "content": "The capital of France is"}]
    reply = post("/v1/chat/completions", messages=messages, max_tokens=12, stop=[".", ","], **GREEDY)
    assert reply["choices"][0]["message"]["content"].endswith("Paris")
