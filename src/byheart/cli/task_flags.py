"""The flags that say what to do with a row, which `byheart batch` and `byheart task save` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from byheart.cli.forms import parse_json
from byheart.cli.options import flag
from byheart.cli.prompt import read_file, read_template, unescape
from byheart.errors import SettingsError

if TYPE_CHECKING:
    from byheart.tasks.definition import Definition

EncodingFlag = Annotated[str, flag("--encoding", "NAME", "The tables' encoding, if it is not UTF-8.")]
SheetFlag = Annotated[str | None, flag("--sheet", "NAME", "The sheet of a workbook.")]

_METHOD_HELP = (
    "plain or examples; for labels also combined, calibrated or classifier; for fields also picker. "
    "By default a trial's best, or without examples combined for labels."
)


class TaskFlags(NamedTuple):
    definition: "Definition"
    examples: list[str]  # files
    given: list[str]  # the flags that were given

    def require_some_work(self) -> None:
        if not {"--prompt", "--prompt-file", "--schema", "--fields", "--labels"}.intersection(self.given):
            raise SettingsError("say what to do with each row: give --prompt, --schema, --fields or --labels")


def task_flags(
    prompt: Annotated[
        list[str] | None,
        flag("--prompt -p", "TEXT", r"The prompt, with {column} fields; \n is a line break."),
    ] = None,
    prompt_file: Annotated[
        list[str] | None, flag("--prompt-file -f", "FILE", "The same, from a file.")
    ] = None,
    schema: Annotated[
        list[str] | None,
        flag("--schema", "FILE", "A JSON schema, or its file; each property gets a column."),
    ] = None,
    fields: Annotated[
        list[str] | None,
        flag("--fields", "NAME:TYPE,...", "Columns to fill; name:type!:description marks and describes one."),
    ] = None,
    labels: Annotated[
        list[str] | None, flag("--labels", "A,B,...", "Give each row one of these labels.")
    ] = None,
    describe: Annotated[
        list[str] | None, flag("--describe", "LABEL=TEXT", "Say what a label means; repeat it for others.")
    ] = None,
    multi_label: Annotated[
        bool, flag("--multi-label", None, "Give each row all of the labels that apply, which may be none.")
    ] = False,
    image: Annotated[
        list[str] | None,
        flag("--image", "COLUMN", "A column of images or videos: paths or URLs; needs --mmproj."),
    ] = None,
    probabilities: Annotated[
        bool, flag("--probabilities", None, "Add the probability of each field or label.")
    ] = False,
    long: Annotated[
        str | None, flag("--long", "passages", "Answer a long row from its best passages, and cite them.")
    ] = None,
    expect: Annotated[
        list[str] | None, flag("--expect", "[FIELD=]COLUMN", "Report accuracy against this column.")
    ] = None,
    examples: Annotated[
        list[str] | None,
        flag("--examples", "FILE", "Rows to learn from, with right answers in --expect's column."),
    ] = None,
    method: Annotated[
        str | None,
        flag("--method", "NAME", _METHOD_HELP),
    ] = None,
) -> TaskFlags:
    given = [f"--{name.replace('_', '-')}" for name, value in locals().items() if value]
    # Slow to import, and --help does without them.
    from byheart.tasks.definition import Definition
    from byheart.tasks.images import ImageColumns

    definition = Definition(
        prompt=_prompt(_one(prompt, "--prompt"), _one(prompt_file, "--prompt-file")),
        schema=_schema(_one(schema, "--schema")),
        fields=None if fields is None else ",".join(fields),
        labels=None if labels is None else ",".join(labels),
        descriptions=_descriptions(describe or []),
        multi_label=multi_label,
        images=ImageColumns(tuple(image), Path()) if image else None,
        probabilities=probabilities,
        expect=expect or (),
        method=method,
        long=long,
    )
    return TaskFlags(definition, examples or [], given)


def _one(given: list[str] | None, flag: str) -> str | None:
    """Of a flag that is repeated, all but the last would be lost in silence."""
    if given and len(set(given)) > 1:
        raise SettingsError(f"{flag} is given more than once; a job has only one")
    return given[0] if given else None


def _descriptions(given: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in given:
        label, _, text = (part.strip() for part in entry.partition("="))
        if not label or not text:
            raise SettingsError(f"--describe needs LABEL=TEXT, not {entry[:80]!r}")
        if found.setdefault(label, text) != text:
            raise SettingsError(f"--describe is given more than once for {label}")
    return found


def _prompt(prompt: str | None, file: str | None) -> str:
    if prompt is not None and file is not None:
        raise SettingsError("give --prompt or --prompt-file, not both")
    if file is not None:
        return read_template(file)
    return "{record}" if prompt is None else unescape(prompt)


def _schema(schema: str | None) -> Any:
    if schema is None:
        return None
    if schema.lstrip().startswith("{"):
        return parse_json(schema, "--schema")
    return parse_json(read_file(schema), schema)
