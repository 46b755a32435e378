"""The bytes that an image's or a video's URL stands for. Faults are ValueErrors, for the caller to place."""

import base64
import http.client
import ipaddress
import socket
import ssl
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from string import punctuation
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit

from byheart.media.parts import MAX_FILE_BYTES

FETCH_SECONDS = 20.0

_MOST_REDIRECTS = 5
_PORTS = {"http": 80, "https": 443}
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")


def read_url(url: str, hosts: Collection[str], deadline: float) -> bytes:
    """`hosts` are those that may be fetched from, until `deadline` on the monotonic clock."""
    if url[:5].lower() == "data:":
        return _read_data(url)
    try:
        return _fetch(url, [host.lower().strip("[]") for host in hosts], deadline)
    except (OSError, http.client.HTTPException) as error:
        if time.monotonic() >= deadline:
            raise ValueError(f"fetching took longer than the limit of {FETCH_SECONDS:g} seconds") from None
        # Not the text of an HTTPException, which quotes whatever the other end has sent.
        reason = getattr(error, "strerror", None) or "the reply was cut short or is not HTTP"
        raise ValueError(f"it cannot be fetched: {reason}") from None


def _read_data(url: str) -> bytes:
    header, _, data = url.partition(",")
    _refuse_past_limit(len(data) * 3 // 4 - 2)
    if header.lower().endswith(";base64"):
        with suppress(ValueError):
            # Encoders wrap lines, leave the padding out, or use the alphabet for URLs.
            text = unquote_to_bytes(data).translate(_STANDARD_ALPHABET, b" \t\r\n").rstrip(b"=")
            return base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
    raise ValueError("its data is not base64, as in data:image/png;base64,iVBORw0K...")


def _fetch(url: str, hosts: Collection[str], deadline: float) -> bytes:
    for _ in range(_MOST_REDIRECTS + 1):
        with _get(urlsplit(url), hosts, deadline) as response:
            if response.status in (301, 302, 303, 307, 308) and (location := response.getheader("Location")):
                url = urljoin(url, location)
                continue
            if response.status != 200:
                raise ValueError(f"fetching it gave the status {response.status}")
            _refuse_past_limit(response.length or 0)
            data = response.read(MAX_FILE_BYTES + 1)
            _refuse_past_limit(len(data))
            if response.length or time.monotonic() >= deadline:
                raise http.client.IncompleteRead(b"")
            return data
    raise ValueError(f"fetching it took more than {_MOST_REDIRECTS} redirects")


@contextmanager
def _get(url: SplitResult, hosts: Collection[str], deadline: float) -> Iterator[http.client.HTTPResponse]:
    if url.scheme not in _PORTS or not url.hostname:
        raise ValueError("its URL must start with data:, as in data:image/png;base64,iVBORw0K...")
    with ExitStack() as stack:
        line = stack.enter_context(_connect(url.hostname, url.port or _PORTS[url.scheme], hosts, deadline))
        # A socket's timeout starts again with every byte, so it would not stop a sender that trickles.
        timer = threading.Timer(deadline - time.monotonic(), _hang_up, [stack.enter_context(line.dup())])
        timer.start()
        stack.callback(timer.cancel)
        if url.scheme == "https":
            line = stack.enter_context(
                ssl.create_default_context().wrap_socket(line, server_hostname=url.hostname)
            )
        connection = http.client.HTTPConnection(url.hostname, url.port or _PORTS[url.scheme])
        connection.default_port, connection.sock = _PORTS[url.scheme], line
        target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe=punctuation)
        connection.request("GET", target, headers={"User-Agent": "byheart"})
        yield stack.enter_context(connection.getresponse())


def _connect(host: str, port: int, hosts: Collection[str], deadline: float) -> socket.socket:
    """To the very address that was checked, since a second look-up of the name may give another."""
    if host not in hosts and "*" not in hosts:
        raise ValueError(f"fetching from {host[:100]} is not allowed (--fetch-host); send a data URL")
    addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    if host not in hosts and not all(map(_is_public, addresses)):
        raise ValueError(f"{host[:100]} is not a public host, so --fetch-host must name it")
    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port), _seconds_until(deadline))
    return socket.create_connection((addresses[-1], port), _seconds_until(deadline))


def _is_public(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_global


def _seconds_until(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _hang_up(line: socket.socket) -> None:
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


def _refuse_past_limit(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
