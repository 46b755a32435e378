from concurrent.futures import ThreadPoolExecutor

import numpy as np

from byheart.backends.native import _core
from tests.backends.helpers import INSTRUCTION_SETS, matrix

WIDTH = 256


def test_models_that_take_turns_all_finish_with_the_bits_that_they_get_alone():
    values = np.random.RandomState(0).standard_normal((WIDTH, WIDTH)).astype(np.float32) / 16
    weights = matrix("F32", values, WIDTH)

    def run(layers):
        """The longest of these steps outlast a turn, and the shortest are many to a turn."""
        x, y = _core.Buffer(WIDTH), _core.Buffer(WIDTH)
        ops = [_core.linear(x, [(weights, y)]), _core.rms_norm(y, [1.0] * WIDTH, 1e-6, x)] * layers
        placement = _core.ThreadPlacement([], [], True)
        program = _core.Program([_core.embed(weights, x), *ops], INSTRUCTION_SETS[0], 2, placement)
        for _ in range(600 // layers):
            program.run([(range(32), 0, [0], 32)])
        return x.read().tobytes()

    sizes = [1, 20, 600]
    with ThreadPoolExecutor(len(sizes)) as threads:
        assert list(threads.map(run, sizes)) == list(map(run, sizes))
