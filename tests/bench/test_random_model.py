import numpy as np

from benchmarks import random_model
from byheart.backends.native.operations import BufferRef
from byheart.config.settings import Settings
from byheart.models.resolve import resolve
from byheart.runtime.loading import prepare
from tests.backends.helpers import load, step


def test_a_random_mixture_runs_and_spreads_its_tokens_over_the_experts(tmp_path):
    small = {"vocabulary": 512, "width": 256, "hidden": 96, "heads": 8, "expert_hidden": 32}
    random_model.write(random_model.MODELS["gemma4-26b-a4b-fifth"](**small), tmp_path / "random.gguf")
    backend = load(prepare(resolve(str(tmp_path / "random.gguf"), tmp_path), Settings(home=tmp_path)))
    logits = step(backend, (backend.create(), list(range(256)), 256))
    assert 0.5 < logits.std() < 2

    scores = backend._compiler.buffer(BufferRef("ffn_gate_inp", 128)).read()  # those of the last layer
    visits = np.bincount(np.argsort(scores)[:, -8:].ravel(), minlength=128)
    assert visits.min() > 0 and visits.max() < 4 * visits.mean()
