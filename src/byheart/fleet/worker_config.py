"""What each worker is told, so that all of them give the answers that this machine would."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from byheart.backends.native.backend import NativeBackend
from byheart.config import host
from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.fleet.placement import WorkerPlacement
from byheart.models.resolve import with_quant
from byheart.runtime.language import Runtime
from byheart.runtime.models import AnyRuntime

# The endpoint's business, or the command's.
_KEPT_HERE = {"config", "model", "api_key", "api_key_file", "no_auth", "tls_cert", "tls_key", "cors_origins"}
_OTHER_MODELS = ("draft_model", "embedder", "reranker")
_KV_TYPES = ("f16", "q8_0", "q4_0")


@dataclass(frozen=True)
class WorkerConfig:
    model: str
    given: dict[str, Any]  # a worker's own variables and defaults fill in the other settings
    fingerprint: str
    kv_megabytes: tuple[int, int] | None = None  # that one context takes, and that this machine would keep
    most_threads: int | None = None

    @classmethod
    def of(cls, model: str, settings: Settings, fingerprint: str) -> Self:
        given = {name: getattr(settings, name) for name in settings.model_fields_set - _KEPT_HERE}
        given |= {name: value.absolute() for name, value in given.items() if isinstance(value, Path)}
        given |= {name: _for_workers(given[name], settings.home) for name in _OTHER_MODELS if given.get(name)}
        return cls(_for_workers(model, settings.home), given, fingerprint)

    @classmethod
    def like(cls, runtime: AnyRuntime, model: str, settings: Settings) -> Self:
        """The KV type and the context are pinned, or they would follow each machine's memory."""
        config = cls.of(model, settings, runtime.fingerprint)
        if not isinstance(runtime, Runtime):
            return config
        kv_type = next((part for part in runtime.fingerprint.split("-") if part in _KV_TYPES), None)
        pinned = {"ctx_size": runtime.context, "kv_type": kv_type or settings.kv_type}
        backend = runtime.backend
        sizes = [
            (tokens // backend.piece_tokens + 1) * backend.piece_bytes
            for tokens in (runtime.context, backend.capacity)
        ]
        if isinstance(backend, NativeBackend):  # whose pieces hold neither windows nor states
            sizes = [backend.plan.least_memory, backend.plan.memory]
        least, most = (size // 2**20 + 1 for size in sizes)
        return replace(config, given=config.given | pinned, kv_megabytes=(least, most))

    def at(self, placement: WorkerPlacement) -> Self:
        given = dict(self.given)
        if placement.per_machine > 1:
            given["pin_threads"] = False  # all would take the same cores
        # A model takes a quarter of the room for KV by itself. Together, workers keep to half.
        if placement.per_machine > 2 and self.kv_megabytes and not given.get("kv_memory_mb"):
            least, most = self.kv_megabytes
            given["kv_memory_mb"] = max(least, 2 * most // placement.per_machine)
        return replace(self, given=given, most_threads=placement.threads)

    def settings(self) -> Settings:
        """On the worker, which alone knows how many of its CPUs are real cores."""
        cores = host.default_threads()
        threads = self.given.get("threads") or min(cores, self.most_threads or cores)
        return Settings.load(self.given | {"threads": threads})

    def check(self, runtime: AnyRuntime) -> None:
        if runtime.fingerprint != self.fingerprint:
            raise SettingsError(
                f"the worker on {os.uname().nodename} has the fingerprint {runtime.fingerprint}, not "
                f"{self.fingerprint}; every machine needs the same model file and version of byheart"
            )


def _for_workers(model: str, home: Path) -> str:
    """A worker has another current folder, and maybe another default quant. A path may end in :quant."""
    is_path = any(os.path.lexists(part) for part in (model, model.rpartition(":")[0]))
    return str(Path(model).absolute()) if is_path else with_quant(model, home)
