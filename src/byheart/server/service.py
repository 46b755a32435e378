"""How a handler gets the model that a request names.

    @router.post("/v1/chat/completions")
    async def chat_completions(request: Request) -> Response:
        return await answer(request, ChatExchange)  # streamed or whole; see answering.py

or, step by step:

    body = await read_json(request)
    served = await language_model(request, body)  # or encoder_model
    replies = await replies_to(request, served, requests)

The gate has checked the key and the limits before a handler starts. The model stays loaded until the
response has ended, so a handler has nothing to release. Requests get their tenant in `Served.submit`.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from fastapi import Request
from starlette.exceptions import HTTPException

from byheart.backends.budget import memory_budget
from byheart.chat.options import Defaults
from byheart.chat.requests import RequestBuilder
from byheart.chat.sessions import Sessions
from byheart.config.settings import Settings
from byheart.decoding import request as engine
from byheart.errors import RequestError
from byheart.runtime.encoder import EncoderRuntime
from byheart.runtime.language import Runtime
from byheart.runtime.models import AnyRuntime, ModelKind
from byheart.runtime.offers import Offer
from byheart.runtime.pool import Pool
from byheart.server.access.admission import Admission
from byheart.server.access.gate import visit_of
from byheart.server.access.keyring import Keyring
from byheart.server.hangups import unless_hung_up
from byheart.server.metrics import Trace, trace

_KINDS: dict[ModelKind, str] = {"language": "a language model", "encoder": "an embedding or reranking model"}


@dataclass(frozen=True)
class Served:
    """A language model, as one tenant sees it."""

    runtime: Runtime
    requests: RequestBuilder
    settings: Settings
    sessions: Sessions
    tenant: str
    trace: Trace
    background: bool

    def submit(self, request: engine.Request, listener: engine.Listener) -> engine.Ticket:
        def hear(event: engine.Event) -> None:
            self.trace.hear(event)
            listener(event)

        request = replace(request, tenant=self.tenant, background=request.background or self.background)
        return self.runtime.answerer.submit(request, hear)


class Service:
    """What all requests share. It offers nothing until it is opened, as the port opens first."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        Defaults.from_settings(settings)  # checks them, as a typo should not wait for a request
        self.keyring = Keyring(settings)
        self.admission = Admission(settings.parallel + settings.max_queue)
        self.started_at = int(time.time())
        self._pool: Pool[AnyRuntime] = Pool(memory_budget(settings))
        self._offers: Sequence[Offer] = ()
        self._builders: WeakKeyDictionary[Runtime, RequestBuilder] = WeakKeyDictionary()

    def open(self, offers: Sequence[Offer]) -> None:
        """Load the first, and start to answer."""
        with self.lease(offers[0]) as loading:
            loading.result()
        self._offers = offers

    def close(self) -> None:
        self._pool.close()

    @property
    def is_open(self) -> bool:
        return bool(self._offers)

    @property
    def offers(self) -> Sequence[Offer]:
        if not self._offers:
            raise HTTPException(503, "the model is loading", headers={"Retry-After": "1"})
        return self._offers

    def find(self, name: str) -> Offer:
        offers = self.offers
        matches = [offer for offer in offers if name in offer.names]
        matches += [offer for offer in offers if name in offer.spellings or len(offers) == 1]
        if not matches:
            names = ", ".join(name for offer in offers for name in offer.names)
            raise RequestError(
                f"there is no model {name[:100]!r}; the models are {names}",
                param="model",
                code="model_not_found",
            )
        return matches[0]

    def choose(self, name: object, kind: ModelKind) -> Offer:
        """What a request's `model` means on a route that needs this kind."""
        if not isinstance(name, str | None):
            raise RequestError("model must be a string", param="model")
        first = min(self.offers, key=lambda offer: offer.outline.kind != kind)
        offer = self.find(name) if name else first  # llama-server's clients name none
        if (found := offer.outline.kind) != kind:
            raise RequestError(
                f"the model {offer.name} is {_KINDS[found]}, but this route needs {_KINDS[kind]}",
                param="model",
            )
        return offer

    def is_unloading(self, offer: Offer) -> bool:
        """Whether another model waits for this one's requests to end."""
        return self._pool.is_leaving(offer.name)

    def lease(self, offer: Offer) -> AbstractContextManager[Future[AnyRuntime]]:
        return self._pool.lease(offer.name, offer.outline.memory, offer.load)

    def builder_for(self, runtime: Runtime) -> RequestBuilder:
        """One for as long as the model is loaded."""
        if runtime not in self._builders:
            self._builders[runtime] = runtime.request_builder(self.settings)
        return self._builders[runtime]

    def loaded(self) -> dict[str, AnyRuntime]:
        """Do not keep them, or unloading frees nothing."""
        return self._pool.loaded()

    def check_health(self) -> None:
        """Raises a 503. It asks nothing of the engines' threads, which may be busy."""
        loaded = self.loaded()
        for offer in self.offers:
            if offer.name in loaded and not loaded[offer.name].alive:
                raise HTTPException(503, "the engine has stopped")


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def tenant_of(request: Request) -> str:
    return visit_of(request).tenant


def sessions_of(request: Request) -> Sessions:
    settings = service_of(request).settings
    return Sessions(settings.home, tenant_of(request), settings.max_sessions_mb)


async def language_model(request: Request, body: Mapping[str, Any]) -> Served:
    runtime = await _model(request, body.get("model"), "language")
    assert isinstance(runtime, Runtime)
    service = service_of(request)
    visit, sessions = visit_of(request), sessions_of(request)
    requests = replace(service.builder_for(runtime), tenant=visit.tenant)
    return Served(
        runtime, requests, service.settings, sessions, visit.tenant, trace(request), visit.background
    )


async def encoder_model(request: Request, body: Mapping[str, Any]) -> EncoderRuntime:
    runtime = await _model(request, body.get("model"), "encoder")
    assert isinstance(runtime, EncoderRuntime)
    return runtime


async def _model(request: Request, name: object, kind: ModelKind) -> AnyRuntime:
    service = service_of(request)
    offer = service.choose(name, kind)
    trace(request).model = offer.name
    loading = visit_of(request).held.enter_context(service.lease(offer))
    if not loading.done():
        await unless_hung_up(request, asyncio.wrap_future(loading))
    return loading.result()
