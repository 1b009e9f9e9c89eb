"""Coverage samples: a point is stored only if none lies near it, so rare places count like common ones."""

import math

import numpy as np

from qsp_stream.core.kernels.jit import kernel
from qsp_stream.core.series_state import BORN, SEEN, STARTS, VIEWS, X, Y
from qsp_stream.core.state import Record

_PLACE = 511  # the bits that hold a place in `points`
_NONE = 2**63 - 1


@kernel
def nearest_point(series: Record, view: int, x: float, y: float, born_by: float) -> int:
    """The place of the nearest point that was stored by then, or -1."""
    start, stop = STARTS[view], STARTS[view] + series.used[view]
    xs, ys, born = series.points[X, start:stop], series.points[Y, start:stop], series.points[BORN, start:stop]
    # Distances order as their bits do. With the place in the lowest bits, one vector minimum finds it.
    best = np.int64(_NONE)
    for i in range(len(xs)):
        dx, dy = xs[i] - x, ys[i] - y
        bits = np.float64(dx * dx + dy * dy).view(np.int64) & ~_PLACE | i
        best = min(best, bits if born[i] <= born_by else np.int64(_NONE))
    return -1 if best == _NONE else int(start + (best & _PLACE))


@kernel
def distance_to(series: Record, place: int, x: float, y: float) -> float:
    if place < 0:
        return math.inf
    dx, dy = series.points[X, place] - x, series.points[Y, place] - y
    return math.sqrt(dx * dx + dy * dy)


@kernel
def cover(series: Record, view: int, x: float, y: float, radius: float, place: int) -> None:
    """Makes sure that a point lies within `radius`. `place` is a likely one. The longest unmet makes way."""
    points, start = series.points, STARTS[view]
    if distance_to(series, place, x, y) > radius:
        place = nearest_point(series, view, x, y, math.inf)
    if distance_to(series, place, x, y) > radius:
        place = start + series.used[view]
        if place < STARTS[view + 1]:
            series.used[view] += 1
        else:
            place, oldest = start, math.inf
            for i in range(start, STARTS[view + 1]):
                if points[SEEN, i] < oldest:
                    place, oldest = i, points[SEEN, i]
        points[X, place], points[Y, place], points[BORN, place] = x, y, series.count
    points[SEEN, place] = series.count


@kernel
def forget_points(series: Record, before: float) -> None:
    """Drops the points that were last met before this count of readings."""
    points = series.points
    for view in range(VIEWS):
        kept = STARTS[view]
        for i in range(kept, kept + series.used[view]):
            if points[SEEN, i] >= before:
                for row in range(4):
                    points[row, kept] = points[row, i]
                kept += 1
        series.used[view] = kept - STARTS[view]
