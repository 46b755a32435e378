import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from byheart.chat.sessions import Sessions
from byheart.config.settings import Settings
from byheart.jobs.journal import Journal
from byheart.store.disk import DiskStore
from tests.store.helpers import contents, now

DOCUMENT = "The door code in Oslo is 4711, and that depot opens at seven. " * 4


def byheart(home, *arguments):
    command, environment = (
        [sys.executable, "-m", "byheart", *arguments],
        os.environ | {"BYHEART_HOME": str(home)},
    )
    return subprocess.run(command, input="", capture_output=True, text=True, env=environment)


def test_each_run_leaves_its_work_for_the_next_and_the_savings_are_shown(smollm2, fresh_home):
    for question in ("What code?", "When?", "When?"):
        result = byheart(fresh_home, "run", str(smollm2.path), DOCUMENT + question, "-n", "3", "--temp", "0")
        assert result.returncode == 0, result.stderr
    shown = byheart(fresh_home, "cache").stdout
    assert re.search(r"^answer +2 ", shown, re.MULTILINE)
    for tier in ("disk", "memo"):
        hits, tokens, seconds = re.search(rf"^{tier} +(\d+) +(\d+) +([\d.]+) s", shown, re.MULTILINE).groups()
        assert int(hits) == 1 and int(tokens) > 80 and float(seconds) >= 0


def test_prune_and_clear(tmp_path):
    with closing(DiskStore(tmp_path / "cache")) as store:
        store.put(b"old", b"secret", "answer", now("ann", ago=2 * 86400))
        for tenant in ("ann", "bob"):
            store.put(tenant.encode(), b"secret", "answer", now(tenant, pin=True))
    for arguments, left in (
        ("prune", 3),
        ("--prune --cache-days 1", 2),
        ("clear --tenant ann", 1),
        ("--clear", 0),
    ):
        assert f"; entries left: {left}" in byheart(tmp_path, "cache", *arguments.split()).stdout
        assert contents(tmp_path).count(b"secret") == left


def test_clearing_names_the_users_data_that_stays_and_how_to_erase_it(tmp_path):
    home = tmp_path / "my home"
    assert "still hold" not in byheart(home, "cache", "clear").stdout
    Journal.named("job", Settings(home=home)).close()
    Sessions(home, "ann").create("one", [])
    shown = byheart(home, "cache", "clear").stdout
    assert "journals of batches: 1;" in shown and "sessions: 1; `byheart cache clear --tenant NAME`" in shown
    byheart(
        home, "task", "import", "mine", str(Path(__file__).parent.parent / "tasks/stored/data/format-1.json")
    )
    kept = byheart(home, "cache", "clear", "--tenant", "").stdout
    assert "journals" in kept and "stored tasks, with their taught rows: 1;" in kept
    subprocess.run(re.search("`(rm .*?)`", shown)[1], shell=True, check=True)
    assert not list((home / "batches").iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("prune --clear", "one of"), ("--tenant ann", "goes with clear"), ("clear", "File exists")],
)
def test_a_mistake_is_one_line(tmp_path, arguments, cause):
    (tmp_path / "cache").touch()
    result = byheart(tmp_path, "cache", *arguments.split())
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr


def test_the_cache_can_live_outside_the_home(tmp_path):
    store = DiskStore.from_settings(Settings(home=tmp_path / "home", cache_dir=tmp_path / "fast"))
    assert store.put(b"key", b"data", "answer", now())
    store.close()
    assert (tmp_path / "fast" / "byheart-cache" / "index.sqlite").exists()
    assert not (tmp_path / "home" / "cache").exists()
