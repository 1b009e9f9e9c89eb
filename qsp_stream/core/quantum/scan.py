"""Chooses quantum clustering's σ: scans it from large to small, and keeps the most stable clustering."""

from collections.abc import Callable

import numpy as np

from qsp_stream.core.kernels.arrays import Floats, Indices
from qsp_stream.core.quantum.basins import adopt_strays
from qsp_stream.core.quantum.valleys import join_groups

_RUNG = 2 ** (1 / 5)
_MOST_RUNGS = 80
_REACH = 4  # rungs on either side; a clustering that holds longer is no better for it
_ALIKE = 0.6  # an adjusted Rand index up to this counts as no agreement
_EVIDENCE = 8.0  # for a valley; lenient, since a clustering must also be stable
_LEAST_REAL = 0.4
_SHATTERED = 0.4  # the share of rows in insignificant minima at which the scan stops
_FEW_DISTINCT = 6
_COORDINATES = 8


def choose_sigma(squared: Floats, cluster: Callable[[float], Indices]) -> float:
    """Returns the σ whose clustering says most and changes least, or a large one if the rows are one cloud.

    `squared` holds the distances between rows. `cluster` labels them at a σ, -1 marking insignificant minima.
    """
    apart = squared > 0
    if not apart.any():
        return 1.0
    top = np.sqrt(np.quantile(squared[apart], 0.9))
    spacing = min(top, np.sqrt(np.median(np.where(apart, squared, np.inf).min(axis=1))))
    # Below its spacing, each value of rounded data is a cluster for good: right only if the values are few.
    if len(np.unique(apart.argmin(axis=1))) <= _FEW_DISTINCT:
        spacing /= 8
    rungs = int(np.log(top / (0.6 * spacing)) / np.log(_RUNG)) + 1
    sigmas = np.geomspace(top, 0.6 * spacing, min(rungs, _MOST_RUNGS))
    labelings: list[Indices] = []
    for sigma in sigmas:
        labelings.append(cluster(float(sigma)))
        if np.mean(labelings[-1] < 0) > _SHATTERED:
            break
    points = _coordinates(np.minimum(squared, (10 * top) ** 2) / spacing**2)  # or a wild row takes all digits
    # Repeated rows are spread over the spacing, or rounding would pass for valleys.
    repeated = (~apart).sum(axis=1) > 1
    points[repeated] += np.random.default_rng(0).normal(0, 0.4, points[repeated].shape)
    best, chosen = 0.0, sigmas[0]
    for i, labels in enumerate(labelings):
        whole = adopt_strays(labels, squared)
        groups = [np.flatnonzero(whole == label) for label in np.unique(whole)]
        around = labelings[max(i - _REACH, 0) : i] + labelings[i + 1 : i + 1 + _REACH]
        stability = sum(max(_adjusted_rand(labels, other) - _ALIKE, 0) for other in around)
        stability *= float(np.mean(labels >= 0))
        claimed = _information(groups)
        if stability * claimed <= best:
            continue
        # Chance clumps can be stable too. Only splits across a valley earn credit; the others cost some.
        real = _information(join_groups(points, groups, 0, _EVIDENCE))
        if real >= _LEAST_REAL * claimed and (merit := stability * real * real / claimed) > best:
            best, chosen = merit, sigmas[i]
    return float(chosen)


def _coordinates(squared: Floats) -> Floats:
    """The rows' leading principal components, from their distances (classical scaling)."""
    centred = squared - squared.mean(axis=0) - squared.mean(axis=1, keepdims=True) + squared.mean()
    variances, directions = np.linalg.eigh(-centred / 2)
    points: Floats = directions * np.sqrt(np.maximum(variances, 0))
    return points[:, -_COORDINATES:]


def _information(groups: list[Indices]) -> float:
    """The entropy of the groups, times the number of rows in them."""
    sizes = np.array([len(group) for group in groups])
    return float(-(sizes * np.log(sizes / sizes.sum())).sum())


def _adjusted_rand(first: Indices, second: Indices) -> float:
    def pairs(labels: Indices) -> float:
        sizes = np.unique(labels, return_counts=True)[1]
        return float((sizes * (sizes - 1)).sum())

    a, b, both = pairs(first), pairs(second), pairs((first + 1) * (second.max() + 2) + second)
    chance = a * b / (len(first) * (len(first) - 1))
    return (both - chance) / ((a + b) / 2 - chance) if (a + b) / 2 > chance else 1.0
