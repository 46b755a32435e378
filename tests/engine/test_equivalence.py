"""On a real model: no kind of reuse changes a token or a logprob."""

import queue
from collections import Counter
from dataclasses import replace

import pytest

from byheart.config.settings import Settings
from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.decoding.request import Delta, Finished, Request
from byheart.decoding.sampling import Sampling
from byheart.errors import ModelError
from byheart.runtime.language import Runtime
from tests.prompts import chat_tokens
from tests.tiny_models import make_tiny_model

TEXT = "The quick brown fox jumps over the lazy dog, and then it runs into the dark forest."
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 20},
        "town": {"enum": ["Oslo", "Lima"]},
        "age": {"type": "integer"},
    },
    "required": ["name", "town", "age"],
    "additionalProperties": False,
}
GREEDY = Sampling(temperature=0)


def start(home, model="smollm2-135m", **settings):
    return Runtime(model, Settings(home=home, **settings))


def run(runtime, requests):
    """Each request's tokens and its last event, with all of them submitted together."""
    inboxes = [queue.SimpleQueue() for _ in requests]
    for request, inbox in zip(requests, inboxes, strict=True):
        runtime.engine.submit(request, inbox.put)
    results = []
    for inbox in inboxes:
        tokens = []
        while isinstance(event := inbox.get(timeout=300), Delta):
            tokens += event.tokens
        assert isinstance(event, Finished), event
        results.append((tokens, event))
    return results


def outcomes(results):
    return [(tokens, end.reason, end.completion_tokens) for tokens, end in results]


def accepted(results):
    counts = Counter()
    for _, end in results:
        counts.update({source: drafted.accepted for source, drafted in end.drafts.items()})
    return +counts


@pytest.fixture(scope="module")
def plain(home):
    runtime = start(home, cache=False, speculation=False, threads=1)
    yield runtime
    runtime.close()


@pytest.fixture(scope="module")
def requests(plain):
    def ask(text, max_tokens, sampling=GREEDY, **more):
        prompt = chat_tokens(plain, [{"role": "user", "content": text}])
        return Request(prompt, max_tokens, sampling, **{"top_logprobs": 3} | more)

    grammar = GrammarCompiler(plain.tokenizer, plain.backend.vocabulary).compile("json_schema", PERSON)
    # The example tempts drafts with a town that the schema forbids.
    person = 'Like {"name": "Bo", "town": "Rome", "age": 7}, give JSON for Ann, 41, of Lima.'
    penalised = Sampling(seed=5, repeat_penalty=1.1, frequency_penalty=0.2, presence_penalty=0.1)
    return [
        ask(f"Repeat this exactly: {TEXT}", 30),
        ask(f"Repeat this exactly: {TEXT}", 30, stop=["lazy d"]),
        ask(f"Repeat this exactly: {TEXT}", 9, Sampling(seed=5)),
        ask(f"Say this three times: {TEXT}", 30, penalised),
        ask("List six fruits, numbered.", 40),
        ask(person, 40, grammar=grammar),
        ask(person, 40, grammar=grammar, top_logprobs=None),
        ask(person, 7, Sampling(seed=1), grammar=grammar),
    ]


@pytest.fixture(scope="module")
def alone(plain, requests):
    return [result for request in requests for result in run(plain, [request])]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"speculation": False, "threads": 3},
        {"step_tokens": 5},
        {"kv_memory_mb": 3, "kv_type": "f16", "ctx_size": 128},  # they overflow it, and are preempted
    ],
    ids=str,
)
def test_a_crowd_gets_the_answers_that_each_gets_alone(home, requests, alone, settings):
    runtime = start(home, **settings)
    try:
        assert outcomes(run(runtime, requests)) == outcomes(alone)
    finally:
        runtime.close()


def test_drafts_from_the_prompt_the_layout_and_the_archive_change_nothing(home, requests, alone):
    runtime = start(home)
    try:
        results = [
            result for request in requests * 2 for result in run(runtime, [replace(request, tenant="new")])
        ]
    finally:
        runtime.close()
    assert outcomes(results) == outcomes(alone) * 2
    assert {"lookup", "archive"} <= set(accepted(results))


def test_a_prediction_is_used_and_changes_nothing(home, requests, alone):
    ids = [token.id for token in alone[4][0]]
    runtime = start(home, cache=False)
    try:
        results = run(runtime, [replace(requests[4], prediction=[*ids[:12], 500, 501, *ids[13:]])])
    finally:
        runtime.close()
    assert outcomes(results) == outcomes(alone[4:5])
    assert accepted(results)["prediction"] > 0


def test_a_draft_model_shares_the_noise_and_changes_nothing(home, plain, requests):
    """With itself as the draft model, every one of its drafts is right, even at a high temperature."""
    request = replace(requests[4], sampling=Sampling(temperature=1.5, seed=3))
    runtime = start(home, cache=False, draft_model="smollm2-135m")
    try:
        results = run(runtime, [request])
    finally:
        runtime.close()
    assert outcomes(results) == outcomes(run(plain, [request]))
    drafted = results[0][1].drafts["model"]
    assert drafted.accepted > drafted.rejected


def test_a_draft_model_with_another_vocabulary_is_refused(home, tmp_path):
    make_tiny_model("llama", tmp_path)
    with pytest.raises(ModelError, match="same vocabulary"):
        start(home, draft_model=str(tmp_path))


def test_forced_tokens_take_no_step_and_have_the_models_own_logprobs(plain, requests, alone, monkeypatch):
    steps, forward = [], plain.backend.forward
    monkeypatch.setattr(plain.backend, "forward", lambda chunks: (steps.append(chunks), forward(chunks)))
    ((tokens, _),) = run(plain, [requests[5]])
    assert len(steps) < len(tokens) - 5
    assert [token.id for token in tokens] == [token.id for token in alone[6][0]]

    # A bias makes the model write the first, forced, token with no grammar; logprobs come before both.
    biased = replace(
        requests[5], grammar=None, max_tokens=1, sampling=Sampling(0, logit_bias={tokens[0].id: 100})
    )
    assert run(plain, [biased])[0][0] == tokens[:1]


def test_scored_tokens_have_the_logprobs_that_they_had_when_they_were_drawn(plain, requests, alone):
    tokens = alone[4][0]
    ids = [token.id for token in tokens]
    only_scored, continued = run(
        plain,
        [
            replace(requests[4], scored=ids, max_tokens=0),
            replace(requests[4], scored=ids[:10], max_tokens=len(ids) - 10),
        ],
    )
    assert only_scored[0] == continued[0] == tokens
    assert only_scored[1].completion_tokens == 0
    assert continued[1].prompt_tokens == len(requests[4].prompt) + 10


def scored_one_by_one(runtime, request):
    """What a request with endings should get."""
    each = [replace(request, endings=(), scored=ending) for ending in request.endings]
    return [token for tokens, _ in run(runtime, each) for token in tokens]


def test_endings_have_the_logprobs_that_each_has_alone(plain, requests):
    labels = ["apple pie.", "apple", "apple tart.", "pear", "plum jam.", "apple pie.", "plum juice."]
    endings = [plain.tokenizer.encode(label) for label in labels]
    request = replace(requests[4], endings=endings, max_tokens=0, top_logprobs=0, family=object())
    assert run(plain, [request])[0][0] == scored_one_by_one(plain, request)
