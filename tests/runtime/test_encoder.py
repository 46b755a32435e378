"""Encoders against transformers, on small random models of each kind."""

import asyncio
import json
import shutil
import threading
from contextlib import closing
from functools import cache

import gguf
import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from byheart.backends.native import _core
from byheart.backends.native.encoder import NativeEncoder
from byheart.config.settings import Settings
from byheart.errors import EngineError, ModelError, RequestError
from byheart.models.resolve import resolve
from byheart.runtime.encoder import EncoderRuntime
from byheart.runtime.language import Runtime
from byheart.runtime.loading import prepare
from tests.tiny_encoders import CONTEXT, make_tiny_encoder, modules, reference, write_json

QUERY = "a query"
TEXTS = ["hello there", "", "the quick brown fox " * 14, "x", "jumps over the lazy dog " * 2]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    @cache
    def make(model_type, pooling):
        folder = tmp_path_factory.mktemp(f"{model_type}-{pooling}")
        return folder, *make_tiny_encoder(folder, model_type, pooling)

    return make


@pytest.fixture
def load(tmp_path):
    def load(model, **settings):
        settings = Settings(home=tmp_path / "home", **settings)
        source = resolve(str(model), settings.home)
        return closing(EncoderRuntime(source, prepare(source, settings), settings))

    return load


def outputs(encoder, texts, **options):
    is_ranker = encoder.task == "rerank"
    work = encoder.rerank(QUERY, texts, **options) if is_ranker else encoder.embed(texts, **options)
    return asyncio.run(work).values


@pytest.mark.parametrize("pooling", ["mean", "cls", "rank"])
@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta"])
def test_matches_transformers(tiny, load, model_type, pooling):
    folder, model, tokenizer = tiny(model_type, pooling)
    encodings = [tokenizer.encode(*([QUERY, text] if pooling == "rank" else [text])) for text in TEXTS]
    expected = torch.tensor(np.array([reference(model, encoding, pooling) for encoding in encodings]))
    with load(f"{folder}:f32") as encoder:
        assert encoder.context == CONTEXT
        found = outputs(encoder, TEXTS)
    np.testing.assert_allclose(found, expected.sigmoid() if pooling == "rank" else expected, atol=3e-4)


@pytest.mark.parametrize(("pooling", "quant"), [("mean", "f16"), ("cls", "q8_0"), ("rank", "q4")])
def test_same_bits_in_any_step_on_any_threads_and_instruction_set(tiny, load, pooling, quant):
    model = f"{tiny('xlm-roberta', pooling)[0]}:{quant}"
    with load(model, threads=1) as encoder:
        alone = np.concatenate([outputs(encoder, [text]) for text in TEXTS])
    for isa in _core.instruction_sets():
        with load(model, threads=3, isa=isa, step_tokens=1000) as encoder:
            assert outputs(encoder, TEXTS[::-1])[::-1].tobytes() == alone.tobytes()


@pytest.mark.parametrize(
    ("activation", "function"),
    [("EXACT_GELU", torch.nn.functional.gelu), ("TANH", torch.tanh), ("SIGMOID", torch.sigmoid)],
)
def test_activations_are_exact(activation, function):
    x = np.array([*np.linspace(-12, 12, 1001), -1e4, 1e4], np.float32)
    table = _core.Matrix("F32", _core.repack("F32", x.view(np.uint8), 1, x.size), 1, 1, x.size)
    out = _core.Buffer(x.size)
    ops = [_core.embed(table, out), _core.activate(out, _core.Activation[activation])]
    _core.Program(ops, _core.instruction_sets()[0], 1).encode([([0], 1)])
    np.testing.assert_allclose(out.read()[0], function(torch.tensor(x).double()), atol=1e-6)


@pytest.mark.parametrize(
    ("model_type", "typed"), [("bert", "a [SEP] [PAD]"), ("xlm-roberta", "a </s> <pad>")]
)
def test_a_typed_control_token_is_text(tiny, load, model_type, typed):
    with load(tiny(model_type, "mean")[0]) as encoder:
        assert min(encoder.tokenizer.split(typed)) > 3


@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta"])
def test_pairs_are_cut_as_in_transformers(tiny, load, model_type):
    folder = tiny(model_type, "rank")[0]
    theirs = Tokenizer.from_file(str(folder / "tokenizer.json"))
    theirs.enable_truncation(14)
    with load(folder) as encoder:
        ours = encoder.tokenizer
        for first, second in np.ndindex(15, 15):
            texts = "a" * (first + 1), "b" * (second + 1)
            assert list(ours.pair(*map(ours.split, texts), 14).tokens) == theirs.encode(*texts).ids


