import ipaddress
import re
import time
from contextlib import closing, suppress

import httpx
import openai
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import byheart
from byheart.server.access.keys import KeyFile
from tests.conftest import share_models
from tests.store.redis_server import RedisServer, free_port

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client's word on /v1/completions

PATIENCE = 300  # seconds
GREEDY = {"model": "any", "temperature": 0, "max_tokens": 3}


class Fleet:
    def __init__(self, process, port, home, store):
        self.process, self.home, self.store = process, home, store
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, headers={"x-api-key": "key"}, timeout=PATIENCE)

    def client(self, key="key"):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0)

    def is_ready(self):
        assert self.process.poll() is None
        with suppress(httpx.TransportError):
            return self.http.get("/health").status_code == 200

    def by_replica(self, name):
        page = text_string_to_metric_families(self.http.get("/metrics").text)
        return {s.labels["replica"]: s.value for family in page for s in family.samples if s.name == name}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def about(topic, question):
    document = f"{topic} are counted each Monday, and a count that differs is reported at once. " * 4
    return [{"role": "system", "content": document}, {"role": "user", "content": question}]


@pytest.fixture(scope="module")
def fleet(cluster, smollm2, home, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("fleet"), free_port()
    own_home = share_models(home, folder / "home")
    with closing(RedisServer(folder)) as store:
        flags = ["--address", cluster.address, "--port", port, "--workers", 2, "--shared-store", store.url]
        flags += ["--api-key", "key", "--max-body-mb", 1]
        with cluster.byheart(own_home, "fleet", "serve", f"small={smollm2.path}", *flags) as process:
            try:
                eventually((fleet := Fleet(process, port, own_home, store)).is_ready)
                yield fleet
            finally:
                process.terminate()
    assert process.returncode == 0
    eventually(lambda: not cluster.processes("ServeReplica"))


def test_nothing_listens_beyond_loopback_and_no_api_server_runs(fleet, cluster):
    """Ray's API server is the process that asks clouds' metadata services."""
    processes = [psutil.Process(fleet.process.pid), *cluster.processes()]
    listeners = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert len(listeners) > 8
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listeners)
    assert not cluster.processes("dashboard.py")


def test_answers_are_a_single_machines_whole_or_streamed(fleet, smollm2, home):
    messages = [{"role": "user", "content": "Name a fruit."}]
    with byheart.load(smollm2.path, home=home, cache=False, threads=1) as model:
        alone = model.chat(messages, temperature=0, max_tokens=3, top_logprobs=0)
    create = fleet.client().chat.completions.create
    chunks = [
        chunk.choices[0].delta.content or "" for chunk in create(messages=messages, stream=True, **GREEDY)
    ]
    whole = create(messages=messages, logprobs=True, **GREEDY)
    assert "".join(chunks) == whole.choices[0].message.content == alone.text
    assert [t.logprob for t in whole.choices[0].logprobs.content] == [t.logprob for t in alone.logprobs]
    assert (whole.model, whole.system_fingerprint) == ("small", model.fingerprint)


def test_each_document_stays_with_one_replica(fleet):
    topics = ["Apples", "Bolts", "Bolts", "Apples", "Apples", "Bolts"]
    create = fleet.client().chat.completions.create
    replies = [create(messages=about(topic, f"{n}?"), **GREEDY) for n, topic in enumerate(topics)]
    assert [reply.usage.prompt_tokens_details.ram_tokens > 60 for reply in replies] == [False] * 2 + [
        True
    ] * 4
    page = fleet.http.get("/metrics").text
    computed = re.findall(r'prompt_tokens_total\{.*source="computed"\} (\S+)', page)
    assert [float(tokens) > 60 for tokens in computed] == [True, True]


def test_keys_tenants_and_limits_hold_for_the_whole_fleet(fleet):
    secret, _ = KeyFile(fleet.home).add("ann", requests_per_minute=1)
    request = {"prompt": "One two three", **GREEDY}
    fleet.client().completions.create(**request)
    assert fleet.client(secret).completions.create(**request).usage.prompt_tokens_details.cached_tokens == 0
    with pytest.raises(openai.RateLimitError):
        fleet.client(secret).completions.create(**request)
    with pytest.raises(openai.AuthenticationError):
        fleet.client("wrong").models.list()
    assert httpx.get(f"{fleet.url}/metrics").status_code == 401


def test_bad_requests_get_the_usual_errors(fleet):
    bodies = (b"{", b"[]", b'{"prompt": ""}', b" " * (2**20 + 1))
    assert [fleet.http.post("/v1/completions", content=body).status_code for body in bodies] == [400] * 3 + [
        413
    ]
    assert fleet.http.get("/v1/nothing").status_code == 404


def test_a_session_is_known_to_every_replica(fleet):
    assert fleet.http.post("/v1/sessions", json={"id": "s"}).status_code == 200
    for _ in range(2):
        fleet.http.post(
            "/v1/chat/completions", json={"session": "s", "messages": about("Nuts", "?")[1:], **GREEDY}
        )
    assert fleet.http.get("/v1/sessions/s").json()["message_count"] == 4


def endless(prompt, **more):
    return {"prompt": prompt, "max_tokens": 8000, "logit_bias": {"2": -100, "0": -100}, **more}


def test_a_client_that_hangs_up_frees_its_replica(fleet):
    with fleet.http.stream("POST", "/v1/completions", json=endless("Once", stream=True)) as response:
        lines = response.iter_lines()
        next(lines)
        assert sum(fleet.by_replica("byheart_requests_running").values()) == 1
    eventually(lambda: not any(fleet.by_replica("byheart_requests_running").values()))
    assert max(fleet.by_replica("byheart_answer_tokens_total").values()) < 8000


def test_killing_the_store_and_a_replica_loses_only_the_stream_that_had_begun(fleet, cluster):
    fleet.store.kill()
    client = fleet.client()
    streams = [
        client.completions.create(model="any", stream=True, **endless(word)) for word in ("Up", "Down")
    ]
    for stream in streams:
        next(stream)
    assert list(fleet.by_replica("byheart_requests_running").values()) == [1, 1]
    for replica in cluster.processes("ServeReplica"):
        replica.kill()
    for stream in streams:
        with pytest.raises(openai.APIError, match="has stopped"):
            list(stream)
    assert (
        client.chat.completions.create(messages=about("Apples", "Again?"), **GREEDY)
        .choices[0]
        .message.content
    )
