"""The types of kernels/k_quants_binding.cpp."""

import numpy as np
from numpy.typing import NDArray

def encode(type: str, values: NDArray[np.float32], out: NDArray[np.uint8]) -> None: ...
