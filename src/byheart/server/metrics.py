"""`/metrics`, for Prometheus and for the page.

Every label is a served model's name, a route's pattern, a status or a fixed word. None comes from a
client, so no series holds users' text, and their number is bounded.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping

from fastapi import FastAPI, Request, Response
from fastapi.routing import iter_route_contexts
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from byheart.decoding.request import Delta, Event, Failed, Finished
from byheart.engine.stats import Stats
from byheart.runtime.language import Runtime
from byheart.server.errors import describe

# From a remembered answer to a long prompt on a slow CPU.
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 120, 300, 600)

Loaded = Callable[[], Mapping[str, object]]  # the runtimes, by their served names


class Trace:
    """What only a handler knows of its request."""

    def __init__(self) -> None:
        self.model = ""  # stays empty if the request is refused before it has one
        self.first_token_at: float | None = None
        self.ends: list[Finished] = []
        self.failure: Exception | None = None

    def hear(self, event: Event) -> None:
        match event:
            case Delta() if self.first_token_at is None:
                self.first_token_at = time.perf_counter()
            case Finished():
                self.ends.append(event)
            case Failed(error):
                self.failure = error


def trace(request: Request) -> Trace:
    found: Trace = request.state.trace
    return found


def add_metrics(app: FastAPI, loaded: Loaded) -> Callable[[Trace], None]:
    """Call it after other middleware is added, so that what they refuse is counted too.

    Returns what counts the tokens of a request that did not come over HTTP. Any thread may call that.
    """
    disable_created_metrics()  # type: ignore[no-untyped-call]  # a needless twin for each series
    metrics = _Metrics(loaded)
    app.add_middleware(_Measuring, metrics=metrics)

    @app.get("/metrics")
    async def scrape() -> Response:
        return Response(generate_latest(metrics.registry), media_type="text/plain; version=0.0.4")

    return metrics.count_reuse


class _Measuring:
    def __init__(self, app: ASGIApp, metrics: "_Metrics") -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 500  # unless a response starts
        scope.setdefault("state", {})["trace"] = trace = Trace()
        is_counted = False

        def count_once() -> None:
            nonlocal is_counted
            if not is_counted:
                is_counted = True
                # A stream's status was sent before it failed.
                outcome = describe(trace.failure)[0] if status == 200 and trace.failure else status
                self._metrics.count(trace, _route(scope), outcome, start)

        async def send_and_note(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            elif message["type"] == "http.response.body" and not message.get("more_body"):
                count_once()  # before the client, with its whole answer, can scrape
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        finally:
            count_once()


def _route(scope: Scope) -> str:
    """The route's pattern, as the path itself is the client's text."""
    if route := scope.get("route"):
        return str(route.path)
    for route in iter_route_contexts(scope["app"].routes):  # it was refused before it was routed
        if route.path_regex.match(scope["path"]):
            return str(route.path)
    return "other"


class _Metrics:
    """Requests are counted as they end. Engines keep their own totals, which a scrape reads."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._reused: dict[str, _Reused] = {}
        self._counting = threading.Lock()
        self.registry = registry = CollectorRegistry()
        self._requests = Counter(
            "byheart_requests", "Requests that have ended.", ("model", "route", "status"), registry=registry
        )
        self._duration = Histogram(
            "byheart_request_duration_seconds",
            "From a successful request's arrival to its last byte.",
            ("model", "route"),
            buckets=_SECONDS,
            registry=registry,
        )
        self._first_token = Histogram(
            "byheart_time_to_first_token_seconds",
            "From a request's arrival to its first token.",
            ("model",),
            buckets=_SECONDS,
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, trace: Trace, route: str, status: int, start: float) -> None:
        self._requests.labels(trace.model, route, status).inc()
        if status == 200 and trace.model:
            self._duration.labels(trace.model, route).observe(time.perf_counter() - start)
        if trace.first_token_at is not None:
            self._first_token.labels(trace.model).observe(trace.first_token_at - start)
        self.count_reuse(trace)

    def count_reuse(self, trace: Trace) -> None:
        with self._counting:
            for end in trace.ends:
                self._reused.setdefault(trace.model, _Reused()).add(end)

    def collect(self) -> Iterator[Metric]:
        loaded = self._loaded()
        engines = {name: each.engine.stats() for name, each in loaded.items() if isinstance(each, Runtime)}
        family = GaugeMetricFamily("byheart_model_loaded", "1 for each model in memory.", labels=["model"])
        for name in loaded:
            family.add_metric([name], 1)
        yield family
        yield from _engine_metrics(engines)
        yield from _token_metrics(engines, self._reused)


class _Reused:
    """Tokens that no step computed, and that an engine's totals therefore lack."""

    def __init__(self) -> None:
        self.ram = self.disk = self.memo_prompt = self.memo_answer = 0

    def add(self, end: Finished) -> None:
        if end.from_memo:
            self.memo_prompt += end.prompt_tokens
            self.memo_answer += end.completion_tokens
        else:
            self.ram += end.cached_tokens - end.disk_tokens
            self.disk += end.disk_tokens


_FROM_STATS = (
    (GaugeMetricFamily, "requests_running", "running", "Requests that the engine is working on."),
    (GaugeMetricFamily, "requests_waiting", "waiting", "Requests that wait for their turn."),
    (GaugeMetricFamily, "kv_used_tokens", "kv_used_tokens", "KV that running and cached sequences take."),
    (GaugeMetricFamily, "kv_capacity_tokens", "kv_capacity_tokens", "The KV budget."),
    (CounterMetricFamily, "steps", "steps", "Steps, each of which reads the weights once."),
    (CounterMetricFamily, "step_seconds", "step_seconds", "Time spent in steps."),
)


def _engine_metrics(engines: dict[str, Stats]) -> Iterator[Metric]:
    for kind, name, field, meaning in _FROM_STATS:
        family = kind(f"byheart_{name}", meaning, labels=["model"])
        for model, stats in engines.items():
            family.add_metric([model], getattr(stats, field))
        yield family


def _token_metrics(engines: dict[str, Stats], reused: dict[str, _Reused]) -> Iterator[Metric]:
    def family(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
        return CounterMetricFamily(f"byheart_{name}", meaning, labels=["model", "source", *labels])

    prompts = family("prompt_tokens", "Prompts' tokens, by where they came from.")
    answers = family("answer_tokens", "Answers' tokens, by where they came from.")
    drafts = family("draft_tokens", "Drafted tokens, by who drafted them and what became of them.", "outcome")
    for model, stats in engines.items():
        found = reused.get(model, _Reused())
        prompts.add_metric([model, "computed"], stats.prompt_tokens)
        prompts.add_metric([model, "ram"], found.ram)
        prompts.add_metric([model, "disk"], found.disk)
        prompts.add_metric([model, "memo"], found.memo_prompt)
        answers.add_metric([model, "drawn"], stats.drawn_tokens)
        answers.add_metric([model, "drafted"], stats.sampled_tokens - stats.drawn_tokens)
        answers.add_metric([model, "forced"], stats.forced_tokens)
        answers.add_metric([model, "memo"], found.memo_answer)
        for source, drafted in stats.drafts.items():
            drafts.add_metric([model, source, "accepted"], drafted.accepted)
            drafts.add_metric([model, source, "rejected"], drafted.rejected)
    yield from (prompts, answers, drafts)
