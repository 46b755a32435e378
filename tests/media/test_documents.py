import base64
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from byheart.config.settings import Settings
from byheart.decoding.abandonment import abandoned_on_exit
from byheart.errors import RequestError
from byheart.media import documents, readers
from byheart.media.documents import DocumentReader, Reading
from byheart.media.file_parts import FilePart, document_part, suffix_of
from tests.server.routes.test_documents import PDF

MAILBOX = b"".join(b"From a Mon Jan 1 10:00:00 2024\nSubject: %d\n\nHello.\n\n" % n for n in (1, 2))


def file(name, data):
    return FilePart(name, data=base64.b64encode(data).decode()).at("here")


@pytest.fixture
def reading(tmp_path):
    def start(reader=None, **settings):
        return Reading(reader or DocumentReader(Settings(home=tmp_path, **settings)), "", None, store=True)

    return start


@pytest.fixture
def stuck(monkeypatch):
    """Each reader is a process that never ends. Has those that were started."""
    start, processes = subprocess.Popen, []

    def never(_, **options):
        processes.append(start(["sleep", "600"], **options))
        never.started.set()
        return processes[-1]

    never.started, never.processes = threading.Event(), processes
    monkeypatch.setattr(subprocess, "Popen", never)
    return never


def test_a_reader_that_overruns_is_killed(reading, stuck):
    with pytest.raises(RequestError, match=r"here: a.pdf was not read within the 0.05 seconds"):
        reading(read_seconds=0.05).read(file("a.pdf", PDF))
    assert [process.returncode for process in stuck.processes] == [-9]


def test_a_reader_that_nobody_waits_for_is_killed(reading, stuck):
    with ThreadPoolExecutor() as pool:
        with abandoned_on_exit():
            future = pool.submit(copy_context().run, reading().read, file("a.pdf", PDF))
            stuck.started.wait()
        assert future.exception().code == "cancelled"
    assert [process.returncode for process in stuck.processes] == [-9]


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [
        ("MAX_PAGES", 1, "a.pdf has 2 pages, and the limit is 1"),
        ("MAX_MEGABYTES", 0, "pass the limit of 0 MiB"),
        ("MAX_CHARACTERS", 9, "more than 9 characters"),
        ("MAX_READER_MEGABYTES", 1, "more than 1 MiB of memory"),
    ],
)
def test_each_limit_is_named(reading, monkeypatch, limit, value, cause):
    monkeypatch.setattr(readers if hasattr(readers, limit) else documents, limit, value)
    with pytest.raises(RequestError, match=cause):
        reading().read(file("a.pdf", PDF))


def test_the_same_bytes_are_read_once_until_they_are_forgotten(reading, tmp_path, monkeypatch):
    runs, reader = [], DocumentReader(Settings(home=tmp_path))
    monkeypatch.setattr(documents, "run_reader", lambda _, job: runs.append(job.name) or ["Text."])
    with ThreadPoolExecutor() as pool:
        names = list(pool.map(lambda name: reading(reader).read(file(name, PDF))[0].name, "abcd"))
    assert (names, len(runs)) == (list("abcd"), 1)
    reader.forget(None)
    reading(reader).read(file("a", PDF))
    assert len(runs) == 2


def test_plain_text_needs_no_process_and_none_of_the_time(reading, stuck):
    request = reading(read_seconds=0.01)
    for number in range(1000):
        data = b"\xef\xbb\xbfNote\r\n%d\r\n" % number
        assert request.read(file("a.md", data)) == [("a.md", f"Note\n{number}", False)]
    assert not stuck.processes


def test_files_that_differ_only_at_their_ends_are_told_apart(reading):
    request = reading()
    assert [request.read(file("a", b"a" * (3 << 20) + end))[0].text[-1] for end in (b"1", b"2")] == ["1", "2"]


@pytest.mark.parametrize("name", ["in.mbox", "Inbox"])
def test_a_mailbox_is_searched_as_its_messages(reading, name):
    first, second = reading().read(file(name, MAILBOX), split=True)
    assert (first.name, second.name) == (f"{name}#1", f"{name}#2") and "Subject: 2" in second.text


@pytest.mark.parametrize(
    ("name", "media_type", "data", "suffix"),
    [
        ("Report.DOCX", "application/octet-stream", b"PK", ".docx"),
        ("", "text/html", b"<p>", ".html"),
        ("Terms v1.2", "application/pdf", b"\n%PDF-", ".pdf"),
        ("notes.txt", "", b"%PDF-", ".pdf"),
        ("data.pdf", "text/plain", b"Hi", ".txt"),
        ("data.pdf", "text/csv", b"a,b", ""),
        ("a.pdf", "application/octet-stream", b"\n%PDF-", ".pdf"),
        ("prices.csv", "application/vnd.ms-excel", b"a,b", ""),  # what browsers on Windows call a CSV file
    ],
)
def test_the_format_comes_from_the_bytes_the_name_or_the_media_type(name, media_type, data, suffix):
    assert suffix_of(name, media_type, data) == suffix


def test_anthropics_title_and_context_are_shown_and_its_citations_refused():
    block = {"type": "document", "source": {"type": "content", "content": "Hi"}, "title": "A", "context": "B"}
    assert document_part(block).preface == "From A:\nB"
    with pytest.raises(ValueError, match="citations are not supported"):
        document_part(block | {"citations": {"enabled": True}})
