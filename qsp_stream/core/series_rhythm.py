"""Daily and weekly rhythm. The sample is each hour's lowest and highest level, for three weeks.

A level is compared with those of the same hour on earlier days, and on the same day of earlier weeks. The
hours before and after count too, which forgives a job that runs late and the change to summer time.
"""

import math

from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.series_state import DAILY, DAYS, RHYTHMS
from qsp_stream.core.state import Record

# Columns of `rhythms`.
_LOW, _HIGH, _PERIODS, _WORST, _SQUARED_MISS, _HOURS = range(6)
# A day has to be seen seven times, or the first weekend would be a fault. A week has to be seen twice,
# or last week's fault would be today's norm.
_PERIODS_NEEDED = (7, 2)
_MISS_HOURS = 72
_MISSES = 3.0
_LAST_TIME = 1e12


@inline
def hour_of(time: float) -> int:
    """0 where the time is unknown."""
    return int(time * (1 / 3600)) if 0 < time < _LAST_TIME else 0


@inline
def _envelope(series: Record, rhythm: int, hour: int) -> tuple[float, float, float]:
    """The lowest and highest level around this hour in earlier periods, and how many of those had it."""
    low, high, periods = math.inf, -math.inf, 0.0
    period = 24 if rhythm == DAILY else 168
    for back in range(period, 24 * (DAYS - 1), period):
        found = False
        for then in range(hour - back - 1, hour - back + 2):
            day = then // 24
            if series.dates[day % DAYS] == day + 1 and day >= 0:
                levels = series.hours[day % DAYS, then % 24]
                low, high = min(low, levels[0]), max(high, levels[1])
                found |= then == hour - back and levels[0] <= levels[1]
        periods += found
    return low, high, periods


@inline
def nearest_level(series: Record, rhythm: int, hour: int, level: float) -> float:
    """The nearest level that this hour has had, or this very one while too little is known."""
    row = series.rhythms[rhythm]
    low, high, periods = row[_LOW], row[_HIGH], row[_PERIODS]
    if hour != series.hour:
        low, high, periods = _envelope(series, rhythm, hour)
    return level if periods < _PERIODS_NEEDED[rhythm] else float(min(max(level, low), high))


@inline
def slack_of(series: Record, rhythm: int) -> float:
    """A multiple of how far levels have missed this rhythm lately. It is large where there is no rhythm."""
    return _MISSES * math.sqrt(series.rhythms[rhythm, _SQUARED_MISS])


@inline
def _next_hour(series: Record, hour: int) -> None:
    series.hour = hour
    for rhythm in range(RHYTHMS):
        row = series.rhythms[rhythm]
        if row[_WORST] >= 0 and row[_PERIODS]:
            row[_HOURS] = min(row[_HOURS] + 1, _MISS_HOURS)
            miss = min(row[_WORST], series.span + slack_of(series, rhythm))
            row[_SQUARED_MISS] += (miss * miss - row[_SQUARED_MISS]) / row[_HOURS]
        row[_LOW], row[_HIGH], row[_PERIODS] = _envelope(series, rhythm, hour)
        row[_WORST] = -1.0
    day = hour // 24
    if series.dates[day % DAYS] != day + 1:
        series.dates[day % DAYS] = day + 1
        for i in range(24):
            series.hours[day % DAYS, i, 0], series.hours[day % DAYS, i, 1] = math.inf, -math.inf


@inline
def note_level(series: Record, hour: int, held: bool) -> None:
    """Stores the fast average. A held one does not count as a healthy miss."""
    if hour != series.hour:
        _next_hour(series, hour)
    level, levels = series.fast, series.hours[hour // 24 % DAYS, hour % 24]
    levels[0], levels[1] = min(levels[0], level), max(levels[1], level)
    for rhythm in range(0 if held else RHYTHMS):
        row = series.rhythms[rhythm]
        row[_WORST] = max(row[_WORST], row[_LOW] - level, level - row[_HIGH], 0.0)
