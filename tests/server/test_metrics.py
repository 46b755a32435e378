from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from byheart.config.settings import Settings
from byheart.decoding.request import Failed, Ticket
from byheart.errors import EngineError
from byheart.runtime.language import Runtime

CHAT = "/v1/chat/completions"
SENTENCE = "The quick brown fox jumps over the lazy dog near the bank of the river."


class Scrape:
    def __init__(self, http, **options):
        self.text = http.get("/metrics", **options).raise_for_status().text
        self.samples = [
            each for family in text_string_to_metric_families(self.text) for each in family.samples
        ]

    def __call__(self, name, **labels):
        return sum(
            sample.value
            for sample in self.samples
            if sample.name == f"byheart_{name}" and labels.items() <= sample.labels.items()
        )


def chat(text, **fields):
    return {"messages": [{"role": "user", "content": text}], "temperature": 0, "max_tokens": 24, **fields}


def test_every_token_is_counted_once_by_its_source(start_server, fresh_home, smollm2):
    settings = Settings(home=fresh_home, ctx_size=512)
    copying = chat(f"Repeat this: {SENTENCE} {SENTENCE}")
    schema = {"type": "object", "properties": {"name_of_the_animal": {"enum": ["fox", "dog"]}}}
    form = {"type": "json_schema", "schema": schema | {"required": ["name_of_the_animal"]}}

    with closing(Runtime("smollm2-135m", settings)) as runtime, start_server(runtime) as http:
        bodies = [copying, copying, chat("Name an animal.", response_format=form)]
        first, remembered, formed = usages = [http.post(CHAT, json=body).json()["usage"] for body in bodies]
        total = Scrape(http)
    assert total("prompt_tokens_total") == sum(usage["prompt_tokens"] for usage in usages)
    assert total("answer_tokens_total") == sum(usage["completion_tokens"] for usage in usages)
    assert total("prompt_tokens_total", source="memo") == remembered["prompt_tokens"]
    assert total("answer_tokens_total", source="memo") == remembered["completion_tokens"]
    assert total("prompt_tokens_total", source="ram") == formed["prompt_tokens_details"]["ram_tokens"] > 0
    assert total("answer_tokens_total", source="forced") > 0
    drafts = [each for usage in usages for each in usage["completion_tokens_details"]["drafts"].values()]
    for outcome in ("accepted", "rejected"):
        assert total("draft_tokens_total", outcome=outcome) == sum(each[outcome] for each in drafts)
    assert total("answer_tokens_total", source="drafted") == total("draft_tokens_total", outcome="accepted")
    assert total("requests_total", model=runtime.name, route=CHAT, status="200") == 3
    assert total("request_duration_seconds_count") == total("time_to_first_token_seconds_count") == 3
    assert 0 < total("time_to_first_token_seconds_sum") < total("request_duration_seconds_sum")
    reading = total("token_seconds", part="prompt") * first["prompt_tokens"]
    assert 0 < reading < total("request_duration_seconds_sum")
    assert first["prompt_tokens"] <= total("kv_used_tokens") <= total("kv_capacity_tokens")

    with closing(Runtime("smollm2-135m", settings)) as runtime, start_server(runtime) as http:
        details = http.post(CHAT, json=copying | {"max_tokens": 1}).json()["usage"]["prompt_tokens_details"]
        assert Scrape(http)("prompt_tokens_total", source="disk") == details["disk_tokens"] > 0


def test_the_queue_shows_while_the_engine_is_busy(http, engine_held):
    with engine_held():
        before = Scrape(http)("requests_waiting")
        with http.stream("POST", CHAT, json=chat("Hi", stream=True, temperature=1)):
            assert Scrape(http)("requests_waiting") == before + 1


def test_no_label_holds_a_clients_text(start_server, runtime):
    with start_server(runtime) as http:
        http.get("/private")
        http.get("/v1/models/private")
        http.request("PRIVATE", CHAT)
        http.post(CHAT, json=chat("private", model="private", temperature=-1))
        total = Scrape(http)
    assert "private" not in total.text.lower()
    assert total("requests_total", route="other", status="404") == 1
    assert total("requests_total", route="/v1/models/{name:path}") == 1
    assert total("requests_total", model=runtime.name, route=CHAT, status="400") == 1


def test_metrics_need_the_key_and_count_who_lacked_it(start_server, runtime):
    with start_server(runtime, api_key="secret") as http:
        assert http.get("/metrics").status_code == http.post(CHAT, json=chat("Hi")).status_code == 401
        total = Scrape(http, headers={"Authorization": "Bearer secret"})
    assert total("requests_total", model="", route=CHAT, status="401") == 1


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_that_fails_counts_as_an_error(start_server, runtime, monkeypatch, stream):
    def fail(request, listener):
        listener(Failed(EngineError("the engine stopped")))
        return Ticket(lambda: None)

    monkeypatch.setattr(runtime.answerer, "submit", fail)
    with start_server(runtime) as http:
        http.post(CHAT, json=chat("Hi", stream=stream))
        assert Scrape(http)("requests_total", route=CHAT, status="503") == 1


def test_metrics_answer_while_the_model_loads(start_server):
    with start_server(None) as http:
        http.get("/health")
        total = Scrape(http)
    assert (total("model_loaded"), total("requests_total", route="/health", status="503")) == (0, 1)
