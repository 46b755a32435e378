"""`byheart list`: the catalog, what is on this machine, and how each model would do here."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table

from byheart.backends.budget import MB, memory_budget
from byheart.backends.forecast import Footprint, measure_bandwidth
from byheart.cli.options import with_settings
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.models.catalog import BY_NAME, CATALOG
from byheart.models.checkpoint import Source
from byheart.models.ollama import ollama_copies
from byheart.models.repository import remembered_repositories
from byheart.models.resolve import find_local
from byheart.models.uses import good_for


class _Row(NamedTuple):
    name: str
    quant: str
    size: str
    downloaded: str
    footprint: Footprint
    good_for: str = ""


@with_settings("threads", "memory_mb")
def list_models(*, settings: Settings) -> None:
    """List the models that have a short name, and everything that is downloaded.

    FITS says whether the weights stay in memory. TOKENS/S is a rough estimate of how fast the model would
    write here, from the bytes that it reads for a token and from how fast this machine reads its memory.
    """
    memory, bandwidth = memory_budget(settings), measure_bandwidth(settings)
    console = Console(markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # one line for each model, for grep
    table = Table(
        Column("NAME", overflow="fold", min_width=max(map(len, BY_NAME))),  # a cut name cannot be copied
        Column("QUANT", no_wrap=True),
        Column("SIZE", justify="right", no_wrap=True),
        Column("DOWNLOADED", no_wrap=True),
        Column("FITS", no_wrap=True),
        Column("TOKENS/S", justify="right", no_wrap=True),
        Column("GOOD FOR", overflow="fold"),
        box=None,
        pad_edge=False,
        collapse_padding=console.width < 110,
    )
    for row in _rows(settings.home.absolute()):
        fits = row.footprint.fits(memory)
        # Weights that do not fit come from the disk, whose speed is not known.
        speed = row.footprint.tokens_per_second(bandwidth) if fits else None
        about = f"~{float(f'{speed:.2g}'):g}" if speed else "-"
        table.add_row(
            row.name, row.quant, row.size, row.downloaded, "yes" if fits else "no", about, row.good_for
        )
    console.print(table)
    print(
        f"\nFor {memory // MB:,} MB of memory, just read at {bandwidth / 1e9:.0f} GB/s. The speeds are rough "
        "estimates; `byheart bench` measures them.",
        file=sys.stderr,
    )


def _rows(home: Path) -> Iterator[_Row]:
    listed: set[Path] = set()
    for entry in CATALOG:
        if source := find_local(entry.name, home):
            listed.update(source.files)
            yield _row(source, "yes")._replace(quant=source.quant or entry.quant, good_for=good_for(entry))
        else:
            size = f"{entry.download_gb} GB"
            yield _Row(entry.name, entry.quant, size, "no", Footprint.of_entry(entry), good_for(entry))
    for repository in remembered_repositories(home):
        for name, files in repository.downloads():
            if not listed.issuperset(files):
                yield _download_row(name, files, home)
    for source in ollama_copies():
        yield _row(source, "ollama")


def _download_row(name: str, files: list[Path], home: Path) -> _Row:
    try:
        source = find_local(name, home)
    except ModelError:  # it is damaged, and must be seen to be removed
        source = None
    return _row(source or Source(name, files[0], tuple(files)), "yes")._replace(name=name)


def _row(source: Source, downloaded: str) -> _Row:
    size = decimal(sum(file.stat().st_size for file in source.files))
    return _Row(source.name, source.quant or "-", size, downloaded, Footprint.of_source(source))
