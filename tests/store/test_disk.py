import random
import resource
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from byheart.errors import ByheartError
from byheart.store import index
from byheart.store.disk import DiskStore
from tests.store.helpers import KB, contents, folder_size, now

CAP = 1024 * KB
BLOCK = bytes(90 * KB)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def store(path):
    with closing(DiskStore(path, CAP)) as store:
        yield store


def put_chain(store, name, length, origin=None):
    keys = [f"{name}{number:03}".encode() for number in range(length)]
    origin = origin or now()
    for key, parent in zip(keys, [None, *keys], strict=False):
        store.put(key, BLOCK, "prefix", origin, parent)
    return keys


def present(store, keys):
    return [key for key in keys if store.get(key) is not None]


def test_version_1_is_read(path, store):
    shutil.copytree(Path(__file__).parent / "data" / "version-1", path)
    assert (store.get(b"first"), store.get(b"second")) == (b"one", b"two")
    assert store.summary().holdings["prefix"] == (2, 8 * KB, 4 * KB)
    assert store.counters() == {"disk hits": 3}


def test_neighbours_are_found_in_key_order(store):
    for key in (b"b", b"bb", b"d"):
        store.put(key, b"", "answer", now())
    assert [store.first_from(key) for key in (b"a", b"bb", b"c", b"e")] == [b"b", b"bb", b"d", None]
    assert [store.last_before(key) for key in (b"b", b"bb", b"e")] == [None, b"b", b"d"]


def test_the_least_recently_used_chain_goes_first_and_from_its_end(store):
    first, second = put_chain(store, "a", 4), put_chain(store, "b", 4)
    assert store.renew(first, now()) == 4
    third = put_chain(store, "c", 3)
    assert present(store, first + second + third) == first + second[:2] + third


def test_a_chain_longer_than_the_cap_keeps_its_start_and_spares_the_answers(store):
    store.put(b"answer", b"42", "answer", now(ago=60))
    keys = put_chain(store, "a", 20)
    assert present(store, keys) == keys[:9]
    assert store.get(b"answer") == b"42"


def test_random_use_never_passes_the_cap_or_strands_a_chain(path, store):
    rng, chains = random.Random(0), {}
    for _ in range(60):
        name = rng.choice("abcdefg")
        keys = put_chain(store, name, rng.randint(1, 6), now(ago=rng.random()))
        chains[name] = max(keys, chains.get(name, []), key=len)
        for _ in range(5):
            store.put(rng.randbytes(200), rng.randbytes(rng.randrange(9000)), "answer", now())
        assert folder_size(path) <= CAP
        for keys in chains.values():
            found = present(store, keys)
            assert found == keys[: len(found)]


def test_pins_outlast_eviction_and_say_when_they_do_not_fit(path, store, caplog):
    pinned = put_chain(store, "a", 3, now(pin=True))
    put_chain(store, "a", 3)  # written again without the pin
    put_chain(store, "b", 20)
    store.discard(pinned[-1])
    assert present(store, pinned) == pinned
    assert not caplog.messages
    put_chain(store, "c", 20, now(pin=True))
    assert ["no room for all that is pinned" in message for message in caplog.messages] == [True]
    assert folder_size(path) <= CAP


def test_a_lower_cap_shrinks_the_folder_and_no_cap_does_not(path, store, monkeypatch):
    keys = put_chain(store, "a", 8)
    monkeypatch.setattr("byheart.store.folder._LARGEST_DEFAULT_CAP", 200 * KB)
    for cap, kept in ((None, 8), (400 * KB, 3)):
        with closing(DiskStore(path, cap)) as other:
            other.tidy()
        assert present(store, keys) == keys[:kept]


def test_what_has_expired_is_not_served_and_then_erased(path):
    with closing(DiskStore(path, CAP, lifetime=100)) as store:
        store.put(b"old key", b"old text", "answer", now(ago=200, pin=True))
        store.put(b"new key", b"new text", "answer", now(ago=50))
        assert store.renew([b"old key"], now()) == 0
        assert present(store, [b"old key", b"new key"]) == [b"new key"]
        store.tidy()
    assert b"old key" not in contents(path) and b"old text" not in contents(path)
    assert b"new text" in contents(path)


