"""Random numbers that depend on a seed and a count alone, so that there is no generator state to lose."""

import numpy as np

from qsp_stream.core.kernels.jit import inline


@inline
def uniform(seed: int, count: int, stream: int) -> float:
    """A number in [0, 1), through the SplitMix64 mixing function."""
    bits = np.uint64(seed) + np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(stream) * np.uint64(0xD1B54A32D192ED03)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53
