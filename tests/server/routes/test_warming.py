import copy
import errno
from contextlib import closing

import pytest

from byheart.chat.template import ChatTemplate
from byheart.config.settings import Settings
from byheart.runtime.language import Runtime
from byheart.store.folder import Folder

CHAT, COMPLETIONS, WARM = "/v1/chat/completions", "/v1/completions", "/v1/warm"
QUESTION = "Who pays?"
# As Gemma's does, it writes the system message into the first of the user's.
MERGING = (
    "{% for turn in messages[1:] %}<|im_start|>{{ turn.role }}\n"
    "{{ messages[0].content + '\n\n' if loop.first }}{{ turn.content | trim }}<|im_end|>\n{% endfor %}"
)


@pytest.fixture
def document(request):
    """One that no other test has sent."""
    return f"{request.node.name} is a lease. " + "The tenant pays the rent on Mondays. " * 8 + "Signed."


def message(role, content):
    return {"role": role, "content": content}


def assert_hits(http, warming, route, asking, document_tokens):
    warmed = http.post(WARM, json=warming).json()
    usage = http.post(route, json={**asking, "max_tokens": 1}).json()["usage"]
    assert warmed["warmed"] is True
    assert warmed["cached_tokens"] < 40
    assert usage["prompt_tokens_details"]["cached_tokens"] == warmed["tokens"] >= document_tokens


def test_a_document_at_the_start_of_the_users_message(http, runtime, document):
    asking = {"messages": [message("user", f"{document}\n\n{QUESTION}")]}
    length = len(runtime.tokenizer.encode(document))
    assert_hits(http, {"messages": [message("user", document)]}, CHAT, asking, length)


@pytest.mark.parametrize("template", [None, MERGING], ids=["own", "merging"])
def test_a_document_as_the_system_message(start_server, runtime, monkeypatch, document, template):
    if template:
        tokenizer = copy.copy(runtime.tokenizer)
        tokenizer.chat_template = template
        monkeypatch.setattr(runtime, "template", ChatTemplate(tokenizer))
    system = message("system", document)
    with start_server(runtime) as http:
        asking = {"messages": [system, message("user", QUESTION)]}
        assert_hits(
            http, {"messages": [system], "pin": True}, CHAT, asking, len(runtime.tokenizer.encode(document))
        )


def test_a_raw_prompt(http, runtime, document):
    prompt = document.replace("test", "Raw", 1)
    asking = {"prompt": f"{prompt} {QUESTION}"}
    assert_hits(http, {"prompt": prompt}, COMPLETIONS, asking, len(runtime.tokenizer.encode(prompt)))


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({}, "messages"),
        ({"prompt": "Hi", "messages": [message("user", "Hi")]}, "messages"),
        ({"prompt": ""}, "prompt"),
        ({"prompt": "word " * 5000}, "prompt"),
        ({"prompt": "Hi", "pin": "firmly"}, "pin"),
        ({"prompt": "Hi", "pin": True, "store": False}, "pin"),
    ],
)
def test_a_bad_field_is_named(http, body, param):
    response = http.post(WARM, json=body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)


def test_warming_needs_the_cache(start_server, runtime):
    with start_server(runtime, cache=False) as http:
        response = http.post(WARM, json={"prompt": "Hi"})
    assert (response.status_code, response.json()["error"]["code"]) == (400, "cache_off")


def test_a_prompt_that_does_not_reach_the_disk_is_not_called_warm(start_server, fresh_home, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with (
        closing(Runtime("smollm2-135m", Settings(home=fresh_home, cache_size_mb=1))) as runtime,
        start_server(runtime) as http,
    ):
        too_long = http.post(WARM, json={"prompt": "word " * 40})
        assert (too_long.status_code, "--cache-size-mb" in too_long.text) == (400, True)

        http.post("/v1/sessions", json={"id": "ann", "messages": [message("system", "Be brief.")]})
        with monkeypatch.context() as full:
            full.setattr(Folder, "_write", fail)
            for route, body in ((WARM, {"prompt": "Hi"}), ("/v1/sessions/ann/save", {})):
                refused = http.post(route, json=body)
                assert (refused.status_code, "No space left" in refused.text) == (500, True)
            # These never promised the disk.
            assert http.post(WARM, json={"prompt": "Hi", "store": False}).json()["warmed"] is True
            assert http.post("/v1/sessions/ann/load").status_code == 200
            assert http.post(COMPLETIONS, json={"prompt": "Hi", "max_tokens": 0}).status_code == 200
        assert http.post(WARM, json={"prompt": "Hi"}).json()["warmed"] is True
