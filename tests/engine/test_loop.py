import queue

import pytest

from byheart.backends.protocol import Sample
from byheart.decoding.request import Delta, Failed, Finished, Request
from byheart.decoding.sampling import Sampling
from byheart.engine.loop import Engine
from byheart.engine.scheduler import Scheduler
from byheart.engine.stepper import Stepper
from byheart.errors import EngineError, ModelError, RequestError
from tests.engine.toy import ToyBackend, ToyTokenizer, answer_alone


@pytest.fixture
def backend():
    return ToyBackend(100, context=64)


@pytest.fixture
def engine(backend):
    engine = Engine(Stepper(backend, Scheduler(backend, None, parallel=4, step_tokens=8), ToyTokenizer()))
    yield engine
    engine.close()


def last_event(engine, request):
    events = queue.SimpleQueue()
    engine.submit(request, events.put)
    while isinstance(event := events.get(timeout=60), Delta):
        pass
    return event


@pytest.mark.parametrize(
    ("asked", "param", "message"),
    [
        (Request([]), "prompt", "empty"),
        (Request([1] * 70), "prompt", "70 tokens.* 64 tokens"),
        (Request([1, 256]), "prompt", "token id 256"),
        (Request([-1]), "prompt", "token id -1"),
        (Request([1], sampling=Sampling(logit_bias={999: 1})), "logit_bias", "token id 999"),
        (Request([1], max_tokens=-1), "max_tokens", "-1"),
        (Request([1], top_logprobs=21), "top_logprobs", "20"),
    ],
)
def test_a_bad_request_is_refused_at_once(engine, asked, param, message):
    with pytest.raises(RequestError, match=message) as caught:
        engine.submit(asked, print)
    assert caught.value.param == param


def test_an_answer_ends_where_the_context_does(engine):
    prompt = [3] * 61
    assert len(answer_alone(prompt, 3)) == 3
    assert last_event(engine, Request(prompt, max_tokens=50)) == Finished("length", 61, 0, 3)


def test_a_cancelled_request_gets_no_further_step(engine, backend):
    ticket, heard = queue.SimpleQueue(), queue.SimpleQueue()

    def hang_up(event):
        ticket.get().cancel()
        heard.put(event)

    ticket.put(engine.submit(Request([5], 12), hang_up))
    heard.get(timeout=60)
    last_event(engine, Request([7, 7], 1))
    assert backend.widths == [1, 2]
    assert backend.used_tokens == engine.active == 0


def test_a_broken_listener_or_broken_logits_end_only_their_request(engine, backend, monkeypatch):
    engine.submit(Request([5], 12), lambda event: 1 / 0)
    assert isinstance(last_event(engine, Request([5], 12)), Finished)
    monkeypatch.setattr(backend, "sample", lambda draws: [Sample(None, 0, ())] * len(draws))
    assert isinstance(last_event(engine, Request([5], 12)).error, ModelError)
    assert engine.alive


def test_a_fault_in_a_step_fails_its_requests_and_later_ones(engine, backend, monkeypatch):
    monkeypatch.setattr(backend, "forward", lambda chunks: 1 / 0)
    assert isinstance(last_event(engine, Request([5])), Failed)
    assert not engine.alive
    with pytest.raises(EngineError, match="ZeroDivisionError"):
        engine.submit(Request([5]), print)
