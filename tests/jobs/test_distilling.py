from contextlib import closing
from types import SimpleNamespace

from byheart.config.settings import Settings
from byheart.jobs.distilling import DistillingRunner
from byheart.jobs.journal import Journal
from byheart.jobs.summary import JobSummary
from byheart.tasks.definition import Definition
from byheart.tasks.distillation import BLOCK_ROWS
from byheart.tasks.task import Result


def test_rows_of_an_earlier_run_are_not_timed(tmp_path):
    settings = Settings(home=tmp_path)
    definition = Definition(prompt="{text}", labels="a,b", method="plain")
    assembly = definition.assemble_for(settings, ["text"], "in")
    model = SimpleNamespace(
        identity="fake", run=lambda task, items: ((item.key, Result({"label": "a"})) for item in items)
    )

    def speed_lines():
        with closing(Journal(tmp_path / "journal")) as journal:
            runner = DistillingRunner(assembly.plain, model, journal, assembly.agreement(0.95), settings)
            rows = len(list(runner.answer({"text": f"row {number}"} for number in range(BLOCK_ROWS))))
        return [line for line in JobSummary(runner.tally, 1, rows, rows=rows).lines() if "a second" in line]

    assert len(speed_lines()) == 1
    assert speed_lines() == []
