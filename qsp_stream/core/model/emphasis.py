"""Gives more weight to the features in which anomalies are likelier to show."""

import math

from qsp_stream.core.kernels.arrays import Singles
from qsp_stream.core.kernels.jit import inline, subroutine
from qsp_stream.core.kernels.records import Fields
from qsp_stream.core.model.state import Model
from qsp_stream.core.workspace import Work


@inline
def _size(value: float, config: Fields) -> float:
    return 0.0 if math.isnan(value) else float(abs(value) / (1 + abs(value) / config.squash))


@inline
def _mean_size(table: Singles, work: Work, j: int) -> float:
    total = 0.0
    for i in range(0 if work.parts[j].categorical else len(table)):
        total += _size(table[i, j], work.configs[0])
    return total / len(table)


@subroutine
def fit_emphasis(model: Model, work: Work, linear: Singles, differences: Singles, rate: float) -> None:
    """Moves the next draw's weights by this share of the way.

    A feature weighs more if it has a long tail, and if an event's other features
    foretell it: that is, if neighbours differ in it far less than events at large do.
    """
    config, (count, width) = work.configs[0], linear.shape
    spreads, gaps = work.point, work.difference
    all_spreads = all_gaps = 0.0
    for j in range(width):
        spreads[j], gaps[j] = _mean_size(linear, work, j), _mean_size(differences, work, j)
        all_spreads, all_gaps = all_spreads + spreads[j], all_gaps + gaps[j]
    for j in range(width):
        if not (spreads[j] and all_gaps):
            continue
        squares = fourths = 0.0
        for i in range(count):
            square = _size(linear[i, j], config) ** 2
            squares, fourths = squares + square, fourths + square * square
        if fourths:
            tail = (min(count * fourths / squares**2, 1 / config.seldom) / 3) ** config.tail_power
            least = config.trimmed
            foretold = (width * spreads[j] / all_spreads + least) / (width * gaps[j] / all_gaps + least)
            scale = model.features[j].scale
            scale.next_weight += rate * (tail * foretold - 1 - scale.next_weight)
