"""One benchmark: byheart and its peers are measured in alternation, and each result is saved at once."""

import datetime
import hashlib
import logging
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median
from typing import TypeVar

from byheart import __version__
from byheart.backends.finding import find_model
from byheart.backends.llamacpp.files import gguf_of
from byheart.backends.native.backend import NativeBackend
from byheart.backends.native.tuning import tuned
from byheart.backends.protocol import Backend
from byheart.bench import needles
from byheart.bench.commands import PeerError, publishable, without_paths
from byheart.bench.llama_bench import LlamaBench
from byheart.bench.machine import describe_machine, measure_limits
from byheart.bench.overhead import measure_python
from byheart.bench.receipt import OURS, JobResult, ModelFile, Receipt, Speed
from byheart.bench.replay import replay
from byheart.bench.servers import RunningServer, Server, ServerArguments
from byheart.bench.speed import Timing, context_for, decode_bytes, prompt_products, time_backend
from byheart.bench.workloads import Case, accuracy, make_cases
from byheart.config.settings import Settings
from byheart.models.checkpoint import Source
from byheart.models.resolve import with_quant
from byheart.runtime.language import Runtime
from byheart.runtime.loading import prepare

progress = logging.getLogger("byheart.progress")

_GREETING = Case("", "Hello", 1)  # untimed, so that no server's loading counts

_Rival = TypeVar("_Rival")


