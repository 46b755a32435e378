"""`byheart list`: the catalog, and what is on this machine."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table

from byheart.cli.options import with_settings
from byheart.config.settings import Settings
from byheart.models.catalog import CATALOG
from byheart.models.files import shard_names
from byheart.models.repository import remembered_repositories
from byheart.models.resolve import find_local


@with_settings()
def list_models(*, settings: Settings) -> None:
    """List the models that have a short name, and everything that is downloaded."""
    home = settings.home.absolute()
    table = Table(
        Column("NAME", overflow="fold"),  # a name that is cut cannot be copied
        "QUANT",
        Column("SIZE", justify="right", no_wrap=True),
        Column("DOWNLOADED", no_wrap=True),
        "NOTE",
        box=None,
        pad_edge=False,
    )
    listed: set[Path] = set()
    for entry in CATALOG:
        source = find_local(entry.name, home)
        size = _size(source.files) if source else f"{entry.download_gb} GB"
        table.add_row(entry.name, entry.quant, size, "yes" if source else "", entry.note)
        listed.update(source.files if source else ())
    for name, files in _downloads(home):
        if not listed.issuperset(files):
            table.add_row(name, "", _size(files), "yes")
    console = Console(markup=False)
    if not console.is_terminal:
        console.width = 1000  # one line for each model, for grep
    console.print(table)


def _downloads(home: Path) -> Iterator[tuple[str, list[Path]]]:
    """Each whole model, by a name that `run` accepts."""
    for repository in remembered_repositories(home):
        models = {repository.id: repository.safetensors()}
        for file in repository.ggufs():
            models[f"{repository.id}:{PurePosixPath(file).name}"] = shard_names(file)
        for name, files in models.items():
            if repository.has(files):
                yield name, [repository.local_path(file) for file in files]


def _size(files: Iterable[Path]) -> str:
    return decimal(sum(file.stat().st_size for file in files))
