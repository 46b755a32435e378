"""A real Valkey or Redis server on a free loopback port."""

import socket
import subprocess
from contextlib import suppress

import redis

from tests.engine.caching import wait_until
from tests.tiers import require


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class RedisServer:
    def __init__(self, folder, *options, tls=False):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        program = require("redis-server")
        ports = ("--port", 0, "--tls-port", self.port) if tls else ("--port", self.port)
        self._command = [program, "--bind", "127.0.0.1", "--save", "", "--dir", folder, *ports, *options]
        self.start()

    def start(self):
        self.process = subprocess.Popen(list(map(str, self._command)), stdout=subprocess.DEVNULL)
        wait_until(self._listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    close = kill

    def client(self):
        return redis.Redis.from_url(self.url, protocol=2)

    def _listens(self):
        assert self.process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False
