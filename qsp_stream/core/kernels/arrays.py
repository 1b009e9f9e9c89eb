"""The types of arrays that kernels work on."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Floats = NDArray[np.floating[Any]]  # either of those
Longs = NDArray[np.int64]
Indices = NDArray[np.intp]


def aligned_zeros(*shape: int) -> Singles:
    """Zeros that start on a cache line. A vector that straddles two takes twice as long to load."""
    room = np.zeros(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
