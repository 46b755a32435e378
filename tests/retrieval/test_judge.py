import pytest

from byheart.config.settings import Settings
from byheart.retrieval.encoders import Reranker
from byheart.retrieval.passages import Document
from byheart.retrieval.queries import of_field, of_prompt
from byheart.retrieval.retriever import Retriever
from tests.retrieval.handbook import FACTS, handbook

HANDBOOK = Document("handbook.txt", handbook(8))
GERMAN = Document("regeln.txt", "Die Kleiderordnung verlangt von allen Angestellten einen dunklen Anzug.")
UNANSWERED = of_prompt("What is the dress code?")


@pytest.fixture(scope="module")
def retriever(home):
    with Retriever(Settings(home=home)) as retriever:
        yield retriever


def verdict(retriever, queries, documents=(HANDBOOK,)):
    return retriever.judge.is_answered(queries, retriever.search(documents, 4096))


@pytest.mark.parametrize("prompt", [*FACTS, "are lockers cleaned", "Is there a gym? Who owns ZX-4471?"])
def test_an_answered_question_is_not_declined(retriever, prompt):
    assert verdict(retriever, of_prompt(prompt)) is True


@pytest.mark.parametrize(
    "prompt", ["is there a gym", "What is the dress code? Answer in one sentence.", "Who won the World Cup?"]
)
def test_an_unanswered_question_is(retriever, prompt):
    assert verdict(retriever, of_prompt(prompt)) is False


def test_a_passage_on_the_subject_is_not_enough(retriever):
    question = "What is the caretaker's surname?"
    assert retriever.search([HANDBOOK], 4096).rank(question)[0].score > -5
    assert verdict(retriever, of_prompt(question)) is False


@pytest.mark.parametrize(
    ("field", "expected"), [("leave_days", True), ("dress_code", False), ("kleiderordnung", None)]
)
def test_fields(retriever, field, expected):
    assert verdict(retriever, of_field(field)) is expected


def test_nothing_is_declined_if_a_document_or_the_question_is_not_english(retriever):
    assert verdict(retriever, UNANSWERED) is False
    assert verdict(retriever, UNANSWERED, [HANDBOOK, GERMAN]) is None
    assert verdict(retriever, of_prompt("Will jemand einen Anzug tragen?")) is None


def test_nothing_is_declined_by_a_reranker_that_scores_otherwise(home, monkeypatch):
    score = Reranker.score
    monkeypatch.setattr(Reranker, "score", lambda *arguments: score(*arguments) - 1)
    with Retriever(Settings(home=home)) as other:
        assert verdict(other, UNANSWERED) is None
