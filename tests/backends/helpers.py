"""Short ways into the native backend and its core."""

import numpy as np

from byheart.backends.native import _core
from byheart.backends.native.opening import open_backend
from byheart.backends.protocol import Chunk
from byheart.config.settings import Settings
from byheart.models.resolve import resolve
from byheart.runtime import loading
from tests.tiny_models import VOCAB_SIZE

INSTRUCTION_SETS = _core.instruction_sets()
KV_TYPES = [kv_type.name for kv_type in _core.KvType]


def some_tokens(count, seed=0):
    """Ids that every test model has. NumPy promises that RandomState's output will never change."""
    return np.random.RandomState(seed).randint(0, VOCAB_SIZE, count, np.int32).tolist()


def pack(folder, quant):
    home = folder / "home"
    return loading.prepare(resolve(f"{folder}:{quant}", home), Settings(home=home))


def load(model, **settings):
    return open_backend(model, Settings(**{"ctx_size": 512, "threads": 2} | settings))


def step(backend, *chunks):
    """Runs (handle, tokens, outputs) triples as one batch, and returns its logits."""
    for handle, tokens, _ in chunks:
        assert backend.reserve(handle, backend.tables[handle].length + len(tokens))
    backend.forward([Chunk(*chunk) for chunk in chunks])
    return backend.logits.read()


def matrix(weight_type, encoded, columns):
    """From rows in GGUF's encoding."""
    rows = len(encoded)
    panels = _core.repack(weight_type, encoded.view(np.uint8), rows, columns)
    return _core.Matrix(weight_type, panels, 1, rows, columns)


def run_on(rows, buffer, ops=(), instruction_set=INSTRUCTION_SETS[0]):
    """Puts `rows` in `buffer`, by way of an embedding table, and runs `ops`. Returns the program."""
    table = matrix("F32", np.array(rows, np.float32, order="C"), buffer.width)
    program = _core.Program([_core.embed(table, buffer), *ops], instruction_set, 2)
    unused_blocks = [0] * len(rows)
    program.run([(range(len(rows)), 0, unused_blocks, len(rows))])
    return program


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
