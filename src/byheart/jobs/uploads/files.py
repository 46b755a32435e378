"""The files that clients upload, and those that batches write."""

import shutil
import time
from collections.abc import Iterator
from typing import BinaryIO

from byheart.jobs.uploads.store import UploadRecord, UploadStore
from byheart.protocols.batches.files import FileInfo, FileQuery, NewFile, Purpose


class StoredFile(UploadRecord, FileInfo):
    noun = "file"
    prefix = "file-"

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()


class Files:
    def __init__(self, store: UploadStore) -> None:
        self._store = store

    def get(self, id: str) -> StoredFile:
        file = self._store.get(StoredFile, id)
        if file.has_expired:
            raise StoredFile.missing(id)
        return file

    def listed(self, query: FileQuery) -> Iterator[StoredFile]:
        files = self._store.listed(StoredFile, query.after, ascending=query.order == "asc")
        return (file for file in files if query.purpose in (None, file.purpose) and not file.has_expired)

    def open(self, id: str) -> BinaryIO:
        """It stays whole if the file is deleted meanwhile."""
        self.get(id)
        try:
            return (self._store.folder / content_name(id)).open("rb")
        except FileNotFoundError:
            raise StoredFile.missing(id) from None

    def named(self, id: str) -> tuple[str, BinaryIO]:
        """Its name and its content."""
        return self.get(id).filename, self.open(id)

    def upload(self, content: BinaryIO, size: int, fields: NewFile) -> StoredFile:
        lifetime = fields.expires_after.seconds if fields.expires_after else None
        id = StoredFile.new_id()
        self._store.make_room(content_name(id), size)
        with self._store.writing(content_name(id)) as copy:
            shutil.copyfileobj(content, copy)
        with self._store.changing():
            return self.publish(id, fields.filename, fields.purpose, lifetime)

    def publish(self, id: str, filename: str, purpose: Purpose, lifetime: int | None) -> StoredFile:
        """Within `UploadStore.changing`, once the content is written. `lifetime` is in seconds."""
        now = int(time.time())
        file = StoredFile(
            id=id,
            created_at=now,
            filename=filename,
            purpose=purpose,
            bytes=(self._store.folder / content_name(id)).stat().st_size,
            expires_at=lifetime and now + lifetime,
        )
        self._store.put(file)
        return file

    def delete(self, id: str) -> None:
        self._store.delete(StoredFile, id)

    def delete_expired(self) -> None:
        for file in self._store.listed(StoredFile):
            if file.has_expired:
                self._store.remove(file.id)


def content_name(id: str) -> str:
    return f"{id}.jsonl"
