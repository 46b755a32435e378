"""`byheart batch` on a file in OpenAI's batch format, whose lines say for themselves what to do."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Self

from byheart.chat.options import Defaults
from byheart.chat.requests import RequestBuilder
from byheart.config.settings import Settings
from byheart.errors import EngineError, SettingsError
from byheart.jobs.job import Job
from byheart.jobs.journal import Journal
from byheart.jobs.output import Output
from byheart.jobs.request_task import EncoderWorker, RequestTask, executor_for
from byheart.protocols.batches.lines import LineError, error_line, line_of, make_reproducible, response_line
from byheart.protocols.batches.revisions import is_answered_anew
from byheart.protocols.body import Json, parse_body
from byheart.protocols.errors import TooLargeError
from byheart.runtime.models import load_runtime
from byheart.runtime.registry import TASK_PREFIX
from byheart.store.protocol import digest
from byheart.tables.spool import Spool
from byheart.tables.table import Kind, Row, Table, Unreadable
from byheart.tasks.task import Executor, Question, Result
from byheart.tasks.worker import Worker

# Raise it with any change to the response that a route gives to the same body.
ROUTES_VERSION = 1

_KIND = "RequestTask"  # in the keys of journals, so it must never change
_DEFAULTS = {"temperature": 0, "seed": 0, "max_tokens": 512}
_SETTINGS = {*_DEFAULTS, "top_k", "top_p", "min_p", "repeat_penalty", "best_of", "system"}


@dataclass(frozen=True)
class RequestFileTask(RequestTask):
    """Equal bodies are computed once, and two runs give the same bytes."""

    defaults: Mapping[str, Any]  # settings, for bodies that omit them
    searching: Sequence[object] = ()  # the settings that choose the passages of a chat's documents

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        Defaults.from_settings(settings)  # checks the ranges
        given = settings.model_dump(include=_SETTINGS & settings.model_fields_set)
        searching = [settings.passages, settings.embedder, settings.reranker, settings.ctx_size]
        return cls(_DEFAULTS | given | {"seed": settings.seed or 0}, searching)

    def identity(self) -> object:
        return [_KIND, ROUTES_VERSION, sorted(self.defaults.items())]

    def columns(self, given: Sequence[str]) -> dict[str, Kind]:
        return self.outputs()

    def question(self, row: Row) -> Question:
        # The command names the model, so a file that was written for another one runs as it is.
        question = {"url": row["url"], "body": row["body"] | {"model": None}}
        if row["url"] == "/v1/chat/completions" and row["body"].get("documents"):
            question["searching"] = self.searching
        return question | {"revision": 2} if is_answered_anew(row["url"], row["body"]) else question

    def answer(self, worker: Worker | EncoderWorker, question: Question) -> Result:
        result = super().answer(worker, question)
        if result.values["status"] == 503:  # no line is to blame, and none would do better
            raise EngineError(result.error)
        return result

    def output(self, row: Row, result: Result, given: Sequence[str]) -> Row:
        if not result.values:
            code = row.get("code", "invalid_json_line")
            return error_line("", row.get("custom_id"), code, str(result.error))
        return make_reproducible(response_line("", row["custom_id"], **result.values))

    def _request_builder(self, worker: Worker) -> RequestBuilder:
        """The sampling that a model's files recommend does not change a job's answers."""
        defaults = Defaults.from_settings(worker.settings.model_copy(update=self.defaults))
        return replace(worker.builder, defaults=defaults)

    def _checked_body(self, body: Json, settings: Settings) -> Json:
        """As the server would read it, since the reader of tables lets NaN and lone surrogates through."""
        text = json.dumps(super()._checked_body(body, settings), ensure_ascii=False)
        raw = text.encode(errors="backslashreplace")
        if len(raw) > settings.max_body_mb << 20:
            raise TooLargeError("body", settings.max_body_mb)
        return parse_body(raw)


def requests_job(model: str, settings: Settings, table: Table, output: Output, limit: int | None) -> Job:
    if not {"custom_id", "body"} <= set(table.columns):
        raise SettingsError(
            "say what to do with each row: give --prompt, --schema, --fields or --labels, "
            "or a file in OpenAI's batch format, with custom_id, url and body"
        )
    if output.format != "jsonl":
        raise SettingsError(f"the results of OpenAI's batch format are JSON Lines, and not {output.format}")
    checked = Table(table.name, table.columns, Spool(_checked(table.rows)))
    return Job(model, settings, checked, RequestFileTask.from_settings(settings), output, limit, load=_load)


def _load(model: str, settings: Settings) -> Executor:
    return executor_for(load_runtime(model, settings), settings)


def _checked(rows: Iterable[Row]) -> Iterator[Row]:
    """A line that is no request fails alone."""
    with closing(Journal(None)) as seen:  # a set that takes no memory
        for number, row in enumerate(rows, 1):
            if isinstance(row, Unreadable):
                yield row
            elif isinstance(line := line_of(number, row), LineError):
                yield Unreadable({"custom_id": line.custom_id, "code": line.code}, line.message)
            elif str(row["body"].get("model")).startswith(TASK_PREFIX):  # or the plain model would answer
                known = {"custom_id": line.custom_id, "code": "invalid_request"}
                yield Unreadable(known, "a line cannot run a stored task; use `byheart batch --task`")
            elif not seen.want(digest(line.custom_id)):
                known = {"custom_id": line.custom_id, "code": "duplicate_custom_id"}
                yield Unreadable(known, "an earlier line has the same custom_id")
            else:
                yield row
