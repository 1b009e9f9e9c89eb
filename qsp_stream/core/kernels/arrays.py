"""Names for the types of arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Floats = NDArray[np.floating[Any]]  # either of those
Longs = NDArray[np.int64]
Indices = NDArray[np.intp]
