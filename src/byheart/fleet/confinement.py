"""The only code that reaches inside Ray. It keeps a Ray that we start from talking beyond this machine.

Ray has no options for this. Each function first checks that Ray still has the shape that it relies on,
and refuses one that has not.
"""

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import ray

from byheart.errors import ByheartError

# The API server asks three clouds' metadata services where it runs, even with the dashboard and usage
# statistics off. The monitor is an autoscaler, which has no work here.
_LEFT_OUT = {"start_api_server", "start_monitor"}
# What else a node can start. These keep to loopback, or run only when they are asked for.
_KEPT = {"start_head_processes", "start_ray_processes", "start_gcs_server", "start_raylet"}
_KEPT |= {"start_reaper_process", "start_log_monitor", "start_ray_client_server"}


@contextmanager
def confined_start() -> Iterator[None]:
    """A Ray that starts inside it listens on loopback alone, and asks no metadata service."""
    switch = "ENABLE_RAY_CLUSTER"  # `byheart.fleet` turns it off, through a variable
    if _find("ray._private.ray_constants", switch):
        raise ByheartError("Ray was imported before byheart.fleet, so it cannot be kept to loopback")
    _require_use(_find("ray._private.services", "get_node_ip_address"), switch)
    node = _find("ray._private.node", "Node")
    if changed := {name for name in dir(node) if name.startswith("start_")} ^ (_LEFT_OUT | _KEPT):
        raise _refusal(f"its processes have changed ({', '.join(sorted(changed))})")
    for name in _LEFT_OUT:
        _require_use(node.start_head_processes, name)

    originals = {name: getattr(node, name) for name in _LEFT_OUT}
    try:
        for name in _LEFT_OUT:
            setattr(node, name, lambda *_, **__: None)
        yield
    finally:
        for name, original in originals.items():
            setattr(node, name, original)


def confine_replica() -> None:
    """Serve gives each replica a gRPC port on every interface, even where Ray itself is on loopback.

    It opens the port after the replica's constructor, which must call this.
    """
    address = ray.util.get_node_ip_address()
    if not ipaddress.ip_address(address).is_loopback:  # a cluster of the user's
        return
    module, name = "ray.serve._private.replica", "add_port_to_grpc_server"
    add_port = _find(module, name)
    _require_use(getattr(_find(module, "Replica"), "_on_initialized", None), name)
    loopback = f"[{address}]:0" if ":" in address else f"{address}:0"
    setattr(import_module(module), name, lambda server, _: add_port(server, loopback))


def _find(module: str, name: str) -> Any:
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError):
        raise _refusal(f"it has no {module}.{name}") from None


def _require_use(function: Any, name: str) -> None:
    """Replacing a name has no effect on code that no longer uses it."""
    if not hasattr(function, "__code__") or name not in function.__code__.co_names:
        raise _refusal(f"it no longer uses {name} where it did")


def _refusal(reason: str) -> ByheartError:
    return ByheartError(
        f"Ray {ray.__version__} cannot be kept to this machine, as {reason}; "
        "pip install 'byheart[fleet]' brings a release that can"
    )
