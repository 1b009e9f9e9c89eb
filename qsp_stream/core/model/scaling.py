"""Puts features on one scale that wild values, flags and constants cannot upset."""

import math

import numpy as np

from qsp_stream.core.kernels.arrays import Doubles, Singles
from qsp_stream.core.kernels.jit import inline, subroutine
from qsp_stream.core.kernels.records import Fields
from qsp_stream.core.kernels.select import select
from qsp_stream.core.model.state import Model
from qsp_stream.core.workspace import LANDMARKS, Work

SIGMAS = 2.56  # standard deviations in a unit of scale: the 10-90% range of a normal distribution
_FARTHEST = 1e12  # units; the fourth power of a sum of such is still a float64


@inline
def _spread(deviations: Doubles, count: int, config: Fields) -> float:
    """A standard deviation in which the largest few count as no larger than the rest."""
    moved = 0
    for i in range(count):
        deviations[moved] = deviations[i]
        moved += deviations[i] > 0
    if not moved:
        return 0.0
    rank = max(moved - 1 - math.ceil(count * config.trimmed), (moved - 1) // 2)
    limit = select(deviations, moved, rank if config.robust else moved - 1)
    share = 0.0
    for i in range(moved):
        share += min(deviations[i] / limit, 1.0) ** 2 / count
    # A rarer flag is not made to look any larger.
    return limit * (SIGMAS * math.sqrt(max(share, config.seldom)) if config.robust else math.sqrt(share))


@subroutine
def fit_scales(model: Model, work: Work, events: int, rate: float) -> None:
    """Moves each feature's centre and scale towards the reservoir's, by this share of the way."""
    values, config = work.ranking, work.configs[0]
    for j in range(len(model.features)):
        scale = model.features[j].scale
        scale.weight = scale.next_weight
        count, mean = 0, 0.0
        for i in range(events):
            value = model.events[LANDMARKS + i, j]
            values[count] = min(max(value, -1e300), 1e300)
            count += math.isfinite(value)
        if count < min(
            events, config.first_draw // 2
        ):  # too little is known of it, so it is left out of scores
            scale.centre, scale.scale = math.nan, 0.0
            continue
        if config.robust:
            centre = select(values, count, (count - 1) // 2)
        else:
            for i in range(count):
                mean += (values[i] - values[0]) / count
            centre = values[0] + mean
        scale.lowest, scale.highest = math.inf, -math.inf
        for i in range(count):
            scale.lowest, scale.highest = min(scale.lowest, values[i]), max(scale.highest, values[i])
            values[i] = abs(values[i] - centre)
        spread = _spread(values, count, config)
        if rate < 1 and scale.scale:
            centre = scale.centre + rate * (centre - scale.centre)
            spread = scale.scale * (spread / scale.scale) ** rate if spread else scale.scale
        scale.centre, scale.scale = centre, spread
        scale.inverse = min(1 / spread, 1e300) if spread else 0.0


@inline
def scale_event(model: Model, work: Work, event: Doubles, linear: Singles, point: Singles) -> bool:
    """Writes the event in units of scale, and squashed and weighted as a point of the sample's space.

    Missing features are NaN, and categories keep their codes. True if it has neither.
    """
    config, plain = work.configs[0], True
    squash = config.robust / config.squash
    for j in range(len(event)):
        scale = model.features[j].scale
        offset = event[j] - scale.centre
        # In a feature that has never varied, any change is like a change of category.
        scaled = offset * scale.inverse if scale.inverse else 2 * config.mismatch * np.sign(offset)
        if not math.isfinite(event[j]) or math.isnan(offset):
            linear[j], point[j], plain = math.nan, math.nan, False
        elif work.parts[j].categorical:
            linear[j], point[j], plain = event[j], event[j], False
        else:
            linear[j] = scaled = min(max(scaled, -_FARTHEST), _FARTHEST)
            point[j] = scaled / (1 + squash * abs(scaled)) * _weight(model, work, j)
    return plain


@inline
def _weight(model: Model, work: Work, feature: int) -> float:
    return float(work.parts[feature].weight * (1 + model.features[feature].scale.weight))


@inline
def unsquash(model: Model, work: Work, feature: int, coordinate: float) -> float:
    """From the sample's space back to units of scale."""
    config, weight = work.configs[0], _weight(model, work, feature)
    return float(coordinate / max(weight - config.robust / config.squash * abs(coordinate), 1e-7 * weight))
