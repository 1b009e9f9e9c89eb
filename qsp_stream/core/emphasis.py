"""Gives more weight to the features, and the sides of them, in which anomalies are likelier to show."""

import math

from qsp_stream.core.kernels.arrays import Singles
from qsp_stream.core.kernels.jit import subroutine
from qsp_stream.core.reservoir import NEXT_ABOVE, NEXT_BELOW
from qsp_stream.core.scaling import SQUASH
from qsp_stream.core.state import CATEGORICAL, Model, Plan

_MOST_KURTOSIS, _MOST_FORETOLD = 30.0, 3.0
_TAIL_POWER, _SKEW_GAIN = 0.35, 0.15


@subroutine
def fit_emphasis(model: Model, plan: Plan, linear: Singles, differences: Singles, rate: float) -> None:
    """Moves the next draw's weights above and below each centre, by this share of the way.

    A feature weighs more if it has a long tail, most on that side, and if an event's other features
    foretell it: that is, if neighbours differ in it far less than events at large do.
    """
    count, width = linear.shape
    spread, gaps, squares, cubes, signed_cubes, fourths = (
        plan.singles[0], plan.singles[1], plan.singles[2], plan.singles[3], plan.singles[4], plan.singles[5]
    )  # fmt: skip
    for j in range(width):
        spread[j] = gaps[j] = squares[j] = cubes[j] = signed_cubes[j] = fourths[j] = 0
    all_spread = all_gaps = 0.0
    for i in range(count):
        for j in range(width):
            if not (math.isnan(linear[i, j]) or plan.tuning[CATEGORICAL, j]):
                value = linear[i, j] / (1 + abs(linear[i, j]) * (1 / SQUASH))
                gap = abs(differences[i, j]) / (1 + abs(differences[i, j]) * (1 / SQUASH))
                spread[j] += abs(value)
                gaps[j] += gap
                squares[j] += value * value
                cubes[j] += value * value * abs(value)
                signed_cubes[j] += value * value * value
                fourths[j] += value * value * value * value
                all_spread, all_gaps = all_spread + abs(value), all_gaps + gap
    for j in range(width):
        if not (fourths[j] and all_gaps):
            continue
        tail = (min(count * fourths[j] / squares[j] ** 2, _MOST_KURTOSIS) / 3) ** _TAIL_POWER
        foretold = (width * spread[j] / all_spread + 0.1) / (width * gaps[j] / all_gaps + 0.1)
        weight, skew = tail * min(foretold, _MOST_FORETOLD), _SKEW_GAIN * signed_cubes[j] / cubes[j]
        # Stored less 1, so that a new model's zeros are neutral.
        model.store[NEXT_ABOVE, j] += rate * (weight * (1 + skew) - 1 - model.store[NEXT_ABOVE, j])
        model.store[NEXT_BELOW, j] += rate * (weight * (1 - skew) - 1 - model.store[NEXT_BELOW, j])
