"""The routes, and what stands before them."""

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from byheart.config.settings import Settings
from byheart.server import page
from byheart.server.access.admission import Admission
from byheart.server.access.gate import Gate
from byheart.server.access.keyring import Keyring
from byheart.server.access.origins import OriginGuard
from byheart.server.errors import handle_errors
from byheart.server.metrics import MetricsMiddleware
from byheart.server.routes import (
    batches,
    files,
    jobs,
    models,
    monitoring,
    ollama,
    sessions,
    systemone,
    tables,
    tasks,
)
from byheart.server.service import Service


def create_app(service: Service) -> FastAPI:
    app = FastAPI(openapi_url=None)  # the generated pages would load scripts from a CDN
    app.state.service = service
    handle_errors(app)
    for module in (
        models,
        ollama,
        systemone,
        sessions,
        files,
        batches,
        tasks,
        tables,
        jobs,
        monitoring,
        page,
    ):
        app.include_router(module.router)
    add_gate(app, service.settings, service.keyring, service.admission)
    app.add_middleware(MetricsMiddleware, service.metrics)  # outermost, so that refusals are counted too
    return app


def add_gate(app: FastAPI, settings: Settings, keyring: Keyring, admission: Admission) -> None:
    # The last one added sees a request first.
    app.add_middleware(Gate, keyring, OriginGuard(settings), admission)
    if origins := settings.cors_origins:
        app.add_middleware(  # before the gate: a preflight has no key, and a page must be able to read a 401
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST", "PUT", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "Content-Disposition"],
        )
