"""The routes, and what stands before them."""

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from byheart.config.settings import Settings
from byheart.protocols.exchange import Json
from byheart.server import (
    anthropic,
    chat_completions,
    classify,
    completions,
    embeddings,
    infill,
    models,
    page,
    rerank,
    responses,
    sessions,
    tokens,
    warming,
)
from byheart.server.access.admission import Admission
from byheart.server.access.gate import Gate
from byheart.server.access.keyring import Keyring
from byheart.server.access.origins import OriginGuard
from byheart.server.batches import batch_routes, file_routes
from byheart.server.batches.worker import BatchWorker
from byheart.server.errors import handle_errors
from byheart.server.metrics import add_metrics
from byheart.server.service import Service

_ROUTE_MODULES = (
    anthropic,
    batch_routes,
    chat_completions,
    classify,
    completions,
    embeddings,
    file_routes,
    infill,
    models,
    page,
    rerank,
    responses,
    sessions,
    tokens,
    warming,
)


def create_app(service: Service) -> FastAPI:
    app = FastAPI(openapi_url=None)  # the generated pages would load scripts from a CDN
    app.state.service = service
    handle_errors(app)
    for module in _ROUTE_MODULES:
        app.include_router(module.router)

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Json:
        service.check_health()
        return {"status": "ok"}

    add_gate(app, service.settings, service.keyring, service.admission)
    app.state.batch_worker = BatchWorker(service, add_metrics(app, service.loaded))
    return app


def add_gate(app: FastAPI, settings: Settings, keyring: Keyring, admission: Admission) -> None:
    # The last one added sees a request first.
    app.add_middleware(Gate, keyring, OriginGuard(settings), admission)
    if origins := settings.cors_origins:
        app.add_middleware(  # before the gate: a preflight has no key, and a page must be able to read a 401
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )
