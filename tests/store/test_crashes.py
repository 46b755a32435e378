"""Two processes share a folder, and are killed at random points."""

import itertools
import multiprocessing
import os
import random
import signal
import sys
from contextlib import closing

import pytest

from byheart.store.disk import DiskStore
from byheart.store.folder import Folder
from tests.store.helpers import KB, folder_size, now

CAP = 512 * KB
CHAINS = [[f"{name}{number}".encode() for number in range(5)] for name in "abcdefgh"]


def value_of(key):
    rng = random.Random(key)
    return rng.randbytes(rng.randrange(60 * KB))


def fail_on_damage(folder):
    pytest.fail("the index was damaged")


def work_until_killed(path, seed):
    """Dies before or after a call into C, which every read, write and statement is."""
    rng, calls = random.Random(seed), itertools.count()
    last_call = rng.randrange(rng.choice([300, 20_000]))  # some die while the index is being made

    def die_in_time(frame, event, argument):
        if event.startswith("c_") and next(calls) == last_call:
            os.kill(os.getpid(), signal.SIGKILL)

    Folder.abandon = fail_on_damage
    store = DiskStore(path, CAP)
    sys.setprofile(die_in_time)
    while True:
        keys, origin = rng.choice(CHAINS), now()
        assert all(store.get(key) in (None, value_of(key)) for key in keys)
        for number in range(store.renew(keys, origin), len(keys)):
            store.put(
                keys[number], value_of(keys[number]), "prefix", origin, keys[number - 1] if number else None
            )
        if rng.random() < 0.1:
            rng.choice([store.tidy, store.prune, store.clear])()


def test_nothing_wrong_is_read_and_no_file_is_leaked(tmp_path, monkeypatch):
    monkeypatch.setattr(Folder, "abandon", fail_on_damage)
    # A fork of this process could inherit SQLite's lock from a thread of another test, and wait for ever.
    context, found = multiprocessing.get_context("forkserver"), 0
    context.set_forkserver_preload([__name__])
    for seed in range(0, 80, 2):
        path = tmp_path / f"cache-{seed // 20}"
        pair = [context.Process(target=work_until_killed, args=(path, seed + n)) for n in range(2)]
        for process in pair:
            process.start()
        for process in pair:
            process.join()
        assert [process.exitcode for process in pair] == [-signal.SIGKILL] * 2
        assert folder_size(path) <= CAP

        with closing(DiskStore(path, CAP)) as store:
            store.tidy()
            values = {key: data for key in itertools.chain(*CHAINS) if (data := store.get(key)) is not None}
        assert all(data == value_of(key) for key, data in values.items())
        assert len(list(path.glob("entries/*"))) == len(values)
        found += len(values)
    assert found > 100
