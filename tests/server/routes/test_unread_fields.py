"""A field that would change the answer is used or refused, on every route."""

import pytest

from tests.server.routes.test_agents import prompts  # noqa: F401 (a fixture)

HI = [{"role": "user", "content": "Hi"}]
BODIES = {
    "/v1/chat/completions": {"messages": HI},
    "/v1/completions": {"prompt": "Hi"},
    "/completion": {"prompt": "Hi"},
    "/v1/responses": {"input": "Hi"},
    "/v1/messages": {"messages": HI},
}
MOODS = {"input": "It was blue.", "labels": ["positive", "negative"]}


@pytest.mark.parametrize("route", BODIES)
def test_what_a_route_cannot_honour_is_refused_by_name(http, route):
    asking = {
        "documents": [{"text": "a"}],
        "chat_template": "a",
        "mirostat": 2,
        "bad_words": ["a"],
        "format": "json",
    }
    if route == "/v1/chat/completions":
        del asking["documents"]
    for field, value in asking.items():
        response = http.post(route, json=BODIES[route] | {"max_tokens": 1, field: value})
        assert (response.status_code, response.json()["error"]["message"]) == (
            400,
            f"{field} is not supported",
        )
    neutral = {"documents": [], "mirostat": 0, "n": 1, "logprobs": None, "user": "ann", "max_tokens": 0}
    http.post(route, json=BODIES[route] | neutral).raise_for_status()


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("/v1/chat/completions", {"messages": HI, "system": "Be brief."}, "system"),
        ("/v1/chat/completions", {"messages": [HI[0] | {"images": ["AAAA"]}]}, "messages[0].images"),
        ("/v1/completions", {"prompt": "Hi", "tools": [{"function": {"name": "a"}}]}, "tools"),
        ("/v1/responses", {"input": "Hi", "session": "a"}, "session"),
        ("/v1/responses", {"input": "Hi", "n": 2}, "n"),
        ("/tokenize", {"messages": HI, "add_generation_prompt": False}, "add_generation_prompt"),
        ("/v1/classify", MOODS | {"multi_label": True}, "multi_label"),
        ("/v1/classify", MOODS | {"examples": [{"text": "a", "label": "odd"}]}, "examples[0].label"),
    ],
)
def test_another_routes_field_is_refused(http, route, body, field):
    assert http.post(route, json=body | {"max_tokens": 1}).json()["error"]["param"] == field


@pytest.mark.parametrize("route", BODIES)
def test_forms_and_other_apis_names_for_options_work_on_every_route(http, route):
    body = BODIES[route] | {"choice": ["Quite so, and more"], "stop_sequences": [","], "max_new_tokens": 9}
    text = http.post(route, json=body).text
    assert '"Quite so"' in text


def test_the_classifiers_examples_are_earlier_turns(http, prompts):  # noqa: F811
    http.post("/v1/classify", json=MOODS | {"examples": [{"text": "So red.", "label": "negative"}]})
    example = 'Text: "So red."\nassistant\nThe text belongs to the category "negative".'
    (prompt,) = prompts
    assert f'{example}\nuser\nText: "It was blue."' in prompt
