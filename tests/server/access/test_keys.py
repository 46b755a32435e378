import errno
from concurrent.futures import ThreadPoolExecutor

import pytest

from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.server.access.keyring import Keyring
from byheart.server.access.keys import KeyFile


def test_the_file_is_private_and_holds_no_secret(tmp_path):
    file = KeyFile(tmp_path)
    secret, key = file.add("ann")
    assert Keyring(Settings(home=tmp_path)).find([key.sha256.encode()]) is None
    assert file.path.stat().st_mode & 0o777 == 0o600
    assert secret[-16:] not in file.path.read_text()


def test_writers_at_the_same_time_lose_no_key(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(lambda number: KeyFile(tmp_path).add(f"t{number}")[1], range(12)))
    assert set(KeyFile(tmp_path).read()) == set(added)


def test_a_key_is_removed_by_its_id_or_with_its_tenant(tmp_path):
    file = KeyFile(tmp_path)
    first, second, third, other = (file.add(tenant)[1] for tenant in ("ann", "ann", "ann", "bob"))
    assert file.remove(first.id) == [first]
    assert file.remove("ann") == [second, third]
    with pytest.raises(SettingsError, match="'ann'"):
        file.remove("ann")
    assert file.read() == [other]


@pytest.mark.parametrize("tenant", ["", "a b", "../x", "ann\n", "x" * 101])
def test_an_odd_name_is_refused(tmp_path, tenant):
    with pytest.raises(SettingsError, match="a tenant's name"):
        KeyFile(tmp_path).add(tenant)


@pytest.mark.parametrize(("content", "cause"), [('{"format": 1, "ke', "damaged"), ('{"format": 2}', "newer")])
def test_an_unreadable_file_stops_a_start_and_is_never_overwritten(tmp_path, content, cause):
    file = KeyFile(tmp_path)
    file.path.write_text(content)
    for action in (lambda: Keyring(Settings(home=tmp_path)), lambda: file.add("ann")):
        with pytest.raises(SettingsError, match=f"keys.json.*{cause}"):
            action()
    assert file.path.read_text() == content


@pytest.mark.parametrize(
    "lose",
    [lambda file: file.remove("ann"), lambda file: file.path.unlink(), lambda file: file.path.write_text("")],
)
def test_losing_the_last_key_never_opens_a_server(tmp_path, lose):
    file, keyring = KeyFile(tmp_path), Keyring(Settings(home=tmp_path))
    assert not keyring.locked
    secret, key = file.add("ann")
    assert keyring.find([secret.encode()]) == key
    lose(file)
    assert keyring.locked
    assert keyring.find([secret.encode()]) is None


def test_only_no_auth_opens_a_server_after_its_last_key(tmp_path):
    file = KeyFile(tmp_path)
    file.remove(file.add("ann")[1].id)
    assert Keyring(Settings(home=tmp_path)).locked
    assert not Keyring(Settings(home=tmp_path, no_auth=True)).locked


def test_a_key_can_be_removed_on_a_full_disk(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    file = KeyFile(tmp_path)
    (ann, _), (bob, bobs) = file.add("ann"), file.add("bob", concurrency=2)
    keyring = Keyring(Settings(home=tmp_path))
    monkeypatch.setattr("byheart.store.records.atomic_write", fail)
    with pytest.raises(SettingsError, match="No space left"):
        file.add("cy")
    file.remove("ann")
    assert (keyring.find([ann.encode()]), keyring.find([bob.encode()])) == (None, bobs)
    file.remove("bob")
    assert file.read() == []
