"""What every request passes before its body is read: who sent it, and whether there is room for it."""

from collections.abc import Iterator
from contextlib import ExitStack

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from byheart.server.access.admission import Admission
from byheart.server.access.keyring import Keyring
from byheart.server.access.keys import Key
from byheart.server.access.origins import OriginGuard
from byheart.server.errors import error_response

# A key of the ASGI scope, which no client can set: a fleet's endpoint has let this tenant's request in.
ADMITTED_TENANT = "byheart.tenant"


def tenant_of(request: Request) -> str:
    tenant: str = request.state.tenant
    return tenant


def cleanup_of(request: Request) -> ExitStack:
    """It is closed after the response's last byte, or a hang-up, or an error."""
    cleanup: ExitStack = request.state.cleanup
    return cleanup


class Gate:
    """Middleware. A route needs a key unless it is named here, so a new one cannot be left open."""

    def __init__(self, app: ASGIApp, keyring: Keyring, origins: OriginGuard, admission: Admission) -> None:
        self._app = app
        self._keyring = keyring
        self._origins = origins
        self._admission = admission

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        with ExitStack() as cleanup:
            try:
                tenant = scope[ADMITTED_TENANT] if ADMITTED_TENANT in scope else self._admit(request, cleanup)
            except HTTPException as refusal:
                await error_response(request, refusal)(scope, receive, send)
                return
            request.state.tenant, request.state.cleanup = tenant, cleanup
            await self._app(scope, receive, send)

    def _admit(self, request: Request, cleanup: ExitStack) -> str:
        """Returns its tenant."""
        key = self._identify(request.scope["path"], request.headers)
        saves_a_task = request.method == "PUT" and request.scope["path"].startswith("/v1/tasks/")
        if request.method == "POST" or saves_a_task:  # the others need no model
            cleanup.enter_context(self._admission.slot(key, is_shared=self._keyring.has_several_tenants))
        return key.tenant if key else ""

    def _identify(self, path: str, headers: Headers) -> Key | None:
        if path == "/health":  # probes come under any host name
            return None
        if not self._keyring.locked:
            self._origins.check(headers)
            return None
        if path == "/" or path.startswith("/page/"):  # static files, which ask for the key
            return None
        secrets = list(_secrets_in(headers))
        if key := self._keyring.find(secrets):
            return key
        reason = "the API key is not valid" if secrets else "this server needs an API key"
        raise HTTPException(
            401,
            f"{reason}: send one as 'Authorization: Bearer KEY' or as 'x-api-key: KEY'",
            headers={"WWW-Authenticate": "Bearer"},
        )


def _secrets_in(headers: Headers) -> Iterator[bytes]:
    """Anthropic's clients may send both, one of them a placeholder."""
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    for secret in (bearer.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key")):
        if secret:
            yield secret.encode("latin-1")  # the bytes that were sent
