"""Takes one batch from wherever it stands to its end."""

import asyncio
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from filelock import FileLock

from byheart.errors import ByheartError
from byheart.runtime.offers import Offer
from byheart.server.batches.direct import DirectClient, kind_of
from byheart.server.batches.files import File, Files, content_name
from byheart.server.batches.journal import Journal
from byheart.server.batches.lines import Fault, Line, answered, encode, read_lines, unanswered
from byheart.server.batches.records import Batch, Batches
from byheart.server.batches.shelf import Shelf, storing
from byheart.server.metrics import Trace
from byheart.server.service import Service

TICK_SECONDS = 0.25  # between two looks at the record, which any process may have cancelled

_BYTES_BETWEEN_CHECKS = 1 << 20  # of results, between two looks at the tenant's quota
_CALM_SECONDS = 10.0  # with no live request, before a model that one pushed out is loaded again
_ANY_LINE_MEGABYTES = 1024  # lines were checked under the limit of their day


class Run:
    def __init__(
        self, service: Service, client: DirectClient, count: Callable[[Trace], None], shelf: Shelf, id: str
    ) -> None:
        self._service = service
        self._client = client
        self._count = count
        self._shelf = shelf
        self._batches = Batches(shelf)
        self._id = id
        self._input = shelf.folder / f"{id}.input"
        self._next_check = 0  # the journal's size at which one is due

    async def finish(self, offer: Offer | None) -> None:
        """Raises filelock's Timeout if another process has the batch. Only answering needs a model."""
        claim, journal_path = self._input.with_suffix(".lock"), self._input.with_suffix(".journal")
        with FileLock(claim, mode=0o600, blocking=False), storing():
            if not self._batches.get(self._id).has_ended:
                with closing(Journal(journal_path)) as self._journal:
                    while (batch := self._save_progress()).status == "in_progress":
                        assert offer is not None
                        await self._answer_the_rest(batch, offer)
                    self._write_files()
            for path in (journal_path, self._input, claim):
                path.unlink(missing_ok=True)

    async def _answer_the_rest(self, batch: Batch, offer: Offer) -> None:
        """Returns early if the batch is cancelled, or had to make way for another model."""
        # Language models keep a queue, which must not run dry. Encoders take strict turns with live requests.
        width = 2 * self._service.settings.parallel if kind_of(batch.endpoint) == "language" else 2
        with closing(self._lines()) as lines:
            rest = (line for line in lines if line.custom_id not in self._journal)
            lanes = [asyncio.create_task(self._answer_each(rest, batch, offer)) for _ in range(width)]
            try:
                while not self._must_make_way(offer):
                    done, running = await asyncio.wait(lanes, timeout=TICK_SECONDS)
                    for lane in done:
                        lane.result()
                    if self._save_progress(is_whole=not running).status != "in_progress":
                        return
            finally:
                for lane in lanes:
                    lane.cancel()
                await asyncio.gather(*lanes, return_exceptions=True)
        await self._wait_for_calm()

    async def _answer_each(self, lines: Iterator[Line], batch: Batch, offer: Offer) -> None:
        for line in lines:
            # An engine puts its own live requests first, but knows nothing of other models'.
            while self._service.admission.active and not self._has_one_engine():
                await asyncio.sleep(TICK_SECONDS)
            if self._journal.size >= self._next_check:
                self._shelf.check_room()  # or the batch pauses, until its tenant has deleted some files
                self._next_check = self._journal.size + _BYTES_BETWEEN_CHECKS
            trace = Trace()
            status, body = await self._client.post(
                line.url, line.body | {"model": offer.name}, batch.tenant, trace
            )
            self._count(trace)
            if status >= 500:  # the request is not to blame if the engine has stopped, or never started
                self._service.check_health()
                if offer.name not in self._service.loaded():
                    raise ByheartError(body["error"]["message"])
            self._journal.add(answered(batch.id, line.custom_id, status, body))
            await asyncio.sleep(0)  # a refusal may never have waited

    def _has_one_engine(self) -> bool:
        return [offer.outline.kind for offer in self._service.offers] == ["language"]

    def _must_make_way(self, offer: Offer) -> bool:
        return bool(self._service.admission.active) and self._service.is_unloading(offer)

    async def _wait_for_calm(self) -> None:
        calm_since = time.monotonic()
        while time.monotonic() - calm_since < _CALM_SECONDS and self._save_progress().status == "in_progress":
            await asyncio.sleep(TICK_SECONDS)
            if self._service.admission.active:
                calm_since = time.monotonic()

    def _save_progress(self, *, is_whole: bool = False) -> Batch:
        """Clients are told only of results that are on the disk."""
        batch = self._batches.get(self._id)
        if is_whole or batch.progress != self._journal.progress:
            self._journal.sync()
            with self._batches.changing(self._id) as batch:
                batch.progress = self._journal.progress
                if is_whole and batch.status == "in_progress":
                    batch.reach("finalizing")
        return batch

    def _write_files(self) -> None:
        """In the input's order. It can be repeated after a crash at any point."""
        with self._batches.changing(self._id) as batch:
            batch.output_file_id = output_id = batch.output_file_id or File.new_id()
            batch.error_file_id = error_id = batch.error_file_id or File.new_id()
        with (
            self._shelf.writing(content_name(output_id)) as output,
            self._shelf.writing(content_name(error_id)) as errors,
        ):
            for line in self._lines():
                raw, succeeded = self._result_of(line)
                (output if succeeded else errors).write(raw)
        with self._batches.changing(self._id) as batch:
            batch.output_file_id = self._publish(batch, output_id, "output")
            batch.error_file_id = self._publish(batch, error_id, "error")
            batch.reach("cancelled" if batch.status == "cancelling" else "completed")

    def _result_of(self, line: Line) -> tuple[bytes, bool]:
        if line.custom_id in self._journal:
            return self._journal.read(line.custom_id)
        reason = "the batch was cancelled, so this request has no answer"
        return encode(unanswered(self._id, line.custom_id, "batch_cancelled", reason)), False

    def _publish(self, batch: Batch, id: str, role: str) -> str | None:
        content = self._shelf.folder / content_name(id)
        if not content.stat().st_size:
            content.unlink()
            return None
        Files(self._shelf).publish(id, f"{batch.id}_{role}.jsonl", "batch_output", batch.output_lifetime)
        return id

    def _lines(self) -> Generator[Line, None, None]:
        with self._input.open("rb") as file:
            for line in read_lines(file, _ANY_LINE_MEGABYTES):
                if isinstance(line, Fault):
                    raise ByheartError(f"{self._input} is damaged at line {line.number}")
                yield line
