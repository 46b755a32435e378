"""A language model that embeds, and the prompts that tell an embedder what a text is for."""

import asyncio
import json
import shutil
from contextlib import closing

import numpy as np
import pytest

from byheart.backends.native import _core
from byheart.config.settings import Settings
from byheart.errors import ModelError, RequestError
from byheart.protocols.openai.embeddings import embed
from byheart.retrieval.encoders import Embedder
from byheart.runtime.models import load_runtime
from tests.tiny_encoders import QWEN_PROMPTS, make_tiny_embedder, make_tiny_encoder, reference, write_json

TEXTS = ["hello there", "", "a quick brown fox " * 18, "x", "jumps over the lazy dog " * 2]


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedder")
    return folder, *make_tiny_embedder(folder)


@pytest.fixture
def load(tmp_path):
    return lambda model, **more: closing(load_runtime(str(model), Settings(home=tmp_path / "home", **more)))


def vectors(encoder, texts, **fields):
    reply = json.loads(asyncio.run(embed(encoder, {"input": texts, **fields}, "")))
    return np.array([entry["embedding"] for entry in reply["data"]], np.float32)


@pytest.mark.parametrize(
    ("fields", "prefix"),
    [
        ({}, ""),
        ({"input_type": "search_document"}, ""),
        ({"input_type": "query"}, QWEN_PROMPTS["query"]),
        ({"prompt_name": "query"}, QWEN_PROMPTS["query"]),
    ],
    ids=str,
)
def test_matches_transformers(qwen, load, fields, prefix):
    folder, model, tokenizer = qwen
    expected = [reference(model, tokenizer.encode(prefix + text), "last") for text in TEXTS]
    with load(f"{folder}:f32") as encoder:
        np.testing.assert_allclose(vectors(encoder, TEXTS, **fields), expected, atol=5e-4)


def test_same_bits_in_any_step_on_any_threads_and_instruction_set(qwen, load):
    with load(qwen[0], threads=1) as encoder:
        alone = np.concatenate([vectors(encoder, [text]) for text in TEXTS])
    for isa in _core.instruction_sets():
        with load(qwen[0], threads=2, isa=isa, step_tokens=512) as encoder:
            assert np.array_equal(vectors(encoder, TEXTS), alone)


def test_a_cut_text_keeps_the_marker_that_is_pooled(qwen, load):
    with load(qwen[0], ctx_size=32) as encoder:
        assert np.array_equal(vectors(encoder, ["x" * 99], truncate=True), vectors(encoder, ["x" * 31]))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"input_type": "clustering"}, "input_type cannot be 'clustering': .* has query, document"),
        ({"input_type": "query", "prompt_name": "query"}, "not both"),
    ],
)
def test_an_unknown_prompt_is_refused(qwen, load, fields, message):
    with load(qwen[0]) as encoder, pytest.raises(RequestError, match=message):
        vectors(encoder, ["a"], **fields)


def test_another_pooling_is_refused(qwen, load, tmp_path):
    folder = shutil.copytree(qwen[0], tmp_path / "model")
    write_json(folder / "1_Pooling/config.json", {"pooling_mode": "mean"})
    with pytest.raises(ModelError, match="pooling by 'mean' is not supported, only by last"):
        load(folder)


def test_retrieval_keeps_a_query_apart_from_a_document_with_the_same_text(qwen, load, tmp_path):
    with load(qwen[0]) as encoder, Embedder(Settings(home=tmp_path, embedder=str(qwen[0]))) as embedder:
        for kind in ("document", "query"):
            assert np.array_equal(embedder.embed(["a"], kind), vectors(encoder, ["a"], input_type=kind))


def test_a_berts_default_prompt_counts_unless_its_pooling_would_leave_it_out(load, tmp_path):
    model, tokenizer = make_tiny_encoder(folder := tmp_path / "bert", "bert", "mean")
    settings = {"prompts": {"topic": "topic ", "passage": "passage "}, "default_prompt_name": "topic"}
    write_json(folder / "config_sentence_transformers.json", settings)
    with load(f"{folder}:f32") as encoder:
        for kind, prefix in [(None, "topic "), ("query", "topic "), ("document", "passage ")]:
            expected = reference(model, tokenizer.encode(prefix + "a"), "mean")
            np.testing.assert_allclose(vectors(encoder, ["a"], input_type=kind)[0], expected, atol=3e-4)
    write_json(folder / "1_Pooling/config.json", {"pooling_mode": "mean", "include_prompt": False})
    with pytest.raises(ModelError, match="default_prompt_name is not supported"):
        load(folder)
