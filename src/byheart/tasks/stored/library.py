"""One tenant's stored tasks: a JSON file each, which is also what is exported."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pydantic import ValidationError

from byheart.config.settings import Settings
from byheart.errors import ByheartError, RequestError
from byheart.store.quota import Quota
from byheart.store.records import RecordStore, tenant_folder
from byheart.tasks.stored.record import Revision, TaskRecord, TaughtRow

TASK_NOT_FOUND = "task_not_found"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


class StoredRevision(NamedTuple):
    name: str
    number: int
    record: TaskRecord

    @property
    def revision(self) -> Revision:
        return self.record.revisions[self.number - 1]

    @property
    def taught(self) -> list[TaughtRow]:
        return self.record.taught[: self.revision.taught]

    def __str__(self) -> str:
        return f"{self.name}@{self.number}"


class TaskLibrary:
    def __init__(self, settings: Settings, most_megabytes: int | None = None) -> None:
        folder = tenant_folder(settings.home / "tasks", settings.tenant)
        self._store = RecordStore(folder, Quota("tasks", most_megabytes))
        self._settings = settings

    def names(self) -> list[str]:
        return self._store.names()

    def find(self, name: str) -> StoredRevision | None:
        """The latest revision."""
        record = self._store.get(TaskRecord, check_task_name(name))
        return StoredRevision(name, len(record.revisions), record) if record else None

    def get(self, reference: str) -> StoredRevision:
        """`reference` is NAME or NAME@REVISION."""
        name, at, number = reference.partition("@")
        if (latest := self.find(name)) is None:
            raise self._not_found(name)
        if not at:
            return latest
        if not re.fullmatch(r"[0-9]{1,9}", number) or not 1 <= int(number) <= latest.number:
            message = f"the task {name} has no revision {number!r}; it has 1 to {latest.number}"
            raise RequestError(message, code=TASK_NOT_FOUND)
        return latest._replace(number=int(number))

    def put(self, new: StoredRevision, last: StoredRevision | None) -> None:
        """`last` is what it was made from. A trial is too long to hold the lock for."""
        with self._writing(new.name):
            if self.find(new.name) != last:
                raise RequestError(f"the task {new.name} was changed meanwhile; try again", code="conflict")
            self._store.put(new.name, new.record)

    def add_exported(self, name: str, exported: str, source: str) -> StoredRevision:
        """Never in place of a task that exists."""
        try:
            record = TaskRecord.model_validate_json(exported)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = f"{'.'.join(map(str, fault['loc']))} {fault['msg']}".strip()
            raise RequestError(f"{source} is not an exported task: {cause}") from None
        if record.format != TaskRecord.model_fields["format"].default:
            raise RequestError(f"{source} has format {record.format}, which needs a newer byheart")
        if self.find(name):
            raise RequestError(f"there is a task named {name} already; remove it, or give another name")
        self.put(added := StoredRevision(name, len(record.revisions), record), None)
        return added

    def remove(self, name: str) -> None:
        """With all of its revisions and taught rows. It works on a damaged one too."""
        if not self._store.path(check_task_name(name)).exists():
            raise self._not_found(name)
        with self._writing(name):
            self._store.delete(name)

    def erase(self) -> int:
        """Removes all of the tenant's tasks, and counts them."""
        names = self.names()
        for name in names:
            with self._writing(name):
                self._store.delete(name)
        return len(names)

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            self._settings.make_home()
            self._store.create_folder()
            with self._store.lock():
                yield
        except OSError as error:
            raise ByheartError(f"cannot write the task {name}: {error.strerror}") from error

    def _not_found(self, name: str) -> RequestError:
        others = ", ".join(self.names()[:20]) or "none"
        return RequestError(f"there is no task named {name}; the tasks are: {others}", code=TASK_NOT_FOUND)


def check_task_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise RequestError(
            f"{name[:80]!r} cannot name a task: use up to 64 letters, digits, dots, dashes and underscores, "
            "and start with a letter or a digit"
        )
    return name
