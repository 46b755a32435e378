import itertools
import logging
import os
import shutil
import signal
from pathlib import Path

import pytest
from filelock import FileLock, Timeout
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Or the models that a developer has pulled with Ollama would give names another meaning.
os.environ["OLLAMA_MODELS"] = os.devnull


@pytest.fixture(autouse=True)
def restore_log_levels():
    """A command that runs in this process sets them, and later tests count log lines."""
    yield
    for name in ("byheart", "byheart.progress"):
        logging.getLogger(name).setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def home():
    """A BYHEART_HOME with no cache and no sessions. The rest outlives the run, so models download once."""
    first = Path(os.environ.get("BYHEART_TEST_HOME", Path.home() / ".cache" / "byheart-tests"))
    first.mkdir(mode=0o700, parents=True, exist_ok=True)
    (first / "models").mkdir(exist_ok=True)
    for number in itertools.count():  # runs at the same time take a home each
        path = share_models(first, first / f"run-{number}") if number else first
        try:
            lock = FileLock(path / "in-use").acquire(blocking=False)
        except Timeout:
            continue
        with lock:
            for name in ("cache", "sessions"):
                shutil.rmtree(path / name, ignore_errors=True)
            yield path
        return


@pytest.fixture
def fresh_home(home, tmp_path):
    """A BYHEART_HOME whose cache and sessions belong to one test."""
    return share_models(home, tmp_path / "home")


def share_models(home, other):
    other.mkdir(mode=0o700, exist_ok=True)
    if not (other / "models").is_symlink():
        (other / "models").symlink_to(home.absolute() / "models")
    return other


@pytest.fixture(scope="session")
def smollm2(home):
    from byheart.models.resolve import resolve

    return resolve("smollm2-135m", home)
