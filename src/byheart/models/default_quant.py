"""Which quant a catalog name means. It may change between versions, but never for a model that is here.

The download notes it in the model's folder. A folder with no note is from before the default changed.
"""

from contextlib import suppress
from pathlib import Path

from byheart.errors import ModelError
from byheart.models.catalog import CATALOG, CatalogEntry, find_entry
from byheart.models.files import SAFETENSORS_QUANTS
from byheart.models.repository import Repository, repository_folder
from byheart.store.atomic import atomic_write

_NOTE = ".quant"


def default_quant(entry: CatalogEntry, home: Path) -> str:
    if not entry.earlier_quant:
        return entry.quant
    folder = repository_folder(entry.repository, home)
    # Asked first, since a download that is under way writes the note before all else.
    is_here = Repository.remembered(folder) or any(folder.glob("*.safetensors"))
    try:
        noted = (folder / _NOTE).read_text("ascii", "replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        return entry.earlier_quant if is_here else entry.quant
    except OSError as error:
        raise ModelError(f"{folder / _NOTE}: {error.strerror}") from error
    if noted not in SAFETENSORS_QUANTS:
        raise ModelError(
            f"{folder / _NOTE} should name the quant of {entry.name}; "
            f"write {entry.quant} or {entry.earlier_quant} in it"
        )
    return noted


def note_default_quant(repository_id: str, home: Path) -> None:
    """Before anything of the repository is written to its folder."""
    for entry in CATALOG:
        note = repository_folder(entry.repository, home) / _NOTE
        if entry.earlier_quant and entry.repository.lower() == repository_id.lower() and not note.exists():
            with atomic_write(note) as partial:
                partial.write_text(f"{default_quant(entry, home)}\n", encoding="ascii")


def with_earlier_quant(model: str) -> str:
    """What a name meant that was stored, without a quant, before its default changed."""
    with suppress(ModelError):  # it is a path or a repository, or it has a quant
        if (entry := find_entry(model.removesuffix(":"))).earlier_quant:
            return f"{entry.name}:{entry.earlier_quant}"
    return model
