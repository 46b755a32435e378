"""An HTTP request on its way from the endpoint to a replica."""

from dataclasses import dataclass


@dataclass(eq=False)
class Call:
    method: str
    path: str
    query: bytes = b""
    headers: tuple[tuple[bytes, bytes], ...] = ()
    body: bytes = b""
    tenant: str = ""
    hashes: tuple[bytes, ...] = ()  # see `affinity.prefix_hashes`
    is_over: bool = False  # the endpoint sets it, so that the router no longer counts it as load
