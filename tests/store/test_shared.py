import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from byheart.cache.disk_cache import DiskCache
from byheart.config.settings import Settings
from byheart.errors import ByheartError, SettingsError
from byheart.store import link, shared
from byheart.store.address import Address
from byheart.store.link import Connection, DelayBudget
from byheart.store.protocol import digest
from byheart.store.shared import SharedStore
from tests.engine.caching import wait_until
from tests.store.helpers import now
from tests.store.redis_server import RedisServer
from tests.tiers import require

GROUP = digest("group")
KEY = GROUP + b"b"


@pytest.fixture(autouse=True)
def timing(monkeypatch):
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 30)  # a busy machine is no slow store
    monkeypatch.setattr(link, "RETRY_SECONDS", 0.02)


@pytest.fixture
def server(tmp_path):
    with closing(RedisServer(tmp_path)) as server:
        yield server


@pytest.fixture
def connect():
    with ExitStack() as links:
        yield lambda url, lifetime=None: SharedStore(
            links.enter_context(closing(Connection(Address(url), "use"))), lifetime
        )


def test_one_node_reads_what_another_put(server, connect):
    one, other = connect(server.url), connect(server.url.replace("redis", "valkey"))
    a, b, c, d = (GROUP + letter for letter in (b"a", b"b", b"c", b"\xff"))
    for key in (a, b, d, digest("other") + b"c"):
        assert one.put(key, key[-1:] * 3, "ann")
    assert (other.get(b), other.get(c)) == (b"bbb", None)
    assert other.count_held([a, b, c, d]) == 2
    assert other.renew([a, c, d]) == [c]
    assert [other.neighbours(key) for key in (a, c, d + b"z")] == [[a], [d, b], [d]]
    assert other.read_before(d, 5) == [(b, b"bbb"), (a, b"aaa")]
    one.discard(b)
    assert other.neighbours(c) == [d, a]


def test_the_first_format_can_still_be_read(server, connect):
    server.client().set(
        "byheart:1:entry:aa4b896e8878bc79284e350093994e33",
        bytes.fromhex(
            "ad63712a4287f316c2aa8daa7b2351856279686561727420656e74727920310abb8d"
            "88ccf52964f2de3cfdfe0ee21182680200fa04ece206f482f6ed4e24652064617461"
        ),
    )
    assert connect(server.url).get(KEY) == b"data"


@pytest.mark.parametrize(
    "damage", [lambda own, _: own[:-1] + b"!", lambda own, _: own[:9], lambda _, its: its]
)
def test_a_changed_cut_or_foreign_entry_is_absent_and_can_be_put_again(server, connect, caplog, damage):
    store, client = connect(server.url), server.client()
    for key in (KEY, KEY + b"2"):
        store.put(key, b"data", "")
    own, other = (f"byheart:1:entry:{digest(key).hex()}" for key in (KEY, KEY + b"2"))
    client.set(own, damage(client.get(own), client.get(other)))
    assert store.get(KEY) is None
    assert store.renew([KEY]) == [KEY]
    assert "damaged" in caplog.text


def test_an_evicted_entry_leaves_its_group_when_it_is_missed(server, connect):
    store = connect(server.url)
    store.put(KEY, b"data", "")
    server.client().delete(*server.client().keys("byheart:1:entry:*"))
    assert store.read_before(KEY + b"z", 1) == [(KEY, None)]
    assert store.get(KEY) is None
    assert store.neighbours(KEY) == []


def test_a_group_keeps_only_its_greatest_keys(server, connect, monkeypatch):
    monkeypatch.setattr(shared, "_MOST_IN_GROUP", 2)
    store = connect(server.url)
    for letter in (b"a", b"b", b"c"):
        store.put(GROUP + letter, letter, "")
    assert [entry.data for entry in store.read_before(GROUP + b"z", 9)] == [b"c", b"b"]


def test_everything_expires_with_the_cache_and_a_use_renews_it(server, connect):
    connect(server.url, lifetime=100).put(KEY, b"data", "")
    client = server.client()
    assert [0 < client.ttl(name) <= 100 for name in client.scan_iter()] == [True, True]
    connect(server.url, lifetime=1000).renew([KEY])
    assert [client.ttl(name) > 100 for name in client.scan_iter()] == [True, True]


