"""What goes to standard error. Standard output is for results alone."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

MOST_REPEATS = 10
REPEAT_SECONDS = 600.0


def log_for_people() -> None:
    """Warnings, and the progress of one-off work that would otherwise look like a hang."""
    logging.basicConfig(format="byheart: %(message)s", level=logging.WARNING, force=True)
    logging.getLogger("byheart.progress").setLevel(logging.INFO)


def log_for_servers() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING, force=True)
    logging.getLogger("byheart").setLevel(logging.INFO)
    for handler in logging.getLogger().handlers:
        handler.addFilter(RepeatLimit())


@dataclass
class _Window:
    start: float
    count: int = 0


class RepeatLimit(logging.Filter):
    """Any client can make a server warn, so each line of code gets to do so only a few times in a while."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._clock = clock
        self._windows: dict[tuple[str, int, object], _Window] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        # A library logs every exception from one line, and a flood of one kind must not hide another.
        source, now = (record.pathname, record.lineno, record.exc_info and record.exc_info[0]), self._clock()
        window = self._windows.setdefault(source, _Window(now))
        if now - window.start >= REPEAT_SECONDS:
            if window.count > MOST_REPEATS:
                _append(record, f"{window.count - MOST_REPEATS:,} like this were left out")
            window.start, window.count = now, 0
        window.count += 1
        if window.count == MOST_REPEATS:
            _append(record, "more like this are left out for a while")
        return window.count <= MOST_REPEATS


def _append(record: logging.LogRecord, remark: str) -> None:
    record.msg, record.args = f"{record.getMessage().rstrip()} ({remark})", None
