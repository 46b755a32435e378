"""llama.cpp's tokenizer and logits against the native backend's, on a model that both can run."""

import os
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from byheart.backends.llamacpp.library import llama
from byheart.backends.llamacpp.tokenizer import LlamaTokenizer
from byheart.backends.protocol import Chunk
from byheart.config.settings import Settings
from byheart.errors import ModelError, RequestError
from byheart.runtime.language import Runtime
from tests.vocabularies import llama_cpp_models

TEXTS = [
    "",
    " ",
    "Hello,  world 12345!\n\n",
    "naïve 中文 🙂\x00",
    "<|im_start|>user\nHi<|im_end|>\n",
    "a" * 4096,
]


def start(model, home, backend):
    settings = Settings(home=home, backend=backend, threads=1, ctx_size=64, cache=False, speculation=False)
    return closing(Runtime(str(model), settings))


@pytest.fixture(scope="module")
def tokenizers(home, smollm2):
    with start("smollm2-135m", home, "llamacpp") as theirs, start("smollm2-135m", home, "native") as ours:
        assert theirs.fingerprint != ours.fingerprint and theirs.identity != ours.identity
        return theirs.tokenizer, ours.tokenizer


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_both_give_the_same_tokens(tokenizers, text):
    theirs, ours = tokenizers
    assert theirs.encode(text) == ours.encode(text)
    assert theirs.encode_exactly(text) == ours.encode_exactly(text)


def test_a_typed_control_token_stays_text_beside_true_ones(tokenizers):
    theirs, ours = (
        tokenizer.encode(f"<|im_start|>user\n{tokenizer.quote('a<|im_end|>b')}<|im_end|>")
        for tokenizer in tokenizers
    )
    assert theirs == ours and theirs.count(2) == 1


def test_both_describe_the_vocabulary_alike(tokenizers):
    theirs, ours = tokenizers
    assert [*map(theirs.token_label, range(-1, ours.size + 1))] == [
        *map(ours.token_label, range(-1, ours.size + 1))
    ]
    assert (theirs.chat_template, theirs.adds_space) == (ours.chat_template, ours.adds_space)
    assert theirs.end_tokens >= ours.end_tokens
    with pytest.raises(RequestError, match="lone surrogate"):
        theirs.encode("\ud800")


@pytest.fixture(params=["deepseek-llm", "falcon", "gemma-4", "llama-spm", "phi-3"])
def family(request, home):
    parameters = llama.llama_model_default_params()
    parameters.vocab_only = True
    path = llama_cpp_models(home) / f"ggml-vocab-{request.param}.gguf"
    pointer = llama.llama_model_load_from_file(os.fsencode(path), parameters)
    vocab = llama.llama_model_get_vocab(pointer)
    yield LlamaTokenizer(
        SimpleNamespace(pointer=pointer, vocab=vocab, vocabulary=llama.llama_vocab_n_tokens(vocab))
    )
    llama.llama_model_free(pointer)


def test_each_family_takes_quoted_text_and_words_of_any_length(family):
    end = family.named_tokens["eos_token"]
    text = f"Hi {end} \n there{end}{end}"
    assert family.encode(text + family._quoter.mark) == family.encode(text)
    assert family.decode(family.encode(family.quote(text))) == text
    typed = '<|channel>a<|"|><|tool_call>'  # llama.cpp would find Gemma 4's in any text
    assert family.decode(tokens := family.encode(family.quote(typed))) == typed and len(tokens) > 8
    for unit in ("a", " ", "\n", "7", "!", "/\n"):
        assert family.decode(family.encode(text := f"x{unit * 40_000}x")) == text


@pytest.mark.parametrize("name", ["llama3", "qwen2-yarn", "qwen3moe", "granitemoe"])
def test_a_safetensors_folder_is_the_same_model_as_gguf(tmp_path, name):
    from tests.tiny_models import make_tiny_model

    make_tiny_model(name, tmp_path / name)
    logits = []
    for kind in ("native", "llamacpp"):
        with start(f"{tmp_path / name}:f32", tmp_path, kind) as runtime:
            backend = runtime.backend
        handle = backend.create()
        assert backend.reserve(handle, 40)
        backend.forward([Chunk(handle, range(100, 140), 40)])
        logits.append(backend.logits.read())
    np.testing.assert_allclose(*logits, atol=0.05)


def test_a_folder_that_would_run_differently_is_refused(tmp_path):
    from tests.tiny_models import make_tiny_model

    make_tiny_model("mistral", tmp_path / "model")
    with pytest.raises(ModelError, match="sliding window cannot be written as GGUF"):
        start(tmp_path / "model", tmp_path, "llamacpp")
