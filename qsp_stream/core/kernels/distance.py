"""The distance kernel that the streaming model, batch qSp and quantum clustering share."""

import numpy as np
from numpy.typing import NDArray

from qsp_stream.core.kernels.arrays import Floats
from qsp_stream.core.kernels.jit import inline, kernel
from qsp_stream.core.kernels.lanes import ABSOLUTE_GAP, LANES, SQUARED_GAP, least_tagged, sum_terms


@inline
def add_distances(point: Floats, columns: Floats, manhattan: bool, adds: bool, out: Floats) -> None:
    """As `distances`, but it can add these features' part to what `out` holds."""
    width, count = columns.shape
    whole = count - count % LANES
    for start in range(0, whole, LANES):
        sum_terms(point, columns, start, ABSOLUTE_GAP if manhattan else SQUARED_GAP, adds, out)
    for i in range(whole, count):
        total = out[i] if adds else out.dtype.type(0)
        for j in range(width):
            gap = columns[j, i] - point[j]
            total += abs(gap) if manhattan else gap * gap
        out[i] = total


@kernel
def distances(point: Floats, columns: Floats, manhattan: bool, out: Floats) -> None:
    """Fills `out` with the squared Euclidean, or the Manhattan, distance to each of many points.

    `columns` holds those points a feature a row, so that vector lanes run across them. All three arrays
    are contiguous and of one type.
    """
    add_distances(point, columns, manhattan, False, out)


@inline
def tag_mask(bits: NDArray[np.int32]) -> int:
    """The low bits of a tag, which hold its place."""
    return 511 if len(bits) <= 512 else 16_383


@inline
def least_tag(bits: NDArray[np.int32], start: int, stop: int) -> int:
    """The nearest in a stretch of float32 distances, as its bits with its place in the lowest of them.

    Such tags order as the distances do, to one part in 16,000, and comparing them takes no branch.
    """
    mask, least = tag_mask(bits), 0x7FFFFFFF
    while start + LANES <= stop:
        least, start = min(least, least_tagged(bits, start, mask)), start + LANES
    for i in range(start, stop):
        least = min(least, (bits[i] & ~mask) | i)
    return least


@inline
def nearest_in(distances: NDArray[np.float32], start: int, stop: int) -> int:
    bits = distances.view(np.int32)
    return least_tag(bits, start, stop) & tag_mask(bits)
