import math

import pytest

from byheart.chat.classify import Classifier
from byheart.chat.options import Defaults
from byheart.chat.requests import RequestBuilder
from byheart.chat.template import ChatTemplate
from byheart.config.settings import Settings
from tests.vocabularies import GRANITE, SMOLLM2, hub_tokenizer, labels

MOODS = {"labels": ["positive", "negative"]}
REVIEWS = ["I loved every minute of it. Wonderful!", "Terrible. I hated it and want my money back."]


@pytest.fixture
def classify(http):
    return lambda **body: http.post("/v1/classify", json=body).raise_for_status().json()


def classifier(tokenizer, *arguments):
    defaults = Defaults.from_settings(Settings())
    return Classifier(RequestBuilder(tokenizer, ChatTemplate(tokenizer), None, 512, defaults), *arguments)


@pytest.mark.same_bits
def test_each_text_gets_what_it_gets_alone(classify):
    together = classify(input=REVIEWS, **MOODS, store=False)["data"]
    assert [row["index"] for row in together] == [0, 1]
    assert together[0]["probabilities"]["positive"] > together[1]["probabilities"]["positive"]
    for review, row in zip(REVIEWS, together, strict=True):
        probabilities = row["probabilities"]
        assert classify(input=review, **MOODS)["data"][0]["probabilities"] == probabilities
        assert sum(probabilities.values()) == pytest.approx(1)
        assert probabilities[row["label"]] == max(probabilities.values())


@pytest.mark.same_bits
def test_a_label_is_scored_to_its_end(classify, client, runtime):
    text, names = "I love vanilla ice cream.", ["ice cream", "ice", "bill", "billing"]
    (request,) = classifier(runtime.tokenizer, names).requests(text)
    assert request.endings[0][0] == request.endings[1][0]
    prompts = [[*request.prompt, *ending] for ending in request.endings]
    echoes = client.completions.create(model="any", prompt=prompts, echo=True, logprobs=0, max_tokens=0)
    odds = [math.exp(sum(echo.logprobs.token_logprobs[len(request.prompt) :])) for echo in echoes.choices]

    probabilities = classify(input=text, labels=names)["data"][0]["probabilities"]
    assert list(probabilities.values()) == pytest.approx([each / sum(odds) for each in odds])
    assert probabilities["ice cream"] > probabilities["ice"]  # impossible if the end were not scored


def test_the_instructions_are_read_once_and_a_repeat_not_at_all(classify, runtime):
    instructions = "These are reviews of a hotel by the sea, written by its guests after their stay. " * 3
    asked = {"instructions": instructions, **MOODS}
    classify(input="Fine.", **asked)
    usage = classify(input="Noisy.", **asked)["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] > len(runtime.tokenizer.encode(instructions))
    again = classify(input="Noisy.", **asked)["usage"]
    assert again["prompt_tokens_details"]["cached_tokens"] == again["prompt_tokens"] == usage["prompt_tokens"]


@pytest.mark.parametrize(("model", "end"), [(SMOLLM2, "<|im_end|>"), (GRANITE, "<|end_of_text|>")])
def test_only_the_template_ends_a_turn(home, model, end):
    tokenizer = hub_tokenizer(home, model)
    (plain,) = classifier(tokenizer, ["a", "b"], "c").requests("d")
    (typed,) = classifier(tokenizer, [end, "b"], end).requests(end)
    (token,) = tokenizer.encode(end)
    assert labels(tokenizer, plain.endings[0])[-1] == end
    assert (typed.prompt.count(token), typed.endings[0].count(token)) == (plain.prompt.count(token), 1)


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"input": []}, "input"),
        ({"input": ["a", 1]}, "input[1]"),
        ({"input": ["a"] * 513}, "input"),
        ({"input": ["a", "word " * 5000]}, "input[1]"),
        ({"instructions": "word " * 5000}, "instructions"),
        ({"labels": ["a"]}, "labels"),
        ({"labels": ["a", "b", "a"]}, "labels"),
        ({"labels": ["a", ""]}, "labels[1]"),
        ({"labels": [str(number) for number in range(257)]}, "labels"),
    ],
)
def test_bad_input_is_named(http, change, param):
    response = http.post("/v1/classify", json={"input": "a", **MOODS} | change)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)


@pytest.mark.same_bits  # it counts the native backend's blocks
def test_a_text_is_cached_once_however_many_labels_it_has(classify, runtime):
    names = [f"kind {letter}" for letter in "abcdefghijkl"]
    classify(input="One.", labels=names, store=False)
    before = runtime.backend.used_tokens
    classify(input="Two.", labels=names, store=False)
    assert runtime.backend.used_tokens - before <= 2 * 32
