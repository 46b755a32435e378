import json
import os
import subprocess
import sys

import pytest

from byheart.cli.documents import read_documents, separate_question
from byheart.errors import RequestError
from byheart.tables.documents import Reader
from tests.retrieval.handbook import handbook

QUESTION = "How many days of leave do employees get?"
CITATION = '[1] handbook.txt, line 5: "Every employee may take 27 days of annual leave on full ..."'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "handbook.txt").write_text(handbook(8))
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "the menu").write_text("Soup is served on Mondays.")


@pytest.fixture
def run(home, smollm2):
    def run(*arguments, stdin=""):
        command = [sys.executable, "-m", "byheart", "run", "smollm2-135m", "-n", "24"]
        environment = os.environ | {"BYHEART_HOME": str(home)}
        return subprocess.run(
            [*command, *arguments], input=stdin, capture_output=True, text=True, env=environment
        )

    return run


def test_it_answers_from_passages_and_cites_them_however_the_files_are_given(run):
    flags = ["--passages", "2", "--document", "more/the menu"]
    result = run(*flags, "handbook.txt", QUESTION)
    answer, sources = result.stdout.split("\n\nSources:\n")
    assert "27" in answer
    assert sources.splitlines()[0] == CITATION
    assert len(sources.splitlines()) == 2
    assert run(*flags, "--document", "handbook.txt", "--no-cache", stdin=QUESTION).stdout == result.stdout


def test_a_form_keeps_standard_output_to_itself_and_passages_fit_a_small_context(run):
    flags = ["-c", "160", "-j", '{"type": "integer", "maximum": 99, "minimum": 0}', QUESTION]
    assert "context of 160" in run("-f", "handbook.txt", *flags).stderr
    result = run("--document", "handbook.txt", *flags)
    assert isinstance(json.loads(result.stdout), int)
    assert CITATION in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.txt", "Why?"], "cannot read missing.txt"),
        (["handbook.txt", "missing.pdf"], "cannot read missing.pdf"),
        (["handbook.txt", "Why", "not?"], "there is no file 'Why'; a question with spaces needs quotes"),
        (["handbook.txt", " "], "the question is empty"),
        (["-"], "give the question as an argument"),
        (["handbook.txt", "--serve"], "--serve takes no prompt, file"),
    ],
)
def test_a_mistake_is_one_line(run, arguments, cause):
    result = run("--document", *arguments, stdin="Some text." if "-" in arguments else "")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr


@pytest.mark.parametrize("question", ["Why?", "Summarise", "What is in notes.txt", "Why? " * 2000], ids=len)
def test_the_question_may_stand_anywhere_among_the_files(question):
    files = ["more/the menu", "-", "handbook.txt"]
    for place in range(4):
        assert separate_question([*files[:place], question, *files[place:]]) == (files, [question])


def test_a_folder_stands_for_its_files_and_each_is_read_once():
    documents = read_documents(["more", "handbook.txt", "./handbook.txt", "more/the menu"], Reader())
    assert [document.name for document in documents] == ["more/the menu", "handbook.txt"]


def test_a_mailbox_stands_for_its_messages_and_a_picture_does_not_stop_a_folder(tmp_path, caplog):
    (tmp_path / "more" / "in.mbox").write_text("From a\nSubject: A\n\nOne\n\nFrom b\nSubject: B\n\nTwo\n")
    (tmp_path / "more" / "logo.png").write_text("damaged")
    names = [document.name for document in read_documents(["more"], Reader())]
    assert names == ["more/in.mbox#1", "more/in.mbox#2", "more/the menu"] and "logo.png" in caplog.text
    with pytest.raises(RequestError, match=r"logo\.png is not a PNG"):
        read_documents(["more/logo.png"], Reader())


def test_an_empty_folder_or_a_blank_file_is_refused(tmp_path):
    (tmp_path / "none").mkdir()
    with pytest.raises(RequestError, match="none has no documents"):
        read_documents(["none"], Reader())
    (tmp_path / "none" / "blank.txt").write_text(" \n\n")
    with pytest.raises(RequestError, match=r"blank\.txt is empty"):
        read_documents(["none"], Reader())
