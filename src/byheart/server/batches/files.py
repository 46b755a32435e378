"""The files that clients upload, and those that batches write."""

import shutil
import time
from typing import BinaryIO, Literal

from byheart.server.batches.shelf import Record, Shelf

Purpose = Literal["batch", "batch_output"]


class File(Record):
    noun = "file"
    prefix = "file-"

    filename: str
    purpose: Purpose
    bytes: int
    expires_at: int | None

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()


class Files:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def get(self, id: str) -> File:
        file = self._shelf.get(File, id)
        if file.has_expired:
            raise File.missing(id)
        return file

    def open(self, id: str) -> BinaryIO:
        """It stays whole if the file is deleted meanwhile."""
        self.get(id)
        try:
            return (self._shelf.folder / content_name(id)).open("rb")
        except FileNotFoundError:
            raise File.missing(id) from None

    def upload(self, content: BinaryIO, size: int, filename: str, lifetime: int | None) -> File:
        id = File.new_id()
        self._shelf.make_room(content_name(id), size)
        with self._shelf.writing(content_name(id)) as copy:
            shutil.copyfileobj(content, copy)
        with self._shelf.changing():
            return self.publish(id, filename, "batch", lifetime)

    def publish(self, id: str, filename: str, purpose: Purpose, lifetime: int | None) -> File:
        """Within `Shelf.changing`, once the content is written. `lifetime` is in seconds."""
        now = int(time.time())
        file = File(
            id=id,
            created_at=now,
            filename=filename,
            purpose=purpose,
            bytes=(self._shelf.folder / content_name(id)).stat().st_size,
            expires_at=lifetime and now + lifetime,
        )
        self._shelf.put(file)
        return file

    def delete(self, id: str) -> None:
        """Works on a damaged record too."""
        if id not in self._shelf.ids(File):
            raise File.missing(id)
        with self._shelf.changing():
            self._remove(id)

    def delete_expired(self) -> None:
        for file in self._shelf.readable(File, self._shelf.ids(File)):
            if file.has_expired:
                with self._shelf.changing():
                    self._remove(file.id)

    def _remove(self, id: str) -> None:
        for name in (f"{id}.json", content_name(id)):
            (self._shelf.folder / name).unlink(missing_ok=True)


def content_name(id: str) -> str:
    return f"{id}.jsonl"
