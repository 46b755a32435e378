"""A worker for many short runs on one model, such as a server's, which open their encoders only once."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from byheart.config.groups import PassageSettings
from byheart.config.settings import Settings
from byheart.tasks.worker import Worker

T = TypeVar("T")


class SharingWorker(Worker):
    def shared(self, make: Callable[[Settings], AbstractContextManager[T]]) -> T:
        """With all runs, for as long as the model is loaded."""
        chosen = tuple(self.settings.model_dump(include=set(PassageSettings.model_fields)).items())
        opener: Callable[[Settings], Any] = _Opener(make, chosen)
        return cast(T, self.runtime.companion(opener).for_request(self.settings.tenant, store=True))


@dataclass(frozen=True)
class _Opener:
    """Opens an encoder or a retriever. Tasks that name the same models have equal ones."""

    make: Callable[[Settings], Any]
    chosen: tuple[tuple[str, Any], ...]  # settings

    def __call__(self, settings: Settings) -> Any:
        return self.make(settings.model_copy(update=dict(self.chosen)))
