import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks import plot, report
from benchmarks.report import read_receipt
from byheart.bench.tables import render
from byheart.errors import SettingsError

EXAMPLE = Path(__file__).parent / "data" / "receipt-format-1.json"  # its figures are made up


@pytest.mark.parametrize(
    "row",
    [
        "| A prompt of 100 | 75.0 (50.0-100.0) | 11.1 | 35.0 (20.0-50.0) | 2.25x (2.00-2.50) |",
        "| Decode at depth 0 | 9.00 (8.00-10.00) | 12.5 | 5.00 | 0.800x, SLOWER |",
        "| 4 tickets, 8 clients | 2.00, 50% right | 6.00, 75% right | 3.00x, LESS ACCURATE |",
        "| 0 | 9.00 (8.00-10.00) | 65.0% (50.0-80.0) |",
        "| 15.0 (10.0-20.0) | 100 | 2.00% |",
        "| 4,096 | 7 of 8 |",
        r"HTTP 500: \<b>a \| b\</b> |",
    ],
)
def test_a_receipt_of_format_1_shows_wins_and_losses_against_the_best_peer_at_each(row):
    assert row in " ".join(render([read_receipt(EXAMPLE)]).split())


def test_the_rows_of_several_models_are_named():
    first, second = read_receipt(EXAMPLE), read_receipt(EXAMPLE)
    second.model.name = "other"
    text = " ".join(render([first, second]).split())
    assert "| example | 4,096 | 7 of 8 | | other | 4,096 | 7 of 8 |" in text


def test_a_later_format_is_refused_by_name(tmp_path):
    (path := tmp_path / "later.json").write_text(EXAMPLE.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(SettingsError, match=r"later\.json is not a receipt of format 1: format"):
        read_receipt(path)


def test_the_plot_draws_a_loss_to_the_left_and_the_page_keeps_its_prose(tmp_path):
    for folder in ("docs", "benchmarks/receipts/bench"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(EXAMPLE, tmp_path / "benchmarks/receipts/bench")
    (tmp_path / "docs/performance.md").write_text(f"Before\n{report.START}Outdated\n{report.END}After\n")
    picture, page = report.rendered(tmp_path).values()
    assert page.startswith("Before") and page.endswith("After\n") and "Outdated" not in page
    job, prompt, decode = ElementTree.fromstring(picture).findall("{*}rect[@x]")
    assert [bar.get("fill") for bar in (job, prompt, decode)] == [plot.AHEAD, plot.AHEAD, plot.BEHIND]
    assert float(decode.get("x")) + float(decode.get("width")) == pytest.approx(float(job.get("x")))


def test_the_docs_show_what_the_receipts_say():
    for path, content in (report.rendered(report.ROOT) | report.curve(report.ROOT)).items():
        assert path.read_text() == content, "run python -m benchmarks.report"
