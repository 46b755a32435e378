"""The pool's order of loading and unloading, on models that are only names."""

import threading
from contextlib import closing

import pytest

from byheart.errors import EngineError, ModelError
from byheart.runtime.models import ModelInfo
from byheart.runtime.pool import Pool, ServedModel

PATIENCE = 60


class Model:
    closed = False

    def close(self):
        self.closed = True


@pytest.fixture
def pool():
    with closing(Pool(budget=10)) as pool:
        yield pool


def lease(pool, name, memory, load):
    return pool.lease(ServedModel([name], (), ModelInfo(name, "language", 0, memory), load))


def use(pool, name, memory):
    with lease(pool, name, memory, Model) as loading:
        return loading.result(PATIENCE)


def test_the_least_recently_used_make_room_and_no_more_than_needed(pool):
    a, b, c = (use(pool, name, 3) for name in "abc")
    assert use(pool, "a", 3) is a
    use(pool, "d", 4)
    assert pool.loaded().keys() == {"a", "c", "d"}
    assert (a.closed, b.closed, c.closed) == (False, True, False)
    use(pool, "larger than the budget", 11)
    assert len(pool.loaded()) == 1


def test_an_idle_model_goes_before_a_busy_one(pool):
    with lease(pool, "busy", 5, Model):
        use(pool, "idle", 5)
        use(pool, "new", 5)
        assert pool.loaded().keys() == {"busy", "new"}


def test_a_busy_model_finishes_its_requests_but_cannot_starve_a_newcomer(pool):
    first = lease(pool, "a", 6, Model)
    a = first.__enter__().result(PATIENCE)
    with lease(pool, "b", 6, Model) as b:
        while True:  # requests keep coming, until one has to wait for its turn
            later = lease(pool, "a", 6, Model)
            if not (again := later.__enter__()).done():
                break
            later.__exit__(None, None, None)
        assert not a.closed and not b.done()
        first.__exit__(None, None, None)
        assert not b.result(PATIENCE).closed and a.closed
    assert not again.result(PATIENCE).closed
    later.__exit__(None, None, None)


def test_waiters_share_one_load_and_its_failure_and_the_next_tries_again(pool):
    go = threading.Event()

    def fail():
        go.wait(PATIENCE)
        raise ModelError("it is gone")

    with lease(pool, "a", 1, fail) as first, lease(pool, "a", 1, Model) as second:
        assert not first.cancel()
        go.set()
        assert isinstance(second.exception(PATIENCE), ModelError)
    assert not use(pool, "a", 1).closed


def test_closing_fails_those_that_wait_for_room(pool):
    with lease(pool, "a", 6, Model) as a:
        a.result(PATIENCE)
        with lease(pool, "b", 6, Model) as b:
            pool.close()
    assert a.result().closed
    assert isinstance(b.exception(), EngineError)
    with pytest.raises(EngineError):
        use(pool, "a", 6)
