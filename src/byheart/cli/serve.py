"""`byheart serve`"""

from collections.abc import Sequence
from typing import Annotated

import typer

from byheart.cli.logs import log_for_servers
from byheart.cli.options import (
    ANSWERS,
    ENGINE,
    MODEL_HELP,
    PASSAGES,
    SERVER,
    ModelFlag,
    no_model,
    with_settings,
)
from byheart.config.settings import Settings
from byheart.server.listener import listen


@with_settings(*SERVER, *ENGINE, *ANSWERS, *PASSAGES)
def serve(
    models: Annotated[list[str] | None, typer.Argument(metavar="[NAME=]MODEL", help=MODEL_HELP)] = None,
    model_flag: ModelFlag = None,
    *,
    settings: Settings,
) -> None:
    """Serve models over an OpenAI-compatible HTTP API.

    The first is loaded at the start, and the others when a request names them. The flags for sampling,
    --max-tokens and --system are defaults for requests that omit them.
    """
    names = [name for name in (model_flag, *(models or ())) if name is not None] or settings.model
    if not names:
        raise no_model("serve MODEL")
    start_server(names, settings)


def start_server(models: Sequence[str], settings: Settings) -> None:
    log_for_servers()
    with listen(settings.host, settings.port) as listener:
        from byheart.server import lifecycle  # slow to import, so only once the port is ours

        lifecycle.run_server(models, settings, listener)
