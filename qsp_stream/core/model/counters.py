"""Tells counters from other metrics as their readings come, and reads them as rates."""

import math

from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.kernels.records import Fields

_ROUNDING = 1e-9


@inline
def _change(series: Fields, raw: float) -> float:
    change: float = raw - series.raw
    return change if series.seen and abs(change) > _ROUNDING * abs(raw) else 0.0


@inline
def rate_of(series: Fields, raw: float, gap: float) -> float:
    """A counter's rise over a gap. NaN after a restart, and out of order."""
    change = _change(series, raw)
    return change / gap if change >= 0 and gap > 0 else math.nan


@inline
def follow(series: Fields, config: Fields, raw: float, time: float, in_step: bool, held: bool) -> None:
    """Notes how the value has moved, and whether that makes it a counter."""
    change = _change(series, raw) if in_step else 0.0
    if held and not 0 < change <= series.rise:  # a fault that climbs makes no counter
        change = 0.0
    if change > 0:
        series.rises += 1
        series.rise += (change - series.rise) / min(series.rises, config.slow)
    elif change < 0 and raw <= min(config.stray * series.rise, -change):  # it has begun again from zero
        series.restarts += 1
    elif change < 0:
        series.falls += 1
    series.raw, series.raw_time, series.seen = raw, time, series.seen + 1
    series.fractional |= raw != math.floor(raw)
    # One rise is a step. A fraction that rises only now and then is a level that creeps, such as a disk's.
    spare = series.rises - 2 * series.restarts - series.falls / config.seldom
    creeps = series.fractional and 2 * series.rises < series.seen
    series.counter = (
        spare >= 0 if series.counter else spare >= 2 and series.seen >= config.first_draw and not creeps
    )


@inline
def is_still(series: Fields, config: Fields) -> bool:
    """Whether it seldom moves both ways, and so has no noise to measure a change by."""
    return bool(min(series.rises, series.falls + series.restarts) < config.seldom * series.seen)
