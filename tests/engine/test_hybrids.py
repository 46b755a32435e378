"""A model with recurrent layers and a head: every kind of reuse works, and none changes a bit."""

from dataclasses import replace
from random import Random

import pytest

from byheart.backends.native import hybrid
from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.decoding.request import Request
from byheart.decoding.sampling import Sampling
from tests.backends.llamacpp import tiny
from tests.engine.caching import start
from tests.engine.test_equivalence import GREEDY, PERSON, accepted, outcomes, run, scored_one_by_one
from tests.prompts import chat_tokens

MOST_COMPUTED = 64  # tokens of a known prefix


def text(length, seed):
    return Random(seed).choices(range(len(tiny.CONTROL), tiny.VOCABULARY), k=length)


PREFIX = text(1000, 0)


def ask(prompt, max_tokens=8, sampling=GREEDY, **more):
    return Request(prompt, max_tokens, sampling, **{"top_logprobs": 2} | more)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.qwen35(tmp_path_factory.mktemp("hybrid") / "qwen35.gguf")


@pytest.fixture(scope="module")
def plain(model):
    with start(model, model.parent, cache=False, speculation=False, threads=1) as runtime:
        assert "-native-" in runtime.fingerprint
        yield runtime


@pytest.fixture
def open_model(model, tmp_path):
    return lambda **settings: start(model, tmp_path, **{"threads": 1} | settings)


@pytest.fixture
def answer(plain, monkeypatch):
    """Runs requests together, and checks them against each one alone. Gives their last events."""

    def answer(runtime, *requests):
        backend, rows = runtime.backend, []
        compute, before = backend._compute, runtime.engine.stats().prompt_tokens

        def counted(chunks, runs):
            # The backend would mend a lost state by itself, and so hide that tokens are computed twice.
            rows.extend(
                len(whole.tokens) - len(asked.tokens) for whole, asked in zip(chunks, given, strict=True)
            )
            compute(chunks, runs)

        def forward(chunks, forward=backend.forward):
            given[:] = chunks
            forward(chunks)

        given = []
        with monkeypatch.context() as patch:
            patch.setattr(backend, "_compute", counted)
            patch.setattr(backend, "forward", forward)
            results = run(runtime, requests)
        assert not any(rows)
        assert outcomes(results) == [outcomes(run(plain, [request]))[0] for request in requests]
        answer.results, answer.computed = results, runtime.engine.stats().prompt_tokens - before
        return [end for _, end in results]

    return answer


def test_a_prefix_whose_end_was_not_known_is_reused_in_ram_and_after_a_restart(open_model, answer):
    first, second, third, fourth = (ask(PREFIX + text(300, seed)) for seed in (1, 2, 3, 4))
    with open_model() as runtime:
        answer(runtime, first)
    with open_model() as runtime:
        (end,) = answer(runtime, second)
        assert end.disk_tokens == end.cached_tokens >= len(PREFIX) - MOST_COMPUTED
    with open_model() as runtime:
        answer(runtime, replace(first, tenant="other"))
        ends = [answer(runtime, replace(request, tenant="other"))[0] for request in (second, third, fourth)]
    assert [(end.cached_tokens, end.disk_tokens) for end in ends] == [(960, 0), (1000, 0), (1000, 0)]


def test_a_branch_point_in_the_middle_of_long_prompts_survives_a_restart(open_model, answer, monkeypatch):
    monkeypatch.setattr(hybrid, "DENSE_TOKENS", 64)
    first, second, third = (ask(PREFIX[:330] + text(150, seed), 1) for seed in (1, 2, 3))
    with open_model() as runtime:
        run(runtime, [first])
        run(runtime, [second])
    with open_model() as runtime:
        assert answer(runtime, third)[0].disk_tokens == 320


@pytest.mark.parametrize("speculation", [True, False])
def test_the_disk_serves_a_process_with_the_head_and_one_without(open_model, answer, speculation):
    with open_model(speculation=not speculation) as runtime:
        answer(runtime, ask(PREFIX[:200]))
    with open_model(speculation=speculation) as runtime:
        assert answer(runtime, ask(PREFIX[:220], 30))[0].disk_tokens == 192


def test_only_the_last_snapshot_is_loaded_and_a_lost_one_costs_only_time(open_model, answer, tmp_path):
    with open_model() as runtime:
        answer(runtime, ask(PREFIX[:300]))
    with open_model() as runtime:
        answer(runtime, ask(PREFIX[:300], 0, store=False))
        handle = runtime.backend.fork(next(iter(runtime.backend.tables)), 256)
        assert [runtime.backend.resumable(handle, length) for length in (255, 256)] == [0, 256]
        size = runtime.backend.snapshot_bytes
    for entry in (tmp_path / "cache/entries").iterdir():
        if entry.stat().st_size > size:
            entry.write_bytes(b"damaged")
    with open_model() as runtime:
        assert answer(runtime, ask(PREFIX[:300]))[0].cached_tokens == 0


