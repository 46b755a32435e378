"""A loaded model, as tasks use it."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from byheart.cache.memo import DECODING_VERSION
from byheart.chat.formats import PLAIN_TEXT, Syntax
from byheart.chat.forms import Form
from byheart.chat.options import Defaults
from byheart.chat.reply import Reply, ReplyBuilder
from byheart.config.settings import Settings
from byheart.decoding.request import Delta, Event, Failed, Request
from byheart.decoding.sampling import Sampling
from byheart.errors import EngineError
from byheart.runtime.language import Runtime
from byheart.store.protocol import digest

T = TypeVar("T")

_End = SimpleQueue[list[Event]]  # gets a request's events once it has ended
_STOPPED = "the run was stopped"


class Worker:
    """Shared by the threads of one job, which is the work of the settings' tenant."""

    def __init__(self, runtime: Runtime, settings: Settings, *, background: bool = False) -> None:
        """In the `background`, its requests run only when a server's live ones leave room."""
        self.runtime = runtime
        self.settings = settings
        self._background = background
        # A task brings its own options, which are part of its identity.
        defaults = Defaults(Sampling(temperature=0, seed=0), max_tokens=None, system=None, best_of=1)
        self.builder = replace(runtime.request_builder(settings, defaults), tenant=settings.tenant)
        # Workers with the same identity give the same answers.
        seeing = [self.builder.vision.identity] if self.builder.vision else []
        self.identity = digest(runtime.identity, DECODING_VERSION, str(settings.date), *seeing).hex()
        self._awaited: set[_End] = set()
        self.is_over = False
        self._shared: dict[object, Any] = {}
        self._opened, self._opening = ExitStack(), threading.Lock()

    @contextmanager
    def for_one_run(self) -> Iterator[Self]:
        """A twin whose requests are cancelled at the end, which frees the threads that wait for them."""
        twin = copy.copy(self)
        twin._awaited, twin._shared, twin._opened = set(), {}, ExitStack()
        try:
            yield twin
        finally:
            twin.is_over = True
            for end in twin._awaited.copy():
                end.put([Failed(EngineError(_STOPPED))])
            with twin._opening:
                twin._opened.close()

    def shared(self, make: Callable[[Settings], AbstractContextManager[T]]) -> T:
        """What all rows of a run use, such as an encoder. It is opened once, and closed with the run."""
        with self._opening:
            if self.is_over:
                raise EngineError(_STOPPED)
            if make not in self._shared:
                self._shared[make] = self._opened.enter_context(make(self.settings))
            thing: T = self._shared[make]
            return thing

    def chat(self, messages: object, options: Mapping[str, object], forms: Sequence[Form] = ()) -> Reply:
        request, syntax = self.builder.chat(messages, options, forms)
        return self.replies([request], syntax)[0]

    def replies(self, requests: Sequence[Request], syntax: Syntax = PLAIN_TEXT) -> list[Reply]:
        """They run together. The caller wakes only at their ends, which leaves the GIL to the engine."""
        with ExitStack() as stack:
            ends = [self._submit(request, stack) for request in requests]
            return [self._reply(each, syntax, end.get()) for each, end in zip(requests, ends, strict=True)]

    def _submit(self, request: Request, stack: ExitStack) -> _End:
        events: list[Event] = []
        end: _End = SimpleQueue()

        def hear(event: Event) -> None:
            events.append(event)
            if not isinstance(event, Delta):
                end.put(events)

        self._awaited.add(end)  # before the check, so that either it or `for_one_run` sees the other
        stack.callback(self._awaited.discard, end)
        if self.is_over:
            raise EngineError(_STOPPED)
        # Set here, since a task may have made the request by itself.
        request = replace(request, tenant=self.settings.tenant, background=self._background)
        stack.callback(self.runtime.answerer.submit(request, hear).cancel)
        return end

    def _reply(self, request: Request, syntax: Syntax, events: list[Event]) -> Reply:
        builder = ReplyBuilder(self.runtime.tokenizer, request, syntax)
        for event in events:
            builder.add(event)
        assert builder.reply  # the last event has ended it, or was raised
        return builder.reply
