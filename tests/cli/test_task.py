import csv
import json
import shlex

import openpyxl
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from byheart.cli import _application
from byheart.config.settings import Settings
from byheart.errors import ByheartError
from byheart.tasks.stored.library import TaskLibrary
from tests.tasks.grounding.test_records import INVOICE, ITEMS, RIGHT, records
from tests.tasks.methods.test_picker import BILLS, UNSEEN

SAVE = "task save sort smollm2-135m --labels food,travel -p {text} --ctx-size 512 -t 1"
TEXTS = ["noodles", "airport shuttle", "=cake", "the night train"]


@pytest.fixture
def byheart(fresh_home, smollm2, tmp_path, monkeypatch):
    monkeypatch.setenv("BYHEART_HOME", str(fresh_home))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("id,text\n" + "".join(f"00{n},{text}\n" for n, text in enumerate(TEXTS)))

    def run(line):
        words = shlex.split(line)
        result = CliRunner().invoke(_application(words), words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def other(label):
    return "food" if label == "travel" else "travel"


def test_run_correct_teach_and_run_again(byheart, tmp_path):
    assert "Saved sort@1" in byheart(SAVE)
    byheart("batch --task sort in.csv -o first.csv")
    first = rows_of(tmp_path / "first.csv")
    checked = [first[0] | {"label": other(first[0]["label"])}, first[1], first[2] | {"accept": "x"}, first[3]]
    with (tmp_path / "checked.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([checked[0], *(row.values() for row in checked)])

    taught = byheart("task teach sort checked.csv")
    assert "1 changed, 1 accepted, and 2 left out" in taught and "Saved sort@2" in taught
    assert "Held-out accuracy: 50% (1 of 2) before" in taught
    assert "already" in byheart("task teach sort checked.csv")

    byheart("batch --task sort in.csv -o second.csv")
    second = rows_of(tmp_path / "second.csv")
    assert [row["answered_by"] == "taught" for row in second] == [True, False, True, False]
    assert second[0]["label"] == checked[0]["label"] and not second[0]["review"]

    byheart("batch --task sort@1 in.csv -o again.csv")
    assert (tmp_path / "again.csv").read_bytes() == (tmp_path / "first.csv").read_bytes()
    assert "sort@2" in byheart("task list") and '"food,travel"' not in byheart("task show sort@1")


def test_a_workbook_teaches_fields_and_an_export_gives_the_same_bytes_elsewhere(
    byheart, tmp_path, monkeypatch
):
    (tmp_path / "in.csv").write_text("text\nPaid $5.00 or $7.00 on 25/03/2021\nPaid $9.00 on 26/03/2021\n")
    byheart("task save pay smollm2-135m --fields day:date!,sum:money! -n 40 -t 1")
    byheart("batch --task pay in.csv -o out.xlsx")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    book.active["C2"] = right = 12 - book.active["C2"].value
    book.save(tmp_path / "out.xlsx")
    byheart("task teach pay out.xlsx")
    byheart("task export pay copy.json")
    byheart("task import copy.json")

    monkeypatch.setenv("BYHEART_MAX_TOKENS", "1")  # the revision has its own
    for name in ("pay", "copy"):
        byheart(f"batch --task {name} in.csv -o {name}.jsonl")
    rows = list(map(json.loads, (tmp_path / "pay.jsonl").read_text().splitlines()))
    assert [(row["day"], row["sum"]) for row in rows] == [("2021-03-25", right), ("2021-03-26", 9)]
    assert (tmp_path / "pay.jsonl").read_bytes() == (tmp_path / "copy.jsonl").read_bytes()


def test_saving_again_keeps_the_rows_that_still_fit_and_mistakes_change_nothing(
    byheart, tmp_path, fresh_home
):
    (tmp_path / "known.csv").write_text("text,kind\nnoodles,travel\n=cake,food\n")
    byheart(f"{SAVE} --method plain --examples known.csv --expect kind")
    byheart(f"{SAVE.replace('food,', 'sport,')} --method plain")
    byheart("batch --task sort in.csv -o out.csv")
    assert [row["answered_by"] for row in rows_of(tmp_path / "out.csv")] == [
        "taught",
        "plain",
        "plain",
        "plain",
    ]

    library = TaskLibrary(Settings(home=fresh_home))
    before = library.get("sort")
    for line, cause in [
        ("batch --task sort@3 in.csv", "no revision '3'; it has 1 to 2"),
        ("batch --task srot in.csv", "the tasks are: sort"),
        ("batch --task sort in.csv --labels a,b", "--labels cannot be combined"),
        ("batch --task sort in.csv --temp 1", "--temp cannot be combined"),
        ("task teach sort out.csv", "no row to teach"),
        ("task teach sort@1 known.csv", "latest revision"),
        ("task save ../sort smollm2-135m --labels a,b", "cannot name a task"),
        ("task save sort missing.gguf --labels a,b", "missing.gguf"),
        ("task import sort in.csv", "not an exported task"),
        ("task export sort in.csv", "exists"),
    ]:
        with pytest.raises(ByheartError, match=cause):
            byheart(line)
    assert library.get("sort") == before and len(before.taught) == 2
    byheart("task rm sort")
    assert not [file for file in (fresh_home / "tasks").rglob("*") if file.is_file() and file.stat().st_size]


def write(path, rows, *columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *([row[name] for name in columns] for row in rows)])


def test_teaching_reaches_the_picker_and_the_least_sure_rows_sort_first(byheart, tmp_path):
    write(tmp_path / "known.csv", BILLS[2:], "text", "total", "due")
    write(tmp_path / "more.csv", BILLS[:2], "text", "total", "due")
    odd = [{"text": "X 1.10\nX 2.27"}, {"text": "Att betala 5.00\nX 2024-05-01\nX 2024-05-02\nX 2024-05-03"}]
    write(tmp_path / "in.csv", [BILLS[0], *UNSEEN, *odd], "text")
    form = "--fields total:money!,due:date -p {text} --examples known.csv --expect total --expect due"
    byheart(f"task save pay smollm2-135m {form} -t 1")
    byheart("task teach pay more.csv")
    byheart("batch --task pay in.csv -o out.csv")
    taught, *picked = rows_of(tmp_path / "out.csv")
    assert (taught["answered_by"], {row["answered_by"] for row in picked}) == ("taught", {"picker"})
    assert [float(row["total"]) for row in picked[:-2]] == [row["total"] for row in UNSEEN]
    assert not any(row["review"] for row in picked[:-2]) and picked[-2]["review"][2:].startswith(
        "% sure of total"
    )


def test_a_list_comes_back_from_a_workbook_and_goes_into_every_format(byheart, tmp_path):
    write(tmp_path / "in.csv", [{"text": INVOICE}, {"text": "Thank you."}], "text")
    byheart(f"task save lines smollm2-135m --fields {ITEMS} -p {{text}} -n 4 -t 1")
    byheart("batch --task lines in.csv -o out.xlsx")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    book.active["B2"], book.active["B3"] = json.dumps(records(RIGHT)), None
    book.active.cell(3, [cell.value for cell in book.active[1]].index("accept") + 1, "x")
    book.save(tmp_path / "out.xlsx")
    byheart("task teach lines out.xlsx")

    for format in ("csv", "jsonl", "parquet"):
        byheart(f"batch --task lines in.csv -o again.{format}")
    expected = [records(RIGHT), []]
    assert [json.loads(row["items"]) for row in rows_of(tmp_path / "again.csv")] == expected
    assert [
        json.loads(line)["items"] for line in (tmp_path / "again.jsonl").read_text().splitlines()
    ] == expected
    assert pq.read_table(tmp_path / "again.parquet")["items"].to_pylist() == expected
