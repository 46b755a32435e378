"""A model whose layers keep a window: every kind of reuse works, and none changes a bit."""

from contextlib import closing

import pytest

from byheart.decoding.sampling import Sampling
from tests.backends.llamacpp import tiny
from tests.engine import test_hybrids
from tests.engine.test_equivalence import outcomes, run
from tests.engine.test_hybrids import PREFIX, ask, text
from tests.store.redis_server import RedisServer

WINDOW = 100
TIGHT = {"kv_memory_mb": 1, "ctx_size": 3000, "step_tokens": 64, "kv_type": "f16"}  # slots for 800 tokens

plain, open_model = test_hybrids.plain, test_hybrids.open_model  # fixtures


@pytest.fixture(scope="module", params=["some layers", "all layers"])
def model(request, tmp_path_factory):
    pattern = [True, request.param == "all layers"] * 2
    windows = {"attention__sliding_window": WINDOW, "attention__sliding_window_pattern": pattern}
    return tiny.gemma4(tmp_path_factory.mktemp("windows") / "gemma4.gguf", context_length=4096, **windows)


@pytest.fixture
def answer(plain, monkeypatch):
    """Runs requests together, and checks them against each one alone. Gives their last events."""

    def answer(runtime, *requests):
        backend, lost = runtime.backend, []

        def note_lost_window(handle):  # the backend would compute it again, and so hide the loss
            length = backend.tables[handle].length
            lost.append(length - backend.resumable(handle, length))

        monkeypatch.setattr(backend, "_mend", note_lost_window)
        results = run(runtime, requests)
        assert not any(lost) and len(backend.slots) <= backend.plan.slots
        assert outcomes(results) == [outcomes(run(plain, [request]))[0] for request in requests]
        return [end for _, end in results]

    return answer


def test_a_prefix_is_reused_to_the_token_in_ram_and_after_a_restart(open_model, answer):
    first, second, third = (ask(PREFIX + text(200, seed)) for seed in (1, 2, 3))
    with open_model(**TIGHT) as runtime:
        assert [answer(runtime, request)[0].cached_tokens for request in (first, second)] == [0, 1000]
    with open_model() as runtime:
        (end,) = answer(runtime, third)
        assert end.cached_tokens == end.disk_tokens == 1000


def test_a_lost_window_is_computed_once_more_and_then_kept_on_the_disk_too(open_model, answer):
    requests = [ask(PREFIX[:300] + text(rest, rest), 1) for rest in (2500, 50, 51, 52)]
    with open_model(**TIGHT) as runtime:
        answer(runtime, requests[0])
        runtime.save_cache()
        second, third = (answer(runtime, request)[0].cached_tokens for request in requests[1:3])
    with open_model() as runtime:
        assert second < 288 <= min(third, answer(runtime, requests[3])[0].disk_tokens)


def test_a_window_that_left_ram_comes_back_from_the_disk(open_model, answer):
    with open_model(**TIGHT) as runtime:
        answer(runtime, ask(PREFIX[:400]))
        runtime.save_cache()
        run(runtime, [ask(text(2500, 1), 1, store=False)])
        (end,) = answer(runtime, ask(PREFIX[:390] + text(9, 1)))
    assert end.cached_tokens >= 384 and end.disk_tokens


def test_another_node_gets_a_prefix_and_its_window_from_the_shared_store(
    open_model, answer, tmp_path, monkeypatch
):
    monkeypatch.setattr("byheart.store.link.PATIENCE_SECONDS", 30)  # a busy machine is no slow store
    monkeypatch.setattr(
        "byheart.cache.ledger.Ledger.cost", lambda _, tokens: tokens
    )  # nor this model a quick one
    with closing(RedisServer(tmp_path)) as server:
        for node, loaded in enumerate([0, 300]):
            with open_model(cache_dir=tmp_path / str(node), shared_store=server.url) as runtime:
                assert answer(runtime, ask(PREFIX[:300] + text(9, node)))[0].disk_tokens == loaded


def test_a_pinned_prompt_keeps_its_last_window_when_the_disk_is_full(open_model, answer):
    with open_model(cache_size_mb=1) as runtime:
        run(runtime, [ask(PREFIX, 0, pin=True, durable=True)])
        for seed in range(1, 3):
            run(runtime, [ask(text(1000, seed), 1)])
            runtime.save_cache()
    with open_model(cache_size_mb=1) as runtime:
        assert answer(runtime, ask(PREFIX + text(5, 1)))[0].disk_tokens == 1000


@pytest.mark.parametrize("cache", [True, False])
def test_a_crowd_with_more_windows_than_fit_gets_the_answers_that_each_gets_alone(open_model, answer, cache):
    requests = [
        ask(PREFIX[: 30 * seed] + text(20 * seed, seed), 120, Sampling(seed=seed)) for seed in range(1, 8)
    ]
    requests.append(ask(PREFIX[:300], 0, endings=[text(3, seed) for seed in range(3)], family=object()))
    with open_model(**TIGHT, cache=cache) as runtime:
        answer(runtime, *requests)
