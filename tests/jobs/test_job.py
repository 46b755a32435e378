import datetime
import json
import os
import resource
import sqlite3
from contextlib import closing, contextmanager

import pytest

from byheart.config.settings import Settings
from byheart.errors import ByheartError
from byheart.jobs.journal import Journal
from byheart.jobs.runner import Tally
from byheart.jobs.summary import JobSummary
from byheart.jobs.uploads.store import UploadStore
from byheart.store.protocol import digest
from tests.jobs.fake import FakeModel, run


def write(folder, *texts, name="in.csv"):
    (folder / name).write_text("id,text\n" + "".join(f"{n:03},{text}\n" for n, text in enumerate(texts)))


def output(folder):
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


def asked(folder, identity="fake", **options):
    run(folder, model := FakeModel(identity), **options)
    return model.asked


def test_rows_run_in_prefix_order_and_once_but_come_out_in_their_own(tmp_path):
    write(tmp_path, "b2", "a", "b1", "a")
    assert asked(tmp_path) == ["a", "b1", "b2"]
    rows = output(tmp_path)
    assert [row["text"] for row in rows] == ["b2", "a", "b1", "a"]
    assert rows[1] == {
        "id": "001",
        "text": "a",
        "answer": "3904355907",
        "truncated": False,
        "error": None,
        "review": None,
        "answered_by": "plain",
    }
    assert rows[3] == rows[1] | {"id": "003"}


def test_an_edit_redoes_only_its_rows_and_a_new_task_all(tmp_path):
    write(tmp_path, "a", "b")
    asked(tmp_path)
    assert asked(tmp_path) == []
    write(tmp_path, "new", "a", "B")
    assert asked(tmp_path) == ["B", "new"]
    changes = {}
    for change in (
        {"prompt": "{text}?"},
        {"fields": "sum:int"},
        {"fields": "sum:int!"},
        {"identity": "other"},
    ):
        changes |= change
        assert len(asked(tmp_path, **changes)) == 3
    (journal,) = (tmp_path / "home" / "batches").iterdir()
    with closing(sqlite3.connect(journal)) as database:
        assert database.execute("SELECT count(*) FROM results").fetchone() == (3,)


def test_ctrl_c_keeps_the_finished_rows_and_writes_no_table(tmp_path):
    write(tmp_path, "a", "b", "c")
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, FakeModel(stop_after=2))
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "home"}
    assert asked(tmp_path) == ["c"]


