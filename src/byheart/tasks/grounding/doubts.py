"""The words in which a review tells of a grounded field."""

from collections.abc import Sequence

from byheart.tables.table import cell_text
from byheart.tasks.fields import Field
from byheart.tasks.grounding.candidates import Candidate, Candidates, Value

_NOUNS = {"date": "date", "money": "amount", "email": "address"}
_LISTED = 4  # values that a review names


def reading_doubt(field: Field, offered: Candidates, chosen: Candidate | None) -> str | None:
    """What is in doubt about the text itself, whoever chose."""
    if chosen and len(chosen.readings) > 1:
        return f"{quoted(chosen.written)} may be {listed(field, chosen.readings, 'or')}"
    if not chosen and offered.unread:
        return f"no {_NOUNS[field.type]} could be read from {quoted(offered.unread)}"
    return None


def quoted(written: str) -> str:
    return f'"{" ".join(written.split())}"'


def listed(field: Field, values: Sequence[Value | None], conjunction: str = "and") -> str:
    nothing = f"no {_NOUNS.get(field.type)}"
    words = [nothing if value is None else cell_text(value).removesuffix(".0") for value in values]
    if len(words) > _LISTED + 1:
        words[_LISTED:] = [f"{len(words) - _LISTED} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
