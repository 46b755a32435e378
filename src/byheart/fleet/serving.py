"""A fleet's life: answer on the port, start the replicas, serve until a signal, and wind down."""

import logging
import signal
import socket
from contextlib import ExitStack, closing, suppress
from typing import Any

from ray import serve
from ray.serve.config import RequestRouterConfig
from ray.serve.experimental.round_robin_router import RoundRobinRouter
from ray.serve.handle import DeploymentHandle

from byheart.chat.options import Defaults
from byheart.config.settings import Settings, split_model
from byheart.errors import ByheartError
from byheart.fleet.cluster import connect, cpus_by_machine
from byheart.fleet.endpoint import Endpoint
from byheart.fleet.placement import WorkerPlacement
from byheart.fleet.replica import Replica
from byheart.fleet.router import PrefixRouter
from byheart.fleet.worker_config import WorkerConfig
from byheart.runtime.models import load_runtime
from byheart.server.lifecycle import AppThread
from byheart.server.listener import check_exposure

log = logging.getLogger(__name__)

_FAREWELL_SECONDS = 1.0
_SAVING_SECONDS = 20.0  # for a replica to write and publish its cache
_ANY_NUMBER = 2**20  # of requests on a replica: the endpoint and the router see to the limits
_QUIET = {"log_level": "ERROR", "enable_access_log": False}


def serve_fleet(
    argument: str,
    settings: Settings,
    listener: socket.socket,
    *,
    address: str | None,
    workers: int | None,
    by_prefix: bool,
) -> None:
    """Return after Ctrl-C or SIGTERM. `argument` is [NAME=]MODEL."""
    Defaults.from_settings(settings)  # a typo should not wait for Ray
    endpoint = Endpoint(settings)
    check_exposure(listener.getsockname()[0], settings, locked=endpoint.keyring.locked)
    with suppress(KeyboardInterrupt), ExitStack() as on_exit:  # callbacks run from the last to the first
        http = AppThread(endpoint.app, settings, listener)
        on_exit.callback(http.stop, _FAREWELL_SECONDS)
        alias, model = split_model(argument)
        with closing(load_runtime(model, settings)) as runtime:
            config = WorkerConfig.like(runtime, model, settings)
            name = alias or next(iter(settings.alias), runtime.name)
        del runtime

        placement = on_exit.enter_context(connect(address, workers, settings.threads))
        for stop_signal in (signal.SIGINT, signal.SIGTERM):  # after Ray, which sets its own
            signal.signal(stop_signal, signal.default_int_handler)
        # Named for the port, so that this command replaces what a killed run of it left on a cluster.
        application = f"byheart-{socket.gethostname()}-{http.port}"
        # A filter, since Serve sets this logger's level again with each handle.
        logging.getLogger("ray.serve").addFilter(lambda record: record.levelno >= logging.ERROR)
        serve.start(proxy_location="Disabled", logging_config=_QUIET)
        on_exit.callback(serve.delete, application)
        handle = _deploy(application, config.at(placement), name, placement, by_prefix)
        endpoint.open(handle, placement.workers, has_one_home=len(cpus_by_machine()) == 1)
        on_exit.callback(http.stop, _FAREWELL_SECONDS)
        on_exit.callback(endpoint.close)
        on_exit.callback(http.stop, settings.drain_seconds)
        on_exit.callback(log.info, "shutting down")
        log.info("serving %s at %s on %s", name, http.url, placement)
        http.wait()
        raise ByheartError("the HTTP server stopped unexpectedly")


def _deploy(
    application: str, config: WorkerConfig, name: str, placement: WorkerPlacement, by_prefix: bool
) -> DeploymentHandle[Any]:
    router: Any = PrefixRouter if by_prefix else RoundRobinRouter
    deployment = serve.deployment(
        num_replicas=placement.workers,
        ray_actor_options={"num_cpus": placement.threads},
        max_ongoing_requests=_ANY_NUMBER,
        max_constructor_retry_count=3,
        request_router_config=RequestRouterConfig(request_router_class=router),
        graceful_shutdown_wait_loop_s=0.1,
        graceful_shutdown_timeout_s=_SAVING_SECONDS,
        logging_config=_QUIET,
    )(Replica)
    try:
        return serve.run(deployment.bind(config, name), name=application, route_prefix=None)
    except RuntimeError as error:  # its text ends with the replica's traceback
        raise ByheartError(f"the workers did not start: {str(error).strip().splitlines()[-1]}") from None
