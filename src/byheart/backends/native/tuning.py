"""The settings that `byheart tune` found, kept for each model and machine. None of them changes an answer."""

import logging
from pathlib import Path

from pydantic import Field

from byheart.backends.native.backend import choose_instruction_set
from byheart.config import host
from byheart.config.settings import Settings
from byheart.models.checkpoint import Source
from byheart.store.protocol import digest
from byheart.store.records import Record, RecordStore, UnreadableRecordError

log = logging.getLogger(__name__)

# A variant differs from its base only in some products, so one tuning serves both.
BASE_SETS = {"avx_vnni": "avx2", "neon_i8mm": "neon"}


class Tuning(Record):
    """Named as in `Settings`. None stands for the default."""

    threads: int | None = Field(default=None, ge=1, le=1024)
    tile_tokens: int | None = Field(default=None, ge=16, le=64)
    step_tokens: int | None = Field(default=None, ge=1)

    def applied_to(self, settings: Settings) -> Settings:
        """What the user has set stays."""
        found = self.model_dump(exclude={"format"}, exclude_none=True)
        return settings.model_copy(update={name: found[name] for name in found if is_open(name, settings)})


def is_open(name: str, settings: Settings) -> bool:
    return name not in settings.model_fields_set or getattr(settings, name) is None


def tuned(settings: Settings, source: Source) -> Settings:
    path = tuning_path(settings, source)
    try:
        tuning = RecordStore(path.parent).get(Tuning, path.stem)
    except UnreadableRecordError:
        log.warning("ignoring %s, which cannot be read; `byheart tune` makes it again", path)
        return settings
    return tuning.applied_to(settings) if tuning else settings


def save_tuning(tuning: Tuning, settings: Settings, source: Source) -> Path:
    path = tuning_path(settings, source)
    records = RecordStore(path.parent)
    records.create_folder()
    with records.lock():
        records.put(path.stem, tuning)
    return path


def tuning_path(settings: Settings, source: Source) -> Path:
    """A home may be shared by unlike machines, or moved to one."""
    kernels = choose_instruction_set(settings)
    machine = (host.cpu_name(), host.most_threads(), BASE_SETS.get(kernels, kernels))
    # Speed depends on the shapes alone, so a model keeps its tuning under any name.
    model = (source.quant, sorted(file.stat().st_size for file in source.files))
    return settings.home / "tuning" / f"{digest(repr(machine), repr(model)).hex()[:16]}.json"
