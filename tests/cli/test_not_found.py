import os
import subprocess
import sys

import pytest

from tests.retrieval.handbook import handbook

NOT_FOUND = "Not found in the documents.\n"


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
