import queue
from contextlib import closing
from dataclasses import dataclass, fields, replace
from types import SimpleNamespace

import pytest

from byheart.cache.disk_cache import DiskCache
from byheart.cache.memo import AnswerMemo, request_key
from byheart.cache.worker import Priority
from byheart.config.settings import Settings
from byheart.decoding.request import Delta, Failed, Finished, Request, Ticket
from byheart.decoding.sampling import Sampling
from byheart.errors import EngineError, RequestError
from byheart.runtime.remembering import Remembering
from tests.engine.caching import PATIENCE, ask, start, submit
from tests.prompts import chat_tokens

GREEDY = Request([1, 2, 3], 5, Sampling(temperature=0))
SEEDED = Request([1, 2, 3], 5, Sampling(seed=1))
END = Finished("stop", 3, 0, 2)

OTHER_REQUEST = {
    "prompt": [1, 2],
    "max_tokens": 6,
    "sampling": Sampling(seed=9),
    "stop": ["\n"],
    "top_logprobs": 0,
    "starts_text": True,
    "markers": [2],
    "scored": [4],
    "endings": [[4], [5]],
    "grammar": SimpleNamespace(key="a"),
    "candidate": 1,
    "best_of": 3,
    "tenant": "ann",
}


def key(request, model=b"model", context=100):
    return request_key(request, model, context)


def test_whatever_decides_an_answer_changes_its_key():
    @dataclass(frozen=True)
    class Later(Request):
        new: int = 0

    requests = [SEEDED, replace(SEEDED, grammar=SimpleNamespace(key="b")), Later([1]), Later([1], new=1)]
    requests += [replace(SEEDED, **{name: value}) for name, value in OTHER_REQUEST.items()]
    for field in fields(Sampling):
        value = {"logit_bias": {1: 2.0}, "top_k": 3, "seed": 2}.get(field.name, 0.5)
        requests.append(replace(SEEDED, sampling=replace(SEEDED.sampling, **{field.name: value})))
    keys = [*map(key, requests), key(SEEDED, model=b"other"), key(SEEDED, context=6)]
    assert len(set(keys)) == len(keys)
    assert key(replace(SEEDED, scored=[4] * 4), context=9) != key(replace(SEEDED, scored=[4] * 4))


def test_nothing_else_does():
    seeded = replace(GREEDY, sampling=Sampling(temperature=0.0, seed=7))
    assert key(seeded) == key(GREEDY) == key(GREEDY, context=200)
    assert key(replace(seeded, best_of=3)) != key(replace(GREEDY, best_of=3))
    assert key(replace(GREEDY, prompt=(1, 2, 3), store=False, prediction=[4], family=object())) == key(GREEDY)
    biased = (replace(GREEDY, sampling=Sampling(logit_bias=bias)) for bias in ({1: 1, 2: 2}, {2: 2.0, 1: 1}))
    assert len(set(map(key, biased))) == 1


class Inner:
    """Leaves the answering to the test."""

    def __init__(self):
        self.listeners = queue.SimpleQueue()
        self.cancelled = 0

    def submit(self, request, listener):
        self.listeners.put(listener)
        return Ticket(self.cancel)

    def cancel(self):
        self.cancelled += 1


@pytest.fixture
def parts(tmp_path):
    with closing(DiskCache(Settings(home=tmp_path), "fingerprint")) as cache:
        inner = Inner()
        yield SimpleNamespace(
            inner=inner,
            memo=Remembering(inner, AnswerMemo(cache, b"model", 100), lambda request: None),
            settle=lambda: cache.worker.submit(Priority.SPARE, int).result(PATIENCE),
        )


@pytest.mark.parametrize(
    ("asked", "end", "cancel", "kept"),
    [
        (GREEDY, END, False, True),
        (SEEDED, END, False, True),
        (GREEDY, END, True, False),
        (GREEDY, Failed(EngineError("stopped")), False, False),
        (Request([1], 5), END, False, False),
        (replace(GREEDY, store=False), END, False, False),
        (replace(GREEDY, max_tokens=0), END, False, False),
        (replace(GREEDY, pin=True), END, False, False),
    ],
)
def test_only_a_whole_answer_to_a_repeatable_request_is_kept(parts, asked, end, cancel, kept):
    ticket = parts.memo.submit(asked, lambda event: None)
    listener = parts.inner.listeners.get(timeout=PATIENCE)
    listener(Delta("text", ()))
    if cancel:
        ticket.cancel()
    listener(end)
    events = submit(parts.memo, asked)
    parts.settle()
    assert (events.qsize(), parts.inner.listeners.qsize()) == ((2, 0) if kept else (0, 1))
    assert bool(parts.inner.cancelled) == cancel


def test_a_refusal_that_comes_after_the_lookup_reaches_the_listener(parts):
    error = EngineError("the model was closed")

    def refuse(request, listener):
        raise error

    parts.inner.submit = refuse
    assert submit(parts.memo, GREEDY).get(timeout=PATIENCE) == Failed(error)


def test_a_real_model_is_replayed_delta_for_delta(smollm2, fresh_home):
    with start(smollm2.path, fresh_home) as runtime:
        prompt = chat_tokens(runtime, [{"role": "user", "content": "Repeat: 🦩龘"}])
        greedy = replace(GREEDY, prompt=prompt, max_tokens=12)
        for request in (
            replace(greedy, top_logprobs=5),
            replace(greedy, sampling=Sampling(seed=5), stop=["龘"]),
            replace(greedy, grammar=runtime.grammars.compile("regex", "(yes|no), 🦩")),
            replace(greedy, best_of=3),
        ):
            (deltas, end), (replayed, again) = ask(runtime.answerer, request), ask(runtime.answerer, request)
            assert replayed == deltas and not end.from_memo
            assert again == Finished(
                end.reason,
                len(prompt),
                len(prompt),
                end.completion_tokens,
                from_memo=True,
                consensus=end.consensus,
            )
        assert again.consensus is not None

        with pytest.raises(RequestError, match="empty"):
            runtime.answerer.submit(replace(greedy, prompt=[]), print)
    with pytest.raises(EngineError, match="closed"):
        runtime.answerer.submit(request, print)
