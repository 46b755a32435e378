"""A file of requests as a job of `byheart batch`, which brings the journal, the order and the output."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

from byheart.chat.options import Defaults
from byheart.chat.reply import Reply, ReplyBuilder
from byheart.config.settings import Settings
from byheart.decoding.sampling import Sampling
from byheart.errors import EngineError
from byheart.jobs.executor import LocalExecutor
from byheart.protocols.revisions import is_answered_anew
from byheart.runtime.encoder import EncoderRuntime
from byheart.runtime.language import Runtime
from byheart.runtime.models import AnyRuntime, ModelInfo, load_runtime
from byheart.runtime.offers import Offer
from byheart.server.batches.direct import DirectClient
from byheart.server.batches.lines import Json, answered, unanswered
from byheart.server.batches.steady import steady
from byheart.server.metrics import Trace
from byheart.server.service import Service
from byheart.tables.table import Kind, Row
from byheart.tasks.task import Executor, Item, Question, Result, Task, usage_of
from byheart.tasks.worker import Worker

# Raise it with any change to the response that a route gives to the same body.
ROUTES_VERSION = 1

_DEFAULTS = {"temperature": 0, "seed": 0, "max_tokens": 512}
_SETTINGS = {*_DEFAULTS, "top_k", "top_p", "min_p", "repeat_penalty", "best_of", "system"}
# Set, so that the sampling that a model's files recommend does not change a job's answers.
_SAMPLING = {name: getattr(Sampling(), name) for name in ("top_k", "top_p", "min_p", "repeat_penalty")}
_PATIENCE_SECONDS = 0.2  # between two looks at whether the run was stopped

_clients: WeakKeyDictionary[Worker, DirectClient] = WeakKeyDictionary()
_connecting = threading.Lock()


@dataclass(frozen=True)
class RequestTask(Task):
    """Its rows are lines that have been checked."""

    defaults: Mapping[str, Any]  # settings, for bodies that omit them

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        Defaults.from_settings(settings)  # checks the ranges
        given = settings.model_dump(include=_SETTINGS & settings.model_fields_set)
        return cls(_DEFAULTS | given | {"seed": settings.seed or 0})

    def identity(self) -> object:
        return [type(self).__name__, ROUTES_VERSION, sorted(self.defaults.items())]

    def outputs(self) -> dict[str, Kind]:
        return dict.fromkeys(("id", "custom_id", "response", "error"))

    def columns(self, given: Sequence[str]) -> dict[str, Kind]:
        return self.outputs()

    def question(self, row: Row) -> Question:
        # The command names the model, so a file that was written for another one runs as it is.
        question = {"url": row["url"], "body": row["body"] | {"model": None}}
        return question | {"revision": 2} if is_answered_anew(row["url"], row["body"]) else question

    def answer(self, worker: Worker, question: Question) -> Result:
        runtime, trace = worker.runtime, Trace()
        with _connecting:
            if worker not in _clients:
                settings = worker.settings.model_copy(update={**_SAMPLING, **self.defaults})
                _clients[worker] = _connect(runtime, settings)
        result = asyncio.run(_ask(_clients[worker], question, trace, lambda: worker.is_over))
        ends = [ReplyBuilder(runtime.tokenizer).add(end) for end in trace.ends]
        replies = [end for end in ends if isinstance(end, Reply)]
        cut = [reply for reply in replies if reply.finish_reason == "length" and reply.completion_tokens]
        # The context is no part of a row's key, and the next run's may be longer.
        retry = any(reply.prompt_tokens + reply.completion_tokens >= runtime.context for reply in cut)
        return replace(result, truncated=bool(cut), retry=retry, usage=usage_of(*replies))

    def output(self, row: Row, result: Result, given: Sequence[str]) -> Row:
        if not result.values:
            return unanswered(
                "", row.get("custom_id"), row.get("code", "invalid_json_line"), str(result.error)
            )
        return steady(answered("", row["custom_id"], result.values["status"], result.values["body"]))


def load_any(model: str, settings: Settings) -> Executor:
    """Only a file of requests can ask an encoder anything."""
    runtime = load_runtime(model, settings)
    if isinstance(runtime, Runtime):
        return LocalExecutor(Worker(runtime, settings))
    return _EncoderExecutor(runtime, settings)


class _EncoderExecutor:
    def __init__(self, runtime: EncoderRuntime, settings: Settings) -> None:
        self.identity = runtime.fingerprint
        self.close = runtime.close
        self._client = _connect(runtime, settings)

    def run(self, task: Task, items: Iterable[Item]) -> Iterator[tuple[bytes, Result]]:
        """One at a time, as an encoder's steps are."""
        with asyncio.Runner() as runner:
            for key, question in items:
                yield key, runner.run(_ask(self._client, question, Trace(), lambda: False))


def _connect(runtime: AnyRuntime, settings: Settings) -> DirectClient:
    service = Service(settings.model_copy(update={"no_auth": True, "api_key": None}))
    outline = ModelInfo(
        runtime.name, "language" if isinstance(runtime, Runtime) else "encoder", runtime.context, 0
    )
    service.open([Offer([runtime.name], [], outline, lambda: runtime)])
    return DirectClient(service, background=False)


async def _ask(client: DirectClient, question: Json, trace: Trace, is_over: Callable[[], bool]) -> Result:
    posting = asyncio.create_task(client.post(question["url"], question["body"], "", trace))
    while not posting.done():
        if is_over():
            raise EngineError("the run was stopped")
        await asyncio.wait([posting], timeout=_PATIENCE_SECONDS)
    status, body = posting.result()
    if status == 503:
        raise EngineError(body["error"]["message"])
    return Result({"status": status, "body": body}, error=None if status == 200 else body["error"]["message"])
