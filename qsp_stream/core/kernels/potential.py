"""Horn and Gottlieb's quantum potential as a score: a smooth distance to the nearest sampled event."""

import math

from qsp_stream.core.kernels.arrays import Floats
from qsp_stream.core.kernels.jit import kernel

_NEGLIGIBLE = 40.0  # exp(-40) is below the precision of a float64


@kernel
def soft_minimum(squared: Floats, sigma: float) -> float:
    """Returns 2σ²v: the mean of squared distances, each weighted by exp(-squared / 2σ²).

    It is never below the least of them, and tends to that as σ tends to 0.
    """
    least = math.inf
    for i in range(squared.shape[0]):
        least = min(least, float(squared[i]))
    width = 2.0 * sigma * sigma
    if width == 0.0 or least == math.inf:
        return least
    # Measured from the nearest point, the largest weight is 1, so the sum cannot underflow.
    total = excess = 0.0
    for i in range(squared.shape[0]):
        beyond = squared[i] - least
        if beyond < _NEGLIGIBLE * width:
            weight = math.exp(-beyond / width)
            total += weight
            excess += weight * beyond
    return least + excess / total
