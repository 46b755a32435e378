import errno
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from byheart.chat.sessions import Sessions
from byheart.errors import ByheartError, RequestError

HI = [{"role": "user", "content": "Hi"}]

# Adds pairs of messages to the session "shared", and prints the number of each once it is kept.
WRITER = """
import sys
from pathlib import Path
from byheart.chat.sessions import Sessions

sessions, name, count = Sessions(Path(sys.argv[1])), sys.argv[2], int(sys.argv[3])
session = sessions.get("shared")
for turn in range(count):
    sessions.extend(session, [{"role": role, "content": f"{name}{turn}"} for role in ("user", "assistant")])
    print(turn, flush=True)
"""


@pytest.fixture
def sessions(tmp_path):
    return Sessions(tmp_path)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "sessions" / "default"


def start_writer(home, name, count):
    return subprocess.Popen([sys.executable, "-c", WRITER, home, name, str(count)], stdout=subprocess.PIPE)


def turns_of(session):
    contents = [message["content"] for message in session.messages]
    assert contents[::2] == contents[1::2]  # no turn is split
    return contents[::2]


def test_a_session_is_kept_for_its_owner_alone(sessions, tmp_path, folder):
    session = sessions.create(None, HI)
    assert Sessions(tmp_path).get(session.id) == session
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, folder.parent)} == {0o700}
    assert Sessions(tmp_path, "../default").ids() == []


def test_ids_that_differ_in_case_get_files_that_differ_in_more(sessions, folder):
    for id in ("ann", "Ann", "a.json"):
        sessions.create(id, [])
    assert sessions.ids() == ["Ann", "a.json", "ann"]
    assert len({file.name.lower() for file in folder.glob("*.json")}) == 3


@pytest.mark.parametrize("id", ["", "..", "../x", "/x", "a/b", ".lock", "a\0", "a\n", "+a", "é", "a" * 101])
def test_an_id_cannot_leave_the_folder(sessions, tmp_path, id):
    for action in (sessions.get, sessions.delete, lambda id: sessions.create(id, [])):
        with pytest.raises(RequestError, match="a session id is"):
            action(id)
    assert list(tmp_path.iterdir()) == []


def test_a_file_cut_at_any_byte_is_named_and_never_overwritten(sessions, folder):
    session = sessions.create("cut", HI)
    whole = (folder / "cut.json").read_bytes()
    for length in range(len(whole)):
        (folder / "cut.json").write_bytes(whole[:length])
        with pytest.raises(RequestError, match=r"sessions/default/cut\.json, is damaged or cut short"):
            sessions.extend(session, HI)
    with pytest.raises(RequestError, match="exists already"):
        sessions.create("cut", [])
    sessions.delete("cut")
    assert sessions.ids() == []


def test_a_later_format_is_not_guessed_at(sessions, folder):
    folder.mkdir(parents=True)
    (folder / "new.json").write_text('{"format": 2, "turns": []}')
    with pytest.raises(RequestError, match="format 2, which needs a newer byheart"):
        sessions.get("new")


def test_a_late_turn_neither_revives_a_session_nor_enters_its_namesake(sessions):
    old = sessions.create("chat", [])
    sessions.delete("chat")
    with pytest.raises(RequestError, match="no session chat"):
        sessions.extend(old, HI)
    sessions.create("chat", [])
    with pytest.raises(RequestError, match="no session chat"):
        sessions.extend(old, HI)
    assert sessions.get("chat").messages == []


def test_a_full_disk_is_an_error_that_leaves_the_session_as_it_was(sessions, folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    session = sessions.create("chat", HI)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ByheartError, match="cannot write the session chat: No space left"):
        sessions.extend(session, HI)
    assert sessions.get("chat") == session
    assert not (folder / ".partial").exists()


def test_processes_and_threads_lose_no_turn(sessions, tmp_path):
    session = sessions.create("shared", [])

    def add(turn):
        sessions.extend(session, [{"role": role, "content": f"c{turn}"} for role in ("user", "assistant")])

    with start_writer(tmp_path, "a", 30) as first, start_writer(tmp_path, "b", 30) as second:
        first.stdout.readline()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add, range(30)))
        assert (first.wait(), second.wait()) == (0, 0)
    expected = [f"{name}{turn}" for name in "abc" for turn in range(30)]
    assert sorted(turns_of(sessions.get("shared"))) == sorted(expected)


def test_a_killed_writer_leaves_every_kept_turn_and_no_lock(sessions, tmp_path):
    session = sessions.create("shared", [])
    with start_writer(tmp_path, "a", 10**6) as writer:
        for _ in range(10):
            writer.stdout.readline()
        writer.kill()
    assert turns_of(sessions.get("shared"))[:10] == [f"a{turn}" for turn in range(10)]
    sessions.extend(session, HI)
    assert sessions.get("shared").messages[-1:] == HI
