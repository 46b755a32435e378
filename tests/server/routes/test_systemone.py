"""/v1/systemone, with TypeSafe's own client."""

from contextlib import closing

import pytest
import typesafe_sdk
from typesafe_sdk import Choice, Noul, Score, TypeSafeClient

from byheart.config.settings import Settings
from byheart.protocols.systemone import _answer
from byheart.runtime.language import Runtime
from byheart.server.reading import zstd
from tests.pictures import saved, sign
from tests.retrieval.handbook import handbook

ROUTE = "/v1/systemone"
STATE = "Customer message: I was charged twice for my order last week and nobody has replied."
LEVELS = ["can wait", "this week", "today", "right now"]
ANGRY = {"type": "noul", "instructions": "Is the customer angry?"}
TEN = {
    "team": {"type": "choice", "instructions": "Which team?", "criteria": {"repairs": None, "sales": None}},
    "about": {
        "type": "choice",
        "instructions": "About what?",
        "criteria": dict.fromkeys(["keys", "pay", "food"]),
    },
    "urgency": {"type": "score", "instructions": "How urgent is this?", "criteria": LEVELS},
    "tone": {"type": "score", "instructions": "How formal is it?", "criteria": ["casual", "plain", "formal"]},
} | {
    thing: {"type": "noul", "instructions": f"Does the text mention {thing}?"}
    for thing in ("lockers", "bicycles", "salaries", "Paris", "dogs", "holidays")
}


@pytest.fixture(scope="module")
def typesafe(http):
    with TypeSafeClient(api_key="none", base_url=str(http.base_url).rstrip("/"), timeout=60) as client:
        yield client


def test_each_kind_of_question_gets_its_typed_answer(typesafe, runtime):
    questions = {
        "route": Choice(instructions="Which team?", criteria={"billing": "Charges", "shipping": None}),
        "angry": Noul(instructions="Is the customer angry?"),
        "urgency": Score(instructions={"ask": "How urgent?"}, criteria=LEVELS),
        "only": Choice(criteria={"one": None}),
    }
    reply = typesafe.system_one(STATE, questions)
    route, urgency = reply.choices["route"], reply.scores["urgency"]
    assert route.probabilities[route.choice] == max(route.probabilities.values())
    assert sum(route.probabilities.values()) == pytest.approx(1) == sum(urgency.probabilities.values())
    assert urgency.legend == dict(enumerate(LEVELS)) and 0 < urgency.score < 3
    assert 0 < reply.nouls["angry"].noul < 1
    assert reply.choices["only"].probabilities == {"one": 1}
    assert (reply.model, reply.usage.output_tokens) == (runtime.name, 0)
    assert [model.name for model in typesafe.models.list().models] == [runtime.name]


def test_the_answer_follows_the_state(typesafe):
    question = {
        "it": Choice(instructions="Which city does Ann live in?", criteria={"Paris": None, "Oslo": None})
    }
    for city in ("Paris", "Oslo"):
        assert typesafe.system_one({"name": "Ann", "lives in": city}, question).choices["it"].choice == city


def test_scores_and_confidences_are_those_of_llama_servers_example():
    urgency = _answer({"type": "score", "criteria": LEVELS}, [0.0023, 0.116, 0.6753, 0.2064])
    assert (urgency["score"], urgency["confidence"]) == pytest.approx((2.0858, 0.673))
    route = {"type": "choice", "criteria": dict.fromkeys("abc")}
    assert _answer(route, [0.9998, 0.0001, 0.0001])["confidence"] == pytest.approx(0.9997)
    assert _answer(route, [1 / 3] * 3)["confidence"] == 0


@pytest.mark.same_bits
def test_ten_questions_compute_less_than_twice_what_one_does_even_with_no_cache(start_server, home, smollm2):
    computed = []
    with closing(Runtime("smollm2-135m", Settings(home=home, cache=False))) as runtime:
        forward = runtime.backend.forward
        runtime.backend.forward = lambda chunks: (
            computed.append(sum(len(chunk.tokens) for chunk in chunks)),
            forward(chunks),
        )[1]
        state = runtime.tokenizer.decode(runtime.tokenizer.encode(handbook(12))[:500])
        with start_server(runtime) as http:
            one = http.post(ROUTE, json={"state": state, "questions": {"dogs": TEN["dogs"]}}).json()
            cost_of_one = sum(computed)
            ten = http.post(ROUTE, json={"state": state, "questions": TEN}).json()
    assert 500 < cost_of_one < sum(computed) - cost_of_one < 1.6 * cost_of_one
    assert ten["answers"]["dogs"] == one["answers"]["dogs"]
    assert ten["usage"]["input_tokens"] > 5000 > ten["usage"]["input_tokens_details"]["cached_tokens"] * 0.9


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"state": None}, "state"),
        ({"state": "word " * 5000}, "state"),
        ({"stream": True}, "stream"),
        ({"questions": {}}, "questions"),
        ({"questions": {"a": "Why?"}}, "questions.a"),
        ({"questions": {"a": {"type": "box"}}}, "questions.a.type"),
        ({"questions": {"a": {"type": "noul"}}}, "questions.a.instructions"),
        ({"questions": {"a": ANGRY | {"criteria": {"yes": "Very"}}}}, "questions.a.criteria.yes"),
        ({"questions": {"a": {"type": "choice", "criteria": ["x", "y"]}}}, "questions.a.criteria"),
        ({"questions": {"a": {"type": "score", "criteria": ["x"] * 11}}}, "questions.a.criteria"),
        ({"images": ["/etc/hostname"]}, "images[0]"),
    ],
)
def test_a_bad_request_names_its_field(http, change, param):
    response = http.post(ROUTE, json={"state": STATE, "questions": {"a": ANGRY}} | change)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)


def test_images_get_a_501_from_a_model_that_cannot_see(http):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    for change in ({"files": [image["image_url"]["url"]]}, {"state": [{"role": "user", "content": [image]}]}):
        assert http.post(ROUTE, json={"state": STATE, "questions": {"a": ANGRY}} | change).status_code == 501


def test_the_client_compresses_a_long_body_and_a_bomb_is_refused(http, typesafe):
    reply = typesafe.system_one(STATE, {"a": ANGRY}, extra_body={"user": "a" * 2000})
    assert reply.raw_http_response.request.headers["content-encoding"] == "zstd"
    with pytest.raises(typesafe_sdk.TypeSafeError, match="larger than the limit"):
        typesafe.system_one(" " * (9 << 20), {"a": ANGRY})
    cut = zstd.compress(b"{}")[:-1]
    assert http.post(ROUTE, content=cut, headers={"Content-Encoding": "zstd"}).status_code == 400


def test_the_clients_form_with_an_image_is_read(typesafe):
    with pytest.raises(typesafe_sdk.TypeSafeError, match="cannot read images"):
        state = {"photo": typesafe_sdk.Image(saved(sign("TIGER", "red")))}
        typesafe.system_one(state, {"a": ANGRY}, retry=typesafe_sdk.RetryPolicy(max_retries=0))
