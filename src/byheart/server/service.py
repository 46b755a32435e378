"""What all requests share, and how a route gets the model that a request names.

The gate has checked the key and the limits before a route starts. The model stays loaded until the
response has ended, so a route has nothing to release.
"""

import asyncio
import time

from fastapi import Request

from byheart.config.settings import Settings
from byheart.jobs.uploads.background import LiveServer
from byheart.jobs.uploads.store import UploadStore
from byheart.jobs.uploads.worker import BatchWorker
from byheart.protocols.body import Body
from byheart.protocols.exchange import TenantModel
from byheart.runtime.encoder import EncoderRuntime
from byheart.runtime.language import Runtime
from byheart.runtime.models import AnyRuntime, ModelKind
from byheart.runtime.registry import ModelRegistry
from byheart.server.access.admission import Admission
from byheart.server.access.gate import cleanup_of, tenant_of
from byheart.server.access.keyring import Keyring
from byheart.server.hangups import unless_hung_up
from byheart.server.metrics import Metrics, trace_of


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.models = ModelRegistry(settings)
        self.keyring = Keyring(settings)
        self.admission = Admission(settings.parallel + settings.max_queue)
        self.metrics = Metrics(self.models.loaded)
        self.batch_worker = BatchWorker(
            LiveServer(self.models, lambda: self.admission.active > 0, self.metrics.count_reuse)
        )
        self.started_at = int(time.time())


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def settings_of(request: Request) -> Settings:
    """The server's, for the request's tenant."""
    return service_of(request).settings.for_tenant(tenant_of(request))


def uploads_of(request: Request) -> UploadStore:
    settings = service_of(request).settings
    return UploadStore.of(settings.home, tenant_of(request), settings.max_files_mb)


async def language_model(request: Request, body: Body) -> TenantModel:
    runtime = await _load(request, body.get("model"), "language")
    assert isinstance(runtime, Runtime)
    requests = service_of(request).models.request_builder(runtime, tenant_of(request))
    return TenantModel(runtime, requests, settings_of(request))


async def encoder_model(request: Request, body: Body) -> EncoderRuntime:
    runtime = await _load(request, body.get("model"), "encoder")
    assert isinstance(runtime, EncoderRuntime)
    return runtime


async def _load(request: Request, name: object, kind: ModelKind) -> AnyRuntime:
    models = service_of(request).models
    model = models.choose(name, kind)
    trace_of(request).model = model.name
    loading = cleanup_of(request).enter_context(models.lease(model))
    if not loading.done():
        await unless_hung_up(request, asyncio.wrap_future(loading))
    return loading.result()
