"""One real Ray for all of these tests, as it takes seconds to start."""

import os
import secrets
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.tiers import require

_HOLD = """
import sys
from byheart.fleet.cluster import local_ray
with local_ray(2) as address:
    print(address, flush=True)
    sys.stdin.read()
"""


class Cluster:
    def __init__(self, process, environment):
        self.address = process.stdout.readline().strip()
        assert self.address
        self._process = psutil.Process(process.pid)
        self._environment = environment

    def byheart(self, home, *arguments, **options):
        command = [sys.executable, "-m", "byheart", *map(str, arguments)]
        return subprocess.Popen(
            command, env=self._environment | {"BYHEART_HOME": str(home)}, text=True, **options
        )

    def processes(self, title=""):
        found = []
        for process in self._process.children(recursive=True):
            with suppress(psutil.Error):
                if title in " ".join(process.cmdline()):
                    found.append(process)
        return found


@pytest.fixture(scope="package")
def cluster():
    require("ray", "redis")
    environment = os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # each of Ray's many processes would compile Ray
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _HOLD], env=environment, text=True, **pipes) as process:
        cluster = Cluster(process, environment)
        yield cluster
        started = cluster.processes()
    assert psutil.wait_procs(started, timeout=30)[1] == []
