"""Structured arrays, which is how kernels keep named fields."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]
Fields = Any  # one element of `Records`; kernels read and write its fields as attributes


def fields(floats: str = "", integers: str = "", **others: Any) -> np.dtype[np.void]:
    """A little-endian layout from names with spaces between them, and from other fields with their types."""
    kinds = dict.fromkeys(floats.split(), "<f8") | dict.fromkeys(integers.split(), "<i8") | others
    return np.dtype(list(kinds.items()))
