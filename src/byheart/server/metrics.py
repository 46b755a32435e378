"""`/metrics`, for Prometheus and for the page.

Every label is a served model's name, a route's pattern, a status or a fixed word. None comes from a
client, so no series holds users' text, and their number is bounded.
"""

import collections
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from fastapi import Request
from fastapi.routing import iter_route_contexts
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from byheart.engine.stats import Stats
from byheart.runtime.language import Runtime

# From a remembered answer to a long prompt on a slow CPU.
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 120, 300, 600)

Loaded = Callable[[], Mapping[str, object]]  # the runtimes, by their served names
Usage = collections.Counter[str]  # tokens by where they came from, as `usage_of` names them


@dataclass
class Trace:
    """What only a route knows of its request."""

    model: str = ""  # stays empty if the request is refused before it has one
    first_token_at: float | None = None
    usage: Usage = field(default_factory=Usage)
    late_status: int | None = None  # of a stream that failed after its 200 was sent


def trace_of(request: Request) -> Trace:
    trace: Trace = request.state.trace
    return trace


class MetricsMiddleware:
    def __init__(self, app: ASGIApp, metrics: "Metrics") -> None:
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
                self._metrics.count(trace, _route(scope), trace.late_status or status, start)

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


class Metrics:
    """Requests are counted as they end. Engines keep their own totals, which a scrape reads."""

    def __init__(self, loaded: Loaded) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]  # a needless twin for each series
        self._loaded = loaded
        self._reused: dict[str, Usage] = {}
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
        self.count_reuse(trace.model, trace.usage)

    def count_reuse(self, model: str, usage: Usage) -> None:
        """A remembered answer never reaches an engine, so its totals lack it. Any thread may call it."""
        with self._counting:
            self._reused.setdefault(model, Usage()).update(usage)

    def collect(self) -> Iterator[Metric]:
        loaded = self._loaded()
        runtimes = {name: each for name, each in loaded.items() if isinstance(each, Runtime)}
        engines = {name: runtime.engine.stats() for name, runtime in runtimes.items()}
        family = GaugeMetricFamily("byheart_model_loaded", "1 for each model in memory.", labels=["model"])
        for name in loaded:
            family.add_metric([name], 1)
        yield family
        yield from _engine_metrics(engines)
        yield from _token_metrics(engines, self._reused)
        yield _costs(runtimes)


_FROM_STATS = (
    (GaugeMetricFamily, "requests_running", "running", "Requests that the engine is working on."),
    (GaugeMetricFamily, "requests_waiting", "waiting", "Requests that wait for their turn."),
    (GaugeMetricFamily, "kv_used_tokens", "kv_used_tokens", "KV that running and cached sequences take."),
    (GaugeMetricFamily, "kv_capacity_tokens", "kv_capacity_tokens", "The KV budget."),
    (CounterMetricFamily, "steps", "steps", "Steps, each of which reads the weights once."),
    (CounterMetricFamily, "step_seconds", "step_seconds", "Time spent in steps."),
)


def _engine_metrics(engines: dict[str, Stats]) -> Iterator[Metric]:
    for kind, name, attribute, meaning in _FROM_STATS:
        family = kind(f"byheart_{name}", meaning, labels=["model"])
        for model, stats in engines.items():
            family.add_metric([model], getattr(stats, attribute))
        yield family


def _costs(runtimes: dict[str, Runtime]) -> Metric:
    meaning = "What computing a token has lately taken, and so what reusing one saves."
    family = GaugeMetricFamily("byheart_token_seconds", meaning, labels=["model", "part"])
    for model, runtime in runtimes.items():
        family.add_metric([model, "prompt"], runtime.cost(1))
        family.add_metric([model, "answer"], runtime.cost(0, 1))
    return family


def _token_metrics(engines: dict[str, Stats], reused: dict[str, Usage]) -> Iterator[Metric]:
    def family(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
        return CounterMetricFamily(f"byheart_{name}", meaning, labels=["model", "source", *labels])

    prompts = family("prompt_tokens", "Prompts' tokens, by where they came from.")
    answers = family("answer_tokens", "Answers' tokens, by where they came from.")
    drafts = family("draft_tokens", "Drafted tokens, by who drafted them and what became of them.", "outcome")
    for model, stats in engines.items():
        found = reused.get(model, Usage())
        prompts.add_metric([model, "computed"], stats.prompt_tokens)
        prompts.add_metric([model, "ram"], stats.ram_tokens)
        prompts.add_metric([model, "disk"], stats.disk_tokens)
        prompts.add_metric([model, "memo"], found["memo"])
        answers.add_metric([model, "drawn"], stats.drawn_tokens)
        answers.add_metric([model, "drafted"], stats.sampled_tokens - stats.drawn_tokens)
        answers.add_metric([model, "forced"], stats.forced_tokens)
        answers.add_metric([model, "memo"], found["remembered"])
        for source, drafted in stats.drafts.items():
            drafts.add_metric([model, source, "accepted"], drafted.accepted)
            drafts.add_metric([model, source, "rejected"], drafted.rejected)
    yield from (prompts, answers, drafts)
