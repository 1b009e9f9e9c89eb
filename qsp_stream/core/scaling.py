"""Puts features on one scale that wild values, flags and constants cannot upset."""

import math

import numpy as np

from qsp_stream.core.kernels.arrays import Doubles, Singles
from qsp_stream.core.kernels.jit import inline, subroutine
from qsp_stream.core.kernels.select import select
from qsp_stream.core.reservoir import (
    ABOVE,
    BELOW,
    CENTRE,
    FIRST_EVENT,
    INVERSE,
    NEXT_ABOVE,
    NEXT_BELOW,
    SCALE,
    STILL,
)
from qsp_stream.core.state import CATEGORICAL, WEIGHT, Model, Plan

_SPREAD = 2.56  # standard deviations in a unit of scale: the 10-90% range of a normal distribution
_RAREST = 0.02  # a rarer flag is not made to look any larger
_FIRST_CHANGE = 3.0  # units of scale, for any change in a feature that has never varied
_FARTHEST = 1e12
SQUASH = 5.0  # no feature counts for more units than this, so that none drowns the others
_STILL_REDRAWS = 50  # after this many with no variation, a feature is a constant again


@inline
def _spread(deviations: Doubles, count: int, robust: bool) -> float:
    """A standard deviation in which the largest tenth count as no larger than the rest."""
    moved = 0
    for i in range(count):
        deviations[moved] = deviations[i]
        moved += deviations[i] > 0
    if not moved:
        return 0.0
    rank = max(moved - 1 - (count + 9) // 10, (moved - 1) // 2) if robust else moved - 1
    limit = select(deviations, moved, rank)
    total = 0.0
    for i in range(moved):
        total += min(deviations[i] / limit, 1.0) ** 2
    return limit * (_SPREAD * math.sqrt(max(total / count, _RAREST)) if robust else math.sqrt(total / count))


@subroutine
def fit_scales(model: Model, plan: Plan, events: int, rate: float) -> None:
    """Moves each feature's centre and scale towards the reservoir's, by this share of the way."""
    store, values, robust = model.store, plan.doubles[0], plan.config[0].robust
    for j in range(store.shape[1]):
        store[ABOVE, j], store[BELOW, j] = store[NEXT_ABOVE, j], store[NEXT_BELOW, j]
        count, mean = 0, 0.0
        for i in range(events):
            value = store[FIRST_EVENT + i, j]
            values[count] = min(max(value, -1e300), 1e300)
            count += math.isfinite(value)
        if count < min(events, 8):  # too little is known of it, so it is left out of scores
            store[CENTRE, j], store[SCALE, j] = math.nan, 0.0
            continue
        if robust:
            centre = select(values, count, (count - 1) // 2)
        else:
            for i in range(count):
                mean += (values[i] - values[0]) / count
            centre = values[0] + mean
        for i in range(count):
            values[i] = abs(values[i] - centre)
        scale, before = _spread(values, count, robust), store[SCALE, j]
        store[STILL, j] = 0 if scale else store[STILL, j] + 1
        if rate < 1 and before and store[STILL, j] < _STILL_REDRAWS:
            centre = store[CENTRE, j] + rate * (centre - store[CENTRE, j])
            scale = before * (scale / before) ** rate if scale else before
        store[CENTRE, j], store[SCALE, j] = centre, scale
        store[INVERSE, j] = min(1 / scale, 1e300) if scale else 0.0


@inline
def scale_event(model: Model, plan: Plan, event: Doubles, linear: Singles, point: Singles) -> bool:
    """Writes the event in units of scale, and squashed and weighted as a point of the sample's space.

    Missing features are NaN, and categories keep their codes. True if it has neither.
    """
    store, tuning, squash = model.store, plan.tuning, plan.config[0].robust * (1 / SQUASH)
    plain = True
    for j in range(len(event)):
        offset = event[j] - store[CENTRE, j]
        scaled = offset * store[INVERSE, j] if store[INVERSE, j] else _FIRST_CHANGE * np.sign(offset)
        if not math.isfinite(event[j]) or math.isnan(offset):
            linear[j], point[j], plain = math.nan, math.nan, False
        elif tuning[CATEGORICAL, j]:
            linear[j], point[j], plain = event[j], event[j], False
        else:
            linear[j] = scaled = min(max(scaled, -_FARTHEST), _FARTHEST)
            point[j] = scaled / (1 + squash * abs(scaled)) * _weight(model, plan, j, scaled)
    return plain


@inline
def _weight(model: Model, plan: Plan, feature: int, side: float) -> float:
    return float(plan.tuning[WEIGHT, feature] * (1 + model.store[ABOVE + (side < 0), feature]))


@inline
def unsquash(model: Model, plan: Plan, feature: int, coordinate: float) -> float:
    """From the sample's space back to units of scale."""
    weight = _weight(model, plan, feature, coordinate)
    return float(
        coordinate / max(weight - plan.config[0].robust * (1 / SQUASH) * abs(coordinate), 1e-7 * weight)
    )