def test_a_snapshot_that_left_ram_comes_back_from_the_disk(open_model, answer):
    with open_model(kv_memory_mb=3, ctx_size=1024, parallel=1) as runtime:
        answer(runtime, ask(PREFIX[:500]))
        runtime.save_cache()
        for seed in range(1, 40):
            run(runtime, [ask(text(20, seed), 1, store=False)])
        (end,) = answer(runtime, ask(PREFIX[:460] + text(9, 1)))
    assert end.cached_tokens == 448 and end.disk_tokens


def test_a_pinned_prompt_keeps_its_last_snapshots_when_the_disk_is_full(open_model, answer):
    with open_model(cache_size_mb=2) as runtime:
        run(runtime, [ask(PREFIX, 0, pin=True, durable=True)])
        for seed in range(1, 4):
            run(runtime, [ask(text(1000, seed), 1)])
            runtime.save_cache()
    with open_model(cache_size_mb=2) as runtime:
        assert answer(runtime, ask(PREFIX + text(5, 1)))[0].disk_tokens == 960


def test_a_chats_next_turn_reuses_the_last_whatever_became_of_its_answer(open_model, answer):
    with open_model() as runtime:
        history = [{"role": "user", "content": "Tell me of the sea. " * 5}]
        prompt = chat_tokens(runtime, history)
        thinking = prompt + text(3, 1)  # as if the template opened a block of reasoning, which it later drops
        answer(runtime, ask(thinking, 100))
        said = [token.id for token in answer.results[0][0]]
        history += [{"role": "assistant", "content": "It is wet."}, {"role": "user", "content": "More."}]
        rewritten, kept, trimmed = (
            answer(runtime, ask(turn))[0].cached_tokens
            for turn in (chat_tokens(runtime, history), [*thinking, *said, 5], [*thinking, *said[:-4], 5])
        )
    assert rewritten >= len(prompt) - len("\n_assistant\n")
    assert kept == len(thinking) + len(said) - 1
    assert trimmed >= len(thinking) + len(said) - 4 - MOST_COMPUTED


@pytest.mark.parametrize("cache", [True, False])
def test_labels_and_candidates_read_their_prompt_once(open_model, answer, cache):
    prompt, family = PREFIX[:150], object()
    labels = ask(prompt, 0, endings=[text(3, seed) for seed in range(5)], family=family)
    candidates = [ask(prompt, 20, Sampling(seed=1), candidate=number, family=family) for number in range(5)]
    with open_model(cache=cache, parallel=3) as runtime:
        for requests in ([labels], candidates):
            answer(runtime, *requests)
            assert answer.computed <= len(prompt) + 2 * 5


def test_endings_that_share_tokens_have_the_logprobs_that_each_has_alone(open_model, plain, answer):
    endings = [text(2, seed % 3) + text(2, seed % 5) + text(2, seed) for seed in range(12)]
    request = ask(PREFIX[:62], 0, endings=endings, top_logprobs=0, family=object())
    with open_model(parallel=3) as runtime:
        answer(runtime, request)
    assert answer.results[0][0] == scored_one_by_one(plain, request)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"step_tokens": 7, "threads": 2},
        {"kv_memory_mb": 1, "ctx_size": 1024},  # they run out of states and of blocks, and are preempted
        {"kv_memory_mb": 1, "ctx_size": 1024, "cache": False},
    ],
    ids=str,
)
def test_a_crowd_gets_the_answers_that_each_gets_alone(open_model, answer, plain, settings):
    grammar = GrammarCompiler(plain.tokenizer, tiny.VOCABULARY).compile("json_schema", PERSON)
    requests = [ask(PREFIX[: 30 * seed] + text(250, seed), 90, Sampling(seed=seed)) for seed in range(6)]
    requests += [ask(PREFIX[:70], 60, grammar=grammar, top_logprobs=most) for most in (None, 1)]
    with open_model(**settings) as runtime:
        assert answer(runtime, *requests)[-1].forced_tokens


def test_the_head_drafts_and_a_rejected_draft_is_not_computed_again(open_model, answer):
    with open_model() as runtime:
        # Steps of this model are too quick for the controller to find a head worth asking.
        runtime.engine._stepper._drafts.controller._is_worth_waiting = lambda chain, gain: len(chain) < 3
        (end,) = answer(runtime, ask(PREFIX[:50], 150))
    assert accepted(answer.results)["head"] > 5 and end.drafts["head"].rejected


def test_a_hybrid_drafts_for_another_model(open_model, answer, model):
    with open_model(draft_model=str(model)) as runtime:
        runtime.engine._stepper._drafts.controller._is_worth_waiting = lambda chain, gain: len(chain) < 3
        (end,) = answer(runtime, ask(PREFIX[:50], 40))
    assert end.drafts["model"].accepted and not end.drafts["model"].rejected
