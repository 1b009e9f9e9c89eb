"""Series mode's score: a reading's distance to the nearest sampled one, in the view where that is largest.

Every feature is a series of its own. Rows of `Plan.singles` carry what `score` found over to `learn`.
"""

import math

from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.series_cover import cover, distance_to, nearest_point
from qsp_stream.core.series_rhythm import hour_of, note_level, slack_of
from qsp_stream.core.series_scale import FIRST_READINGS, averages_with, follow
from qsp_stream.core.series_state import ACTIVITY_VIEW, DELAY, LEVEL_VIEW, RHYTHMS, VALUE_VIEW, VIEWS
from qsp_stream.core.series_views import beyond_noise, place_in, rhythm_distance, unit_at, view_distance
from qsp_stream.core.state import (
    CATEGORICAL,
    DIRECTION,
    EXPECTED,
    MIN_DEVIATION,
    SHARE,
    VALUE,
    WEIGHT,
    Model,
    Plan,
    Record,
)

SCORED_AFTER = 100  # readings of a feature
_PLACES, _DISTANCES, _PIN, SCRATCH_ROWS = 0, VIEWS, 2 * VIEWS, 2 * VIEWS + 1
_RADIUS = 0.3  # of a stored point, in units
_HABIT_READINGS, _FREE_HABIT, _HABIT_GAIN = 300, 0.04, 20.0
_NEW_CATEGORY = 3.0
_MUTED_PIN = 300  # readings for which the usual level stays put after a muted change
_STILL_NEW = 0.75
_LARGEST_READING, _LARGEST_SCORE = 1e100, 1e6


@inline
def _bounded(value: float) -> float:
    return min(max(value, -_LARGEST_READING), _LARGEST_READING)


@inline
def _is_back(reading: float, slow: float, usual: float) -> bool:
    """After a fault the averages take long to settle. That is no news once the readings are back."""
    return abs(reading - usual) < 0.7 * abs(slow - usual)


@inline
def _score_reading(series: Record, plan: Plan, j: int, reading: float, hour: int) -> tuple[float, float]:
    """A reading's score, and what was expected."""
    _, fast, slow, _ = averages_with(series, reading)
    score, expected = 0.0, series.usual
    anchored = series.count - series.vouched > DELAY or series.count <= series.pinned_until
    back, pin = anchored and _is_back(reading, slow, series.usual), 0
    for view in range(VIEWS):
        far, place = view_distance(series, view, reading, series.vouched)
        plan.singles[_PLACES + view, j], plan.singles[_DISTANCES + view, j] = place, min(far, 1.0)
        if back and view != VALUE_VIEW:
            pin = DELAY if far > _STILL_NEW else pin
            continue
        score = max(score, min(far / series.caution[view], beyond_noise(series, view, reading)))
    for rhythm in range(RHYTHMS if hour and not back else 0):
        far, level = rhythm_distance(series, rhythm, hour, fast, slack_of(series, rhythm))
        if far > score:
            score, expected = far, level

    side, change = plan.tuning[DIRECTION, j], reading - expected
    plan.singles[_PIN, j] = _MUTED_PIN if score > 1 and side * change < 0 else pin
    # The way back from a change that does not matter is a step to the side that does, but only to normal.
    moved = max(side * change / 3, side * (fast - expected)) > series.wobble
    if abs(change) < plan.tuning[MIN_DEVIATION, j] or (side and not (moved and side * change > 0)):
        score = 0.0
    return min(score, _LARGEST_SCORE), expected


@inline
def score(model: Model, plan: Plan, event: Doubles, time: float) -> float:
    """The highest score of any feature. Fills `plan.explanation`, with shares that need not sum to 1."""
    out, hour, highest = plan.explanation, hour_of(time), 0.0
    for j in range(len(event)):
        series: Record = model.store[j]
        far, expected = 0.0, math.nan
        if series.count > FIRST_READINGS and not math.isnan(event[j]):
            reading = _bounded(event[j])
            if plan.tuning[CATEGORICAL, j]:
                place = nearest_point(series, VALUE_VIEW, reading, 0.0, series.vouched)
                far, expected = _NEW_CATEGORY * (distance_to(series, place, reading, 0.0) > 0), series.usual
            else:
                far, expected = _score_reading(series, plan, j, reading, hour)
        far *= plan.tuning[WEIGHT, j] * (series.count >= SCORED_AFTER)
        out[VALUE, j], out[EXPECTED, j], out[SHARE, j] = event[j], expected, far * far
        highest = max(highest, far)
    return highest


