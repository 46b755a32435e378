import pytest

from byheart.config.settings import Settings
from byheart.jobs.request_file import RequestFileTask
from tests.server.tooling import TOOLS, chat_with_example

CHAT = "/v1/chat/completions"
HI = {"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]}
SET = [{"function": {"name": "a", "parameters": {"properties": {"a": {"uniqueItems": True}}}}}]


@pytest.mark.parametrize(
    ("url", "body", "is_reused"),
    [
        (CHAT, HI | {"temperature": 1, "n": 2, "documents": [], "user": "ann"}, True),
        (CHAT, HI | {"tools": TOOLS, "response_format": {"type": "text"}}, True),
        (CHAT, HI | {"response_format": {"type": "json_object"}}, False),
        (CHAT, HI | {"structured_outputs": {"json_object": True}}, False),
        ("/v1/embeddings", {"input": ["a", "b"], "truncate": True}, True),
        ("/v1/responses", {"input": "Hi", "max_output_tokens": 5, "tools": 7}, True),
        (CHAT, HI | {"documents": [{"text": "a"}]}, False),
        (CHAT, HI | {"tools": SET}, False),
        (CHAT, {"messages": chat_with_example()}, False),
        ("/v1/classify", {"input": "a", "examples": [{"text": "a", "label": "b"}]}, False),
    ],
)
def test_a_line_keeps_its_place_in_an_old_journal_unless_its_answer_may_differ(url, body, is_reused):
    as_released = {"url": url, "body": body | {"model": None}}
    assert (RequestFileTask({}).question({"url": url, "body": body}) == as_released) == is_reused


def test_a_line_with_documents_is_redone_when_other_passages_would_be_read():
    def questions(body):
        tasks = (RequestFileTask.from_settings(Settings(passages=count)) for count in (2, 4))
        return {str(task.question({"url": CHAT, "body": body})) for task in tasks}

    assert (len(questions(HI)), len(questions(HI | {"documents": ["a"]}))) == (1, 2)
