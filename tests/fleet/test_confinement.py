"""Stand-ins play releases of Ray that have changed. No Ray is started here."""

import sys
from types import SimpleNamespace

import pytest

from byheart.errors import ByheartError
from byheart.fleet import cluster, confinement

CONSTANTS, SERVICES, NODE = (f"ray._private.{name}" for name in ("ray_constants", "services", "node"))
REPLICA = "ray.serve._private.replica"


def node_with(**changes):
    def start_head_processes(self):
        return [self.start_monitor(), self.start_api_server(include_dashboard=False)]

    names = confinement._LEFT_OUT | confinement._KEPT
    methods = dict.fromkeys(names, lambda *_, **__: "started") | {
        "start_head_processes": start_head_processes
    }
    return SimpleNamespace(Node=type("Node", (), {k: v for k, v in (methods | changes).items() if v}))


def replica_module(on_initialized):
    module = SimpleNamespace(add_port_to_grpc_server=lambda server, address: address)
    module.Replica = type("Replica", (), {"_on_initialized": on_initialized})
    return module


@pytest.mark.parametrize(
    ("module", "stand_in", "cause"),
    [
        (CONSTANTS, SimpleNamespace(ENABLE_RAY_CLUSTER=True), "imported before byheart.fleet"),
        (CONSTANTS, SimpleNamespace(), "has no ray._private.ray_constants.ENABLE_RAY_CLUSTER"),
        (SERVICES, SimpleNamespace(get_node_ip_address=lambda: ""), "no longer uses ENABLE_RAY_CLUSTER"),
        (NODE, None, "has no ray._private.node.Node"),
        (NODE, node_with(start_api_server=None), r"changed \(start_api_server\)"),
        (NODE, node_with(start_telemetry=print), r"changed \(start_telemetry\)"),
        (NODE, node_with(start_head_processes=lambda self: None), "no longer uses start_"),
    ],
)
def test_a_ray_that_cannot_be_confined_is_not_started(monkeypatch, module, stand_in, cause):
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr(cluster, "_start", lambda *_: pytest.fail("it was started"))
    monkeypatch.setitem(sys.modules, module, stand_in)
    with pytest.raises(ByheartError, match=cause), cluster.local_ray(1):
        pass


def test_the_api_server_is_left_out_of_our_start_alone(monkeypatch):
    monkeypatch.setitem(sys.modules, NODE, module := node_with())
    with confinement.confined_start():
        assert module.Node().start_head_processes() == [None, None]
    assert module.Node().start_head_processes() == ["started", "started"]


def test_a_replica_gets_a_port_on_loopback_or_does_not_start(monkeypatch):
    monkeypatch.setattr("ray.util.get_node_ip_address", lambda: "127.0.0.1")
    module = replica_module(lambda self: module.add_port_to_grpc_server(self, "[::]:0"))
    monkeypatch.setitem(sys.modules, REPLICA, module)
    confinement.confine_replica()
    assert module.Replica()._on_initialized() == "127.0.0.1:0"

    monkeypatch.setitem(sys.modules, REPLICA, replica_module(lambda self: self.add_insecure_port("[::]:0")))
    with pytest.raises(ByheartError, match="cannot be kept to this machine"):
        confinement.confine_replica()