def test_clearing_takes_one_tenant_or_all_and_spares_other_programs(server, connect, tmp_path):
    store, client = connect(server.url), server.client()
    client.set("another program", "its value")
    for tenant in ("ann", "bob"):
        store.put(digest(tenant) + b"tokens", b"data", tenant)
    command = [sys.executable, "-m", "byheart", "cache", "clear", "--tenant", "ann"]
    environment = {"BYHEART_HOME": str(tmp_path), "BYHEART_SHARED_STORE": server.url}
    assert b"from the shared store: 1" in subprocess.check_output(command, env=environment)
    assert [len(store.neighbours(digest(tenant))) for tenant in ("ann", "bob")] == [0, 1]
    assert [store.get(digest(tenant) + b"tokens") for tenant in ("ann", "bob")] == [None, b"data"]
    assert shared.clear(Address(server.url), None) == 1
    assert client.keys() == [b"another program"]
    server.kill()
    with pytest.raises(ByheartError, match="cannot clear the shared store"):
        shared.clear(Address(server.url), None)


def test_a_store_that_is_gone_is_passed_over_and_found_again(server, connect, caplog):
    store = connect(server.url)
    assert store.put(KEY, b"data", "")
    server.kill()
    assert [store.get(KEY), store.put(KEY, b"data", ""), store.renew([KEY])] == [None, False, []]
    assert len(caplog.records) == 1
    server.start()
    wait_until(lambda: store.put(KEY, b"again", ""))
    assert store.get(KEY) == b"again"


def test_a_store_that_hangs_is_waited_for_once(server, connect, monkeypatch, caplog):
    store = connect(server.url)
    assert store.put(KEY, b"data", "")
    server.process.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(link, "PATIENCE_SECONDS", 0.05)
        assert store.get(KEY) is None
        patch.setattr(link, "wait", None)
        assert store.get(KEY) is None
    assert "too slow" in caplog.text
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: store.get(KEY) == b"data")


def test_small_delays_add_up_and_patience_comes_back(monkeypatch):
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 1)
    clock = [0.0]
    monkeypatch.setattr(link, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    patience = DelayBudget()
    for late, passed, left in ((-5, 0, 1), (0.4, 0, 0.6), (0.4, 0, 0.2), (9, 0, 0), (0, 5, 0.5), (0, 99, 1)):
        patience.spend(late)
        clock[0] += passed
        assert patience.seconds == pytest.approx(left)


def test_a_full_store_is_still_read(server, connect, caplog):
    store = connect(server.url)
    assert store.put(KEY, b"data", "")
    server.client().config_set("maxmemory", 1)
    assert [store.put(KEY + b"2", b"secret", "") for _ in range(2)] == [False, False]
    assert store.get(KEY) == b"data"
    assert ["it is full" in record.message for record in caplog.records] == [True]


def test_passwords_and_tls(tmp_path, connect, caplog):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    require("openssl")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=store -addext"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1", *files], check=True, capture_output=True)
    options = ("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    with closing(RedisServer(tmp_path, *options, "--requirepass", "s3cret/", tls=True)) as server:
        place, trust = f"127.0.0.1:{server.port}", f"?ssl_ca_certs={certificate}"
        assert connect(f"rediss://:s3cret%2F@{place}{trust}").put(KEY, b"data", "")
        assert connect(f"valkeys://default:s3cret%2F@{place}/0{trust}").get(KEY) == b"data"
        assert connect(f"rediss://:s3cret-not@{place}{trust}").get(KEY) is None
        assert connect(f"rediss://:s3cret%2F@{place}").get(KEY) is None
    wrong_password, unknown_certificate = caplog.messages
    assert "password" in wrong_password and "certificate" in unknown_certificate
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:1",
        "http://:s3cret@127.0.0.1:1",
        "redis://",
        "redis://:s3cret/x@127.0.0.1:1",
        "redis://:1/s3cret@127.0.0.1:1",
        "redis://:1#s3cret@127.0.0.1:1",
        "redis://:s3cret@127.0.0.1:99999",
        "redis://:s3cret@127.0.0.1:1/first",
        "redis://:s3cret@127.0.0.1:1?colour=red",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(SettingsError, match=r"^--shared-store") as refusal:
        Address(url, "--shared-store")
    assert "s3cret" not in str(refusal.value)


def test_a_node_with_another_fingerprint_is_told(server, tmp_path, caplog):
    for fingerprint in ("weights-f16", "weights-f16", "others-q8_0", "weights-q8_0"):
        DiskCache(Settings(home=tmp_path, shared_store=server.url), fingerprint).close()
    (warning,) = caplog.messages
    assert "weights-f16" in warning and "weights-q8_0" in warning


def test_what_a_clearing_keeps_off_the_disk_is_not_published(server, tmp_path):
    with closing(DiskCache(Settings(home=tmp_path, shared_store=server.url), "weights")) as cache:
        begun = now("ann")
        subprocess.run([sys.executable, "-m", "byheart", "cache", "clear"], env={"BYHEART_HOME": tmp_path})
        assert not cache.worker.submit(0, lambda: cache.store.put(KEY, b"data", "answer", begun)).result()
    assert server.client().keys("byheart:1:entry:*") == []
