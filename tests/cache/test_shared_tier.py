"""Nodes that have nothing in common but a real store."""

import itertools
import signal
from array import array
from contextlib import closing
from dataclasses import replace

import pytest

from byheart.backends.native import _core
from byheart.cache.answer_log import AnswerLog
from byheart.cache.disk_cache import DiskCache
from byheart.cache.ledger import Ledger, savings
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.decoding.sampling import Sampling
from byheart.store import link
from byheart.store.disk import DiskStore
from tests.engine.caching import ask, collect, start, submit, wait_until
from tests.store.helpers import now
from tests.store.redis_server import RedisServer

RUBRIC = list(range(300, 375))


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 30)  # a busy machine is no slow store
    monkeypatch.setattr(link, "RETRY_SECONDS", 0.02)
    with closing(RedisServer(tmp_path)) as server:
        yield server


@pytest.fixture
def node(smollm2, home, server, tmp_path):
    def start_node(name, **settings):
        settings |= {"cache_dir": tmp_path / name, "shared_store": server.url, "threads": 1}
        return start(smollm2.path, home, **settings)

    return start_node


@pytest.fixture(scope="module")
def plain(smollm2, home):
    """The answers to three questions, with no cache."""
    with start(smollm2.path, home, cache=False, threads=1) as runtime:
        return [ask(runtime.answerer, question(number))[0] for number in range(3)]


def question(number, **more):
    return Request([*RUBRIC, 500 + number, 9], 2, Sampling(temperature=0), top_logprobs=3, **more)


def entries(server):
    return len(server.client().keys("byheart:1:entry:*"))


def test_a_node_on_another_instruction_set_gets_the_same_bits_without_computing_them(node, plain, tmp_path):
    with node("first") as runtime:
        assert ask(runtime.answerer, question(0))[0] == plain[0]
    with node("second", isa=_core.instruction_sets()[-1]) as runtime:
        results = [ask(runtime.answerer, question(number)) for number in range(2)]
    assert [deltas for deltas, _ in results] == plain[:2]
    assert [(end.from_memo, end.disk_tokens) for _, end in results] == [(True, 0), (False, 75)]
    with closing(DiskStore(tmp_path / "second" / "byheart-cache")) as disk:
        assert [savings(disk.counters(), tier).tokens for tier in ("disk", "shared")] == [0, 75]


def test_the_disk_and_the_store_each_give_their_part_and_tenants_stay_apart(node, plain, server):
    with node("first") as runtime:
        ask(runtime.answerer, Request(RUBRIC[:40], 0))
    with node("second") as runtime:
        assert ask(runtime.answerer, Request(RUBRIC, 0))[1].disk_tokens == 40
    with node("first") as runtime:
        deltas, end = ask(runtime.answerer, question(1))
        assert (deltas, end.disk_tokens) == (plain[1], 75)
        assert ask(runtime.answerer, Request(RUBRIC[:9], 1, tenant="other"))[1].cached_tokens == 0


def test_a_request_that_is_not_stored_is_not_published(node, server):
    with node("first") as runtime:
        ask(runtime.answerer, replace(question(0, store=False), prompt=RUBRIC[:9]))
    assert entries(server) == 0


def test_a_store_that_hangs_or_dies_costs_no_request_and_is_filled_again(node, plain, server, monkeypatch):
    with node("first") as runtime:
        ask(runtime.answerer, Request(RUBRIC, 0))
        wait_until(lambda: entries(server) == 3)
        server.process.send_signal(signal.SIGSTOP)
        waiting = [submit(runtime.answerer, question(number)) for number in range(2)]
        server.kill()
        assert [collect(events)[0] for events in waiting] == plain[:2]
        assert ask(runtime.answerer, question(2))[0] == plain[2]
        server.start()
        wait_until(lambda: ask(runtime.answerer, Request(RUBRIC, 0)) and entries(server) >= 3)
    with node("second") as runtime:
        assert ask(runtime.engine, question(2))[1].disk_tokens >= 75


def test_a_network_that_is_slower_than_computing_is_passed_over(node, monkeypatch):
    with node("first") as runtime:
        for prompt in (range(1000, 1200), range(2000, 2009)):
            ask(runtime.answerer, Request(list(prompt), 0))
    clock = itertools.count(step=10)
    monkeypatch.setattr("byheart.cache.loader.time", type("Slow", (), {"perf_counter": clock.__next__}))
    monkeypatch.setattr(Ledger, "cost", lambda self, tokens: tokens * 0.01)
    with node("second") as runtime:
        prompts = (list(range(1000, 1140)), list(range(2000, 2009)))
        assert [ask(runtime.engine, Request(prompt, 1))[1].disk_tokens for prompt in prompts] == [128, 0]


def test_the_archive_has_every_nodes_answers_in_order(server, tmp_path):
    answers, loaded = [array("i", [number]) for number in range(80)], []
    for name, written in (("first", answers[:40]), ("second", answers[40:]), ("first", [])):
        with closing(DiskCache(Settings(home=tmp_path / name, shared_store=server.url), "weights")) as cache:
            log = AnswerLog(cache.store, cache.worker, b"model")
            log.load("", 1000, loaded.append)
            for answer in written:
                log.append(now(), answer)
    assert loaded == [[], answers[:40], answers]
