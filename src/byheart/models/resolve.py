"""From what the user typed as MODEL to files on this machine."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from byheart.errors import ModelError
from byheart.models.catalog import BY_NAME, find_entry
from byheart.models.checkpoint import Source
from byheart.models.default_quant import default_quant
from byheart.models.files import (
    SAFETENSORS_QUANTS,
    SETTINGS_FILES,
    blaming,
    gguf_shards,
    holds_encoder,
    safetensors_shards,
    shard_stem,
)
from byheart.models.ollama import from_ollama
from byheart.models.repository import Preflight, Repository, repository_folder

_REPOSITORY_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class _Remote:
    name: str
    repository_id: str
    quant: str | None


def resolve(model: str, home: Path, preflight: Preflight = lambda _: 0) -> Source:
    """Finds the model, downloading it first if it is not on this machine."""
    target = _parse(model, home)
    if isinstance(target, Source):
        return target
    if source := _downloaded(target, home):
        return source

    # Imported here because huggingface_hub is slow to load, and a warm start does not need it.
    from byheart.models.download import download

    return _source(target, download(target.repository_id, target.quant, home, preflight))


def find_local(model: str, home: Path) -> Source | None:
    """Like `resolve`, but None where that would download."""
    target = _parse(model, home)
    return target if isinstance(target, Source) else _downloaded(target, home)


def with_quant(model: str, home: Path) -> str:
    """A name that means on any machine what `model` means on this one."""
    with suppress(ModelError):  # loading it says what is wrong
        target = _parse(model, home)
        if isinstance(target, _Remote) and target.name in BY_NAME and BY_NAME[target.name].earlier_quant:
            return f"{target.name}:{target.quant}"
    return model


def _parse(model: str, home: Path) -> Source | _Remote:
    if "://" in model:
        raise ModelError(f"{model} is an address; name a Hugging Face model as owner/repo[:quant]")
    if isinstance(found := from_ollama(model), Source):
        return found
    model = found
    base, colon, quant = model.rpartition(":")
    if not colon or os.path.lexists(_path(model)):
        base, quant = model, ""
    if base.lower() not in BY_NAME and base and os.path.lexists(_path(base)):
        return _local_source(_path(base), quant.lower() or None)
    if "/" not in base and not base.endswith((".gguf", ".safetensors")):
        entry = find_entry(base)
        name = f"{entry.name}:{quant.lower()}" if quant else entry.name
        return _Remote(name, entry.repository, quant.lower() or default_quant(entry, home))
    if _REPOSITORY_ID.fullmatch(base) and not base.endswith((".gguf", ".safetensors")):
        return _Remote(model, base, quant.lower() or None)
    raise ModelError(f"{base}: no such file or folder")


def _path(text: str) -> Path:
    # Links are not followed: in Hugging Face's cache they lead to files named by their hash.
    return Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111


def _local_source(path: Path, quant: str | None) -> Source:
    with blaming(path):
        if path.is_dir():
            return _folder_source(f"{path.name}:{quant}" if quant else path.name, path, quant)
        if path.suffix == ".safetensors":
            raise ModelError("give the folder that holds this file and its config.json")
        if not path.is_file():
            raise ModelError("not a regular file")
        if quant:
            raise ModelError(f"a GGUF file is run as it is; leave out :{quant}")
        return _gguf_source(shard_stem(path.name), path)


def _folder_source(name: str, folder: Path, quant: str | None) -> Source:
    if not (folder / "config.json").is_file():
        gguf = min(folder.glob("*.gguf"), default=None)
        hint = f"; for a GGUF model give the file itself, such as {gguf.name}" if gguf else ""
        raise ModelError(f"{folder}: no config.json in this folder{hint}")
    if quant not in (None, *SAFETENSORS_QUANTS):
        raise ModelError(f"safetensors can be quantised to {', '.join(SAFETENSORS_QUANTS)}, not {quant!r}")
    settings = [folder / file for file in SETTINGS_FILES if (folder / file).is_file()]
    # Stored vectors get compared with other programs' vectors, and 8 bits would show there.
    quant = quant or ("f16" if holds_encoder(folder) else "q8_0")
    return Source(name, folder, (*safetensors_shards(folder), *settings), quant)


def _gguf_source(name: str, path: Path) -> Source:
    shards = gguf_shards(path)
    return Source(name, shards[0], tuple(shards))


def _downloaded(remote: _Remote, home: Path) -> Source | None:
    repository = Repository.remembered(repository_folder(remote.repository_id, home.absolute()))
    if repository is None:
        return None
    try:
        files = repository.choose(remote.quant)
    except ModelError:
        return None  # the hub may have more by now
    return _source(remote, repository) if repository.has(files) else None


def _source(remote: _Remote, repository: Repository) -> Source:
    first = repository.local_path(repository.choose(remote.quant)[0])
    if first.suffix == ".gguf":
        return _gguf_source(remote.name, first)
    return _folder_source(remote.name, repository.folder, remote.quant)
