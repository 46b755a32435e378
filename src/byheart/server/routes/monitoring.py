"""The routes for probes and for Prometheus."""

from fastapi import APIRouter, Request, Response
from prometheus_client import generate_latest

from byheart.protocols.body import Json
from byheart.server.service import service_of

router = APIRouter()


@router.api_route("/health", methods=["GET", "HEAD"])
async def health(request: Request) -> Json:
    service_of(request).models.check_health()
    return {"status": "ok"}


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    page = generate_latest(service_of(request).metrics.registry)
    return Response(page, media_type="text/plain; version=0.0.4")
