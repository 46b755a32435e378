import errno
from contextlib import closing

import pytest

from byheart.config.settings import Settings
from byheart.jobs import executor
from byheart.jobs.executor import LocalExecutor
from byheart.runtime.language import Runtime
from byheart.tasks.build import build_task
from byheart.tasks.task import Item
from byheart.tasks.template import Template
from byheart.tasks.worker import Worker


@pytest.fixture(scope="module")
def runtime(home, smollm2):
    with closing(Runtime("smollm2-135m", Settings(home=home, ctx_size=256, threads=1))) as runtime:
        yield runtime


def answer(runtime, settings):
    task = build_task(Template.parse("{text}"), settings, options={"max_tokens": 1})
    ((_, result),) = LocalExecutor(Worker(runtime, settings)).run(
        task, [Item(b"", {"text": "Name a depot."})]
    )
    return result


def test_a_job_reuses_only_its_own_tenants_work(runtime):
    usages = [answer(runtime, Settings().for_tenant(tenant)).usage for tenant in ("cy", "di", "cy")]
    assert [any(usage[tier] for tier in ("ram", "disk", "memo")) for usage in usages] == [False, False, True]


def test_a_row_that_lacked_a_resource_is_tried_again(runtime, monkeypatch):
    faults, submit = [OSError(errno.EMFILE, "Too many open files"), MemoryError()], runtime.answerer.submit

    def fail_at_first(*call):
        if faults:
            raise faults.pop()
        return submit(*call)

    monkeypatch.setattr(executor, "RETRY_SECONDS", (0, 0))
    monkeypatch.setattr(runtime.answerer, "submit", fail_at_first)
    assert (answer(runtime, Settings()).error, faults) == (None, [])
