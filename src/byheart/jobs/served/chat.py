"""A stored task in a model's place, so that `model: "task:NAME"` works in every protocol that has chats."""

import copy
import logging
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from byheart.chat.attachments import with_files_read
from byheart.chat.formats import PLAIN_TEXT
from byheart.chat.forms import Form
from byheart.chat.messages import Message, parse_messages
from byheart.chat.requests import Chat, RequestBuilder
from byheart.decoding.request import Delta, Event, Failed, Finished, Listener, Request, Ticket
from byheart.errors import ByheartError, RequestError
from byheart.jobs.served.tasks import ServedTasks
from byheart.media.parts import MediaPart
from byheart.protocols.body import parse_body
from byheart.protocols.exchange import TenantModel
from byheart.tables.table import Row, cell_text, fold, table_of
from byheart.tasks.stored.answering import plain_task
from byheart.tasks.stored.library import StoredRevision

log = logging.getLogger(__name__)


def as_model(model: TenantModel, tasks: ServedTasks, stored: StoredRevision, name: str) -> TenantModel:
    """`model` is the task's own, and `name` is what the request calls the task."""
    task = _ChatTask(tasks, stored)
    runtime = copy.copy(model.runtime)
    runtime.name, runtime.answerer = name, task
    return replace(model, runtime=runtime, requests=_RowBuilder(**vars(model.requests), task=task))


class _ChatTask:
    """An answerer for the row of one chat."""

    def __init__(self, tasks: ServedTasks, stored: StoredRevision) -> None:
        self._tasks = tasks
        self._stored = stored
        self._definition = stored.revision.define()
        self._plain = plain_task(self._definition, stored.revision.applied_to(tasks.settings))
        self._row: Row | None = None

    def ask(self, last: Message) -> None:
        if last["role"] != "user":
            raise RequestError("a task answers the last message, which must be the user's", param="messages")
        parts = [{"text": last["content"]}] if isinstance(last["content"], str) else last["content"]
        images = [part.url for part in parts if isinstance(part, MediaPart)]
        names = self._definition.images.names if self._definition.images else ()
        if len(images) > len(names):
            raise RequestError(f"the task reads {len(names) or 'no'} images in a row", param="messages")
        text = "".join(part["text"] for part in parts if not isinstance(part, MediaPart))
        self._row = dict.fromkeys(names) | self._cells(text, names) | dict(zip(names, images, strict=False))
        settings = self._stored.revision.applied_to(self._tasks.settings)
        plain_task(self._definition, settings, list(self._row), "the message").question(self._row)

    def submit(self, request: Request, listener: Listener) -> Ticket:
        if self._row is None:
            raise RequestError(
                f"a task answers only chats; use /v1/tasks/{self._stored.name}/run", param="model"
            )

        def answer(row: Row) -> None:
            try:
                events = self._answer(row)
            except ByheartError as error:
                events = [Failed(error)]
            except Exception:
                log.exception("a task's chat failed")
                events = [Failed(ByheartError("internal error: see the server's log"))]
            for event in events:
                listener(event)

        threading.Thread(target=answer, args=[self._row], name="byheart-task", daemon=True).start()
        return Ticket(self._tasks.stopped.set)

    def _cells(self, text: str, images: Sequence[str]) -> Row:
        template = self._plain.template
        named = {fold(name): name for name in template.columns if fold(name) not in map(fold, images)}
        if len(named) == 1 and not template.whole_row:
            return dict.fromkeys(named.values(), text)
        with suppress(RequestError):
            return parse_body(text.encode(errors="backslashreplace"))
        if named:
            columns = ", ".join(named.values())
            raise RequestError(f"the last message must be a JSON object with {columns}", param="messages")
        # A taught row is known by its column's name too.
        taught = list(self._stored.taught[-1].cells) if self._stored.taught else []
        return {taught[0] if len(taught) == 1 else "text": text}

    def _answer(self, row: Row) -> list[Event]:
        usage = Counter[str]()
        tasks = replace(self._tasks, count_usage=lambda _, used: usage.update(used))
        (result,) = tasks.run(self._stored, table_of("the message", [row])).results
        if result.error:
            raise RequestError(result.error, param="messages")
        answers = {name: result.values.get(name) for name in self._plain.answers()}
        text = cell_text(answers if len(answers) > 1 else next(iter(answers.values())))
        cached = usage["ram"] + usage["disk"] + usage["memo"]
        end = Finished(
            "length" if result.truncated else "stop",
            prompt_tokens=usage["read"] + cached,
            cached_tokens=cached,
            completion_tokens=usage["answer"],
            disk_tokens=usage["disk"],
            from_memo=0 < usage["memo"] == cached,
        )
        return [Delta(text, ()), end]


@dataclass(frozen=True)
class _RowBuilder(RequestBuilder):
    """Takes a chat's row, and leaves its prompt and its options to the task."""

    task: _ChatTask = field(kw_only=True)

    def chat(self, messages: object, options: Mapping[str, object], forms: Sequence[Form] = ()) -> Chat:
        self.task.ask(with_files_read(parse_messages(messages)[-1:], partial(self.reading, options))[0])
        return Chat(Request(prompt=[]), PLAIN_TEXT)
