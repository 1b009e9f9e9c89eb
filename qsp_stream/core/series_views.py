"""The views of a reading, and how far it lies from the nearest sampled point in each.

Each view has a unit of its own, made of shares of the range and of the noise, and of what the trend moves
in DELAY readings. So 1 is the border of normal in every view and every series.
"""

import math

from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.series_cover import distance_to, nearest_point
from qsp_stream.core.series_rhythm import nearest_level
from qsp_stream.core.series_scale import averages_with
from qsp_stream.core.series_state import ACTIVITY_VIEW, LEVEL_VIEW, STEP_VIEW, VALUE_VIEW, X, Y
from qsp_stream.core.state import Record

_VALUE_RANGE, _VALUE_NOISE = 0.025, 2.0
_STEP_RANGE, _STEP_NOISE = 0.05, 2.0
_LEVEL_RANGE, _LEVEL_NOISE = 0.015, 0.5
_RHYTHM_RANGE, _RHYTHM_NOISE = 0.08, 2.0
_ACTIVITY_UNIT = 0.7  # of a logarithm: half or twice the movement
_SLOW_GAIN = 2.0  # the slow average moves less than the fast one
# What white noise does not reach, in mean steps: over 6 SD of a reading, the fast and the slow average.
_READING_REACH, _FAST_REACH, _SLOW_REACH = 5.5, 2.2, 0.9


@inline
def place_in(series: Record, view: int, reading: float) -> tuple[float, float]:
    if view == VALUE_VIEW:
        return reading, 0.0
    if view == STEP_VIEW:
        return reading - series.fast, 0.0
    _, fast, slow, activity = averages_with(series, reading)
    if view == LEVEL_VIEW:
        return fast, _SLOW_GAIN * slow
    # With a floor, so that a flat line arrives somewhere.
    return math.log(activity + 0.001 * series.span + 0.02 * series.wobble), 0.0


@inline
def unit_at(series: Record, view: int, x: float, y: float) -> float:
    """A view's unit around a place. Far outside the range it grows, as two huge spikes are alike."""
    span, wobble = series.span, series.wobble
    if view == VALUE_VIEW:
        out = abs(x - series.centre)
        # Noise rides on a recurring spike too. Near the centre, `beyond_noise` allows for it.
        return float(_VALUE_RANGE * max(span, out) + min(_VALUE_NOISE * wobble, out / 20) + series.creep)
    if view == STEP_VIEW:
        return float(_STEP_RANGE * max(span, abs(x)) + _STEP_NOISE * wobble)
    if view == LEVEL_VIEW:
        span = max(span, abs(x - series.centre), abs(y * (1 / _SLOW_GAIN) - series.centre))
        return float(_LEVEL_RANGE * span + _LEVEL_NOISE * wobble + _SLOW_GAIN * series.creep)
    return _ACTIVITY_UNIT


@inline
def view_distance(series: Record, view: int, reading: float, born_by: float) -> tuple[float, int]:
    """The distance in units to the nearest point stored by then, and that point's place."""
    x, y = place_in(series, view, reading)
    place = nearest_point(series, view, x, y, born_by)
    if place < 0:
        return 0.0, place
    unit = unit_at(series, view, series.points[X, place], series.points[Y, place])
    return distance_to(series, place, x, y) / unit, place


@inline
def rhythm_distance(series: Record, rhythm: int, hour: int, fast: float, slack: float) -> tuple[float, float]:
    """The distance in units to the nearest level that this hour has had, and that level."""
    level = nearest_level(series, rhythm, hour, fast)
    return abs(fast - level) / (_RHYTHM_RANGE * series.span + _RHYTHM_NOISE * series.wobble + slack), level


@inline
def beyond_noise(series: Record, view: int, reading: float) -> float:
    """The most that a view may score: above 1 only where white noise could not have done this.

    Noise sets new records for ever, and none of them is news.
    """
    if view == ACTIVITY_VIEW:
        return math.inf
    change = abs(reading - series.usual) * (1 / _READING_REACH)
    if view == LEVEL_VIEW:
        _, fast, slow, _ = averages_with(series, reading)
        change = max(
            abs(fast - series.usual) * (1 / _FAST_REACH), abs(slow - series.centre) * (1 / _SLOW_REACH)
        )
    return float(change / (series.wobble + 1e-9 * series.span)) ** 2
