"""Kernels that sweep a table in the order in which it is stored, for batch qSp and quantum clustering."""

import math

import numpy as np
from numpy.typing import NDArray

from qsp_stream.core.kernels.arrays import Floats
from qsp_stream.core.kernels.distance import distances
from qsp_stream.core.kernels.jit import kernel


@kernel
def add_moments(rows: Floats, origin: Floats, sums: Floats, squares: Floats) -> None:
    """Adds up each column's deviations from `origin`, and their squares."""
    if rows.strides[0] < rows.strides[1]:  # a frame is stored a column at a time
        for j in range(rows.shape[1]):
            total = square = 0.0
            for i in range(rows.shape[0]):
                deviation = rows[i, j] - origin[j]
                total += deviation
                square += deviation * deviation
            sums[j] += total
            squares[j] += square
        return
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            deviation = rows[i, j] - origin[j]
            sums[j] += deviation
            squares[j] += deviation * deviation


@kernel
def nearest_sampled(
    rows: Floats,
    origin: Floats,
    factor: Floats,
    sample: Floats,
    places: NDArray[np.int64],
    manhattan: bool,
    block: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """Fills `out` with each scaled row's distance to the nearest sampled row other than itself.

    `sample` is scaled already, and `places` says which of `rows` its rows are. `block` (features by
    lanes) and `work` (2 by lanes) are scratch.
    """
    width, lanes = block.shape
    found, least = work[0], work[1]
    for start in range(0, rows.shape[0], lanes):
        part, scores = rows[start : start + lanes], out[start : start + lanes]
        if rows.strides[0] < rows.strides[1]:
            for j in range(width):
                for i in range(part.shape[0]):
                    block[j, i] = (part[i, j] - origin[j]) * factor[j]
        else:
            for i in range(part.shape[0]):
                for j in range(width):
                    block[j, i] = (part[i, j] - origin[j]) * factor[j]
        for i in range(lanes):
            least[i] = math.inf
        for k in range(sample.shape[0]):
            distances(sample[k], block, manhattan, found)
            if start <= places[k] < start + lanes:
                found[places[k] - start] = math.inf
            for i in range(lanes):
                least[i] = found[i] if found[i] < least[i] else least[i]
        for i in range(scores.shape[0]):
            scores[i] = least[i] if manhattan else math.sqrt(least[i])


@kernel
def fill_squared(points: Floats, columns: Floats, out: Floats) -> None:
    """Fills `out[i]` with the squared distances from `points[i]` to the points held in `columns`."""
    for i in range(points.shape[0]):
        distances(points[i], columns, False, out[i])
