from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.retrieval import retriever as retrieval
from byheart.retrieval.index import PassageIndex
from byheart.retrieval.passages import Document
from byheart.retrieval.retriever import Retriever, with_those_that_fit
from tests.retrieval.handbook import FACTS, handbook

DOCUMENTS = [Document("empty.txt", " \n"), Document("handbook.txt", handbook())]
ROOM = 4096


@pytest.fixture(scope="module")
def retriever(home):
    with Retriever(Settings(home=home, passages=2)) as retriever:
        yield retriever


@pytest.mark.parametrize("question", FACTS)
def test_the_passage_with_the_answer_comes_first(retriever, question):
    best, _ = retriever.search(DOCUMENTS, ROOM).find([question])
    assert best.text.startswith(FACTS[question])


def test_each_query_gets_a_passage(retriever):
    found = retriever.search(DOCUMENTS, ROOM).find(list(FACTS))
    assert [passage.text.partition(". ")[0] + "." for passage in found[:3]] == list(FACTS.values())


def test_the_same_passages_with_no_cache_and_from_many_threads(retriever, home):
    with Retriever(Settings(home=home, passages=2, cache=False)) as uncached, ThreadPoolExecutor() as pool:
        found = list(pool.map(lambda question: uncached.search(DOCUMENTS, ROOM).find([question]), FACTS))
    assert found == [retriever.search(DOCUMENTS, ROOM).find([question]) for question in FACTS]


def test_little_room_makes_passages_shorter_and_fewer(retriever):
    (only,) = retriever.search([Document("short.txt", handbook(4))], 40).find(["Where do bicycles belong?"])
    assert only.text.startswith("Bicycles belong in the shed")
    assert len(only.text.split()) < 20


def test_no_text_and_too_much_are_refused(retriever, monkeypatch):
    with pytest.raises(RequestError, match="no text"):
        retriever.search(DOCUMENTS[:1], ROOM).find(["Why?"])
    monkeypatch.setattr(retrieval, "MAX_CHARACTERS", 3)
    with pytest.raises(RequestError, match="at most 3 characters, not 4"):
        retriever.search([Document("a.txt", "four")], ROOM).find(["Why?"])


@pytest.mark.parametrize(
    ("query", "found"),
    [("Who paid?", [1]), ("CAFE", [2]), ('NOT "rent* OR (text:', [0]), ("???", []), ("_", []), ("", [])],
)
def test_a_querys_words_are_only_words(query, found):
    assert (
        PassageIndex(["Rents rose.", "Ann paid.", "A café."], np.eye(3, dtype=np.float32)).by_words(query, 5)
        == found
    )


def test_the_worst_passages_make_way_when_the_prompt_is_too_long():
    def ask(passages):
        if len("".join(passages)) > 2:
            raise RequestError("too long", code="context_length_exceeded")
        return "answer"

    assert with_those_that_fit(["a", "b", "c", "d"], ask) == ("answer", ["a", "b"])
    with pytest.raises(RequestError, match="too long"):
        with_those_that_fit(["abc", "d"], ask)
