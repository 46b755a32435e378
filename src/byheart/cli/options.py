"""The arguments and flags that commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from byheart.config import groups
from byheart.config.settings import Settings
from byheart.errors import SettingsError

T = TypeVar("T")

MODEL_HELP = "A catalog name, owner/repo[:quant] on Hugging Face, a .gguf file or a safetensors folder."

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
# For commands that also take the model as llama.cpp does.
OptionalModelArgument = Annotated[str | None, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
ModelFlag = Annotated[
    str | None, typer.Option("--model", "-m", metavar="MODEL", help="The same as the MODEL argument.")
]
RawFlag = Annotated[
    bool,
    typer.Option(
        "--no-cnv", "-no-cnv", "--no-conversation", help="Continue the text, with no chat template."
    ),
]


LLAMACPP = tuple(groups.LlamaCppSettings.model_fields)
ENGINE = tuple(groups.EngineSettings.model_fields)
ANSWERS = tuple(groups.AnswerSettings.model_fields)
PASSAGES = tuple(groups.PassageSettings.model_fields)
DATES = tuple(groups.DateSettings.model_fields)
SERVER = tuple(groups.ServerSettings.model_fields)


def no_model(usage: str) -> SettingsError:
    return SettingsError(f"name a model: byheart {usage}; `byheart list` shows some")


Command = Callable[..., None]


def with_settings(*fields: str) -> Callable[[Command], Command]:
    """Give a command --config and the flags for these fields of `Settings`, and pass it `settings`."""
    fields = (*fields, "config")

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {field: _joined(arguments.pop(field)) for field in fields}
            command(**arguments, settings=Settings.load(given, spell=lambda field: Settings.flags(field)[0]))

        # typer reads a command's flags from its signature.
        own = [item for item in inspect.signature(command).parameters.values() if item.name != "settings"]
        parameters = [*own, *(_parameter(field) for field in fields)]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def with_group(name: str, build: Callable[..., object]) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Give a command the parameters of `build`, and pass it what that returns as `name`."""
    shared = inspect.signature(build).parameters

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        own = {key: item for key, item in inspect.signature(command).parameters.items() if key != name}

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> T:
            built = build(**{key: arguments[key] for key in shared})
            return command(**{key: arguments[key] for key in own}, **{name: built})

        parameters = [item.replace(kind=item.KEYWORD_ONLY) for item in (own | dict(shared)).values()]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def flag(names: str, metavar: str | None, help: str, **more: Any) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=help, show_default=False, **more)


def _joined(value: object) -> object:
    """A repeated flag as its variable would have it."""
    return ",".join(value) if isinstance(value, list) else value


def _parameter(name: str) -> inspect.Parameter:
    """Values stay text, so that flags and variables are parsed alike."""
    field, flags = Settings.model_fields[name], Settings.flags(name)
    metavar, help = None, field.description
    if isinstance(field.default, bool):
        kind: Any = bool
    elif isinstance(field.default, list):
        kind, metavar = list[str], flags.pop()
    else:
        kind, metavar = str, flags.pop()
        help = help if field.default is None else f"{help}  [default: {field.default}]"
    annotation = Annotated[kind | None, typer.Option(*flags, metavar=metavar, help=help, show_default=False)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
