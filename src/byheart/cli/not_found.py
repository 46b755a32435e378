"""What stands for "not found" in an answer that a program reads."""

import json

from byheart.chat.options import Options
from byheart.errors import RequestError
from byheart.retrieval.judge import NOT_FOUND
from byheart.tasks import schemas


def not_found_in(form: Options) -> str | None:
    """None for a choice, which the model still makes: "no" may be right just because nothing is found."""
    schema = form.get("json_schema")
    if isinstance(schema, dict):
        members = schemas.properties(schema)
        if not schema or _takes_null(schema):
            return "null"
        if members and all(map(_takes_null, members.values())):
            return json.dumps(dict.fromkeys(members), ensure_ascii=False)
        if "enum" in schema or schema.get("type") == "boolean":
            return None
    elif form.get("choice"):
        return None
    raise RequestError(f"{NOT_FOUND} The answer's form cannot say so; a schema that allows null can")


def _takes_null(schema: object) -> bool:
    if isinstance(schema, dict) and isinstance(schema.get("enum"), list):
        return None in schema["enum"]
    return schemas.means_null(schema, "null")
