"""A Hugging Face repository: which of its files make a model, and which of them are here."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from byheart.errors import ModelError
from byheart.models.files import (
    POOLING_FILE,
    SAFETENSORS_INDEX,
    SAFETENSORS_QUANTS,
    SETTINGS_FILES,
    read_json,
    shard_names,
    shard_stem,
)
from byheart.store.atomic import atomic_write

_LISTING = ".listing.json"
_FOUR_BIT = ("q4_k_m", "q4_k_s", "q4_0", "iq4_xs", "iq4_nl", "q4_1", "mxfp4", "q4")
_PREFERRED = (*_FOUR_BIT, "q5_k_m", "q6_k", "q8_0", "tq2_0", "f16", "bf16", "f32")
_NOT_A_MODEL = re.compile(r"mmproj|(^|[-_.])imatrix\.gguf$", re.IGNORECASE)
_DRAFTER = r"(assistant|draft(er)?|dflash|dspark|eagle\d?|mtp)(?![a-z0-9])"
_SAFETENSORS_SHARD = re.compile(r"model[\w.-]*-of-\d+\.safetensors")


class Preview(NamedTuple):
    """What is known of a model before its weights are downloaded."""

    repository_id: str
    file: str  # the name of the first file of weights
    quant: str | None  # as it was asked for
    size: int  # of all the weights
    header: Path | None = None  # config.json, or the start of the GGUF, once that is here
    is_pooled: bool = False  # it has sentence-transformers' files


# Raises for a model that cannot be run. Otherwise it says how many bytes the model's prepared copy takes.
Preflight = Callable[[Preview], int]


@dataclass(frozen=True)
class Repository:
    """The list of files is kept beside the downloads, so that choosing among them needs no network."""

    id: str  # owner/name
    files: tuple[str, ...]
    folder: Path

    @classmethod
    def remembered(cls, folder: Path) -> Self | None:
        try:
            listing = read_json(folder / _LISTING)
            return cls(listing["id"], tuple(listing["files"]), folder)
        except (ModelError, KeyError, TypeError):
            return None  # the next download writes it again, and keeps the files that are intact

    def remember(self) -> None:
        with atomic_write(self.folder / _LISTING) as partial:
            partial.write_text(json.dumps({"id": self.id, "files": self.files}), encoding="utf-8")

    def local_path(self, file: str) -> Path:
        return self.folder / (file if file in SETTINGS_FILES else PurePosixPath(file).name)

    def has(self, files: list[str]) -> bool:
        return bool(files) and all(self.local_path(file).is_file() for file in files)

    def models(self) -> dict[str, list[str]]:
        """The files of each, by a name that the commands accept."""
        models = {self.id: self.safetensors()}
        for file in self.ggufs():
            models[f"{self.id}:{PurePosixPath(file).name}"] = shard_names(file)
        return models

    def downloads(self) -> Iterator[tuple[str, list[Path]]]:
        """Each whole model that is here, with its files."""
        for name, files in self.models().items():
            if self.has(files):
                yield name, [self.local_path(file) for file in files]

    def choose(self, quant: str | None) -> list[str]:
        """The files of one model. A ready GGUF beats safetensors, being the smaller download."""
        ggufs, safetensors = self.ggufs(), self.safetensors()
        if POOLING_FILE in safetensors:
            ggufs = []  # an encoder is read only from safetensors
        offered = [PurePosixPath(file).name for file in ggufs]
        if quant not in [name.lower() for name in offered]:
            ggufs = _without_drafters(ggufs, has_safetensors=bool(safetensors))
        for tag in {None: _PREFERRED, "q4": _FOUR_BIT}.get(quant, (quant or "",)):
            if matches := _tagged(ggufs, tag):
                return shard_names(self._only(matches))
        if safetensors and quant in (None, *SAFETENSORS_QUANTS):
            return safetensors
        if ggufs and quant is None:
            return shard_names(self._only(ggufs))
        offered += SAFETENSORS_QUANTS if safetensors else ()
        if not offered:
            raise ModelError(f"{self.id} has no GGUF file, and no config.json with model.safetensors")
        raise ModelError(f"{self.id} has no {quant!r}, only {', '.join(offered)}")

    def ggufs(self) -> list[str]:
        """Each GGUF model's first file."""
        models = [file for file in self.files if file.endswith(".gguf") and not _NOT_A_MODEL.search(file)]
        return sorted({shard_names(file)[0] for file in models})

    def safetensors(self) -> list[str]:
        """The files of the safetensors model, if there is one."""
        settings = [file for file in SETTINGS_FILES if file in self.files]
        if "config.json" not in settings:
            return []
        if "model.safetensors" in self.files:
            return [*settings, "model.safetensors"]
        shards = sorted(filter(_SAFETENSORS_SHARD.fullmatch, self.files))
        return [*settings, *shards] if shards and SAFETENSORS_INDEX in settings else []

    def _only(self, matches: list[str]) -> str:
        # Some repositories offer one model both whole and split.
        if len(set(map(shard_stem, matches))) > 1:
            names = ", ".join(PurePosixPath(file).name for file in matches)
            raise ModelError(f"{self.id} has several models; choose one with {self.id}:FILE from {names}")
        return min(matches, key=len)


def repository_folder(repository_id: str, home: Path) -> Path:
    return home / "models" / repository_id.lower()  # the hub ignores case


def remembered_repositories(home: Path) -> list[Repository]:
    found = (Repository.remembered(folder) for folder in sorted((home / "models").glob("*/*")))
    return [repository for repository in found if repository]


def _without_drafters(files: list[str], *, has_safetensors: bool) -> list[str]:
    """A drafter is the model only where there is no other, as in an assistant's own repository.

    Most are named like mtp-model.gguf. But model-mtp.gguf may be a whole model with its head.
    """
    models = [file for file in files if not re.match(_DRAFTER, PurePosixPath(file).name.lower())]
    plain = [file for file in models if not re.search(f"(?<![a-z0-9]){_DRAFTER}", file.lower())]
    return plain or models or ([] if has_safetensors else files)


def _tagged(files: list[str], tag: str) -> list[str]:
    """The file named `tag`, or those with it as a whole word: f16 is not bf16, nor q4_0 q4_0_4_4."""
    names = {file: PurePosixPath(file).name.lower() for file in files}
    word = re.compile(rf"(?<![a-z0-9]){re.escape(tag)}(?![a-z0-9_])")
    exact = [file for file, name in names.items() if name == tag]
    return exact or [file for file, name in names.items() if word.search(name)]
