"""`byheart pull`: get a model ready, so that its first start is as quick as any other."""

from typing import Annotated

import typer

from byheart.backends.finding import find_model
from byheart.cli.options import no_model, with_settings
from byheart.config.settings import Settings, split_model
from byheart.runtime.loading import prepare_for_backend


@with_settings("backend")
def pull(
    model: Annotated[
        str | None,
        typer.Argument(
            metavar="MODEL",
            help="A name from `byheart list`, owner/repo, a .gguf file or a safetensors folder. "
            "Add :q4 for four-bit weights.",
        ),
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Download a model and prepare it to run. An interrupted download resumes.

    Without MODEL, it pulls the models that the settings name.
    """
    names = [model] if model is not None else [split_model(each)[1] for each in settings.model]
    if not names:
        raise no_model("pull MODEL")
    for name in names:
        source = find_model(name, settings)
        prepare_for_backend(source, settings)
        typer.echo(f"{source.name} is ready")
