import ctypes
import errno
import os

import psutil
import pytest

import byheart
from byheart.backends.native.tuning import Tuning, save_tuning, tuned
from byheart.config import host
from byheart.config.settings import Settings
from byheart.runtime.loading import prepare

PROMPT = "Count on: " + ", ".join(map(str, range(30)))


def answer(smollm2, home, **settings):
    with byheart.load(smollm2.path, home=home, cache=False, ctx_size=512, **settings) as model:
        reply = model.complete(PROMPT, temperature=0, max_tokens=4, top_logprobs=2)
        return reply.text, reply.logprobs, model.fingerprint


@pytest.fixture(scope="module")
def plain(smollm2, home):
    return answer(smollm2, home)


def test_tuning_fills_in_only_what_the_user_left_open(smollm2, tmp_path):
    save_tuning(Tuning(threads=3, tile_tokens=32), Settings(home=tmp_path), smollm2)
    for given, expected in (({}, (3, 32, 256)), ({"threads": 1, "step_tokens": 9}, (1, 32, 9))):
        settings = tuned(Settings.load({"home": tmp_path, **given}), smollm2)
        assert (settings.threads, settings.tile_tokens, settings.step_tokens) == expected


def test_another_machine_and_a_damaged_file_get_the_defaults(smollm2, tmp_path, monkeypatch, caplog):
    settings = Settings(home=tmp_path)
    path = save_tuning(Tuning(threads=3), settings, smollm2)
    with monkeypatch.context() as patch:
        patch.setattr(host, "cpu_name", lambda: "another")
        assert tuned(settings, smollm2).threads is None
    path.write_text('{"threads": 0')
    assert tuned(settings, smollm2).threads is None
    assert "byheart tune" in caplog.text


@pytest.mark.parametrize(
    "tuning", [Tuning(threads=3, tile_tokens=16), Tuning(tile_tokens=48, step_tokens=64)]
)
def test_a_tuning_is_used_and_changes_no_bit(smollm2, fresh_home, plain, tuning, caplog):
    save_tuning(tuning, Settings(home=fresh_home), smollm2)
    with caplog.at_level("INFO", logger="byheart"):
        assert answer(smollm2, fresh_home) == plain
    assert f"on {tuning.threads or host.default_threads()} threads" in caplog.text


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux pins threads")
def test_pinned_threads_keep_to_a_cpu_each_and_change_no_bit(smollm2, home, plain):
    allowed = os.sched_getaffinity(0)
    with byheart.load(
        smollm2.path, home=home, cache=False, ctx_size=512, threads=2, pin_threads=True
    ) as model:
        reply = model.complete(PROMPT, temperature=0, max_tokens=4, top_logprobs=2)
        kept = [os.sched_getaffinity(thread.id) for thread in psutil.Process().threads()]
    assert all({cpu} in kept for cpu in host.place_threads(2)[0])
    assert os.sched_getaffinity(0) == allowed
    assert (reply.text, reply.logprobs) == plain[:2]


def test_weights_that_cannot_be_locked_get_a_note(smollm2, home, monkeypatch, caplog):
    class Libc:
        def mlock(self, address, size):
            ctypes.set_errno(errno.ENOMEM)
            return -1

    model = prepare(smollm2, Settings(home=home))
    monkeypatch.setattr(ctypes, "CDLL", lambda *arguments, **options: Libc())
    model.settle_in_memory(lock=True)
    assert "not locked in memory" in caplog.text and "ulimit -l" in caplog.text


def test_weights_larger_than_memory_run_from_their_mapping(smollm2, home, plain, caplog):
    assert answer(smollm2, home, memory_mb=400) == plain
    assert "runs from disk" in caplog.text
