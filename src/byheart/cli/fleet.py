"""`byheart fleet serve` and `byheart fleet batch`"""

from dataclasses import replace
from enum import StrEnum
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from byheart.cli.batch import execute, with_job
from byheart.cli.logs import log_for_servers
from byheart.cli.options import ANSWERS, ENGINE, MODEL_HELP, SERVER, ModelFlag, with_settings
from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.server.listener import listen

if TYPE_CHECKING:
    from byheart.jobs.job import Job


class Routing(StrEnum):
    PREFIX = "prefix"
    ROUND_ROBIN = "round-robin"


AddressFlag = Annotated[
    str | None,
    typer.Option("--address", metavar="HOST:PORT", help="Join this Ray cluster; by default one starts here."),
]
WorkersFlag = Annotated[
    int | None,
    typer.Option(
        "--workers",
        "--replicas",
        metavar="N",
        min=1,
        help="Copies of the model, with --threads each; by default two here, or one for each machine.",
    ),
]

fleet = typer.Typer(
    help="Serve a model, or run a batch, on many workers with Ray.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@fleet.command(short_help="Serve a model from replicas behind one address.")
@with_settings(*SERVER, *ENGINE, *ANSWERS)
def serve(
    model: Annotated[str | None, typer.Argument(metavar="[NAME=]MODEL", help=MODEL_HELP)] = None,
    model_flag: ModelFlag = None,
    address: AddressFlag = None,
    workers: WorkersFlag = None,
    routing: Annotated[Routing, typer.Option(help="How a request's replica is chosen.")] = Routing.PREFIX,
    *,
    settings: Settings,
) -> None:
    """Serve a model from replicas on Ray Serve, behind one OpenAI-compatible address.

    A request goes to the replica that holds its prefix, unless that one is overloaded.
    """
    names = [name for name in (model_flag, model) if name is not None] or settings.model
    if len(names) != 1:
        raise SettingsError("name one model: byheart fleet serve MODEL; `byheart list` shows some")
    _require_extra()
    log_for_servers()
    with listen(settings.host, settings.port) as listener:
        from byheart.fleet.serving import serve_fleet  # slow to import, so only once the port is ours

        by_prefix = routing is Routing.PREFIX
        serve_fleet(names[0], settings, listener, address=address, workers=workers, by_prefix=by_prefix)


@fleet.command(short_help="Run a prompt over the rows of a table, on many workers.")
@with_job
def batch(job: "Job", address: AddressFlag = None, workers: WorkersFlag = None) -> None:
    """Do what `byheart batch` does, with the rows spread over workers by Ray Data.

    The output has the same bytes, and either command resumes what the other began.
    """
    _require_extra()
    from byheart.fleet.batching import RayExecutor

    execute(replace(job, load=partial(RayExecutor, load=job.load, address=address, workers=workers)))


def _require_extra() -> None:
    if not all(map(find_spec, ("ray", "grpc", "pandas", "pyarrow"))):
        raise SettingsError("`byheart fleet` needs the fleet extra: pip install 'byheart[fleet]'")
