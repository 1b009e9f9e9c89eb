"""Tells clusters from chance clumps: between two clusters, the rows thin out significantly."""

import numpy as np

from qsp_stream.core.kernels.arrays import Floats, Indices

_VALLEY_ROWS = (1, 2, 4, 8, 16, 32)


def join_groups(points: Floats, groups: list[Indices], fewest: float, evidence: float) -> list[Indices]:
    """Joins groups of rows, nearest first, until all hold `fewest` rows and a valley parts every pair.

    `evidence` is twice the log likelihood ratio that a valley needs against each of its sides.
    """
    groups = list(groups)
    centres = np.array([_middle(points[group]) for group in groups])
    apart = np.linalg.norm(centres[:, None] - centres, axis=2)
    np.fill_diagonal(apart, np.inf)
    alive = np.ones(len(groups), dtype=bool)
    while np.isfinite(apart.min()):
        a, b = np.unravel_index(apart.argmin(), apart.shape)
        large = min(len(groups[a]), len(groups[b])) >= fewest
        if large and _valley(points[groups[a]], points[groups[b]]) > evidence:
            apart[a, b] = apart[b, a] = np.inf
            continue
        groups[a] = np.concatenate([groups[a], groups[b]])
        centres[a], alive[b] = _middle(points[groups[a]]), False
        apart[a] = apart[:, a] = np.where(alive, np.linalg.norm(centres - centres[a], axis=1), np.inf)
        apart[b] = apart[:, b] = apart[a, a] = np.inf
    return [group for group, kept in zip(groups, alive, strict=True) if kept]


def _middle(points: Floats) -> Floats:
    middle: Floats = np.sort(points, axis=0)[len(points) // 2]
    return middle


def _valley(first: Floats, second: Floats) -> float:
    """How surely the rows thin out between two groups, along the direction that parts them best."""
    centres = _middle(first), _middle(second)
    residuals = np.concatenate([first - centres[0], second - centres[1]])
    scatter = residuals.T @ residuals
    ridge = (0.02 * np.trace(scatter) / len(scatter) + 1e-9) * np.eye(len(scatter))
    direction = np.linalg.solve(scatter + ridge, centres[1] - centres[0])
    sides = np.sort(first @ direction), np.sort(second @ direction)
    line = np.sort(np.concatenate(sides))
    start, stop = (side[len(side) // 2] for side in sides)
    if stop <= start:
        return 0.0
    between = line[(line >= start) & (line <= stop)]
    floor = np.array([rows for rows in _VALLEY_ROWS if rows < len(between)])
    floor_width = np.array([(between[rows:] - between[:-rows]).max() for rows in floor]) + 1e-12
    drops = []
    for side in sides:
        low, high = side[len(side) // 6], side[-1 - len(side) // 6]
        peak = np.searchsorted(line, high, side="right") - np.searchsorted(line, low)
        peak_width = max(high - low, 0.01 * (stop - start))
        even = (peak + floor) / (peak_width + floor_width)
        ratio = peak * np.log(peak / peak_width / even) + floor * np.log(floor / floor_width / even)
        drops.append(np.where(peak / peak_width > even, 2 * ratio, 0))
    return float(np.minimum(*drops).max())
