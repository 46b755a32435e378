"""Removes a downloaded model, and the copies that were made of it. Nothing outside models/ is deleted."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from byheart.backends.copies import copies_of
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.models.catalog import BY_NAME, find_entry
from byheart.models.checkpoint import Source
from byheart.models.files import SAFETENSORS_QUANTS
from byheart.models.ollama import from_ollama
from byheart.models.repository import Repository, remembered_repositories
from byheart.models.resolve import find_local


class Removed(NamedTuple):
    what: str
    size: int
    kept: str = ""  # what the user may think is gone too


def remove_model(model: str, settings: Settings) -> Removed:
    home = settings.home.absolute()
    found = from_ollama(model)
    if isinstance(found, Source):
        return _remove_copies(found, settings, "the model itself is Ollama's, and `ollama rm` removes it")
    base, _, quant = found.partition(":")
    entry = BY_NAME.get(base.lower())
    if not entry and any(os.path.lexists(os.path.expanduser(each)) for each in (base, found)):  # noqa: PTH111
        source = find_local(found, home)
        assert source is not None  # a path is never downloaded
        return _remove_copies(source, settings, "files that are named by their path are never deleted")
    if not entry and "/" not in base:  # the start of a name is too easily another model's
        raise ModelError(f"to remove {find_entry(base).name}, give its whole name")
    # Looked up among the downloads, so that no path is made of what the user typed.
    wanted = (entry.repository if entry else base).lower()
    repository = next((each for each in remembered_repositories(home) if each.id.lower() == wanted), None)
    if repository is None:
        raise ModelError(f"{model} is not downloaded; `byheart list` shows what is")
    default = entry.quant if entry else None
    with _locked(repository, settings):
        return _remove_download(model, repository, quant.lower() or None, default, settings)


def _remove_copies(source: Source, settings: Settings, kept: str) -> Removed:
    if not (copies := _copies(source, settings)):
        raise ModelError(f"{source.name} has no prepared copy to remove, and {kept}")
    return Removed(f"the prepared copy of {source.name}", _delete(copies, settings), kept)


def _remove_download(
    model: str, repository: Repository, quant: str | None, default: str | None, settings: Settings
) -> Removed:
    chosen = repository.choose(quant or default)
    if not (quant or default or _here(repository, chosen)):
        chosen = repository.safetensors()  # which `byheart list` shows under this name
    if not (files := _here(repository, chosen)):
        raise ModelError(f"{model} is not downloaded; {_what_is_left(repository) or 'nothing of it is'}")

    if (first := repository.local_path(chosen[0])).suffix == ".gguf":
        copies = _copies(Source(model, first, ()), settings)
    else:  # one download serves every quantisation
        source = Source(model, repository.folder, ())
        made = {each: _copies(replace(source, quant=each), settings) for each in SAFETENSORS_QUANTS}
        if quant and (others := ", ".join(each for each in made if made[each] and each != quant)):
            kept = f"its download is still used for {others}; leave out :{quant} to remove all of it"
            return _remove_copies(replace(source, quant=quant), settings, kept)
        copies = [copy for some in made.values() for copy in some]
    size = _delete([*copies, *files], settings)
    if not (left := _what_is_left(repository)):
        _remove_folder(repository.folder)
    return Removed(model, size, left)


def _copies(source: Source, settings: Settings) -> list[Path]:
    return copies_of(source, settings.packed_folder.absolute())


def _here(repository: Repository, files: list[str]) -> list[Path]:
    """Those of the repository's files that are on this machine, whole or in part."""
    paths = list(map(repository.local_path, files))
    parts = [part for path in paths for part in path.parent.glob(f"{glob.escape(path.name)}.*.part")]
    return [*filter(os.path.lexists, paths), *parts]


def _what_is_left(repository: Repository) -> str:
    names = ", ".join(
        name if repository.has(files) else f"{name} (unfinished)"
        for name, files in repository.models().items()
        if _here(repository, files)
    )
    return names and f"these are still downloaded: {names}"


def _locked(repository: Repository, settings: Settings) -> ExitStack:
    _require_inside([repository.folder / ".lock"], settings)
    stack = ExitStack()
    try:
        stack.enter_context(FileLock(repository.folder / ".lock", blocking=False))
    except Timeout:
        raise ModelError(f"{repository.id} is being downloaded; stop that first") from None
    return stack


def _delete(files: list[Path], settings: Settings) -> int:
    """All or none. Of a link, only the link goes. Returns their bytes."""
    _require_inside(files, settings)
    if users := ", ".join(_processes_using(files)):
        raise ModelError(
            f"nothing was removed, because the model is in use by process {users}; stop it first"
        )
    size = 0
    for file in files:
        size += file.lstat().st_size
        file.unlink()
    return size


def _require_inside(files: list[Path], settings: Settings) -> None:
    models = settings.home / "models"  # which may itself be a link to a larger disk
    for folder in {file.parent for file in files}:
        if not folder.resolve().is_relative_to(models.resolve()):
            raise ModelError(
                f"nothing was removed, because {folder} leads out of {models}, to {folder.resolve()}"
            )


def _processes_using(files: list[Path]) -> Iterator[str]:
    """Both backends map their weights. Only Linux tells, and only of this user's processes."""
    endings = [b" %b\n" % bytes(file.parent.resolve() / file.name) for file in files]
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            maps = (process / "maps").read_bytes()
            if any(ending in maps for ending in endings):
                yield process.name


def _remove_folder(folder: Path) -> None:
    """With byheart's notes and unfinished downloads. A file that someone else has put there keeps it."""
    shutil.rmtree(folder / ".xet", ignore_errors=True)
    for leftover in (*folder.glob(".*"), *folder.glob("*.part")):
        if not leftover.is_dir():
            leftover.unlink(missing_ok=True)
    for each in (*folder.iterdir(), folder, folder.parent):
        with suppress(OSError):
            each.rmdir()
