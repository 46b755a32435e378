"""`byheart bench`"""

import datetime
import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from byheart.cli.options import ENGINE, OptionalModelArgument, no_model, with_settings
from byheart.config.settings import Settings
from byheart.errors import ByheartError, SettingsError

# A measurement has an empty cache of its own.
_MEASURED = [
    name for name in ENGINE if name not in ("cache_dir", "cache_size_mb", "cache_days", "shared_store")
]
_MOST_TOKENS = 2**24


def _option(name: str, metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, **limits)


@with_settings(*_MEASURED, "cache_dir", "api_key", "api_key_file")
def bench(
    model: OptionalModelArgument = None,
    depths: Annotated[
        str | None, _option("--depths", "N,...", "Prompt lengths, and depths of the steps; 0,512 by default.")
    ] = None,
    widths: Annotated[str, _option("--widths", "N,...", "Tokens in a step; 1 is decode.")] = "1,2,4,8,16",
    peers: Annotated[
        list[str] | None, _option("--peer", "NAME=COMMAND", "A llama-bench to take turns with.")
    ] = None,
    jobs: Annotated[
        str | None,
        _option("--jobs", "NAME,...", "Workloads: invoices, tickets, handbook, rewrite, fresh, quiz."),
    ] = None,
    clients: Annotated[str, _option("--clients", "N,...", "How many clients send a job at once.")] = "1,8",
    requests: Annotated[int, _option("--requests", "N", "The requests in a job.", min=1, max=100_000)] = 12,
    servers: Annotated[
        list[str] | None,
        _option("--server", "NAME=COMMAND|URL", "An OpenAI-compatible server; a command has {port} in it."),
    ] = None,
    needles: Annotated[
        int | None,
        _option("--needles", "N", "Test recall in a context of N tokens.", min=256, max=_MOST_TOKENS),
    ] = None,
    turns: Annotated[int, _option("--turns", "N", "How often each measure is taken.", min=1)] = 3,
    receipt: Annotated[
        Path | None, _option("--receipt", "FILE", "Where the receipt goes; by default in the home.")
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Measure this machine, a model or a server, and write a receipt.

    With only a MODEL, this times prompts and steps, which takes about a minute. --jobs, --server and
    --needles measure other things instead; add --depths to have the speeds too.
    """
    # Slow to import, and --help does without them.
    from byheart.bench.llama_bench import LlamaBench
    from byheart.bench.run import Benchmark
    from byheart.bench.servers import OwnServer, parse_server
    from byheart.bench.tables import render
    from byheart.bench.workloads import make_cases

    # Every mistake is found before the slow part.
    workloads = _items("--jobs", "invoices" if jobs is None else jobs) if jobs is not None or servers else []
    for workload in workloads:
        make_cases(workload, requests)
    crowds = _numbers("--clients", clients, least=1, most=1024)
    step_widths = _numbers("--widths", widths, least=1, most=512)
    step_depths = _numbers("--depths", "0,512" if depths is None else depths, least=0, most=_MOST_TOKENS)
    asks_for_speeds = depths is not None or bool(peers)
    serves_model = any("{model}" in server for server in servers) if servers else workloads
    if not model and (asks_for_speeds or needles or serves_model):
        raise no_model("bench MODEL")
    key = settings.api_key.get_secret_value() if settings.api_key else None
    programs = [LlamaBench.parse(peer) for peer in peers or ()]
    targets = [parse_server(server, key) for server in servers or ()]
    chosen = _chosen(settings)
    if model:
        targets.insert(0, OwnServer(model, settings.make_home(), chosen))
    _check_names("--peer", ["byheart", *(program.name for program in programs)])
    _check_names("--server", [target.name for target in targets])
    path = _receipt_path(receipt, settings)

    run = Benchmark(model, settings, chosen, path)
    try:
        if asks_for_speeds or (model and not workloads and not needles):
            run.speeds(programs, step_depths, step_widths, turns)
        if needles:
            run.recall(needles)
        run.jobs(targets, workloads, crowds, requests, turns)
        if not model and not workloads:
            for turn in range(1, turns + 1):
                run.limits(turn)
    finally:
        if path.exists():  # also after Ctrl-C, with what there is
            typer.echo(render([run.receipt]), nl=False)
            typer.echo(f"byheart: the receipt is {path}", err=True)
    if failures := run.receipt.failures:
        raise ByheartError(f"{len(failures)} of the measurements failed; the first was {failures[0]}")


def _items(flag: str, text: str) -> list[str]:
    if items := list(dict.fromkeys(text.replace(",", " ").split())):
        return items
    raise SettingsError(f"{flag} cannot be empty")


def _numbers(flag: str, text: str, *, least: int, most: int) -> list[int]:
    items = _items(flag, text)
    for item in items:
        # "4,096" must not be taken for 4 and 96.
        is_number = re.fullmatch("0|[1-9][0-9]{0,8}", item)
        if not (is_number and least <= int(item) <= most):
            raise SettingsError(
                f"{flag} takes numbers from {least} to {most} between commas, not {item!r:.40}"
            )
    return sorted(map(int, items))


def _check_names(flag: str, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise SettingsError(f"the name {name} is taken: give each {flag} one of its own")


def _chosen(settings: Settings) -> dict[str, str]:
    """The engine's settings that are not at their defaults, as their variables would have them."""
    values = settings.model_dump(mode="json", include=set(_MEASURED), exclude_defaults=True)
    lists = {name: ",".join(map(str, value)) for name, value in values.items() if isinstance(value, list)}
    return {name: str(value) for name, value in values.items()} | lists


def _receipt_path(given: Path | None, settings: Settings) -> Path:
    path = given or settings.make_home() / "receipts" / f"{datetime.datetime.now():%Y-%m-%d-%H%M%S-%f}.json"
    if path.exists():
        raise SettingsError(f"{path} exists already, and a receipt is never overwritten")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise SettingsError(f"cannot write the receipt in {path.parent}")
    return path
