"""Order statistics without sorting: quickselect."""

from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.jit import kernel


@kernel
def select(values: Doubles, count: int, rank: int) -> float:
    """The value of this rank among the first `count`, which it reorders. Its loops have no branches."""
    low, high = 0, count
    while True:
        pivot, below = values[(low + high) // 2], low
        for i in range(low, high):
            value = values[i]
            values[i], values[below] = values[below], value
            below += value < pivot
        if rank < below:
            high = below
            continue
        low = below
        for i in range(low, high):
            value = values[i]
            values[i], values[low] = values[low], value
            low += value == pivot
        if rank < low:
            return float(pivot)
