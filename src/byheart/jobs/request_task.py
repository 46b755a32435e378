"""The task whose rows are lines of an OpenAI batch file. Each goes through its route's own wire format."""

import asyncio
import logging
from abc import abstractmethod
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import ClassVar

from pydantic_core import from_json

from byheart.chat.requests import RequestBuilder
from byheart.config.settings import Settings
from byheart.decoding.abandonment import is_abandoned
from byheart.errors import ByheartError, EngineError, shortage_behind
from byheart.jobs.executor import (
    RETRY_SECONDS,
    TICK_SECONDS,
    Answering,
    LocalExecutor,
    ThreadedExecutor,
    with_retries,
)
from byheart.protocols.batches.endpoints import ENCODER_ENDPOINTS, LANGUAGE_ENDPOINTS, model_kind_for
from byheart.protocols.body import Json
from byheart.protocols.errors import describe_error
from byheart.protocols.exchange import TenantModel
from byheart.protocols.unread_fields import unsupported
from byheart.runtime.encoder import EncoderRuntime
from byheart.runtime.language import Runtime
from byheart.runtime.models import AnyRuntime
from byheart.runtime.registry import require_kind
from byheart.tables.table import Kind
from byheart.tasks.sharing_worker import SharingWorker
from byheart.tasks.task import Question, Result, Task, usage_of
from byheart.tasks.worker import Worker

log = logging.getLogger(__name__)


class EncoderWorker(ThreadedExecutor):
    """An executor and its worker in one, for an embedding or reranking model and a RequestTask."""

    width = 2  # one request is tokenised while the other is computed

    def __init__(self, runtime: EncoderRuntime, settings: Settings) -> None:
        self.runtime = runtime
        self.settings = settings
        self.identity = runtime.fingerprint
        self.close = runtime.close

    @contextmanager
    def _answering(self, task: Task) -> Iterator[Answering]:
        assert isinstance(task, RequestTask)
        yield lambda item: (item.key, task.answer(self, item.question))


class RequestTask(Task):
    """A question has a `url` and a `body`. A result's values are the response's `status` and `body`."""

    retry_waits: ClassVar[Sequence[float]] = RETRY_SECONDS

    def outputs(self) -> dict[str, Kind]:
        return dict.fromkeys(("id", "custom_id", "response", "error"))

    def answer(self, worker: Worker | EncoderWorker, question: Question) -> Result:
        """A refusal is a response too, so nothing is raised."""
        try:
            return with_retries(partial(self._respond, worker, question), self.retry_waits)
        except Exception as error:
            if not isinstance(error, ByheartError) and not shortage_behind(error):
                log.exception("a request of a batch failed")
            status, body = describe_error(error)
            return Result({"status": status, "body": body}, error=body["error"]["message"])

    @abstractmethod
    def _request_builder(self, worker: Worker) -> RequestBuilder:
        """It has the defaults for what a body omits."""

    def _checked_body(self, body: Json, settings: Settings) -> Json:
        if body.get("session") is not None:
            raise unsupported("session", "a batch's requests run in any order, so session")
        return body | {"stream": False}

    def _respond(self, worker: Worker | EncoderWorker, question: Question) -> Result:
        url, body = question["url"], self._checked_body(question["body"], worker.settings)
        if isinstance(worker, EncoderWorker):
            require_kind(worker.runtime.name, "encoder", model_kind_for(url))
            encoding = ENCODER_ENDPOINTS[url](worker.runtime, body, worker.settings.tenant)
            return Result({"status": 200, "body": from_json(asyncio.run(_unless_abandoned(encoding)))})
        runtime = worker.runtime
        require_kind(runtime.name, "language", model_kind_for(url))
        model = TenantModel(runtime, self._request_builder(worker), worker.settings)
        exchange = LANGUAGE_ENDPOINTS[url](model, body)
        replies = worker.replies(exchange.requests, exchange.syntax)
        cut = [reply for reply in replies if reply.finish_reason == "length" and reply.completion_tokens]
        # The context is no part of a row's key, and the next run's may be longer.
        retry = any(reply.prompt_tokens + reply.completion_tokens >= runtime.context for reply in cut)
        values = {"status": 200, "body": exchange.whole(replies)}
        return Result(values, truncated=bool(cut), retry=retry, usage=usage_of(*replies))


def executor_for(
    runtime: AnyRuntime, settings: Settings, *, background: bool = False
) -> LocalExecutor | EncoderWorker:
    if isinstance(runtime, Runtime):
        worker = (
            SharingWorker(runtime, settings, background=True) if background else Worker(runtime, settings)
        )
        return LocalExecutor(worker)
    return EncoderWorker(runtime, settings)


async def _unless_abandoned(work: Awaitable[bytes]) -> bytes:
    working = asyncio.ensure_future(work)
    while not working.done():
        if is_abandoned():
            raise EngineError("the run was stopped")  # `asyncio.run` then cancels the work
        await asyncio.wait([working], timeout=TICK_SECONDS)
    return working.result()
