from itertools import accumulate

import pytest
from openai.types import Completion

PROMPT = "The capital of France is"


@pytest.fixture
def complete(client):
    def create(prompt=PROMPT, **fields):
        fields = {"model": "any name", "temperature": 0, "max_tokens": 6, **fields}
        return client.completions.create(prompt=prompt, **fields)

    return create


def text_of(reply):
    return reply.choices[0].text


def test_the_text_keeps_its_leading_space(http):
    response = http.post("/v1/completions", json={"prompt": PROMPT, "temperature": 0, "max_tokens": 2})
    assert text_of(Completion.model_validate(response.json(), strict=True)).startswith(" Paris")


def test_a_prompt_is_text_or_token_ids_or_a_batch_of_one(complete, runtime):
    ids = runtime.tokenizer.encode(PROMPT)
    assert len({text_of(complete(prompt)) for prompt in (PROMPT, [PROMPT], ids, [ids])}) == 1


def test_a_stream_joins_to_the_text_and_ends_with_usage(complete):
    *chunks, last = complete(stream=True, stream_options={"include_usage": True})
    assert "".join(map(text_of, chunks)) == text_of(complete())
    assert {chunk.object for chunk in chunks} == {"text_completion"}
    assert chunks[-1].choices[0].finish_reason == "length"
    assert (last.choices, last.usage.completion_tokens) == ([], 6)


@pytest.mark.parametrize("position", [0, 4, 13])
def test_fourteen_stop_strings_are_all_honoured(complete, position):
    stops = [f"<never {index}>" for index in range(13)]
    stops.insert(position, "ris")
    assert text_of(complete(stop=stops)) == " Pa"


def test_a_zero_limit_writes_nothing(complete):
    reply = complete(max_tokens=0)
    assert (text_of(reply), reply.choices[0].finish_reason, reply.usage.completion_tokens) == (
        "",
        "length",
        0,
    )


def test_logprobs_come_in_columns_streamed_or_not(complete):
    reply = complete(logprobs=2)
    columns = reply.choices[0].logprobs
    assert "".join(columns.tokens) == text_of(reply)
    assert columns.text_offset == list(accumulate(map(len, columns.tokens[:-1]), initial=0))
    for token, logprob, top in zip(columns.tokens, columns.token_logprobs, columns.top_logprobs, strict=True):
        assert (len(top), top[token]) == (2, logprob)

    parts = [chunk.choices[0].logprobs for chunk in complete(logprobs=2, stream=True)]
    for name, column in columns.to_dict().items():
        assert [cell for part in parts if part for cell in getattr(part, name)] == column


def test_the_chosen_token_is_listed_even_with_no_alternatives(complete):
    columns = complete(logprobs=0, max_tokens=1).choices[0].logprobs
    assert columns.top_logprobs == [{" Paris": columns.token_logprobs[0]}]


def test_a_character_of_several_tokens_is_never_split(complete, runtime):
    tokens = runtime.tokenizer.encode("🦩")
    assert len(tokens) > 1
    stream = complete(
        "🦩" * 12, stream=True, max_tokens=3 * len(tokens), logit_bias=dict.fromkeys(tokens, 100)
    )
    assert [text_of(chunk) for chunk in stream] == ["🦩", "🦩", "🦩", ""]


def test_an_answer_cut_inside_a_character_ends_with_a_replacement(complete, runtime):
    cut = {"logit_bias": {runtime.tokenizer.encode("🦩")[0]: 100}, "max_tokens": 1}
    reply = complete(**cut, logprobs=0)
    assert text_of(reply) == "".join(map(text_of, complete(**cut, stream=True))) == "\ufffd"
    assert reply.choices[0].logprobs.tokens[0].startswith(r"bytes:\xf0")


