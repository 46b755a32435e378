"""What all requests share, and what of it belongs to a request's tenant."""

import time
from collections import defaultdict

from anyio import CapacityLimiter
from fastapi import Request

from byheart.chat.sessions import Sessions
from byheart.config.settings import Settings
from byheart.jobs.served.tasks import ServedTasks
from byheart.jobs.uploads.background import LiveServer
from byheart.jobs.uploads.store import UploadStore
from byheart.jobs.uploads.worker import BatchWorker
from byheart.protocols.extensions.sessions import sessions_for
from byheart.runtime.registry import ModelRegistry
from byheart.server.access.admission import Admission
from byheart.server.access.gate import cleanup_of, tenant_of
from byheart.server.access.keyring import Keyring
from byheart.server.metrics import Metrics

_THREADS_OF_TENANT = 40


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
        self.threads = defaultdict[str, CapacityLimiter](lambda: CapacityLimiter(_THREADS_OF_TENANT))
        self.started_at = int(time.time())


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def settings_of(request: Request) -> Settings:
    return service_of(request).settings.for_tenant(tenant_of(request))


def sessions_of(request: Request) -> Sessions:
    return sessions_for(settings_of(request))


def tasks_of(request: Request) -> ServedTasks:
    service = service_of(request)
    tasks = ServedTasks(service.models, tenant_of(request), service.metrics.count_reuse)
    cleanup_of(request).callback(tasks.stopped.set)
    return tasks


def uploads_of(request: Request) -> UploadStore:
    settings = service_of(request).settings
    return UploadStore.of(settings.home, tenant_of(request), settings.max_files_mb)
