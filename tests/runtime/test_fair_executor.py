import threading
from functools import partial

import pytest

from byheart.runtime.fair_executor import FairExecutor


def test_a_tenant_with_many_jobs_does_not_keep_another_waiting():
    executor, gate, done = FairExecutor("test"), threading.Event(), []
    executor.submit("ann", gate.wait)
    jobs = {
        name: executor.submit(name[:3], partial(done.append, name))
        for name in ("ann1", "ann2", "ann3", "ann4", "bob")
    }
    jobs["ann3"].cancel()
    failing = executor.submit("bob", lambda: 1 / 0)
    gate.set()
    executor.close()
    assert done == ["ann1", "bob", "ann2", "ann4"] or done == ["bob", "ann1", "ann2", "ann4"]
    assert isinstance(failing.exception(), ZeroDivisionError)
    with pytest.raises(RuntimeError):
        executor.submit("ann", list)
