"""For tests of the caches."""

import queue
import time
from contextlib import closing

from byheart.config.settings import Settings
from byheart.decoding.request import Delta, Finished
from byheart.runtime.language import Runtime

PATIENCE = 60  # seconds; only a failing test waits this long


def start(model, home, **settings):
    return closing(Runtime(str(model), Settings(home=home, **settings)))


def submit(answerer, request):
    events = queue.SimpleQueue()
    answerer.submit(request, events.put)
    return events


def collect(events):
    deltas = []
    while isinstance(event := events.get(timeout=PATIENCE), Delta):
        deltas.append(event)
    assert isinstance(event, Finished), event
    return deltas, event


def ask(answerer, request):
    return collect(submit(answerer, request))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
