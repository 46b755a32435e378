"""A batch's progress on standard error: a bar at a terminal, and a line now and then in a log."""

import time
from typing import Self

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from byheart.jobs.summary import duration

_LOG_SECONDS = 30


class RowProgress:
    def __init__(self) -> None:
        self._bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description}"),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("rows")
        self._start = self._logged = time.monotonic()
        self._done = self._total = 0

    def update(self, done: int, total: int) -> None:
        self._done, self._total, now = done, total, time.monotonic()
        if not done:
            self._start = self._logged = now
        rate = done / max(now - self._start, 1e-9)
        words = f"rows, {rate:,.2f} rows/s, {duration((total - done) / rate)} left" if done else "rows"
        if done == total:  # before the table, which may go to the same terminal
            self._stop()
        elif self._bar.console.is_terminal:
            self._bar.update(self._task, completed=done, total=total, description=words)
            self._bar.start()
        elif now - self._logged >= _LOG_SECONDS:
            self._logged = now
            typer.echo(f"{done}/{total} {words}", err=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stop()
        if kind in (KeyboardInterrupt, SystemExit) and self._total:
            typer.echo(
                f"Stopped after {self._done:,} of {self._total:,} rows; the same command carries on.",
                err=True,
            )

    def _stop(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
