"""The command line: one module for each command, imported only when that command is asked for."""

import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from byheart import __version__
from byheart.cli.logs import log_for_people
from byheart.errors import ByheartError

# A command's name, which is also its module's: its function there, and its line in `byheart --help`.
_COMMANDS = {
    "run": ("run", "Answer a prompt, or chat."),
    "serve": ("serve", "Serve models over an OpenAI-compatible HTTP API."),
    "batch": ("batch", "Run a prompt over the rows of a table, and resume after a stop."),
    "task": ("task", "Keep a task under a name, and teach it right answers."),
    "list": ("list_models", "List models, with what each is good for and how fast it would run here."),
    "pull": ("pull", "Download a model and prepare it to run."),
    "rm": ("rm", "Remove a downloaded model and its prepared copy."),
    "inspect": ("inspect", "Say whether a model fits in memory, and at what context."),
    "warm": ("warm", "Read documents ahead of the first question."),
    "cache": ("cache", "Show what the cache holds and saves; prune it or clear it."),
    "keys": ("keys", "Add, list or remove tenants' API keys."),
    "fleet": ("fleet", "Serve a model, or run a batch, on many workers with Ray."),
    "bench": ("bench", "Measure this machine, a model or a server, and write a receipt."),
    "tune": ("tune", "Find the fastest settings for a model on this machine."),
}


def main() -> None:
    log_for_people()
    # By default SIGTERM ends a process on the spot, before the cache is saved.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model can write what the locale cannot
    try:
        # typer itself ends quietly on Ctrl-C and on a closed pipe.
        _application(sys.argv[1:])(prog_name="byheart")
    except KeyboardInterrupt:  # during the imports
        sys.exit(130)
    except (ByheartError, OSError) as error:
        _fail(str(error))
    except MemoryError:
        _fail("out of memory")


def _application(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_byheart,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name, (function, summary) in _COMMANDS.items():
        # A command that no argument names cannot run; it only has to be listed.
        command = (
            getattr(import_module(f"{__name__}.{name}"), function) if name in arguments else lambda: None
        )
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, short_help=summary)
        else:
            app.command(name, short_help=summary)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"byheart {__version__}")
        raise typer.Exit


def _byheart(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Run language models on ordinary CPUs."""


def _fail(reason: str) -> NoReturn:
    sys.exit(f"byheart: error: {' '.join(reason.splitlines())}")