@inline
def _cover_views(series: Record, plan: Plan, j: int, reading: float) -> None:
    for view in range(VIEWS):
        x, y = place_in(series, view, reading)
        cover(series, view, x, y, _RADIUS * unit_at(series, view, x, y), int(plan.singles[_PLACES + view, j]))
        # A view that is often surprised, as by a wandering metric, earns a wider unit.
        if series.count > 3 * DELAY and series.count - series.vouched <= 2 * DELAY:
            surprise = float(plan.singles[_DISTANCES + view, j]) ** 4
            series.habit[view] += (surprise - series.habit[view]) * (1 / _HABIT_READINGS)


@inline
def _update_yardstick(series: Record) -> None:
    least = 1e-9 * abs(series.mean) + 1e-100  # rounding is no change, even to a constant
    series.span = max(min(series.high - series.low, series.widest), least)
    series.centre, series.wobble, series.creep = series.mean, series.noise, 2 * DELAY * abs(series.drift)
    if series.count >= series.pinned_until:
        series.usual = series.slow
    for view in range(VIEWS):
        series.caution[view] = 1 + _HABIT_GAIN * max(series.habit[view] - _FREE_HABIT, 0.0)


@inline
def learn(model: Model, plan: Plan, event: Doubles, time: float, held: bool, frozen: bool) -> None:
    """Call it after `score`. What is learned while held counts only once the hold ends."""
    head, config, hour = model.heads[0], plan.config[0], hour_of(time)
    for j in range(len(event)):
        series: Record = model.store[j]
        if math.isnan(event[j]):
            continue
        reading, grown = _bounded(event[j]), series.count >= SCORED_AFTER
        holds, stays = held and grown, frozen and grown
        if plan.tuning[CATEGORICAL, j]:
            if not stays:
                cover(series, VALUE_VIEW, reading, 0.0, 0.0, -1)
            series.count += 1
            series.usual = series.usual if holds else reading
        else:
            if series.count > FIRST_READINGS:
                if not stays:
                    _cover_views(series, plan, j, reading)
                if plan.singles[_PIN, j] and grown:
                    series.pinned_until = max(series.pinned_until, series.count + plan.singles[_PIN, j])
            follow(series, config, reading, head.elapsed, stays)
            if series.count > FIRST_READINGS and hour:
                note_level(series, hour, holds)
            if not holds:
                _update_yardstick(series)
        if not holds:
            series.vouched = series.count - DELAY
        if not head.open:
            series.vouched_before, series.usual_before = series.vouched, series.usual
            for rhythm in range(RHYTHMS):
                series.slack_before[rhythm] = slack_of(series, rhythm)


@inline
def is_still_new(model: Model, plan: Plan, event: Doubles) -> bool:
    """Whether a feature that drove the incident is still unlike all that came before it."""
    new = False
    for j in range(len(event)):
        series: Record = model.store[j]
        if model.peak[SHARE, j] < 0.5 or series.count <= FIRST_READINGS or math.isnan(event[j]):
            continue
        if plan.tuning[CATEGORICAL, j]:
            place = nearest_point(series, VALUE_VIEW, event[j], 0.0, series.vouched_before)
            new |= distance_to(series, place, event[j], 0.0) > 0
            continue
        if _is_back(series.fast, series.slow, series.usual_before):
            continue
        for view in (LEVEL_VIEW, ACTIVITY_VIEW):
            new |= view_distance(series, view, series.last, series.vouched_before)[0] > _STILL_NEW
        for rhythm in range(RHYTHMS if series.hour else 0):
            slack = series.slack_before[rhythm]
            new |= rhythm_distance(series, rhythm, series.hour, series.fast, slack)[0] > _STILL_NEW
    return new


@inline
def accept(model: Model) -> None:
    """Takes every reading so far for normal."""
    for j in range(len(model.store)):
        series: Record = model.store[j]
        series.vouched, series.pinned_until = series.count, 0
        if series.span:  # a category has none
            _update_yardstick(series)
