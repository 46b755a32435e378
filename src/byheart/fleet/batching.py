"""A batch's rows on Ray Data. The journal and the output stay with the command, so resuming is unchanged."""

import logging
import pickle
import signal
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import ray.data
from ray.exceptions import RayError

from byheart.config.settings import Settings
from byheart.errors import ByheartError
from byheart.fleet.cluster import connect, cpus_by_machine
from byheart.fleet.worker_config import WorkerConfig
from byheart.jobs.executor import Loader, LocalExecutor
from byheart.tasks.task import Executor, Item, Result, Task

log = logging.getLogger("byheart.progress")

# A block's rows are journalled together, so it is small. A worker has several, to keep its engine full.
_BLOCK_ROWS = 4
# A dataset is held whole, so a long table becomes several. Workers load the model again for each.
_DATASET_ROWS_PER_WORKER = 4096
_DATASET_BYTES = 128 * 2**20
_TRIES = 5  # or a row that kills its worker would do so for ever
_STARTING_SECONDS = 3600  # workers may have to download the model

_Results = list[tuple[bytes, Result]]


class RayExecutor:
    def __init__(
        self, model: str, settings: Settings, *, load: Loader, address: str | None, workers: int | None
    ) -> None:
        """Each worker has an executor from `load`."""
        self._load = load
        with closing(load(model, settings)) as here:
            self.identity = here.identity
            if isinstance(here, LocalExecutor):
                config = WorkerConfig.like(here.worker.runtime, model, settings)
                self._blocks_at_once = -(-settings.parallel // _BLOCK_ROWS) + 2
            else:  # an encoder's, which takes one row at a time
                config, self._blocks_at_once = WorkerConfig.of(model, settings, here.identity), 1
        self._connection = ExitStack()
        on_sigterm = signal.getsignal(signal.SIGTERM)
        self._placement = self._connection.enter_context(connect(address, workers, settings.threads))
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray sets its own
        self._config = config.at(self._placement)
        _configure(ray.data.DataContext.get_current())
        log.info("running on %s", self._placement)

    def run(self, task: Task, items: Iterable[Item]) -> Iterator[tuple[bytes, Result]]:
        items = iter(items)
        while blocks := self._take_blocks(items):
            yield from self._finish(task, blocks)

    def close(self) -> None:
        self._connection.close()

    def _take_blocks(self, items: Iterator[Item]) -> dict[int, bytes]:
        blocks: dict[int, bytes] = {}
        size, most = 0, self._placement.workers * _DATASET_ROWS_PER_WORKER // _BLOCK_ROWS
        while len(blocks) < most and size < _DATASET_BYTES and (rows := list(islice(items, _BLOCK_ROWS))):
            blocks[len(blocks)] = block = pickle.dumps(rows)
            size += len(block)
        return blocks

    def _finish(self, task: Task, blocks: dict[int, bytes]) -> Iterator[tuple[bytes, Result]]:
        """Ray would retry a lost block on the same worker, and so wait for ever if its machine is gone."""
        for _ in range(_TRIES):
            cause = "is their memory too small?"
            try:
                for number, results in self._run_blocks(task, blocks):
                    del blocks[number]
                    yield from results
            except RayError as error:  # a worker stopped while it was starting
                cause = str(error).strip().splitlines()[-1]
            if not blocks:
                return
            log.info("a worker has stopped, and its rows are run again")
        raise ByheartError(f"workers stopped {_TRIES} times on the same rows: {cause}")

    def _run_blocks(self, task: Task, blocks: dict[int, bytes]) -> Iterator[tuple[int, _Results]]:
        """Leaves out those whose worker stopped."""
        room = sum(cpus // self._placement.threads for cpus in cpus_by_machine())
        pool = ray.data.ActorPoolStrategy(
            size=max(1, min(self._placement.workers, room, len(blocks))),
            max_concurrent_calls_per_actor=self._blocks_at_once,
            max_tasks_in_flight_per_actor=self._blocks_at_once,  # none queues behind a slow worker
            enable_true_multi_threading=True,
        )
        answered = ray.data.from_blocks([_as_table(*block) for block in blocks.items()]).map_batches(
            _BlockWorker,
            fn_constructor_args=(self._load, self._config, task, self.identity),
            compute=pool,
            batch_size=None,
            batch_format="pyarrow",
            num_cpus=self._placement.threads,
            max_restarts=0,  # a new worker takes its place, where there is room
        )
        for bundle in answered.iter_internal_ref_bundles():
            for reference in bundle.block_refs:
                with suppress(RayError):  # it was on a machine that has just gone
                    yield from map(_results_in, ray.get(reference).to_pylist())


class _BlockWorker:
    """An error is returned, since one that is raised would pass for a lost block."""

    def __init__(self, load: Loader, config: WorkerConfig, task: Task, identity: str) -> None:
        self._task = task
        self._executor: Executor | None = None
        self._fault: str | None = None
        self._running = 0  # blocks, each on a thread of its own
        self._lock = threading.Lock()
        try:
            self._executor = load(config.model, config.settings())
            if isinstance(self._executor, LocalExecutor):
                config.check(self._executor.worker.runtime)
            if self._executor.identity != identity:
                raise ByheartError("it has another model file or version of byheart")
        except ByheartError as error:
            self._fault = f"a worker did not start: {error}"

    def __call__(self, table: pa.Table) -> pa.Table:
        (row,) = table.to_pylist()
        items = pickle.loads(row["block"])
        with self._lock:
            self._running += 1
        outcome = self._fault or self._answer(items)
        with self._lock:
            self._running -= 1
            is_idle = not self._running
        # Ray does not wait for a worker to end, so its last block returns only once its cache is saved.
        if is_idle and isinstance(self._executor, LocalExecutor):
            self._executor.worker.runtime.save_cache()
        return _as_table(row["number"], pickle.dumps(outcome))

    def __del__(self) -> None:
        """Ray Data drops it before it ends the process."""
        if self._executor:
            self._executor.close()

    def _answer(self, items: list[Item]) -> _Results | str:
        assert self._executor
        try:
            return list(self._executor.run(self._task, items))
        except ByheartError as error:
            return str(error)
        except Exception as error:
            log.exception("a row failed")
            return f"a worker failed: {error!r}"


def _results_in(row: dict[str, Any]) -> tuple[int, _Results]:
    results: _Results | str = pickle.loads(row["block"])
    if isinstance(results, str):
        raise ByheartError(results)
    return row["number"], results


def _as_table(number: int, block: bytes) -> pa.Table:
    """Questions have no one schema, so Arrow carries them as bytes."""
    return pa.table({"number": [number], "block": [block]})


def _configure(context: ray.data.DataContext) -> None:
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = -1  # a long answer of a large model can take an hour
    context.wait_for_min_actors_s = _STARTING_SECONDS  # or the first to be ready takes all of a short table
    context.max_errored_blocks = -1  # the other workers carry on
    context.issue_detectors_config.detectors = []
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # `max_restarts` has no other way in
