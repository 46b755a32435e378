import itertools
import json
import queue
import random
import shutil
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from byheart.cache import disk_tier, staging
from byheart.cache.ledger import Ledger
from byheart.cache.pieces import PieceStore
from byheart.decoding.request import Delta, Request
from byheart.decoding.sampling import Sampling
from byheart.store.disk import DiskStore
from tests.engine.caching import PATIENCE, ask, collect, start, submit, wait_until
from tests.store.helpers import contents, folder_size

SMALL_RAM = {"kv_memory_mb": 1, "kv_type": "f16", "ctx_size": 512}  # 1,024 tokens of the tiny model


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A model with a sliding window."""
    from tests.tiny_models import make_tiny_model

    folder = tmp_path_factory.mktemp("gemma3-window")
    make_tiny_model("gemma3-window", folder)
    return folder


@pytest.fixture
def store(tmp_path):
    with closing(DiskStore(tmp_path / "cache")) as store:
        yield store


@pytest.fixture
def never_quiet(monkeypatch):
    monkeypatch.setattr(disk_tier, "QUIET_SECONDS", 3600)


@pytest.fixture
def reads(monkeypatch):
    pieces, read = [], PieceStore.read
    monkeypatch.setattr(PieceStore, "read", lambda self, piece: (pieces.append(piece), read(self, piece))[1])
    return pieces


def text(seed, length):
    return [seed + 3, *random.Random(seed).choices(range(3, 260), k=length - 1)]


def question(prompt, **more):
    return Request(prompt, 4, Sampling(temperature=0, logit_bias={2: -100}), top_logprobs=3, **more)


def pieces_in(store):
    holding = store.summary().holdings.get("prefix")
    return holding.entries if holding else 0


def warm(model, home, *prompts, **settings):
    with start(model, home, **settings) as runtime:
        for prompt in prompts:
            ask(runtime.answerer, Request(prompt, 0))


def hits(model, home, request, **settings):
    """Cached tokens after a restart, and those of them from the disk."""
    with start(model, home, **settings) as runtime:
        _, end = ask(runtime.engine, request)
    return end.cached_tokens, end.disk_tokens


@pytest.mark.parametrize(
    ("model", "kv_type"), [("smollm2", "f16"), ("smollm2", "q8_0"), ("tiny", "f16"), ("tiny", "q4_0")]
)
def test_every_tier_gives_the_tokens_and_logprobs_of_no_cache(request, fresh_home, model, kv_type):
    path = request.getfixturevalue("tiny") if model == "tiny" else request.getfixturevalue("smollm2").path
    rubric = text(0, 75)
    first, second, third = (question(rubric + text(seed, 9)) for seed in (1, 2, 3))
    second = replace(second, sampling=replace(second.sampling, temperature=0.8, seed=5))
    with start(path, fresh_home, kv_type=kv_type, cache=False) as runtime:
        plain = [ask(runtime.answerer, each)[0] for each in (first, second, third)]
    assert not (fresh_home / "cache").exists()
    next_turn = question([*first.prompt, *(token.id for delta in plain[0] for token in delta.tokens), 9])

    with start(path, fresh_home, kv_type=kv_type) as runtime:
        assert ask(runtime.answerer, first)[0] == plain[0]
    with start(path, fresh_home, kv_type=kv_type) as runtime:
        results = [ask(runtime.answerer, each) for each in (first, second, third, next_turn)]
    assert [deltas for deltas, _ in results[:3]] == plain
    assert [(end.from_memo, end.cached_tokens, end.disk_tokens) for _, end in results] == [
        (True, 84, 0),
        (False, 75, 75),
        (False, 75, 0),
        (False, 87, 12),
    ]


def test_another_tenant_kv_type_or_weights_under_the_same_name_find_nothing(tiny, tmp_path):
    model, request = shutil.copytree(tiny, tmp_path / "model"), question(text(0, 70))
    warm(model, tmp_path, request.prompt)
    assert hits(model, tmp_path, request) == (69, 69)
    assert hits(model, tmp_path, replace(request, tenant="other")) == (0, 0)
    assert hits(model, tmp_path, request, kv_type="q8_0") == (0, 0)
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert hits(model, tmp_path, request) == (0, 0)


def test_the_memo_tells_tokenizers_apart(tiny, tmp_path):
    model, request = shutil.copytree(tiny, tmp_path / "model"), question(text(0, 9))
    remembered = []
    for merges in (8, 8, 7):
        tokenizer = json.loads((model / "tokenizer.json").read_text())
        del tokenizer["model"]["merges"][merges:]
        (model / "tokenizer.json").write_text(json.dumps(tokenizer))
        with start(model, tmp_path) as runtime:
            remembered.append(ask(runtime.answerer, request)[1].from_memo)
    assert remembered == [False, True, False]


def test_storage_grows_linearly_with_the_prompt(tiny, tmp_path):
    sizes = []
    for length in (128, 256, 384):
        warm(tiny, tmp_path, text(0, 384)[:length])
        sizes.append(sum(file.stat().st_size for file in (tmp_path / "cache" / "entries").iterdir()))
    assert sizes == [sizes[0], 2 * sizes[0], 3 * sizes[0]]


def test_two_models_keep_one_folder_under_the_cap(tiny, tmp_path):
    with (
        start(tiny, tmp_path, cache_size_mb=1) as first,
        start(f"{tiny}:f16", tmp_path, cache_size_mb=1) as second,
    ):
        for seed in range(6):
            for events in [submit(each.answerer, Request(text(seed, 300), 0)) for each in (first, second)]:
                collect(events)
    assert 2**19 < folder_size(tmp_path / "cache") <= 2**20


def test_shared_pieces_are_written_at_once_and_tails_at_close(tiny, tmp_path, store, never_quiet):
    with start(tiny, tmp_path) as runtime:
        for seed in (1, 2, 3):
            ask(runtime.answerer, question(text(0, 64) + text(seed, 40)))
            wait_until(lambda seed=seed: pieces_in(store) == (0 if seed == 1 else 2))
    assert pieces_in(store) == 2 + 3 * 2


def test_tails_are_written_when_the_engine_is_quiet(tiny, tmp_path, store, monkeypatch):
    monkeypatch.setattr(disk_tier, "QUIET_SECONDS", 0.05)
    with start(tiny, tmp_path) as runtime:
        ask(runtime.answerer, question(text(0, 70)))
        wait_until(lambda: pieces_in(store) == 3)


def test_warmed_documents_reach_the_disk_though_ram_holds_few(tiny, tmp_path, store, never_quiet):
    documents = [text(seed, 320) for seed in range(12)]
    with start(tiny, tmp_path, **SMALL_RAM) as runtime:
        for events in [submit(runtime.answerer, Request(each, 0, background=True)) for each in documents]:
            collect(events)
        assert pieces_in(store) == 120

    # Each is loaded only when its turn is near, or they would evict one another.
    with start(tiny, tmp_path, **SMALL_RAM) as runtime:
        inboxes = [submit(runtime.answerer, question([*each, 5])) for each in documents]
        results = [collect(events) for events in inboxes]
    assert all(end.disk_tokens > 256 for _, end in results)
    with start(tiny, tmp_path, cache=False, **SMALL_RAM) as runtime:
        assert [ask(runtime.answerer, question([*each, 5]))[0] for each in documents] == [
            deltas for deltas, _ in results
        ]


@pytest.fixture
def slow_disk(monkeypatch):
    """No piece is written until its event is set."""
    started, allowed, write = threading.Event(), threading.Event(), PieceStore.write

    def slowly(*arguments):
        started.set()
        allowed.wait(PATIENCE)
        return write(*arguments)

    monkeypatch.setattr(PieceStore, "write", slowly)
    yield started, allowed
    allowed.set()


@pytest.mark.parametrize("evicts", [False, True])
def test_answers_go_on_while_a_warmed_prompt_is_written(
    tiny, tmp_path, slow_disk, never_quiet, monkeypatch, evicts
):
    monkeypatch.setattr(staging, "_STAGING_BYTES", 0)
    (started, allowed), document = slow_disk, text(0, 320)
    endless = Sampling(temperature=0, logit_bias={2: -100})
    with start(tiny, tmp_path, **SMALL_RAM, speculation=False) as runtime:
        answers, heard = queue.SimpleQueue(), []

        def listen(event):
            heard.append(event)
            if len(heard) == 1:  # on the engine's thread, so that the answers cannot end first
                runtime.engine.submit(Request(document, 0, durable=True, pin=True), warmed.put)
                runtime._cache.flush()
            if not isinstance(event, Delta):
                answers.put(event)

        warmed, count = queue.SimpleQueue(), 3 if evicts else 1
        for seed in range(count):
            runtime.engine.submit(Request(text(seed + 1, 8), 490 if evicts else 100, endless), listen)
        assert started.wait(PATIENCE)
        for _ in range(count):
            assert answers.get(timeout=PATIENCE).reason == "length"
        assert warmed.empty()
        allowed.set()
        collect(warmed)
        assert (runtime.engine.stats().prompt_tokens > 320 + 8 * count) == evicts
    assert hits(tiny, tmp_path, question(document), **SMALL_RAM) == (319, 319)


def test_a_pinned_document_outlasts_later_ones(tiny, tmp_path):
    with start(tiny, tmp_path, cache_size_mb=1) as runtime:
        for seed in range(8):
            ask(runtime.answerer, Request(text(seed, 200), 0, pin=seed == 0))
    assert hits(tiny, tmp_path, question(text(0, 200))) == (199, 199)
    assert hits(tiny, tmp_path, question(text(1, 200))) == (0, 0)


def test_requests_that_arrive_together_load_their_prefix_once(tiny, tmp_path, reads):
    warm(tiny, tmp_path, text(0, 160))
    with start(tiny, tmp_path) as runtime:
        inboxes = [submit(runtime.answerer, question(text(0, 160) + text(seed, 5))) for seed in range(1, 7)]
        ends = [collect(events)[1] for events in inboxes]
    assert [(end.cached_tokens, end.disk_tokens) for end in ends] == [(160, 160)] + [(160, 0)] * 5
    assert len(reads) == 5


def test_a_cancelled_request_stops_loading(tiny, tmp_path, reads, monkeypatch):
    warm(tiny, tmp_path, text(0, 320))
    reading, gate, read, heard = threading.Event(), threading.Event(), PieceStore.read, []
    monkeypatch.setattr(
        PieceStore, "read", lambda *both: (reading.set(), gate.wait(PATIENCE), read(*both))[2]
    )
    with start(tiny, tmp_path) as runtime:
        ticket = runtime.answerer.submit(question(text(0, 320)), heard.append)
        assert reading.wait(PATIENCE)
        ticket.cancel()
        wait_until(lambda: runtime.engine.active == 0)
        gate.set()
    assert (len(reads), heard, runtime.backend.used_tokens) == (1, [], 0)


def test_a_disk_that_is_slower_than_computing_is_passed_over(tiny, tmp_path, monkeypatch):
    warm(tiny, tmp_path, text(0, 64), text(1, 64))
    clock = itertools.count(step=10)
    monkeypatch.setattr("byheart.cache.loader.time", type("Slow", (), {"perf_counter": clock.__next__}))
    monkeypatch.setattr(Ledger, "cost", lambda self, tokens: tokens * 0.01)
    with start(tiny, tmp_path) as runtime:
        assert [ask(runtime.engine, question(text(seed, 64)))[1].disk_tokens for seed in (0, 1)] == [63, 0]


def test_a_request_that_is_not_stored_changes_no_byte_of_the_folder(tiny, tmp_path):
    with start(tiny, tmp_path) as runtime:
        ask(runtime.answerer, question(text(0, 70)))
    before = contents(tmp_path / "cache")
    private = question(text(0, 70) + text(1, 70), store=False)
    requests = [private, private, replace(private, max_tokens=0), question(text(0, 70), store=False)]
    with start(tiny, tmp_path) as runtime:
        ends = [ask(runtime.answerer, request)[1] for request in requests]
    assert [end.cached_tokens for end in ends] == [70, 139, 139, 70]
    assert contents(tmp_path / "cache") == before


def test_kv_shared_with_a_request_that_is_not_stored_holds_none_of_it(tiny, tmp_path):
    public = question(text(0, 40))
    for home, requests in (("alone", [public]), ("after", [question(text(0, 60), store=False), public])):
        with start(tiny, tmp_path / home) as runtime:
            for request in requests:
                ask(runtime.answerer, request)
    alone, after = (
        {
            file.read_bytes()
            for file in (tmp_path / home).glob("cache/entries/*")
            if file.stat().st_size > 9000
        }
        for home in ("alone", "after")
    )
    assert len(alone) == 2 and after == alone


def test_a_running_engine_does_not_write_back_what_was_cleared(tiny, tmp_path, store, never_quiet):
    with start(tiny, tmp_path, speculation=False) as runtime:
        ask(runtime.engine, question(text(0, 70)))
        store.clear()
        ask(runtime.engine, question(text(1, 20)))
    assert pieces_in(store) == 1
    assert hits(tiny, tmp_path, question(text(0, 70))) == (0, 0)


@pytest.mark.parametrize("cleared", [None, "ann"])
def test_clearing_reaches_a_running_engines_ram(tiny, tmp_path, store, never_quiet, cleared):
    with start(tiny, tmp_path, draft_model=str(tiny)) as runtime:
        loads, load = [], runtime.answer_log.load
        runtime.answer_log.load = lambda tenant, *rest: (loads.append(tenant), load(tenant, *rest))
        grammars = runtime.grammars.for_tenant("ann")
        grammar = grammars.compile("regex", "secret")

        def cached_tokens():
            requests = (question(text(0, 70), tenant=tenant) for tenant in ("ann", "bob"))
            return [ask(runtime.engine, request)[1].cached_tokens for request in requests]

        assert (cached_tokens(), cached_tokens()) == ([0, 0], [69, 69])
        store.clear(cleared)
        assert cached_tokens() == [0, 69 if cleared else 0]
        assert loads[2:] == (["ann"] if cleared else ["ann", "bob"])  # the archive starts again from the disk
        assert grammars.compile("regex", "secret") is not grammar


def test_an_idle_engine_forgets_too_and_keeps_nothing_of_a_request_under_way(tiny, tmp_path, store):
    with start(tiny, tmp_path) as runtime:
        ask(runtime.engine, question(text(0, 70)))
        store.clear()
        wait_until(lambda: not runtime.backend.used_tokens)

        events, cleared = queue.SimpleQueue(), threading.Event()
        runtime.engine.submit(
            question(text(1, 70)), lambda event: (events.put(event), cleared.wait(PATIENCE))
        )
        events.get(timeout=PATIENCE)
        store.clear()
        other = submit(runtime.engine, Request([5], 1, tenant="bob"))  # it brings the news
        cleared.set()
        collect(events)
        collect(other)
        assert ask(runtime.engine, question(text(1, 70)))[1].cached_tokens == 0


def test_a_tenant_whose_loads_wait_does_not_hold_up_another(tiny, tmp_path):
    prompts = [text(seed, 40) for seed in range(6)]
    with start(tiny, tmp_path) as runtime:
        for tenant, prompt in (*(("ann", prompt) for prompt in prompts), ("bob", prompts[0])):
            ask(runtime.engine, Request(prompt, 0, tenant=tenant))
    with start(tiny, tmp_path, parallel=2, speculation=False) as runtime:
        endless = [replace(question(prompt, tenant="ann"), max_tokens=200) for prompt in prompts]
        held, queued, left = threading.Event(), threading.Event(), queue.SimpleQueue()
        runtime.engine.submit(Request([5], 0, store=False), lambda _: (held.set(), queued.wait(PATIENCE)))
        assert held.wait(PATIENCE)
        anns = [submit(runtime.engine, request) for request in endless]
        runtime.engine.submit(question(prompts[0], tenant="bob"), lambda _: left.put(runtime.engine.active))
        queued.set()
        assert left.get(timeout=PATIENCE) == 7
        assert all(collect(events)[1].disk_tokens for events in anns)


def test_damaged_pieces_cost_one_line_and_are_written_again(tiny, tmp_path, caplog):
    request = question(text(0, 200))
    with start(tiny, tmp_path) as runtime:
        right, _ = ask(runtime.engine, request)
    files = sorted(tmp_path.glob("cache/entries/*"), key=lambda file: int(file.name))
    for file in [file for file in files if file.stat().st_size > 9000][2:]:
        file.write_bytes(file.read_bytes()[:-1] + b"!")
    with start(tiny, tmp_path) as runtime:
        deltas, end = ask(runtime.engine, request)
    assert (deltas, end.disk_tokens) == (right, 64)
    assert hits(tiny, tmp_path, request) == (199, 199)
    assert len(caplog.messages) == 1


def test_a_cache_folder_that_cannot_be_made_costs_one_line(tiny, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file is in the way")
    request = question(text(0, 70))
    with start(tiny, tmp_path) as runtime:
        ask(runtime.answerer, Request(text(1, 70), 0, pin=True))
        assert ask(runtime.answerer, request)[0] == ask(runtime.answerer, request)[0]
        runtime.close()
    assert ["cannot use the cache" in message for message in caplog.messages] == [True]


def test_a_chat_is_still_cached_after_an_unrelated_request(tiny, tmp_path):
    with start(tiny, tmp_path, **SMALL_RAM) as runtime:
        for prompt in (text(0, 400), text(1, 20)):
            ask(runtime.answerer, question(prompt))
        assert ask(runtime.answerer, question(text(0, 430)))[1].cached_tokens >= 400
