"""`byheart rm`: free the disk of a model."""

from typing import Annotated

import typer
from rich.filesize import decimal

from byheart.backends.removal import remove_model
from byheart.cli.options import with_settings
from byheart.config.settings import Settings


@with_settings()
def rm(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="A whole name from `byheart list`, or owner/repo.")
    ],
    *,
    settings: Settings,
) -> None:
    """Remove a downloaded model and its prepared copy.

    Of your own files and of Ollama's models, it removes only the prepared copy.
    """
    for model in models:
        removed = remove_model(model, settings)
        typer.echo(f"removed {removed.what} ({decimal(removed.size)}){removed.kept and f'; {removed.kept}'}")
