"""`n`, `best_of` and `prediction`."""

from itertools import accumulate

import pytest

from byheart.chat.reply import Reply
from byheart.decoding.request import Drafted
from byheart.protocols.usage import usage

STORY = [{"role": "user", "content": "Tell me a story."}]
WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture
def chat(client):
    def create(messages=STORY, **fields):
        fields = {"model": "", "temperature": 0, "max_tokens": 8, **fields}
        return client.chat.completions.create(messages=messages, **fields)

    return create


def texts_of(reply):
    return [choice.message.content for choice in reply.choices]


def test_n_returns_the_plain_answer_and_others_and_counts_the_prompt_once(chat):
    reply, plain = chat(n=3), chat()
    assert [choice.index for choice in reply.choices] == [0, 1, 2]
    assert texts_of(reply)[:1] == texts_of(plain)
    assert len(set(texts_of(reply))) > 1
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (plain.usage.prompt_tokens, 3 * 8)
    assert texts_of(chat(n=3, extra_body={"best_of": 3})) == texts_of(reply)


def test_n_streams_each_choice_under_its_index(chat):
    *chunks, last = chat(n=3, max_tokens=7, **WITH_USAGE)
    for index, text in enumerate(texts_of(chat(n=3, max_tokens=7))):
        own = [choice for chunk in chunks for choice in chunk.choices if choice.index == index]
        assert "".join(choice.delta.content or "" for choice in own) == text
        assert [choice.delta.role for choice in own] == ["assistant"] + [None] * (len(own) - 1)
        assert [choice.finish_reason for choice in own] == [None] * (len(own) - 1) + ["length"]
    assert (last.choices, last.usage.completion_tokens) == ([], 3 * 7)


def test_each_completion_has_its_own_offsets(client):
    reply = client.completions.create(model="", prompt="Once", n=2, max_tokens=4, logprobs=0, seed=1)
    assert len(reply.choices) == 2
    for columns in (choice.logprobs for choice in reply.choices):
        assert columns.text_offset == list(accumulate(map(len, columns.tokens[:-1]), initial=0))


def test_best_of_returns_one_candidate_and_its_consensus_streamed_or_not(chat):
    (winner,) = chat(extra_body={"best_of": 3}).choices
    assert winner.message.content in texts_of(chat(n=3))
    assert winner.consensus["of"] == 3
    assert 1 <= winner.consensus["votes"] <= 3

    choices = [chunk.choices[0] for chunk in chat(extra_body={"best_of": 3}, stream=True)]
    assert "".join(choice.delta.content or "" for choice in choices) == winner.message.content
    assert choices[-1].consensus == winner.consensus


def test_the_servers_best_of_is_a_default_that_n_and_best_of_replace(start_server, runtime):
    def consensuses(**fields):
        reply = http.post("/v1/completions", json={"prompt": "Once", "max_tokens": 2, **fields}).json()
        return [choice.get("consensus", {}).get("of") for choice in reply["choices"]]

    with start_server(runtime, best_of=3) as http:
        assert (consensuses(), consensuses(best_of=1), consensuses(n=2)) == ([3], [None], [None, None])


def test_a_prediction_changes_nothing_but_the_counts(chat):
    messages = [{"role": "user", "content": "Describe a lighthouse."}]
    plain = chat(messages, max_tokens=40, store=False)
    assert plain.usage.completion_tokens_details.accepted_prediction_tokens == 0

    prediction = {"type": "content", "content": [{"type": "text", "text": texts_of(plain)[0]}]}
    predicted = chat(messages, max_tokens=40, prediction=prediction, logprobs=True)  # which the memo lacks
    details = predicted.usage.completion_tokens_details
    assert texts_of(predicted) == texts_of(plain)
    assert details.accepted_prediction_tokens == details.drafts["prediction"]["accepted"] > 0


def test_usage_adds_drafts_up_and_takes_the_prompt_from_the_choice_that_read_it():
    def reply(ram_tokens, disk_tokens, **drafts):
        counts = {"prompt_tokens": 100, "completion_tokens": 10, "memo_tokens": 0, "drafts": drafts}
        return Reply(text="", finish_reason="stop", ram_tokens=ram_tokens, disk_tokens=disk_tokens, **counts)

    replies = [
        reply(99, 0, prediction=Drafted(3, 1)),
        reply(5, 64, prediction=Drafted(2, 2), form=Drafted(1, 0)),
    ]
    assert usage(replies) == {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 69, "ram_tokens": 5, "disk_tokens": 64, "memo_tokens": 0},
        "completion_tokens_details": {
            "reasoning_tokens": 0,
            "accepted_prediction_tokens": 5,
            "rejected_prediction_tokens": 3,
            "drafts": {"prediction": {"accepted": 5, "rejected": 3}, "form": {"accepted": 1, "rejected": 0}},
        },
    }
