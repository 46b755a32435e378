"""Joining a Ray cluster, or starting a private one that talks to nothing beyond this machine."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import ray

from byheart.config import host
from byheart.errors import ByheartError, SettingsError
from byheart.fleet.confinement import confined_start
from byheart.fleet.placement import WorkerPlacement, place_here, place_on

_OBJECT_STORE_BYTES = 256 * 2**20  # only requests and rows pass through it
_CONNECT_SECONDS = 5.0


@contextmanager
def connect(address: str | None, workers: int | None, threads: int | None) -> Iterator[WorkerPlacement]:
    if address is None:
        placement = place_here(host.default_threads(), workers, threads)
        with local_ray(placement.workers * placement.threads):
            yield placement
        return
    if address != "auto":
        _check_listening(address)  # Ray would try for minutes
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise SettingsError(
            f"cannot join the Ray cluster at {address}; run this on one of its machines: "
            f"{error.__cause__ or error}"
        ) from None
    try:
        yield place_on(cpus_by_machine(), workers, threads)
    finally:
        ray.shutdown()


def cpus_by_machine() -> list[int]:
    return [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]


@contextmanager
def local_ray(cpus: int) -> Iterator[str]:
    """Yields its address. Its processes end with this one, however that ends."""
    # Whoever reaches a Ray can run code in it, and this machine's other users reach loopback.
    os.environ["RAY_AUTH_MODE"] = "token"
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.setdefault("PYTHONWARNINGS", "ignore::DeprecationWarning")  # Ray's, about its own calls
    with ExitStack() as stack:
        # Under /tmp, because the paths of Ray's sockets in it must be short.
        folder = TemporaryDirectory(prefix="byheart-", dir="/tmp", ignore_cleanup_errors=True)
        stack.enter_context(folder)
        stack.callback(ray.shutdown)
        with confined_start():
            address = _start(cpus, folder.name)
        yield address


def _start(cpus: int, folder: str) -> str:
    try:
        context: Any = ray.init(
            "local",
            num_cpus=cpus,
            num_gpus=0,
            resources={"TPU": 0},  # finding one would lead to a metadata service too
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            logging_level=logging.ERROR,
            _temp_dir=folder,
            _system_config={
                "enable_metrics_collection": False,
                "enable_worker_prestart": False,
                "worker_niceness": 0,
            },
        )
    except Exception as error:  # Ray raises the base class
        raise ByheartError(f"Ray did not start: {error}") from None
    return str(context.address_info["gcs_address"])


def _check_listening(address: str) -> None:
    try:
        parts = urlsplit(f"//{address}")
        if not parts.hostname or not parts.port or parts.path:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except ValueError:
        raise SettingsError(f"--address cannot be {address!r}: it is the head's HOST:PORT, or auto") from None
    except OSError as error:
        raise SettingsError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None