def test_several_prompts_get_their_own_answers_in_order(complete, runtime):
    prompts = [PROMPT, "One, two, three,"]
    alone = [complete(prompt) for prompt in prompts]
    for batch in (prompts, [runtime.tokenizer.encode(prompt) for prompt in prompts]):
        reply = complete(batch, n=2)
        assert [choice.index for choice in reply.choices] == [0, 1, 2, 3]
        assert [choice.text for choice in reply.choices[::2]] == list(map(text_of, alone))
        assert reply.usage.prompt_tokens == sum(each.usage.prompt_tokens for each in alone)
    *_, last = complete(prompts, stream=True, stream_options={"include_usage": True})
    assert last.usage.total_tokens == sum(each.usage.total_tokens for each in alone)


def test_echo_puts_the_prompt_first(complete, runtime):
    prompt = f"<|im_start|>{PROMPT}"
    for given in (prompt, runtime.tokenizer.encode(prompt)):
        assert text_of(complete(given, echo=True)) == prompt + text_of(complete(prompt))


@pytest.mark.same_bits
def test_a_token_has_the_same_logprobs_read_as_written(complete):
    written = complete(logprobs=2)
    read = complete(PROMPT + text_of(written), echo=True, logprobs=2, max_tokens=0)
    columns = read.choices[0].logprobs
    assert (columns.token_logprobs[0], columns.top_logprobs[0]) == (None, None)
    assert columns.token_logprobs[-6:] == written.choices[0].logprobs.token_logprobs
    assert columns.top_logprobs[-6:] == written.choices[0].logprobs.top_logprobs
    assert (read.usage.prompt_tokens, read.usage.completion_tokens) == (len(columns.tokens), 0)


@pytest.mark.parametrize("fields", [{}, {"best_of": 2}, {"choice": [" Paris", " Rome"]}])
def test_echoed_tokens_are_placed_in_the_text_streamed_or_not(complete, fields):
    prompt = f"🦩<|im_end|>{PROMPT}"
    asked = {"echo": True, "logprobs": 0, "stop": ["capital"], "extra_body": fields}
    (choice,) = complete(prompt, **asked).choices
    assert choice.text.startswith(f"{prompt} Paris")
    places = dict(zip(choice.logprobs.tokens[::-1], choice.logprobs.text_offset[::-1], strict=True))
    assert (places["<|im_end|>"], places[" Paris"]) == (1, len(prompt))

    parts = [chunk.choices[0] for chunk in complete(prompt, **asked, stream=True)]
    assert "".join(part.text for part in parts) == choice.text
    for name, column in choice.logprobs.to_dict().items():
        assert [cell for part in parts if part.logprobs for cell in getattr(part.logprobs, name)] == column


def test_an_added_bos_has_no_width_in_the_echo(complete, runtime, monkeypatch):
    monkeypatch.setattr(runtime.tokenizer, "_first_token", 1)  # SmolLM2 wants none
    (choice,) = complete("The capital", echo=True, logprobs=0, max_tokens=0).choices
    assert (choice.text, choice.logprobs.text_offset) == ("The capital", [0, 0, 3])


def test_a_prompt_of_one_token_can_be_echoed(complete):
    columns = complete("The", echo=True, logprobs=1, max_tokens=0).choices[0].logprobs
    assert (columns.tokens, columns.token_logprobs) == (["The"], [None])


def test_a_stop_string_can_name_a_control_token(complete):
    forced = {"logit_bias": {1: 100}}
    assert complete(**forced).choices[0].finish_reason == "length"
    assert complete(**forced, stop=["<|im_start|>"]).choices[0].finish_reason == "stop"


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"prompt": []}, "prompt"),
        ({"prompt": ["a", 1]}, "prompt"),
        ({"prompt": ["a", ""]}, "prompt"),
        ({"prompt": ["a"] * 129, "n": 2}, "prompt"),
        ({"prompt": [1, 2**70], "echo": True, "logprobs": 0}, "prompt"),
        ({"prompt": [1] * 5000, "echo": True, "logprobs": 0}, "prompt"),
        ({"prompt": [1], "suffix": "a"}, "prompt"),
        ({"prompt": "a", "suffix": "b", "echo": True}, "echo"),
    ],
)
def test_bad_input_is_named(http, body, param):
    response = http.post("/v1/completions", json=body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