def test_clearing_a_tenant_leaves_no_trace_of_it_and_keeps_its_earlier_requests_out(path):
    rng, earlier = random.Random(0), now("ann")
    with closing(DiskStore(path, 100 * CAP)) as server, closing(DiskStore(path)) as command:
        for tenant in ("ann", "bob") * 300:
            text = f"secret of {tenant}".encode()
            server.put(rng.randbytes(8) + text * 5, text, "prefix", now(tenant))
        command.clear("ann")
        assert not server.put(b"late", b"secret of ann", "prefix", earlier)
        assert b"secret of ann" not in contents(path)
        assert command.summary().holdings["prefix"].entries == 300
        assert server.put(b"new", b"asked again", "prefix", now("ann"))
        command.clear()
        assert b"secret" not in contents(path) and b"bob" not in contents(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(file.read_bytes()[:-1] + b"!"),
        lambda file: file.write_bytes(file.read_bytes()[:20]),
        lambda file: shutil.copy(file.with_name("2"), file),
        Path.unlink,
    ],
    ids=["changed", "cut", "foreign", "missing"],
)
def test_a_damaged_entry_is_absent_and_costs_one_line(path, store, caplog, damage):
    store.put(b"a", b"one", "answer", now())
    store.put(b"b", b"two", "answer", now())
    damage(path / "entries" / "1")
    assert [store.get(key) for key in (b"a", b"a", b"b")] == [None, None, b"two"]
    assert len(caplog.messages) == 1


def run_sql(file, statement):
    with closing(sqlite3.connect(file)) as db:
        db.execute(statement)


@pytest.mark.parametrize("while_open", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(b"not a database" * 500),
        lambda file: file.write_bytes(file.read_bytes()[:5000]),
        lambda file: file.write_bytes(b""),
        lambda file: (file.unlink(), run_sql(file, "CREATE TABLE other (x)")),
        lambda file: (file.unlink(), run_sql(file, "PRAGMA user_version = 99")),
        Path.unlink,
        lambda file: shutil.rmtree(file.parent),
    ],
    ids=["garbage", "cut", "empty", "foreign", "newer", "missing", "no folder"],
)
def test_a_damaged_index_starts_afresh_without_the_old_files(path, store, caplog, damage, while_open):
    put_chain(store, "a", 3)
    if not while_open:
        store.close()
    damage(path / "index.sqlite")
    assert store.put(b"key", b"value", "answer", now())
    assert store.get(b"key") == b"value"
    assert len(list((path / "entries").iterdir())) == 1
    assert len(caplog.messages) <= 1


@pytest.mark.parametrize(("room", "data"), [(64 * KB, BLOCK), (KB, b"2")], ids=["entry", "index"])
def test_a_full_disk_costs_one_line_and_is_used_again_later(path, store, caplog, room, data):
    store.put(b"before", b"1", "answer", now())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))  # writes fail midway, as on a full disk
    try:
        kept = [store.put(key, data, "answer", now()) for key in (b"a", b"b")]
        found = present(store, [b"a", b"before"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (kept, found) == ([False, False], [b"before"])
    assert len(caplog.messages) == 1
    assert [file.name for file in (path / "entries").iterdir()] == ["1"]
    assert store.put(b"a", data, "answer", now())


@pytest.mark.parametrize("action", ["clear", "clear ann", "prune"])
def test_clearing_and_pruning_need_no_free_space(path, store, action):
    store.put(b"secret key", b"secret", "answer", now("ann", ago=200))
    store.put(b"other", b"kept", "answer", now("bob"))
    store.close()
    # The index can be changed where it lies, but no journal can be made.
    (path / "index.sqlite-journal").unlink()
    (path / "index.sqlite-journal").symlink_to(path / "nowhere" / "journal")
    verb, *tenant = action.split()
    with closing(DiskStore(path, CAP, lifetime=100)) as command:
        getattr(command, verb)(*tenant)
        assert present(command, [b"other"]) == ([] if action == "clear" else [b"other"])
    assert b"secret" not in contents(path)


def test_a_cache_that_never_had_room_for_an_index_counts_as_empty(path, store):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        store.clear()
        store.prune()
        summary = store.summary()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (summary.size, summary.holdings) == (0, {})


def test_a_read_only_cache_is_still_read(store, caplog, monkeypatch):
    store.put(b"a", b"1", "answer", now())
    store.close()
    connect = sqlite3.connect  # permissions do not stop root
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **options: connect(f"{path.as_uri()}?mode=ro", uri=True, **options)
    )
    store.tidy()
    assert not store.put(b"b", b"2", "answer", now())
    assert store.get(b"a") == b"1"
    assert len(caplog.messages) == 1
    with pytest.raises(ByheartError, match=r"cannot clear the cache in .*readonly"):
        store.clear()


def test_a_process_that_hangs_on_to_the_lock_is_waited_for_once(path, store, caplog, monkeypatch):
    monkeypatch.setattr(index, "_LOCK_WAIT_SECONDS", 0.01)
    store.put(b"a", b"1", "answer", now())
    with closing(sqlite3.connect(path / "index.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert store.get(b"a") is None
    assert store.get(b"a") is None
    later = time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert store.get(b"a") == b"1"
    assert len(caplog.messages) == 1


def test_pruning_removes_files_and_rows_that_lack_each_other(path, store):
    put_chain(store, "a", 2)
    (path / "entries" / "2").rename(path / "entries" / "stray")
    store.prune()
    assert [file.name for file in (path / "entries").iterdir()] == ["1"]
    assert store.summary().holdings["prefix"].entries == 1
