"""Quantum clustering from distances alone: rows descend the potential by stepping from row to row.

Plain NumPy, so that an incident that asks for regimes never waits for a compile.
"""

import numpy as np
from numpy.typing import NDArray

from qsp_stream.core.kernels.arrays import Floats, Indices

_NEGLIGIBLE = 60.0  # a weight of exp(-60) changes no sum, and denormal numbers are slow


@np.errstate(over="ignore")
def parzen(squared: Floats, sigma: float, weights: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """Returns each point's softmax weights w, its u - v, and v, from its squared distances to the rows."""
    least = squared.min(axis=1, keepdims=True)
    # Measured from the nearest row, the largest term is 1, however far the point or small the σ.
    u = squared - least
    u *= 0.5 / sigma**2
    np.minimum(u, _NEGLIGIBLE, out=u)
    w = np.exp(-u)
    w *= u < _NEGLIGIBLE
    if weights is not None:
        w *= weights
    w /= w.sum(axis=1, keepdims=True)
    v = np.einsum("ij,ij->i", w, u)
    u -= v[:, None]
    return w, u, v + least[:, 0] * (0.5 / sigma**2)


def step_down(height: Floats, near: NDArray[np.bool_]) -> Indices:
    """Returns the row at which each row ends, when each step goes to the lowest row that is near."""
    order = np.argsort(height, kind="stable")
    reach = near | np.eye(len(height), dtype=bool)
    end: Indices = order[reach[:, order].argmax(axis=1)]
    while not np.array_equal(further := end[end], end):
        end = further
    return end


def row_basins(squared: Floats, sigma: float, weights: Floats | None) -> tuple[Indices, Floats]:
    """Returns the row at which each row's descent ends, and v at each row."""
    v = parzen(squared, sigma, weights)[2]
    # A step reaches as far as the rows that make up the potential there, which is √(2σ²v) in any dimension.
    return step_down(v, squared <= 2 * sigma**2 * np.maximum(v, 0.5)[:, None]), v


def prune(lowest: Indices, weights: Floats | None, share: float) -> Indices:
    """Labels with -1 the rows whose minimum holds less than a share of the weight. The largest stays."""
    held = np.bincount(lowest, weights)
    return np.where(held[lowest] >= min(share * held.sum() * (1 - 1e-9), held.max()), lowest, -1)


def adopt_strays(labels: Indices, squared: Floats) -> Indices:
    """Gives each row labelled -1 the label of the nearest row that has one. Some row must."""
    strays, kept = np.flatnonzero(labels < 0), np.flatnonzero(labels >= 0)
    adopted = labels.copy()
    adopted[strays] = labels[kept[squared[np.ix_(strays, kept)].argmin(axis=1)]]
    return adopted
