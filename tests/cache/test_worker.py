import threading
from functools import partial

import pytest

from byheart.cache.worker import CacheWorker, Priority
from byheart.errors import EngineError


def test_awaited_jobs_go_first_and_closing_finishes_all():
    done, gate = [], threading.Event()
    worker = CacheWorker(gate.wait, 3600, last=partial(done.append, "last"))
    for name, priority in (("write", Priority.SPARE), ("load", Priority.AWAITED), ("next", Priority.AWAITED)):
        worker.submit(priority, partial(done.append, name))
    worker.submit(Priority.AWAITED, partial(done.append, "cancelled")).cancel()
    gate.set()
    worker.close()
    assert done == ["load", "next", "write", "last"]
    with pytest.raises(EngineError):
        worker.submit(Priority.SPARE, print)


def test_a_job_that_fails_gives_none_and_the_chore_repeats(caplog):
    chores = threading.Semaphore(0)
    worker = CacheWorker(chores.release, 0.001, last=lambda: None)
    assert worker.submit(Priority.AWAITED, lambda: 1 / 0).result(60) is None
    assert all(chores.acquire(timeout=60) for _ in range(3))
    worker.close()
    assert "ZeroDivisionError" in caplog.text
