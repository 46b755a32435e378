"""Pictures on small random models: with positions in two dimensions, a recurrent state, or a window."""

from contextlib import closing

import numpy as np
import pytest
from gguf import GGUFWriter
from PIL import Image

from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.runtime.language import Runtime
from byheart.tasks.worker import Worker
from tests.backends.llamacpp import tiny
from tests.pictures import asking, clip, image_part, video_part

PATCH = 14


def projector(path, width=tiny.WIDTH, seed=0):
    """Qwen2-VL's, with one layer. It makes one tile of a picture, with a row for each 28 x 28 pixels."""
    inner, random = 32, np.random.default_rng(seed)
    writer = GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("qwen2vl_merger")
    sizes = {"embedding_length": inner, "feed_forward_length": 2 * inner, "projection_dim": width}
    sizes |= {"block_count": 1, "attention.head_count": 1, "image_size": 560, "patch_size": PATCH}
    for key, size in sizes.items():
        writer.add_uint32(f"clip.vision.{key}", size)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    layers = {f"v.blk.0.attn_{name}": (inner, inner) for name in ("q", "k", "v", "out")}
    layers |= {"v.blk.0.ffn_up": (2 * inner, inner), "v.blk.0.ffn_down": (inner, 2 * inner)}
    layers |= {"v.blk.0.ln1": (inner,), "v.blk.0.ln2": (inner,)}
    layers |= {"mm.0": (4 * inner, 4 * inner), "mm.2": (width, 4 * inner)}
    shapes = {f"v.patch_embd.weight{frame}": (inner, 3, PATCH, PATCH) for frame in ("", ".1")}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return tiny._finish(writer, {name: random.normal(0, 0.1, shape) for name, shape in shapes.items()}, path)


def qwen2vl(path):
    model = tiny.Builder("qwen2vl", block_count=2, rope__dimension_sections=[4, 6, 6, 0])
    model.add_ends()
    for layer in range(2):
        model.fill([f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"], tiny.WIDTH)
        model.add_attention(layer, 2 * tiny.HEAD)
        for name, width in {"q": 2 * tiny.HEAD, "k": tiny.HEAD, "v": tiny.HEAD}.items():
            model.add(f"blk.{layer}.attn_{name}.bias", width)
        model.add_feed_forward(layer)
    return model.write(path)


def noise(seed, width, height):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


ONE, OTHER = (image_part(noise(seed, 280, 168)) for seed in (1, 2))
LARGE = image_part(noise(3, 700, 700))  # more rows than a step has tokens
CHATS = [
    asking(ONE, "What is this?"),
    asking(OTHER, "What is this?"),
    asking(ONE, "What is that, then?"),
    asking("Compare ", ONE, OTHER),
    asking("Compare ", ONE, LARGE, " closely."),
    [*asking(ONE, "What is this?"), {"role": "assistant", "content": "Noise."}, *asking("And this? ", ONE)],
    asking(video_part(clip([noise(seed, 112, 84) for seed in range(2)])), "What happens?"),
]


def start(model, mmproj, home, **settings):
    return closing(
        Runtime(str(model), Settings(home=home, mmproj=mmproj, threads=1, ctx_size=1024, **settings))
    )


def answers(runtime, *, together=False, max_tokens=8):
    worker = Worker(runtime, Settings())
    options = {"max_tokens": max_tokens, "top_logprobs": 0}
    requests = [worker.builder.chat(chat, options).request for chat in CHATS]
    return worker.replies(requests) if together else [worker.replies([one])[0] for one in requests]


def assert_same(replies, cold):
    for reply, expected in zip(replies, cold, strict=True):
        assert reply.tokens == expected.tokens[: len(reply.tokens)]
        logprobs = [token.logprob for token in expected.logprobs[: len(reply.tokens)]]
        assert [token.logprob for token in reply.logprobs] == pytest.approx(logprobs, abs=0.02)


@pytest.mark.parametrize("name", ["qwen2vl", "qwen35", "gemma4"])
def test_reuse_and_company_leave_answers_about_pictures_as_they_were(models, tmp_path, name):
    model = models.get(name) or qwen2vl(tmp_path / "model.gguf")
    mmproj = projector(tmp_path / "mmproj.gguf")
    with start(model, mmproj, tmp_path / "cold", cache=False, speculation=False) as runtime:
        cold = answers(runtime)
        assert runtime.projector.encoded_tiles == 11
    assert cold[0].logprobs[0].logprob != cold[1].logprobs[0].logprob

    with start(model, mmproj, tmp_path / "crowd") as runtime:
        assert_same(answers(runtime, together=True), cold)
    with start(model, mmproj, tmp_path / "cached") as runtime:
        assert_same(cached := answers(runtime), cold)
        assert runtime.projector.encoded_tiles == 5
        assert cached[2].cached_tokens > 60
    with start(model, mmproj, tmp_path / "cached") as runtime:
        assert all(reply.memo_tokens for reply in answers(runtime))
        assert_same(answers(runtime, max_tokens=7), cold)


def test_another_projector_shares_nothing(models, tmp_path):
    for seed in range(2):
        with start(models["gemma4"], projector(tmp_path / f"{seed}.gguf", seed=seed), tmp_path) as runtime:
            answers(runtime)
            assert runtime.projector.encoded_tiles == 5


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: projector(path, width=32), "cannot be used with this model"),
        (tiny.mamba, "no projector for images"),
        (lambda path: path, "No such file"),
    ],
)
def test_a_wrong_projector_is_refused_by_name(models, tmp_path, make, reason):
    with pytest.raises(ModelError, match=f"wrong.gguf.*{reason}"):
        start(models["gemma4"], make(tmp_path / "wrong.gguf"), tmp_path)
