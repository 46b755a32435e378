"""The results of a batch so far, each appended as it ends. A crash can only cut the end off."""

import os
from pathlib import Path

from pydantic_core import from_json

from byheart.server.batches.lines import Json, encode, has_succeeded
from byheart.server.batches.records import Progress


class Journal:
    """For the one process that has claimed the batch. Only the results' places are kept in memory."""

    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self.progress = Progress()
        self._places: dict[str, tuple[int, int, bool]] = {}  # start, length and success, by custom_id
        self._end = 0
        with path.open("rb") as file:
            for raw in file:
                try:
                    self._note(from_json(raw[: raw.index(b"\n")]), len(raw))
                except (ValueError, LookupError, TypeError):  # that request runs again
                    self._end += len(raw) if raw.endswith(b"\n") else 0
        os.truncate(path, self._end)
        self._file = path.open("r+b", buffering=0)

    def __contains__(self, custom_id: str) -> bool:
        return custom_id in self._places

    @property
    def size(self) -> int:
        return self._end

    def add(self, result: Json) -> None:
        """Once it returns, the result survives a kill. A write that fails is overwritten by the next."""
        raw = rest = encode(result)
        self._file.seek(self._end)
        while rest:
            rest = rest[self._file.write(rest) :]
        self._note(result, len(raw))

    def read(self, custom_id: str) -> tuple[bytes, bool]:
        """A result's line, and whether it is a success."""
        start, length, succeeded = self._places[custom_id]
        return os.pread(self._file.fileno(), length, start), succeeded

    def sync(self) -> None:
        """From now on the results survive a power cut too."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def _note(self, result: Json, length: int) -> None:
        custom_id, succeeded = result["custom_id"], has_succeeded(result)
        self.progress.add(result)
        self._places[custom_id] = self._end, length, succeeded
        self._end += length
