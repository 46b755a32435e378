"""Loads models when they are asked for, and unloads others to stay within one memory budget."""

import ctypes
import gc
import itertools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from byheart.errors import ByheartError, EngineError
from byheart.runtime.models import AnyRuntime, ModelInfo

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServedModel:
    names: Sequence[str]  # those that /v1/models lists; replies carry the first
    spellings: Sequence[str]  # unlisted names that work too
    info: ModelInfo
    load: Callable[[], AnyRuntime]

    @property
    def name(self) -> str:
        return self.names[0]


@dataclass(eq=False)
class _Entry:
    """One model, from the request that asks for it until it is unloaded."""

    memory: int
    loading: Future[AnyRuntime] = field(default_factory=Future)
    users: int = 0
    last_use: int = 0


class Pool:
    """Any thread may use it. One thread of its own loads and unloads, in the order of the requests."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._entries: dict[str, _Entry] = {}  # those that new requests may join
        self._unloading: dict[str, _Entry] = {}  # finishing their requests, to make room
        self._changed = threading.Condition()
        self._uses = itertools.count(1)
        self._loader = ThreadPoolExecutor(1, thread_name_prefix="byheart-loader")
        self._closed = False

    @contextmanager
    def lease(self, model: ServedModel) -> Iterator[Future[AnyRuntime]]:
        """Never blocks. The model is not unloaded before the context ends."""
        with self._changed:
            self._check_open()
            if (entry := self._entries.get(model.name)) is None:
                self._entries[model.name] = entry = _Entry(model.info.memory)
                entry.loading.set_running_or_notify_cancel()  # so that no waiter can cancel it for the rest
                self._loader.submit(self._load, model, entry)
            entry.users += 1
        try:
            yield entry.loading
        finally:
            with self._changed:
                entry.users -= 1
                entry.last_use = next(self._uses)
                self._changed.notify_all()

    def loaded(self) -> dict[str, AnyRuntime]:
        """Do not keep them, or unloading frees nothing."""
        with self._changed:
            return {
                name: entry.loading.result() for name, entry in (self._residents() | self._unloading).items()
            }

    def is_unloading(self, model: ServedModel) -> bool:
        """Whether another model waits for this one's requests to end."""
        return model.name in self._unloading

    def close(self) -> None:
        """Close every model, in use or not."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._loader.shutdown()
        for model in self.loaded().values():
            model.close()

    def _load(self, model: ServedModel, entry: _Entry) -> None:
        try:
            while self._unload_one_for(entry):
                _return_memory()
            entry.loading.set_result(model.load())
        except Exception as error:
            with self._changed:
                del self._entries[model.name]  # the next request tries again
            entry.loading.set_exception(error)
            if not isinstance(error, ByheartError):
                log.exception("%s failed to load", model.name)

    def _unload_one_for(self, newcomer: _Entry) -> bool:
        """False if there is room already."""
        with self._changed:
            self._check_open()
            residents = self._residents()
            taken = sum(entry.memory for entry in residents.values())
            if not residents or taken + newcomer.memory <= self._budget:
                return False
            name = min(residents, key=lambda name: (residents[name].users > 0, residents[name].last_use))
            # A busy model takes no more requests, or a steady flow of them would starve the newcomer.
            self._unloading[name] = entry = self._entries.pop(name)
            self._changed.wait_for(lambda: entry.users == 0 or self._closed)
            self._check_open()
            del self._unloading[name]
        log.info("unloading %s to make room", name)
        entry.loading.result().close()
        return True

    def _residents(self) -> dict[str, _Entry]:
        return {name: entry for name, entry in self._entries.items() if entry.loading.done()}

    def _check_open(self) -> None:
        if self._closed:
            raise EngineError("the server is shutting down")


def _return_memory() -> None:
    gc.collect()  # an engine's parts refer to each other
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps what is freed
        trim(0)
