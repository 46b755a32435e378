"""A server's life: answer on the port, load the first model, serve until a signal, and wind down."""

import gc
import logging
import signal
import socket
import ssl
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import uvicorn
from fastapi import FastAPI

from byheart.config.settings import Settings
from byheart.errors import ByheartError, SettingsError
from byheart.runtime.registry import served_models
from byheart.server.app import create_app
from byheart.server.connections import IDLE_SECONDS, Connections, most_connections, raise_descriptor_limit
from byheart.server.listener import check_exposure, url_of
from byheart.server.service import Service

log = logging.getLogger(__name__)

_FAREWELL_SECONDS = 1.0  # for the errors that end the answers which outlast the drain


class AppThread:
    """Runs uvicorn off the main thread, which stays free to load the model and to take signals."""

    def __init__(self, app: FastAPI, settings: Settings, listener: socket.socket) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            loop="asyncio",  # uvloop would accept connections behind the back of `Connections`
            timeout_keep_alive=IDLE_SECONDS,
        )
        config.load()
        config.ssl = _tls_context(settings)
        self.url = url_of(listener, "https" if config.ssl else "http")
        self.port: int = listener.getsockname()[1]
        most = most_connections(settings.parallel + settings.max_queue, raise_descriptor_limit())
        connections = Connections(listener, most)
        config.loaded_app = connections.watching(config.loaded_app)
        self._server = uvicorn.Server(config)
        self._ended = threading.Event()
        threading.Thread(target=self._run, args=(connections,), name="byheart-http", daemon=True).start()

    def wait(self) -> None:
        # A signal that lands on another thread is handled only when this one wakes.
        while not self._ended.wait(0.2):
            pass

    def stop(self, timeout: float) -> None:
        """Take no more requests, and wait this long at most for the running ones."""
        self._server.should_exit = True
        self._ended.wait(min(timeout, threading.TIMEOUT_MAX))

    def _run(self, listener: socket.socket) -> None:
        try:
            self._server.run(sockets=[listener])
        finally:
            self._ended.set()


class HttpThread(AppThread):
    """A service's routes, and the worker that runs its batches."""

    def __init__(self, service: Service, listener: socket.socket) -> None:
        super().__init__(create_app(service), service.settings, listener)
        self._batches = service.batch_worker
        self._batches.start()

    def stop(self, timeout: float) -> None:
        self._server.should_exit = True
        self._batches.stop(_FAREWELL_SECONDS)
        super().stop(timeout)


def run_server(models: Sequence[str], settings: Settings, listener: socket.socket) -> None:
    """Return after Ctrl-C or SIGTERM. A second signal does not wait for running answers."""
    service = Service(settings)
    check_exposure(listener.getsockname()[0], settings, locked=service.keyring.locked)
    with suppress(KeyboardInterrupt), ExitStack() as on_exit:  # callbacks run from the last to the first
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            previous = signal.signal(stop_signal, signal.default_int_handler)
            on_exit.callback(signal.signal, stop_signal, previous)
        http = HttpThread(service, listener)
        on_exit.callback(http.stop, _FAREWELL_SECONDS)
        on_exit.callback(service.models.close)
        gc.freeze()  # a full collection stalls every stream, so spare it the imported modules

        service.models.open(served_models(models, settings))
        on_exit.callback(http.stop, settings.drain_seconds)
        on_exit.callback(log.info, "shutting down")
        for model in service.models.served:
            log.info("serving %s at %s with a context of %d tokens", model.name, http.url, model.info.context)
        http.wait()
        raise ByheartError("the HTTP server stopped unexpectedly")


def _tls_context(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # Without a password OpenSSL would ask for one, and a service has nobody to answer.
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        files = " and ".join(str(file) for file in (settings.tls_cert, settings.tls_key) if file)
        is_content = isinstance(error, ssl.SSLError)
        reason = "it takes a PEM certificate and its unencrypted key" if is_content else error.strerror
        raise SettingsError(f"cannot serve TLS with {files}: {reason}") from None
    return context
