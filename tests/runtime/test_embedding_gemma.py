"""EmbeddingGemma from its safetensors. test_converted.py has it from GGUF."""

import shutil
from contextlib import closing

import numpy as np
import pytest
from tokenizers import Tokenizer

from byheart.backends.native import _core
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.runtime.models import load_runtime
from tests.runtime.test_embedder import TEXTS, vectors
from tests.tiny_encoders import GEMMA_PROMPTS, make_tiny_embedding_gemma, reference, write_json


@pytest.fixture(scope="module")
def gemma(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedding-gemma")
    made = make_tiny_embedding_gemma(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(["<image_soft_token>"])  # for which it has no embedding
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder, *made


def load(folder, quant="f16", **settings):
    return closing(load_runtime(f"{folder}:{quant}", Settings(home=folder / "home", **settings)))


@pytest.mark.parametrize("kind", [None, "query", "document"])
def test_matches_transformers_past_the_window(gemma, kind):
    folder, model, tokenizer = gemma
    texts = [*TEXTS, "<image_soft_token>"]
    expected = [
        reference(model, tokenizer.encode(GEMMA_PROMPTS.get(kind, "") + text), "mean") for text in texts
    ]
    with load(folder, "f32", threads=1) as encoder:
        np.testing.assert_allclose(vectors(encoder, texts, input_type=kind), expected, atol=5e-4)


def test_same_bits_in_any_step_on_any_threads_and_instruction_set(gemma):
    with load(gemma[0], threads=1) as encoder:
        alone = np.concatenate([vectors(encoder, [text]) for text in TEXTS])
    for isa in _core.instruction_sets():
        with load(gemma[0], threads=2, isa=isa, step_tokens=512) as encoder:
            assert np.array_equal(vectors(encoder, TEXTS), alone)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("2_Dense/config.json", {"activation_function": "Tanh"}, "activation_function cannot be 'Tanh'"),
        ("3_Dense/model.safetensors", None, "3_Dense/model.safetensors"),
        ("modules.json", None, "no modules.json"),
    ],
)
def test_what_would_change_the_vectors_is_refused_by_name(gemma, tmp_path, file, content, message):
    folder = shutil.copytree(gemma[0], tmp_path / "model", ignore=shutil.ignore_patterns("home"))
    (folder / file).unlink()
    if content:
        write_json(folder / file, content)
    with pytest.raises(ModelError, match=message):
        load(folder)
