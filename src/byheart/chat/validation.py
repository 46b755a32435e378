"""Checks what a caller sent against a type, and names the field at fault."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from byheart.errors import RequestError

T = TypeVar("T")


def validate(schema: TypeAdapter[T], value: object, *, name: str = "") -> T:
    """`name` is the value's own field, where it is only a part of the request."""
    try:
        return schema.validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        field = (name + "".join(map(_spell, fault["loc"]))).removeprefix(".")
        reason = fault["msg"].removeprefix("Value error, ")
        raise RequestError(f"{field}: {reason}", param=field) from None


@contextmanager
def renaming(names: Mapping[str, str]) -> Iterator[None]:
    """Errors name a field as the caller knows it, where that is not our name for it."""
    try:
        yield
    except RequestError as error:
        param = error.param or ""
        ours = param if param in names else re.split(r"[.\[]", param)[0]
        if ours not in names:
            raise
        message = re.sub(rf"^{re.escape(ours)}(?!\w)", names[ours], str(error))
        raise RequestError(message, param=param.replace(ours, names[ours], 1), code=error.code) from None


def _spell(step: int | str) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    # A key is the caller's own text, so it may be anything. Where it is no plain name, its parent will do.
    return f".{step}" if re.fullmatch(r"\w{1,40}", step) else ""
