"""Sending a workload to an OpenAI-compatible server."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from byheart.bench.commands import PeerError
from byheart.bench.workloads import Case

_PATIENCE = 1800  # seconds of silence; a request may be last in a slow server's queue


class TimedAnswer(NamedTuple):
    text: str
    first_token_seconds: float
    prompt_tokens: int
    completion_tokens: int
    fingerprint: str | None


@dataclass(frozen=True)
class ApiClient:
    url: str  # what comes before /v1
    model: str = "default"
    key: str | None = field(default=None, repr=False)

    @contextmanager
    def request(self, path: str, body: dict[str, Any] | None = None) -> Iterator[HTTPResponse]:
        """The lightest client there is, since it shares the cores with the server."""
        url = urlsplit(self.url)
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        headers = {"Content-Type": "application/json"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        try:
            with closing(connect(url.netloc, timeout=_PATIENCE)) as connection:
                content = json.dumps(body) if body else None
                connection.request("POST" if body else "GET", url.path + path, content, headers)
                with connection.getresponse() as response:
                    yield response
        except (OSError, HTTPException) as error:
            raise PeerError(f"it does not answer {path}: {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise PeerError(f"its answer to {path} is not in OpenAI's form: {error!r}") from None

    def first_model(self) -> str:
        with self.request("/v1/models") as response:
            return str(json.load(_accepted(response))["data"][0]["id"])

    def ask(self, case: Case) -> TimedAnswer:
        streamed = {"model": self.model, "stream": True, "stream_options": {"include_usage": True}}
        text, first, fingerprint, has_ended = "", 0.0, None, False
        usage: dict[str, int] = {}
        start = time.perf_counter()
        with self.request("/v1/chat/completions", case.body | streamed) as response:
            for chunk in _chunks(_accepted(response)):
                usage = chunk.get("usage") or usage
                fingerprint = chunk.get("system_fingerprint") or fingerprint
                for choice in chunk.get("choices") or ():
                    has_ended |= bool(choice.get("finish_reason"))
                    if piece := choice.get("delta", {}).get("content"):
                        first = first or time.perf_counter() - start
                        text += piece
        if not has_ended:  # or a server that breaks off would look fast
            raise PeerError("its stream ended before the answer did")
        read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        return TimedAnswer(text, first or time.perf_counter() - start, read, written, fingerprint)


def replay(endpoint: ApiClient, cases: list[Case], clients: int = 1) -> tuple[list[TimedAnswer], float]:
    """The answers, and the seconds until the last. Each client sends its next request at once."""
    pool = ThreadPoolExecutor(clients)
    try:
        start = time.perf_counter()
        return list(pool.map(endpoint.ask, cases)), time.perf_counter() - start
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # after Ctrl-C, the server is stopped first


def _accepted(response: HTTPResponse) -> HTTPResponse:
    if response.status != 200:
        reason = " ".join(response.read(300).decode(errors="replace").split())
        raise PeerError(f"it answered with HTTP {response.status}: {reason}")
    return response


def _chunks(response: HTTPResponse) -> Iterator[dict[str, Any]]:
    for line in response:
        name, _, data = line.partition(b":")
        if name == b"data" and data.strip() != b"[DONE]":
            chunk = json.loads(data)
            if chunk.get("error"):
                raise PeerError(f"it failed in mid-answer: {chunk['error']!s:.300}")
            yield chunk