class Benchmark:
    def __init__(self, model: str | None, settings: Settings, chosen: Mapping[str, str], path: Path) -> None:
        """`chosen` has the settings to record, and `path` is the receipt's."""
        self._source = find_model(model, settings) if model else None
        settings = tuned(settings, self._source) if self._source else settings
        machine = describe_machine(settings)
        self._model, self._path = model, path
        self._settings = settings.model_copy(update={"threads": machine.threads, "shared_store": None})
        self.receipt = Receipt(
            date=datetime.date.today(),
            byheart=__version__,
            settings={name: publishable([value]) for name, value in chosen.items()},
            machine=machine,
            model=_identify(self._source, settings.home) if self._source else None,
        )

    def limits(self, turn: int) -> None:
        self.receipt.limits.append(measure_limits(self.receipt.machine, turn))
        self._save()

    def speeds(self, peers: Sequence[LlamaBench], depths: list[int], widths: list[int], turns: int) -> None:
        assert self._model and self._source
        if peers:
            self._gguf()  # before any timing, as it may have to be written or be refused
        # With no cache and no request, the engine leaves its backend to us.
        bare = {"ctx_size": context_for(depths, widths), "cache": False, "speculation": False}
        with closing(Runtime(self._model, self._settings.model_copy(update=bare))) as runtime:
            self.receipt.fingerprint = runtime.fingerprint
            for turn in range(1, turns + 1):
                for peer in _in_turn([None, *peers], turn):
                    progress.info("turn %d of %d: the speed of %s", turn, turns, peer.name if peer else OURS)
                    if peer:
                        self._time_peer(peer, self._gguf(), depths, widths, turn)
                    else:
                        self._time_ours(runtime.backend, depths, widths, turn)

    def recall(self, context: int) -> None:
        assert self._model
        for kv_type in [self._settings.kv_type] if self._settings.kv_type else needles.KV_TYPES:
            progress.info("needles in %d tokens of %s KV", context, kv_type)
            with self._scratch_cache() as scratch:
                self.receipt.recalls.append(needles.measure_recall(self._model, scratch, kv_type, context))
            self._save()

    def jobs(
        self, servers: Sequence[Server], workloads: list[str], crowds: list[int], requests: int, turns: int
    ) -> None:
        for turn, workload, clients in product(range(1, turns + 1), workloads, crowds):
            cases = make_cases(workload, requests, seed=turn)
            if any(isinstance(server, RunningServer) for server in servers):
                cases = _unseen(cases)
            for server in _in_turn(servers, turn):
                row = f"{workload} with {clients} client{'s' * (clients > 1)}"
                progress.info("turn %d of %d: %s on %s", turn, turns, row, server.name)
                with self._surviving(f"{server.name}, {row}, turn {turn}"):
                    self._time_job(server, workload, cases, clients, turn)

    def _time_ours(self, backend: Backend, depths: list[int], widths: list[int], turn: int) -> None:
        assert self._model and self._source
        packed = prepare(self._source, self._settings) if isinstance(backend, NativeBackend) else None
        if packed is None:
            self.receipt.settings["backend"] = "llamacpp"  # also where the model chose it
        self.limits(turn)  # next to decode, since the bandwidth drifts with the neighbours
        for timing in time_backend(backend, depths, widths, self._settings.step_tokens):
            size = products = None
            if packed and timing.kind == "prompt":
                products = prompt_products(packed, timing.width)
            elif packed and isinstance(backend, NativeBackend) and timing.width == 1:
                size = decode_bytes(packed, backend.plan.kv_type, timing.depth)
            self._add_speed(OURS, turn, timing, size, products)
        with self._scratch_cache() as scratch:
            self.receipt.python.append(measure_python(self._model, scratch, turn))
        self._save()

    def _time_peer(
        self, peer: LlamaBench, file: Path, depths: list[int], widths: list[int], turn: int
    ) -> None:
        with self._surviving(f"{peer.name}, turn {turn}"):
            for timing in peer.time(file, self.receipt.machine.threads, depths, widths):
                self._add_speed(peer.name, turn, timing)
            self.receipt.add_program(peer.name, "llama-bench", publishable(peer.words), peer.version)

    def _add_speed(
        self, engine: str, turn: int, timing: Timing, size: int | None = None, products: int | None = None
    ) -> None:
        figures = timing._replace(seconds=round(timing.seconds, 7))._asdict()
        self.receipt.speeds.append(
            Speed(engine=engine, turn=turn, bytes_read=size, products=products, **figures)
        )
        self._save()

    def _time_job(self, server: Server, workload: str, cases: list[Case], clients: int, turn: int) -> None:
        file = str(self._gguf()) if "{model}" in server.command else None
        with (
            self._scratch() as state,
            server.ready(ServerArguments(file, self.receipt.machine.threads, clients, state)) as endpoint,
        ):
            version = endpoint.ask(_GREETING).fingerprint
            answers, seconds = replay(endpoint, cases, clients)
        self.receipt.add_program(server.name, "server", server.command, version)
        job = JobResult(
            server=server.name,
            turn=turn,
            workload=workload,
            requests=len(cases),
            clients=clients,
            seconds=round(seconds, 4),
            first_token_seconds=round(median(answer.first_token_seconds for answer in answers), 4),
            prompt_tokens=sum(answer.prompt_tokens for answer in answers),
            completion_tokens=sum(answer.completion_tokens for answer in answers),
            accuracy=accuracy(cases, [answer.text for answer in answers]),
        )
        self.receipt.jobs.append(job)

    def _gguf(self) -> Path:
        """For the peers, with exactly the weights that byheart runs."""
        assert self._source
        return gguf_of(self._source, self._settings.packed_folder)

    @contextmanager
    def _surviving(self, what: str) -> Iterator[None]:
        """One rival's failure must not cost the rest of a long run."""
        try:
            yield
        except PeerError as error:
            progress.warning("%s: %s", what, error)
            self.receipt.failures.append(f"{what}: {without_paths(str(error))}")
        self._save()

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """On the disk that a real cache would use; the system's temporary folder may be RAM."""
        parent = self._settings.cache_folder
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as folder:
            yield Path(folder)

    @contextmanager
    def _scratch_cache(self) -> Iterator[Settings]:
        with self._scratch() as folder:
            yield self._settings.model_copy(update={"cache_dir": folder})

    def _save(self) -> None:
        self.receipt.write(self._path)


def _in_turn(rivals: Sequence[_Rival], turn: int) -> Iterable[_Rival]:
    """Backwards in every second turn, so that a steady drift favours nobody."""
    return rivals if turn % 2 else reversed(rivals)


def _unseen(cases: list[Case]) -> list[Case]:
    """A running server cannot be emptied, so the requests start with words that it has never read."""
    tag = f"Job {secrets.randbelow(10**8):08}.\n"
    return [
        replace(case, system=tag + case.system) if case.system else replace(case, user=tag + case.user)
        for case in cases
    ]


def _identify(source: Source, home: Path) -> ModelFile:
    digest = hashlib.sha256()
    for path in source.files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    name = with_quant(source.name, home) if source.quant else source.name
    return ModelFile(name=name, sha256=digest.hexdigest())
