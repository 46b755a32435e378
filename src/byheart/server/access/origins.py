"""Keeps web pages away from a server that has no keys.

Any page that the user opens can send requests to localhost, and its browser says so in `Origin`. A page
can also point its own host name at 127.0.0.1, which makes the origins equal, but that shows in `Host`.
"""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from byheart.config.settings import Settings


class OriginGuard:
    def __init__(self, settings: Settings) -> None:
        self._origins = set(settings.cors_origins)
        self._proxies = {_name_in(host) for host in settings.allowed_hosts} - {""}
        self._names = {"localhost", settings.host.lower(), *self._proxies}

    def check(self, headers: Headers) -> None:
        host, origin = headers.get("host"), headers.get("origin")
        if host is not None and not self._is_own_name(_name_in(host)):
            raise HTTPException(
                403, f"a server without keys does not answer to the host {host[:100]!r}; see --allowed-host"
            )
        if origin is not None and not self._is_allowed_origin(origin, host):
            raise HTTPException(
                403, f"a server without keys does not answer pages from {origin[:100]!r}; see --cors-origin"
            )

    def _is_own_name(self, name: str) -> bool:
        # Neither an address nor a name under localhost is looked up in a DNS that others control.
        return bool(self._names & {name, "*"}) or name.endswith(".localhost") or _is_address(name)

    def _is_allowed_origin(self, origin: str, host: str | None) -> bool:
        _, _, authority = origin.partition("://")
        if self._origins & {origin, "*"} or (authority and authority == host):
            return True
        # A proxy may replace Host. It serves on the scheme's own port; other ports are other sites.
        return authority != "*" and authority in self._proxies


def _name_in(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
