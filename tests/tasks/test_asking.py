import pytest

from byheart.chat.forms import Form
from byheart.tasks.asking import is_choice, not_found_in

NULLABLE = {"days": {"type": ["integer", "null"]}, "size": {"enum": ["S", None]}}


@pytest.mark.parametrize(
    ("kind", "source", "stand_in", "chooses"),
    [
        ("json_schema", {}, "null", False),
        ("json_schema", {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "null", False),
        ("json_schema", {"properties": NULLABLE}, '{"days": null, "size": null}', False),
        ("json_schema", {"type": "boolean"}, None, True),
        ("json_schema", {"enum": ["yes", "no"]}, None, True),
        ("choice", ["yes", "no"], None, True),
        ("regex", r"\d+", None, False),
        ("json_schema", {"type": "integer"}, None, False),
        ("json_schema", {"properties": NULLABLE | {"name": {"type": "string"}}}, None, False),
    ],
)
def test_what_stands_for_not_found_under_a_form(kind, source, stand_in, chooses):
    form = Form(kind, source, kind)
    assert (not_found_in(form), is_choice(form)) == (stand_in, chooses)
