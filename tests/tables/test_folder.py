import os
import subprocess
import sys

import pytest

from byheart.errors import RequestError
from byheart.tables import text
from byheart.tables.documents import Reader
from byheart.tables.read import read_table
from tests.tables.samples import FakeOcr, pdf, picture, saved, text_of

MAILBOX = "".join(f"From a@example.com Mon Mar  2 09:00:00 2026\nSubject: {n}\n\nBody\n\n" for n in "AB")


def rows_of(path, **options):
    return {row["file"]: getattr(row, "reason", row["text"]) for row in read_table(str(path), **options).rows}


def test_a_folder_is_a_table_in_which_a_bad_file_fails_alone(tmp_path, caplog):
    (tmp_path / "sub").mkdir()
    files = {
        "a.txt": b"\xef\xbb\xbfone\r\ntwo",
        "sub/b.PDF": pdf("First page", "Second page"),
        "sub/in.mbox": MAILBOX.encode(),
        "other.mbox": b"Dear all",
        "scan.png": saved(picture()),
        "broken.docx": b"no zip",
        "latin.txt": b"caf\xe9",
        ".DS_Store": b"\0",
        "~$lock.docx": b"\0",
        "sums.xlsx": b"\0",
        "sub/old.zip": b"\0",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "gone.txt").symlink_to("nowhere")
    assert rows_of(tmp_path, ocr=FakeOcr()) == {
        "a.txt": "one\ntwo",
        "broken.docx": "cannot read broken.docx as a Word file: it is in another format",
        "gone.txt": "cannot read gone.txt: No such file or directory",
        "latin.txt": "latin.txt is not UTF-8 text: line 1 has the byte 0xe9; save it as UTF-8, or give "
        "batch its --encoding, such as cp1252 or utf-16",
        "other.mbox": "other.mbox is not a mailbox: it does not start with a From line",
        "scan.png": "seen by OCR",
        "sub/b.PDF": "First page\n\fSecond page",
        "sub/in.mbox#1": "Subject: A\n\nBody",
        "sub/in.mbox#2": "Subject: B\n\nBody",
    }
    assert "and not 'sub/old.zip', 'sums.xlsx'" in caplog.text


def test_a_mailbox_needs_no_suffix(tmp_path):
    (tmp_path / "Inbox").write_text(MAILBOX)
    (tmp_path / "note").write_text("From Ada\nTotal: 5")
    messages = {f"Inbox#{number}": f"Subject: {each}\n\nBody" for number, each in enumerate("AB", 1)}
    assert rows_of(tmp_path / "Inbox") == messages
    assert rows_of(tmp_path) == messages | {"note": "From Ada\nTotal: 5"}
    assert Reader().read_file(tmp_path / "Inbox") == "\n\n".join(messages.values())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_is_spelt_out(tmp_path):
    (path := tmp_path / os.fsdecode(b"caf\xe9.md")).write_text("one")
    assert rows_of(tmp_path) == rows_of(path) == {"caf\\xe9.md": "one"}


def test_documents_past_the_limit_are_counted_and_not_read(tmp_path):
    (tmp_path / "in.mbox").write_text(MAILBOX)
    expected = {"in.mbox#1": "Subject: A\n\nBody", "in.mbox#2": "it is past --limit"}
    assert rows_of(tmp_path, limit=1) == rows_of(tmp_path / "in.mbox", limit=1) == expected


@pytest.mark.parametrize("wanted", [[], ["text"]])
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "Dear Sir,\nWe paid, late.\nThanks\nAda\n", None),
        ("a.md", "a,b\n1,2\n", None),
        ("a.html", "<p>Paid", "Paid"),
        ("a.eml", "Subject: Paid\n\n", "Subject: Paid"),
    ],
)
def test_one_document_is_a_table_of_one_row(tmp_path, name, content, expected, wanted):
    (tmp_path / name).write_text(content)
    assert rows_of(tmp_path / name, wanted=wanted) == {name: expected or content}


def test_a_format_is_known_by_its_first_bytes():
    assert text_of(pdf("Paid"), "download") == "Paid"
    assert text_of(r"{\rtf1 Paid}", "a.doc") == text_of("<html><p>Paid", "a.doc") == "Paid"
    with pytest.raises(RequestError, match="save it as EML"):
        text_of(b"", "a.msg")


def test_an_oversized_document_is_refused(monkeypatch):
    monkeypatch.setattr(text, "MAX_DOCUMENT_MB", 1)
    with pytest.raises(RequestError, match="more than 1 MB"):
        text_of(b"x" * (2 << 20), "a.txt")


def test_plain_text_waits_for_no_formats_library(tmp_path):
    (tmp_path / "a.txt").write_text("one")
    code = (
        "import sys; from byheart.tables.read import read_table; read_table(sys.argv[1]); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert not {"anydoc", "lxml", "PIL", "pypdfium2", "python_calamine", "rapidocr"}.intersection(modules)
