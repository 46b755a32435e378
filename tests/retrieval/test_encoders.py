import asyncio
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from byheart.backends.native.encoder import NativeEncoder
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.retrieval.encoders import Embedder, Reranker
from byheart.store.disk import DiskStore
from byheart.store.protocol import Origin

TEXTS = ["A cat sleeps.", "Rates rose.", "", "A cat sleeps."]
QUERY = "What does the animal do?"


@pytest.fixture
def settings(fresh_home):
    return Settings(home=fresh_home, threads=1)


@pytest.fixture
def computed(monkeypatch):
    """Every text that an encoder has read."""
    texts, encode = [], NativeEncoder.encode
    monkeypatch.setattr(NativeEncoder, "encode", lambda self, step: texts.extend(step) or encode(self, step))
    return texts


def results(settings, texts=TEXTS):
    with Embedder(settings) as embedder, Reranker(settings) as reranker:
        return embedder.embed(texts).tobytes(), reranker.score(QUERY, texts).tobytes()


def test_results_are_computed_once_and_are_the_same_bits_with_no_cache(settings, computed):
    uncached = results(settings.model_copy(update={"cache": False}))
    assert not settings.cache_folder.exists()
    assert results(settings) == uncached
    computed.clear()
    assert results(settings) == uncached
    assert not computed


def test_a_tenants_results_are_its_own_and_go_when_it_is_cleared(settings, computed):
    def count_for(tenant):
        computed.clear()
        results(settings.for_tenant(tenant), ["A cat."])
        return len(computed)

    assert [count_for(tenant) for tenant in ("ann", "bob", "")] == [2, 2, 2]
    with closing(DiskStore.from_settings(settings)) as store:
        store.clear("ann")
    assert [count_for(tenant) for tenant in ("ann", "bob")] == [2, 0]


def test_a_tenants_many_requests_do_not_go_before_anothers_one(settings, computed):
    with Embedder(settings) as embedder, ThreadPoolExecutor(5) as pool:
        submit, go, arrived = embedder._thread.submit, threading.Event(), threading.Semaphore(0)
        submit(go.wait)
        embedder._thread.submit = lambda job: (submit(job), arrived.release())[0]
        for number in range(4):
            pool.submit(embedder.for_request("ann", store=False).embed, [f"Text {number}."])
        arrived.acquire()
        pool.submit(embedder.for_request("bob", store=False).embed, ["Mine."])
        arrived.acquire()
        go.set()
        pool.shutdown()
        assert len(computed) == 5 and len(computed[1].tokens) == embedder.count_tokens("Mine.")


def test_only_new_texts_are_embedded(settings, computed):
    with Embedder(settings) as embedder:
        first = embedder.embed(TEXTS)
        assert len(computed) == 3
        second = embedder.embed(["New."] + TEXTS * 10)
        assert len(computed) == 4
        assert embedder.embed([]).shape == (0, 384)
    np.testing.assert_array_equal(second[-4:], first)


def test_damaged_entries_are_computed_again(settings):
    expected = results(settings)
    for entry in (settings.cache_folder / "entries").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1] + b"\x55")
    assert results(settings) == expected


def test_another_model_has_entries_of_its_own(settings):
    other = settings.model_copy(update={"embedder": f"{settings.embedder}:q8_0"})
    assert results(settings)[0] != results(other)[0]


def test_entries_of_format_1_are_read(settings, computed):
    key, data = bytes.fromhex("839c25a01fb3e06690881e7e3d48b40b"), struct.pack("<384f", *range(384))
    with closing(DiskStore.from_settings(settings)) as store:
        store.put(key, data, "embedding", Origin("", time.time()))
    with Embedder(settings) as embedder:
        embedder.fingerprint = "fixture"  # the real one moves with the kernels' numerics
        assert embedder.embed(["text"])[0].tolist() == list(range(384))
    assert not computed


def test_it_ignores_the_language_models_context_and_works_inside_an_event_loop(settings):
    async def in_a_notebook():
        return results(settings.model_copy(update={"ctx_size": 4, "cache": False}))

    assert asyncio.run(in_a_notebook()) == results(settings)


@pytest.mark.parametrize("model", ["ms-marco-minilm-l6-v2", "smollm2-135m"])
def test_a_model_of_another_kind_is_refused(settings, model):
    with pytest.raises(ModelError, match=f"{model} cannot embed"):
        Embedder(settings.model_copy(update={"embedder": model}))
