"""/v1/embeddings and /v1/rerank on the catalog's two encoders, against transformers."""

import base64
from contextlib import closing

import numpy as np
import openai
import pytest
from tokenizers import Tokenizer
from transformers import AutoModel, AutoModelForSequenceClassification

from byheart.config.settings import Settings
from byheart.models.resolve import resolve
from byheart.runtime.encoder import EncoderRuntime
from byheart.runtime.loading import prepare
from tests.tiny_encoders import reference

EMBEDDER, RANKER = "all-minilm-l6-v2", "ms-marco-minilm-l6-v2"
QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin is well known for its museums.",
    "Berlin had a population of 3,520,031 registered inhabitants.",
    "  Ünïcödé, 世界 and 🦩\n",
    "",
    "The committee met again on Tuesday and put off its decision. " * 20,
]


@pytest.fixture(scope="module")
def encoders(home):
    def load(name):
        settings, source = Settings(home=home), resolve(name, home)
        return closing(EncoderRuntime(source, prepare(source, settings), settings))

    with load(EMBEDDER) as embedder, load(RANKER) as ranker:
        yield [embedder, ranker]


@pytest.fixture(scope="module")
def server(start_server, encoders, runtime):
    with start_server([*encoders, runtime]) as http:
        yield http


@pytest.fixture(scope="module")
def sdk(server):
    with openai.OpenAI(base_url=str(server.base_url.join("/v1")), api_key="none", max_retries=0) as client:
        yield client


def original(name, kind, home):
    folder = resolve(name, home).path
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return kind.from_pretrained(folder), tokenizer


def embed(server, **body):
    return server.post("/v1/embeddings", json={"model": EMBEDDER, "input": TEXTS} | body)


def rerank(server, **body):
    return server.post("/v1/rerank", json={"model": RANKER, "query": QUERY, "documents": TEXTS} | body)


def vectors(response):
    return np.array([entry["embedding"] for entry in response.json()["data"]])


def test_embeddings_match_transformers(sdk, home):
    model, tokenizer = original(EMBEDDER, AutoModel, home)
    encodings = tokenizer.encode_batch(TEXTS)
    reply = sdk.embeddings.create(model=EMBEDDER, input=TEXTS)
    assert (reply.model, [entry.index for entry in reply.data]) == (EMBEDDER, [0, 1, 2, 3, 4])
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(map(len, encodings))
    for entry, encoding in zip(reply.data, encodings, strict=True):
        assert reference(model, encoding, "mean") @ entry.embedding == pytest.approx(1, abs=1e-5)


def test_base64_is_little_endian_float32_and_equals_the_floats(server):
    data = embed(server, encoding_format="base64").json()["data"]
    decoded = [np.frombuffer(base64.b64decode(entry["embedding"]), "<f4") for entry in data]
    assert np.array_equal(decoded, vectors(embed(server, encoding_format="float")))


def test_a_text_alone_gets_the_vector_that_it_gets_among_others(server):
    assert np.array_equal(vectors(embed(server, input=TEXTS[1]))[0], vectors(embed(server))[1])


def test_dimensions_keeps_the_first_values_at_length_one(server):
    start = vectors(embed(server, input="Hi"))[0, :64]
    found = vectors(embed(server, input="Hi", dimensions=64))[0]
    np.testing.assert_allclose(found, start / np.linalg.norm(start), atol=1e-6)


def test_a_chunk_past_the_trained_length_is_embedded_whole(server):
    one, other = (embed(server, input="word " * 397 + last) for last in ("cat", "tax"))
    assert one.json()["usage"]["prompt_tokens"] == 400
    assert not np.array_equal(vectors(one), vectors(other))


def test_a_long_text_is_refused_with_both_counts_unless_it_may_be_cut(server):
    error = embed(server, input=["Hi", "word " * 511]).json()["error"]
    assert error["code"] == "context_length_exceeded"
    assert "input[1] has 513 tokens" in error["message"] and "is 512 tokens" in error["message"]
    cut = embed(server, input="word " * 999, truncate=True)
    assert cut.json() == embed(server, input="word " * 254).json()
    assert "has 610 tokens with the query" in rerank(server, documents=["word " * 600]).text
    assert rerank(server, documents=["word " * 600], truncate=True).json()["usage"]["total_tokens"] == 512


def test_scores_match_transformers(server, home):
    model, tokenizer = original(RANKER, AutoModelForSequenceClassification, home)
    expected = [reference(model, tokenizer.encode(QUERY, text), "rank") for text in TEXTS]
    results = rerank(server).json()["results"]
    assert results == [
        {"index": index, "relevance_score": pytest.approx(expected[index], abs=0.02)}
        for index in np.argsort(expected)[::-1]
    ]


def test_top_n_and_returned_documents(server):
    documents = [TEXTS[0], {"text": TEXTS[1]}, TEXTS[1]]
    results = rerank(server, documents=documents, top_n=2, return_documents=True).json()["results"]
    assert [(result["index"], result["document"]) for result in results] == [
        (1, {"text": TEXTS[1]}),
        (2, {"text": TEXTS[1]}),
    ]
    assert len(rerank(server, documents=documents, top_n=9).json()["results"]) == 3


@pytest.mark.parametrize(
    ("send", "body", "param", "message"),
    [
        (embed, {"input": [[9906, 1917]]}, "input", "check_embedding_ctx_length=False"),
        (embed, {"input": [9906, 1917]}, "input", "check_embedding_ctx_length=False"),
        (embed, {"input": []}, "input", "at least 1"),
        (embed, {"input": None}, "input", "list"),
        (embed, {"input": ["a", None]}, "input[1]", "string"),
        (embed, {"input": ["a"] * 2049}, "input", "at most 2048"),
        (embed, {"input": "a" * 250_001}, "input[0]", "at most 250000"),
        (embed, {"dimensions": 385}, "dimensions", "has 384"),
        (embed, {"dimensions": 0}, "dimensions", "1"),
        (embed, {"encoding_format": "int8"}, "encoding_format", "base64"),
        (embed, {"model": RANKER}, "model", "/v1/rerank"),
        (embed, {"model": "smollm2-135m"}, "model", "smollm2-135m"),
        (rerank, {"model": EMBEDDER}, "model", "/v1/embeddings"),
        (rerank, {"query": None}, "query", "string"),
        (rerank, {"documents": []}, "documents", "at least 1"),
        (rerank, {"documents": [{"image": "a"}]}, "documents[0]", "string"),
        (rerank, {"top_n": 0}, "top_n", "1"),
        (rerank, {"max_tokens_per_doc": 9}, "max_tokens_per_doc", "not supported"),
    ],
)
def test_bad_requests(server, send, body, param, message):
    response = send(server, **body)
    error = response.json()["error"]
    assert (response.status_code, error["param"]) == (400, param)
    assert message in error["message"]


def test_a_lone_surrogate_is_refused(server):
    body = rb'{"model": "all-minilm-l6-v2", "input": "\ud83d"}'
    response = server.post("/v1/embeddings", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 400


def test_an_encoder_does_not_chat(sdk):
    with pytest.raises(openai.BadRequestError, match=EMBEDDER):
        sdk.chat.completions.create(model=EMBEDDER, messages=[{"role": "user", "content": "Hi"}])


def test_a_field_that_would_change_the_vectors_or_the_scores_is_refused(server):
    assert embed(server, input="Hi", input_type="query").json()["error"]["param"] == "input_type"
    assert rerank(server, instruction="Prefer new ones").json()["error"]["param"] == "instruction"
    assert len(rerank(server, top_k=1).json()["results"]) == 1
