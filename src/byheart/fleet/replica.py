"""A Ray Serve replica: the usual server, reached by calls and not by a port."""

import asyncio
import logging
from collections.abc import AsyncIterator

from ray import serve
from starlette.types import Message

from byheart.fleet.call import Call
from byheart.fleet.confinement import confine_replica
from byheart.fleet.worker_config import WorkerConfig
from byheart.runtime.registry import served_models
from byheart.server.access.gate import ADMITTED_TENANT
from byheart.server.app import create_app
from byheart.server.service import Service

log = logging.getLogger(__name__)

_FAREWELL_SECONDS = 1.0


class Replica:
    def __init__(self, config: WorkerConfig, name: str) -> None:
        confine_replica()
        settings = config.settings()
        aliases = list(dict.fromkeys([name, *settings.alias]))
        # The endpoint has checked the key, and nothing else can call a replica.
        own = {"alias": aliases, "api_key": None, "no_auth": True, "cors_origins": []}
        self._service = service = Service(settings.model_copy(update=own))
        self._app = create_app(service)
        service.models.open(served_models([config.model], service.settings))
        config.check(*service.models.loaded().values())
        service.batch_worker.start()

    async def answer(self, call: Call) -> AsyncIterator[list[Message]]:
        """The response's ASGI messages, as many at a time as are ready: each trip through Ray has a cost."""
        unsent: asyncio.Queue[Message] = asyncio.Queue()
        running = asyncio.create_task(self._run(call, unsent))
        try:
            while True:
                messages = [await unsent.get(), *(unsent.get_nowait() for _ in range(unsent.qsize()))]
                yield [message for message in messages if message]
                if not messages[-1]:
                    return
        finally:
            running.cancel()  # where the client has hung up

    async def metrics(self) -> tuple[str, str]:
        """Its name, and its page."""
        messages = [message async for some in self.answer(Call("GET", "/metrics")) for message in some]
        page = b"".join(message.get("body", b"") for message in messages)
        return serve.get_replica_context().replica_id.unique_id, page.decode()

    def check_health(self) -> None:
        """Serve replaces a replica for which this raises."""
        self._service.models.check_health()

    def __del__(self) -> None:
        """Serve calls it before it ends the process."""
        if hasattr(self, "_app"):
            self._service.batch_worker.stop(_FAREWELL_SECONDS)
            self._service.models.close()

    async def _run(self, call: Call, unsent: asyncio.Queue[Message]) -> None:
        """Puts an empty message last."""
        unread: asyncio.Queue[Message] = asyncio.Queue()
        unread.put_nowait({"type": "http.request", "body": call.body})
        scope = {
            "type": "http",
            "method": call.method,
            "path": call.path,
            "query_string": call.query,
            "headers": list(call.headers),
            ADMITTED_TENANT: call.tenant,
        }
        try:
            await self._app(scope, unread.get, unsent.put)
        except Exception:  # the app has answered with a 500, and leaves the log to its server
            log.exception("a request failed")
        finally:
            unsent.put_nowait({})