def test_texts_are_cut_at_the_makers_length_but_refused_only_past_the_positions(tiny, load, tmp_path):
    folder = shutil.copytree(tiny("xlm-roberta", "mean")[0], tmp_path / "model")
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 12, "do_lower_case": True})
    with load(folder) as encoder:
        with pytest.raises(RequestError, match=rf"input\[1\] has {CONTEXT + 1} tokens.* is {CONTEXT} tokens"):
            outputs(encoder, ["a" * (CONTEXT - 3), "a" * (CONTEXT - 2)])
        assert np.array_equal(outputs(encoder, ["A" * 99], truncate=True), outputs(encoder, ["a" * 9]))
    with load(folder, ctx_size=4096) as encoder:
        assert encoder.context == encoder.truncation == CONTEXT


def test_half_a_character_is_refused_by_name(tiny, load):
    with load(tiny("xlm-roberta", "mean")[0]) as encoder, pytest.raises(RequestError, match=r"U\+DCFF"):
        outputs(encoder, ["caf\udcff"])


def test_requests_take_turns_and_a_cancelled_one_stops(tiny, load, monkeypatch):
    steps, started, gate = [], threading.Event(), threading.Semaphore(0)
    encode = NativeEncoder.encode

    def gated(self, texts):
        steps.append(len(texts))
        started.set()
        assert gate.acquire(timeout=60)
        return encode(self, texts)

    async def scenario(encoder):
        large = asyncio.create_task(encoder.embed(["ab"] * 1000))
        await asyncio.to_thread(started.wait, 60)
        small = asyncio.create_task(encoder.embed(["ab"]))
        while not encoder._worker._queues:
            await asyncio.sleep(0.001)
        gate.release(2)
        await small
        large.cancel()
        gate.release(1000)
        await encoder.embed(["ab", "ab"])

    monkeypatch.setattr(NativeEncoder, "encode", gated)
    with load(tiny("bert", "mean")[0], step_tokens=12) as encoder:
        asyncio.run(scenario(encoder))
    assert steps in ([3, 1, 2], [3, 1, 3, 2])


def test_a_closed_encoder_refuses(tiny, load):
    with load(tiny("bert", "mean")[0]) as encoder:
        assert encoder.alive
    assert not encoder.alive
    with pytest.raises(EngineError, match="closed"):
        outputs(encoder, ["a"])


def test_an_encoder_cannot_chat(tiny, tmp_path):
    with pytest.raises(ModelError, match="is an encoder"):
        Runtime(str(tiny("bert", "mean")[0]), Settings(home=tmp_path))


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"position_embedding_type": "alibi"}, "position_embedding_type cannot be 'alibi'"),
        ("config.json", {"hidden_act": "relu"}, "hidden_act cannot be 'relu'"),
        ("config.json", {"num_hidden_layers": 1}, "a tensor, blk.1.*, that bert does not use"),
        ("config.json", {"num_attention_heads": 5}, "attn_q.weight is 64 x 64, but should be 60 x 64"),
        ("config.json", {"vocab_size": 9}, "the model has only 9"),
        ("tokenizer.json", {"post_processor": None}, "does not put markers"),
        ("1_Pooling/config.json", {"pooling_mode": "max"}, "pooling by 'max' is not supported"),
        ("1_Pooling/config.json", {"pooling_mode": None, "pooling_mode_lasttoken": True}, "lasttoken"),
        ("modules.json", modules(Transformer="", Dense="2_Dense"), "module 'Dense' in '2_Dense'"),
        ("modules.json", [1], "modules.json: 0 cannot be 1"),
    ],
)
def test_what_would_change_the_vectors_is_refused_by_name(tiny, load, tmp_path, file, change, message):
    path = shutil.copytree(tiny("bert", "mean")[0], tmp_path / "model") / file
    is_edit = isinstance(change, dict) and path.exists()
    write_json(path, json.loads(path.read_text()) | change if is_edit else change)
    with pytest.raises(ModelError, match=message):
        load(tmp_path / "model")


def test_gguf_is_refused_by_name(load, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "bert.gguf", "bert")
    writer.add_tensor("token_embd.weight", np.zeros((2, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    with pytest.raises(ModelError, match="a bert model is not read from GGUF"):
        load(tmp_path / "bert.gguf")
