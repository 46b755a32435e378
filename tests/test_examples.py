"""The programs in examples/, with the smallest model."""

import datetime
import mailbox
import runpy
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(fresh_home, smollm2, monkeypatch):
    for name, value in {"HOME": fresh_home, "CTX_SIZE": 1024, "THREADS": 1}.items():
        monkeypatch.setenv(f"BYHEART_{name}", str(value))

    def run(program, *arguments):
        monkeypatch.setattr(sys, "argv", [program, *map(str, arguments), "--model", "smollm2-135m"])
        return runpy.run_path(str(EXAMPLES / program), run_name="__main__")

    return run


def test_each_message_is_copied_into_one_folder_and_the_mailbox_stays(run, tmp_path):
    inbox, output = Path(shutil.copy(EXAMPLES / "data/inbox.mbox", tmp_path)), tmp_path / "sorted"
    before = inbox.read_bytes()
    folders = run("sort_mailbox.py", inbox, output)["FOLDERS"]

    copies = sorted(output.glob("*/*"), key=lambda path: path.name)
    assert {path.parent.name for path in copies} <= folders.keys()
    assert inbox.read_bytes() == before
    with closing(mailbox.mbox(inbox)) as messages:
        assert [path.read_bytes() for path in copies] == list(map(messages.get_bytes, messages.keys()))
    with pytest.raises(SystemExit):
        run("sort_mailbox.py", inbox, output)


def test_an_invoice_becomes_a_row_of_its_own_values(run, tmp_path, capsys):
    (folder := tmp_path / "invoices").mkdir()
    shutil.copy(EXAMPLES / "data/invoices/coffee.eml", folder)
    (folder / "damaged.pdf").write_bytes(b"%PDF-1.4")
    invoice = run("read_invoices.py", folder)["invoices"].loc["coffee.eml"]
    assert invoice["issued"] in (datetime.date(2026, 3, 25), None)
    assert str(invoice["total"]) in ("56.70", "7.80", "64.50")
    assert "Check damaged.pdf" in capsys.readouterr().out


def test_the_service_keeps_a_correction_across_a_restart(run, monkeypatch):
    ticket, routed = {"text": "The courier charged me a fee at the door."}, []

    def serve(app, host, port):
        client = TestClient(app)
        routed.append(client.post("/route", json=ticket).json())
        team = "account" if routed[0]["team"] != "account" else "billing"
        assert client.post("/correct", json=ticket | {"team": team}).json() == {"revision": 2, "taught": 1}
        assert client.post("/route", json=ticket).json()["team"] == team
        assert client.post("/correct", json=ticket | {"team": "nobody"}).status_code == 400
        assert client.post("/route", json={"text": " "}).status_code == 400

    monkeypatch.setattr("uvicorn.run", serve)
    run("ticket_service.py")
    run("ticket_service.py")
    assert [each["answered_by"] == "taught" for each in routed] == [False, True]
