import os
import subprocess
import sys

import pytest

from byheart.cli.conversation import not_found_in
from byheart.errors import RequestError
from tests.retrieval.handbook import handbook

NOT_FOUND = "Not found in the documents.\n"
NULLABLE = {"days": {"type": ["integer", "null"]}, "size": {"enum": ["S", None]}}


@pytest.fixture
def ask(home, smollm2):
    def ask(*flags):
        command = [sys.executable, "-m", "byheart", "run", "smollm2-135m", "--document", "-", *flags]
        result = subprocess.run(
            [*command, "is there a dress code"],
            input=handbook(8),
            capture_output=True,
            text=True,
            env=os.environ | {"BYHEART_HOME": str(home)},
        )
        return result.returncode, result.stdout, result.stderr

    return ask


def test_an_unanswered_question_gets_one_line_and_no_sources(ask):
    assert ask() == (0, NOT_FOUND, "")


def test_under_a_form_standard_output_keeps_to_it(ask):
    assert ask("-j", '{"type": ["string", "null"]}') == (0, "null\n", NOT_FOUND)
    assert ask("--choice", "yes", "--choice", "no", "--passages", "1") in [
        (0, "yes\n", NOT_FOUND),
        (0, "no\n", NOT_FOUND),
    ]


@pytest.mark.parametrize(
    ("schema", "printed"),
    [
        ({}, "null"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "null"),
        ({"properties": NULLABLE}, '{"days": null, "size": null}'),
        ({"type": "boolean"}, None),
        ({"enum": ["yes", "no"]}, None),
    ],
)
def test_what_stands_for_it_under_a_schema(schema, printed):
    assert not_found_in({"json_schema": schema}) == printed


@pytest.mark.parametrize(
    "form",
    [
        {"regex": r"\d+"},
        {"json_schema": {"type": "integer"}},
        {"json_schema": {"properties": NULLABLE | {"name": {"type": "string"}}}},
    ],
)
def test_a_form_that_would_need_an_invented_answer_fails(form):
    with pytest.raises(RequestError, match="Not found in the documents"):
        not_found_in(form)