@contextmanager
def no_file_beyond(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_costs_at_most_the_row_that_found_it(tmp_path):
    write(tmp_path, *range(100))
    first = FakeModel()
    with pytest.raises(ByheartError, match="cannot write the journal"), no_file_beyond(200_000):
        run(tmp_path, first)
    assert len(first.asked) > 1
    assert len(first.asked) + len(asked(tmp_path)) == 101


def test_a_table_that_does_not_fit_leaves_the_old_one(tmp_path):
    write(tmp_path, *"a" * 2000)
    asked(tmp_path, limit=1)
    with pytest.raises(ByheartError, match=r"cannot write .*out\.jsonl"), no_file_beyond(180_000):
        asked(tmp_path)
    assert len(output(tmp_path)) == 1 and not list(tmp_path.glob(".*"))
    assert asked(tmp_path) == [] and len(output(tmp_path)) == 2000


def test_a_failed_row_stops_no_other_and_is_tried_again(tmp_path):
    write(tmp_path, "a", "poison", "", "x,y", "b")
    summary = run(tmp_path, FakeModel())
    assert [row["answer"] is None for row in output(tmp_path)] == [False, True, True, True, False]
    assert [row["error"] for row in output(tmp_path)][1:3] == [
        "it cannot be answered",
        "the row has nothing in text",
    ]
    assert "Failed: 3; the first is row 2: it cannot be answered" in summary.lines()
    assert asked(tmp_path) == ["poison"]


def test_a_sample_estimates_the_whole_and_counts_towards_it(tmp_path):
    write(tmp_path, *"dcba")
    summary = run(tmp_path, FakeModel(), limit=2)
    summary.seconds = 100
    assert summary.lines() == [
        "Rows: 2; 2 computed in 2 min (72 an hour)",
        "Prompt tokens: 20; 12 computed, 8 from RAM",
        "Answer tokens: 4; 4 written",
        "Estimate: all 4 rows would take about 3 min",
    ]
    assert asked(tmp_path) == ["a", "b"]
    assert asked(tmp_path, limit=1) == asked(tmp_path) == []


def test_only_its_own_output_is_replaced(tmp_path):
    write(tmp_path, "a")
    write(tmp_path, "b", name="other.csv")
    out = tmp_path / "out.jsonl"
    out.write_text("precious")
    for source, edit in (("in.csv", ""), ("in.csv", "a remark\n"), ("other.csv", "")):
        out.write_text(before := out.read_text() + edit)
        with pytest.raises(ByheartError, match="--overwrite"):
            run(tmp_path, model := FakeModel(), source)
        assert out.read_text() == before and not model.asked
        run(tmp_path, model, source, overwrite=True)
    assert output(tmp_path)[0]["text"] == "b"
    with pytest.raises(ByheartError, match="is the input"):
        run(tmp_path, FakeModel(), output="in.csv", overwrite=True)
    with pytest.raises(ByheartError, match=r"cannot write .*: No such file"):
        run(tmp_path, FakeModel(stop_after=0), output="missing/out.csv")


def test_an_answer_takes_no_inputs_column(tmp_path):
    (tmp_path / "in.csv").write_text("text,Sum,error,input_sum\na,1,2,3\n")
    run(tmp_path, FakeModel(), fields="sum:int")
    (row,) = output(tmp_path)
    assert list(row) == [
        "text",
        "input_input_Sum",
        "input_error",
        "input_sum",
        "sum",
        "truncated",
        "error",
        "review",
        "answered_by",
    ]
    assert list(row.values())[:4] == ["a", "1", "2", "3"]


def test_a_users_review_keeps_its_name_even_where_a_row_lacks_it(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n{"text": "b", "Review": "Good"}\n')
    run(tmp_path, FakeModel(), "in.jsonl")
    assert [(row.get("Review"), row["row_review"]) for row in output(tmp_path)] == [
        (None, None),
        ("Good", None),
    ]


def test_a_sample_never_replaces_a_longer_table(tmp_path, capfd):
    write(tmp_path, *"abcd")
    for limit, rows in ((1, 1), (3, 3), (2, 3), (None, 4), (2, 4)):
        asked(tmp_path, limit=limit)
        assert len(output(tmp_path)) == rows
        assert len(capfd.readouterr().out.splitlines()) == (2 if limit == 2 else 0)
    asked(tmp_path, limit=2, overwrite=True)
    assert len(output(tmp_path)) == 2


def test_jobs_that_share_a_stream_run_at_once_and_each_resumes(tmp_path):
    class Interrupted(FakeModel):
        def chat(self, *arguments):
            if len(self.asked) == 1:
                assert len(asked(tmp_path, prompt="Meanwhile {text}", output=os.devnull)) == 3
            return super().chat(*arguments)

    write(tmp_path, *"abc")
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, Interrupted(stop_after=2), output=os.devnull)
    assert len(asked(tmp_path, prompt="Later {text}", output=os.devnull)) == 3
    assert asked(tmp_path, output=os.devnull) == ["c"]
    assert len(list((tmp_path / "home" / "batches").iterdir())) == 2


def test_the_summary_counts_the_cells_that_get_an_apostrophe(tmp_path):
    write(tmp_path, "+44 20 7946 0000", "=1+1", "-5")
    (line,) = (line for line in run(tmp_path, FakeModel(), output="out.csv").lines() if "apostrophe" in line)
    assert line.endswith("2; XLSX, JSON Lines and Parquet need none")
    assert "apostrophe" not in str(run(tmp_path, FakeModel()).lines())


def test_a_resume_on_another_day_keeps_the_first_days_date(tmp_path):
    write(tmp_path, "a")
    with closing(Journal.named(str(tmp_path / "out.jsonl"), Settings(home=tmp_path / "home"))) as journal:
        journal.note("date", "2026-01-31")
        with pytest.raises(ByheartError, match="another run is working on the same output"):
            run(tmp_path, FakeModel())
    run(tmp_path, model := FakeModel())
    assert model.settings.date == datetime.date(2026, 1, 31)


def test_each_tenant_has_journals_of_its_own_which_go_with_its_uploads(tmp_path):
    def owner(tenant):
        with closing(Journal.named("job", Settings(home=tmp_path).for_tenant(tenant))) as journal:
            return journal.recall("owner") or journal.note("owner", f"<{tenant}>")

    tenants = ("", "ann", "bob")
    assert list(map(owner, tenants)) == [None] * 3
    assert (tmp_path / "batches" / f"{digest('job').hex()}.sqlite").exists()
    for file in tmp_path.rglob("*.sqlite"):
        os.utime(file, (0, 0))
    UploadStore.of(tmp_path, "ann").clear_litter()
    UploadStore.of(tmp_path, "bob").erase()
    assert list(map(owner, tenants)) == ["<>", "<ann>", None]


def test_a_newer_or_damaged_journal_names_the_cause(tmp_path):
    path = tmp_path / "journal.sqlite"
    Journal(path).close()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ByheartError, match="from a newer byheart"):
        Journal(path)
    path.write_text("damage" * 100)
    with pytest.raises(ByheartError, match="is damaged; delete it"):
        Journal(path)


def test_a_cell_that_says_record_is_no_header(tmp_path):
    (tmp_path / "in.csv").write_text("title,format\nBlue,CD\nKind of Blue,Record\nLow,Tape\n")
    run(tmp_path, FakeModel(), prompt="{record}")
    assert [row["format"] for row in output(tmp_path)] == ["CD", "Record", "Tape"]


def test_half_a_character_fails_its_row_before_any_tokenizer_sees_it(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "cut \\ud83d"}\n{"text": "a", "other": "\\ud83d"}\n')
    assert asked(tmp_path, source="in.jsonl") == ["a"]
    assert output(tmp_path)[0]["error"] == "text holds half of a character, the lone surrogate U+D83D"


def test_rows_that_need_no_prompt_give_an_estimate_and_failed_ones_none():
    summary = JobSummary(Tally(computed=2), seconds=1, table_rows=20, rows=2)
    assert summary.lines()[-1] == "Estimate: all 20 rows would take about 10.0 s"
    summary.failed = 2
    assert summary.lines()[-1].startswith("Failed")
