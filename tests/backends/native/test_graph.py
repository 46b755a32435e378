"""An architecture's operation records, and caches whose layers differ."""

import numpy as np
import pytest

from byheart.backends.native.architectures import graph_of, llama
from byheart.backends.native.budget import block_bytes
from byheart.backends.native.cache_spec import KvSpec
from byheart.backends.native.operations import BufferRef
from byheart.config.settings import Settings
from byheart.runtime.loading import prepare
from tests.backends.helpers import KV_TYPES, load, pack, some_tokens, step

TOKENS = some_tokens(75)


def arguments_of(graph, name):
    return [operation.arguments for operation in graph.operations if operation.name == name]


def test_a_graph_prints_one_operation_to_a_line(tiny):
    model = pack(tiny("phi3")[0], "f32")
    lines, epsilon = str(graph_of(model, 512)).splitlines(), model.shape.epsilon
    assert lines[1:4] == [
        "embed(table=token_embd.weight, out=stream[128])",
        f"rms_norm(x=stream[128], weight=blk.0.attn_norm.weight, epsilon={epsilon}, out=attn_norm[128])",
        "linear(x=attn_norm[128], outputs=[(blk.0.attn_qkv.weight[0:128], attn_q[128]), "
        "(blk.0.attn_qkv.weight[128:192], attn_k[64]), (blk.0.attn_qkv.weight[192:256], attn_v[64])])",
    ]
    assert lines[-1] == "output_head(x=output_norm[128], weights=output.weight, cap=0.0, out=logits[267])"


def test_each_layer_attends_as_its_cache_spec_says(tiny):
    graph = graph_of(pack(tiny("gemma3-window")[0], "f32"), 512)
    windows = [11, 11, 0, 11]
    assert graph.cache_specs == [KvSpec(1, 64, window) for window in windows]
    assert [(each["layer"], each["window"]) for each in arguments_of(graph, "attention")] == [
        *enumerate(windows)
    ]


@pytest.mark.parametrize(("name", "layers"), [("llama", 2), ("gemma3", 4), ("gemma4", 2)])
def test_rows_without_logits_are_dropped_once_the_last_layer_has_their_kv(tiny, name, layers):
    names = [operation.name for operation in graph_of(pack(tiny(name)[0], "f32"), 512).operations]
    before = names[: names.index("keep_outputs")]
    assert (before.count("store_kv"), before.count("attention")) == (layers, layers - 1)


def test_layers_that_share_kv_run_only_for_the_tokens_with_logits(tiny):
    backend = load(pack(tiny("gemma4")[0], "f32"))
    step(backend, (backend.create(), TOKENS, 2))
    # Their MLPs are twice as wide as the others', and so have a buffer of their own.
    assert len(backend._compiler.buffer(BufferRef("ffn_up", 2 * 160)).read()) == 2
    assert len(backend._compiler.buffer(BufferRef("attn_k", 512)).read()) == len(TOKENS)


def test_layers_that_share_kv_take_no_room_in_a_block(tiny):
    model = pack(tiny("gemma4")[0], "f32")
    assert [each["layer"] for each in arguments_of(graph_of(model, 512), "attention")] == [0, 1, 0, 1]
    assert block_bytes(model.shape, "f16") == 32 * (32 + 512) * 2 * 2


def test_per_layer_embeddings_lie_past_the_weights_that_stay_in_memory(tiny):
    model = pack(tiny("gemma4")[0], "q8_0")
    table = model.tensors.pop("per_layer_token_embd.weight")
    assert table.shape == [model.shape.vocabulary * 4, 32]  # so a token's rows are neighbours
    assert max(tensor.end for tensor in model.tensors.values()) <= model.weight_bytes <= table.start


@pytest.fixture
def uneven(write, tmp_path, monkeypatch):
    """A Llama whose second layer has wider heads, and whose first has one KV head, or copies of it."""

    def make(copies):
        random = np.random.default_rng(0)

        def weights(rows, columns=128):
            return random.uniform(-0.2, 0.2, (rows, columns)).astype("f4")

        tensors = {f"blk.0.attn_{part}.weight": np.tile(weights(32), (copies, 1)) for part in "kv"}
        tensors |= {f"blk.1.attn_{part}.weight": weights(2 * 80) for part in "kv"}
        tensors |= {"blk.1.attn_q.weight": weights(4 * 80), "blk.1.attn_output.weight": weights(128, 4 * 80)}
        monkeypatch.setattr(
            llama, "cache_specs", lambda shape: [KvSpec(copies, 32), KvSpec(2, 80, window=40)]
        )
        return prepare(write(tensors=tensors), Settings(home=tmp_path / "home"))

    return make


@pytest.mark.parametrize("kv_type", KV_TYPES)
def test_layers_of_unequal_shapes_are_planned_forked_rolled_back_and_saved(uneven, kv_type):
    plain = load(uneven(copies=2), kv_type=kv_type)
    whole = plain.create()
    expected = step(plain, (whole, TOKENS, 5))

    model = uneven(copies=1)
    backend, restored = load(model, kv_type=kv_type), load(model, kv_type=kv_type)
    assert backend.piece_bytes == block_bytes(model.shape, kv_type) == plain.piece_bytes * 7 // 8
    parent, copy, clean = backend.create(), restored.create(), restored.create()
    step(backend, (parent, TOKENS[:70] + some_tokens(9, seed=1), 0))
    fork = backend.fork(parent, 45)
    np.testing.assert_array_equal(step(backend, (fork, TOKENS[45:], 5)), expected)

    backend.truncate(parent, 70)
    assert restored.reserve(copy, 70)
    for start, count in ((0, 32), (32, 32), (64, 6)):
        restored.import_piece(copy, piece := backend.export_piece(parent, start, count), count)
    step(restored, (clean, TOKENS[:70], 0))
    assert piece == restored.export_piece(clean, 64, 6)  # nothing is left of the tokens that were rolled back
    np.testing.assert_array_equal(step(restored, (copy, TOKENS[70:], 5)), expected)
    np.testing.assert_array_equal(step(backend, (parent, TOKENS[70:], 5)), expected)
