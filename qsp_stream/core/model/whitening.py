"""Learns how near neighbours differ, so that a difference can be measured against that."""

import math

import numpy as np

from qsp_stream.core.kernels.arrays import Doubles, Singles
from qsp_stream.core.kernels.jit import allocating_kernel, inline
from qsp_stream.core.kernels.lanes import LANES, PRODUCT, sum_terms
from qsp_stream.core.kernels.records import Records
from qsp_stream.core.kernels.select import select
from qsp_stream.core.model.scaling import SIGMAS

_LEAST_VARIANCE = 1e-4  # well above what float32 loses in the matrix


def whitener_shape(width: int) -> tuple[int, int]:
    """A row of inverse spreads, then the matrix that also removes correlations, for up to 32 features."""
    return (1 + width, LANES) if 1 < width <= LANES else (1, width)


@allocating_kernel
def fit_whitener(differences: Singles, whitener: Singles, scratch: Doubles, configs: Records) -> None:
    config, (count, width) = configs[0], differences.shape
    for j in range(width):
        same = squares = 0.0
        for i in range(count):
            scratch[i] = abs(differences[i, j])
            same += scratch[i] == 0
            squares += scratch[i] ** 2
        # Pairs that span two modes would swell the mean square, but not an upper quartile.
        variance = min(squares / count, select(scratch, count, int((count - 1) * config.ordinary)) ** 2)
        # Neighbours mostly agree exactly in flags and counts, where one step is still no surprise.
        floor = _LEAST_VARIANCE + (same / count / SIGMAS) ** 2
        whitener[0, j] = 1 / math.sqrt(max(variance, floor))
        if squares:  # from here on only their correlations matter
            inverse = 1 / math.sqrt(squares + count * floor)
            for i in range(count):
                differences[i, j] *= inverse
    if len(whitener) == 1:
        return
    factors = np.zeros((2 * width, width))
    lower, inverted = factors[:width], factors[width:]
    for i in range(count):
        for j in range(width):
            for k in range(j):
                lower[j, k] += differences[i, j] * differences[i, k]
    trust = 1 / (1.01 + width / count)  # correlations from few pairs are partly chance
    # A Cholesky factor of the correlations, and its inverse, a row at a time.
    for j in range(width):
        rest = 1.0
        for k in range(j):
            value = lower[j, k] * trust
            for m in range(k):
                value -= lower[j, m] * lower[k, m]
            lower[j, k] = value / lower[k, k]
            rest -= lower[j, k] ** 2
        lower[j, j] = math.sqrt(max(rest, 1e-3))
        inverted[j, j] = 1 / lower[j, j]
        for k in range(j):
            for m in range(k, j):
                inverted[j, k] -= lower[j, m] * inverted[m, k] / lower[j, j]
        for k in range(width):
            whitener[1 + k, j] = inverted[j, k] * whitener[0, k]


@inline
def whitened_length(difference: Singles, whitener: Singles, parts: Records, complete: bool) -> float:
    """A 4-norm, in which one odd feature stands out from the noise of many. It overwrites `difference`."""
    if complete and len(whitener) > 1:
        sum_terms(difference, whitener[1:], 0, PRODUCT, False, difference)
    else:
        for j in range(len(parts)):
            difference[j] *= whitener[0, j]
    total = 0.0
    for j in range(len(parts)):
        square = (difference[j] * parts[j].weight) ** 2
        total += square * square
    return math.sqrt(math.sqrt(total))
