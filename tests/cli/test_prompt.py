import os
import sys

import pytest

from byheart.cli import prompt
from byheart.cli.prompt import gather, read_document, read_template, unescape
from byheart.errors import RequestError
from byheart.tables.documents import Reader


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of standard input."""
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb") as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield writer


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (r"a\nb\t\"c\"\'", 'a\nb\t"c"\''),
        (r"C:\\new", r"C:\new"),
        (r"caf\xc3\xa9 é", "café é"),
        (r"\d \x4 \u00e9 " + "\\", r"\d \x4 \u00e9 " + "\\"),
    ],
)
def test_escapes_are_llama_cpps(typed, meant):
    assert unescape(typed) == meant


@pytest.mark.parametrize(
    ("piped", "argument", "whole"),
    [(b"text\n", None, "text"), (b"text\n", "Why?", "text\n\nWhy?"), (b"", "Why?", "Why?")],
)
def test_standard_input_goes_before_the_prompt(pipe, piped, argument, whole):
    pipe.write(piped)
    pipe.close()
    assert gather(argument, None, Reader()) == whole


def test_an_idle_pipe_is_left_out_with_a_warning(pipe, monkeypatch, caplog):
    monkeypatch.setattr(prompt, "IDLE_STDIN_SECONDS", 0)
    assert gather("Why?", None, Reader()) == "Why?"
    assert "standard input is silent" in caplog.text


def test_a_file_from_windows_reads_the_same_and_leaves_standard_input_alone(pipe, tmp_path):
    (tmp_path / "notes.txt").write_bytes("\ufeffcafé\\n\r\ntwo\r".encode())
    assert gather("Why?", str(tmp_path / "notes.txt"), Reader()) == "café\\n\ntwo\n\nWhy?"


def test_bad_bytes_are_refused_with_their_place(pipe, tmp_path):
    latin = "one\ncafé".encode("latin-1")
    (tmp_path / "notes.txt").write_bytes(latin)
    with pytest.raises(RequestError, match=r"notes\.txt is not UTF-8 text: line 2 has the byte 0xe9"):
        gather(None, str(tmp_path / "notes.txt"), Reader())
    with pytest.raises(RequestError, match="the prompt is not UTF-8"):
        gather(unescape(r"\xff"), None, Reader())
    pipe.write(latin)
    pipe.close()
    with pytest.raises(RequestError, match="standard input is not UTF-8"):
        gather("Why?", "-", Reader())


def test_nothing_at_all_is_refused(pipe):
    pipe.close()
    with pytest.raises(RequestError, match="the prompt is empty"):
        gather(None, None, Reader())


def test_an_empty_file_is_refused_even_with_a_prompt(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(RequestError, match=r"notes\.txt is empty"):
        gather("Why?", str(tmp_path / "notes.txt"), Reader())


def test_a_web_page_is_converted_as_a_document_and_not_as_a_template(tmp_path):
    path = tmp_path / "a.html"
    path.write_text("<b>{text}</b>\n")
    assert (read_document(str(path), Reader()), read_template(str(path))) == ("{text}", "<b>{text}</b>")
