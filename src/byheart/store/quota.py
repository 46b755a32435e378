"""How much of the disk one tenant's data may take."""

import errno
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from byheart.errors import RequestError

OVER_QUOTA = "storage_limit_exceeded"

_FILE_UNIT = 4096  # file systems give out space in blocks, so small files are not free


def is_over_quota(error: Exception) -> bool:
    return isinstance(error, RequestError) and error.code == OVER_QUOTA


def taken_by(size: int) -> int:
    """The bytes of the disk that a file of this size takes."""
    return -(-size // _FILE_UNIT) * _FILE_UNIT


def taken_in(folder: Path) -> int:
    taken = 0
    with suppress(FileNotFoundError), os.scandir(folder) as files:
        for file in files:
            with suppress(FileNotFoundError):
                taken += taken_by(file.stat().st_size)
    return taken


@dataclass(frozen=True)
class Quota:
    things: str  # what the folder holds, in the plural
    most_megabytes: int | None  # None: no limit

    def check(self, folder: Path, held: int, more: int) -> None:
        """Refuses `more` bytes in a folder that holds so many.

        A quota may be larger than the disk, so nobody gets more than half of what the others leave of that.
        """
        if self.most_megabytes is None:
            return
        free = shutil.disk_usage(folder).free
        if held + more > self.most_megabytes << 20:
            limit = f"the limit of {self.most_megabytes:,} MiB"
        elif free <= more:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        elif held + more > (held + free) // 2:
            limit = "half of the room that the server's disk has for them"
        else:
            return
        message = f"your {self.things} would take more than {limit}: delete some first"
        raise RequestError(message, code=OVER_QUOTA)
