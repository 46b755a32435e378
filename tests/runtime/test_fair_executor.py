import threading
from functools import partial

import pytest

from byheart.runtime.fair_executor import FairExecutor


def test_a_tenant_with_many_jobs_does_not_keep_another_waiting():
    turns, gate, done = FairExecutor("test"), threading.Event(), []
    turns.submit("ann", gate.wait)
    jobs = {
        name: turns.submit(name[:3], partial(done.append, name))
        for name in ("ann1", "ann2", "ann3", "ann4", "bob")
    }
    jobs["ann3"].cancel()
    failing = turns.submit("bob", lambda: 1 / 0)
    gate.set()
    turns.close()
    assert done == ["ann1", "bob", "ann2", "ann4"] or done == ["bob", "ann1", "ann2", "ann4"]
    assert isinstance(failing.exception(), ZeroDivisionError)
    with pytest.raises(RuntimeError):
        turns.submit("ann", list)
