"""Runs a reader of files as a program, and kills it at a limit or when nobody waits for it."""

import json
import logging
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from types import ModuleType
from typing import Any

import psutil

from byheart.config.settings import Settings
from byheart.decoding.abandonment import stop_if_abandoned
from byheart.errors import RequestError
from byheart.store.disk import DiskStore
from byheart.tables.documents import reader_process

log = logging.getLogger(__name__)

MAX_READER_MEGABYTES = 2048

_POLL_SECONDS = 0.02


def store_for_scans(settings: Settings) -> bytes | None:
    """For a job's `store`."""
    return pickle.dumps(DiskStore.from_settings(settings)) if settings.cache else None


def run_reader(program: ModuleType, job: reader_process.Limited) -> Any:
    """What a program that calls `reader_process.serve` found. Raises TimeoutError."""
    if job.seconds <= 0:
        raise TimeoutError
    # -P keeps modules in the server's working directory from being imported.
    command = [sys.executable, "-P", "-m", program.__name__]
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as written:
        pickle.dump(job, given)
        given.seek(0)
        # In a session of its own, Ctrl-C at the server's terminal leaves it to finish with its request.
        with subprocess.Popen(command, stdin=given, stdout=written, start_new_session=True) as process:
            try:
                _watch(process, job)
            finally:
                process.kill()
        if process.returncode:
            raise RequestError(f"cannot read {job.name}: its reader ended with status {process.returncode}")
        written.seek(0)
        result = json.load(written)
    for warning in result["warnings"]:
        log.warning("%s", warning)
    if "error" in result:
        raise RequestError(result["error"])
    return result["found"]


def _watch(process: "subprocess.Popen[bytes]", job: reader_process.Limited) -> None:
    """Returns once the process has ended by itself."""
    deadline = time.monotonic() + job.seconds
    while process.poll() is None:
        stop_if_abandoned()
        if time.monotonic() > deadline:
            raise TimeoutError
        with suppress(psutil.Error):
            if psutil.Process(process.pid).memory_info().rss > MAX_READER_MEGABYTES << 20:
                raise RequestError(
                    f"{job.name} takes more than {MAX_READER_MEGABYTES:,} MiB of memory to read, the limit"
                )
        time.sleep(_POLL_SECONDS)
