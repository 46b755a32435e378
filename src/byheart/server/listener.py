"""The listening socket. It opens before anything slow, so that a port in use is reported at once."""

import ipaddress
import logging
import os
import socket

from byheart.config.settings import Settings
from byheart.errors import SettingsError

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    try:
        candidates = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"cannot listen on {host!r}: it is no address or known host name") from error
    # Of a name's addresses, such as those of "localhost", clients are surest to try the IPv4 one.
    family, *_, address = min(candidates, key=lambda candidate: candidate[0] != socket.AF_INET)
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise SettingsError(f"cannot listen on {host} port {port}: {reason}; see --host and --port") from None
    # Accepted sockets inherit this. asyncio sets it only on its own, and tokens should not wait for ACKs.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def check_exposure(address: str, settings: Settings, *, locked: bool) -> None:
    """Beyond loopback, a server needs a key or its operator's word."""
    if locked or ipaddress.ip_address(address).is_loopback:
        return
    if not settings.no_auth:
        raise SettingsError(
            f"other machines can reach {address}, so the server needs a key: "
            "give --api-key, run `byheart keys add TENANT`, or let anyone in with --no-auth"
        )
    log.warning("%s is not a loopback address: anyone who can reach it can use the model", address)


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port, *_ = listener.getsockname()
    name = f"[{host}]" if listener.family == socket.AF_INET6 else host
    return f"{scheme}://{name}:{port}"
