import json
import subprocess
import sys

import pytest


@pytest.fixture
def ordeal(tmp_path, pytestconfig):
    def run(name):
        command = [sys.executable, "-m", "tests.jobs.ordeals", name, str(tmp_path)]
        return json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath))

    return run


def test_twenty_kills_end_with_the_bytes_of_an_unbroken_run(ordeal, tmp_path):
    assert ordeal("kills") == 60  # rows that the killed runs had finished between them
    killed, unbroken = tmp_path / "killed", tmp_path / "unbroken"
    assert (killed / "out.csv").read_bytes() == (unbroken / "out.csv").read_bytes()
    assert {path.name for path in killed.iterdir()} == {"in.csv", "out.csv", "home"}


@pytest.mark.slow
def test_memory_stays_flat_from_five_to_fifty_thousand_rows(ordeal):
    small, large = ordeal("memory")
    assert large < 1.1 * small
