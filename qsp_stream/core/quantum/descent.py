"""The quantum potential of weighted rows, and gradient descent to its minima."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qsp_stream.core.kernels.arrays import Floats, Indices
from qsp_stream.core.kernels.sweep import fill_squared
from qsp_stream.core.quantum.basins import parzen

_PAIRS = 1 << 15  # distances worked on at once: they stay in the cache
_STRIDE = 0.25  # in σ: a longer step could cross a ridge
_FIRST_RATE = 0.05  # most ridges are met early, so descent starts close to the true flow
_GROWTH = 1.25
_SETTLED = 1e-5  # in σ
_SAME = 0.05  # in σ: descents that end this close found one minimum
_MOST_STEPS = 500


def squared_distances(points: Floats, rows: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yields the squared distances from the points to the rows, for a few points at a time."""
    columns = np.ascontiguousarray(rows.T)
    step = max(_PAIRS // len(rows), 1)
    for start in range(0, len(points), step):
        part = np.array(points[start : start + step], dtype=np.float64, order="C")
        squared = np.empty((len(part), len(rows)))
        fill_squared(part, columns, squared)
        yield slice(start, start + len(part)), squared


@dataclass(frozen=True)
class Landscape:
    """The potential of some rows at one σ."""

    rows: Floats
    weights: Floats | None
    sigma: float

    def survey(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Returns v, σ²∇v and the distance to the nearest row, at each point."""
        v, slope, nearest = np.empty(len(points)), np.empty(points.shape), np.empty(len(points))
        for span, squared in squared_distances(points, self.rows):
            w, excess, v[span] = parzen(squared, self.sigma, self.weights)
            # The weights w (1 + v - u) sum to 1, so Σ weight (x - row) is x less their mean row.
            excess *= w
            w -= excess
            slope[span] = points[span] - w @ self.rows
            nearest[span] = np.sqrt(squared.min(axis=1))
        return v, slope, nearest

    def descend(self, points: Floats) -> tuple[Floats, Floats]:
        """Returns where each point's descent ends, and v there."""
        at = np.array(points, dtype=np.float64)
        v, slope, nearest = self.survey(at)
        rate = np.full(len(at), _FIRST_RATE)
        moving = np.arange(len(at))
        for _ in range(_MOST_STEPS):
            steepness = np.linalg.norm(slope[moving], axis=1)
            going = steepness * rate[moving] > _SETTLED * self.sigma
            moving, steepness = moving[going], steepness[going]
            if not len(moving):
                break
            # Far from every row there is no ridge to cross.
            longest = np.maximum(_STRIDE * self.sigma, nearest[moving] / 2)
            taken = np.minimum(rate[moving], longest / steepness)
            trial = at[moving] - taken[:, None] * slope[moving]
            new_v, new_slope, new_nearest = self.survey(trial)
            lower = (new_v <= v[moving]) & (trial != at[moving]).any(axis=1)
            # The next rate is the inverse of the curvature along this step (Barzilai and Borwein).
            bend = 1 - np.einsum("ij,ij->i", new_slope, slope[moving]) / steepness**2
            rate[moving] = np.where(lower, taken / np.maximum(bend, 1 / _GROWTH), taken / 4)
            won = moving[lower]
            at[won], v[won] = trial[lower], new_v[lower]
            slope[won], nearest[won] = new_slope[lower], new_nearest[lower]
        return at, v

    def basins(self) -> tuple[Indices, Floats, Floats]:
        """Descends every row. Returns the row that stands for each row's minimum, the ends, and their v."""
        ends, v = self.descend(self.rows)
        lowest = np.full(len(ends), -1)
        for row in np.argsort(v, kind="stable"):
            if lowest[row] < 0:
                same = np.linalg.norm(ends - ends[row], axis=1) <= _SAME * self.sigma
                lowest[same & (lowest < 0)] = row
        return lowest, ends, v
