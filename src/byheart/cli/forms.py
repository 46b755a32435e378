"""The flags of `byheart run` that say what form the answer must take."""

from typing import Annotated, Any

import typer
from pydantic_core import from_json

from byheart.chat.options import Options
from byheart.cli.prompt import read_file
from byheart.errors import SettingsError

SchemaFlag = Annotated[
    str | None,
    typer.Option("--json-schema", "-j", metavar="JSON", help="Answer under this schema; {} is any JSON."),
]
SchemaFileFlag = Annotated[
    str | None, typer.Option("--json-schema-file", "-jf", metavar="FILE", help="The same, from a file.")
]
GrammarFlag = Annotated[
    str | None, typer.Option("--grammar", metavar="TEXT", help="Answer under this GBNF or Lark grammar.")
]
GrammarFileFlag = Annotated[
    str | None, typer.Option("--grammar-file", metavar="FILE", help="The same, from a file.")
]
RegexFlag = Annotated[
    str | None, typer.Option("--regex", metavar="PATTERN", help="Answer with a text that matches this.")
]
ChoiceFlag = Annotated[
    list[str] | None,
    typer.Option("--choice", metavar="TEXT", help="An allowed answer; give the flag once for each."),
]


def form_options(**flags: Any) -> Options:
    """The options for the one flag that may be given. Keywords are the flags' names."""
    given = {f"--{name.replace('_', '-')}": value for name, value in flags.items() if value is not None}
    match list(given.items()):
        case [(first, _), (second, _), *_]:
            raise SettingsError(f"{first} and {second} cannot be combined")
        case [("--json-schema", text)]:
            return {"json_schema": parse_json(text, "--json-schema")}
        case [("--json-schema-file", file)]:
            return {"json_schema": parse_json(read_file(file), file)}
        case [("--grammar", text)]:
            return {"grammar": text}
        case [("--grammar-file", file)]:
            return {"grammar": read_file(file)}
        case [("--regex", pattern)]:
            return {"regex": pattern}
        case [("--choice", choices)]:
            return {"choice": choices}
    return {}


def parse_json(text: str, source: str) -> Any:
    try:
        return from_json(text.encode(errors="surrogateescape"), allow_inf_nan=False)
    except ValueError as error:
        raise SettingsError(f"{source} is not valid JSON: {error}") from None
