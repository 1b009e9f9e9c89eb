"""A series' moving averages, noise and range, kept so that a wild value cannot ruin them."""

import math

from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.series_cover import forget_points
from qsp_stream.core.series_state import BLOCKS, DELAY
from qsp_stream.core.state import Record

FIRST_READINGS = BLOCKS  # they wait in `blocks`, so that the averages can start from their median
# The spans of the moving averages, in readings.
_FAST, _SLOW, _ACTIVITY, _LONG = 4, DELAY, 10, 500
_MOST_STRETCH = 10.0  # ranges that one reading may lie outside the range
_MOST_BLOCK_RANGES = 8.0
_SHORTEST_BLOCK = 300
# Rows of `blocks`.
_LOW, _HIGH, _START, _WIDTH = range(4)


@inline
def _ranked(values: Doubles, rank: int) -> float:
    """The value of this rank, counted from 0. There are too few to be worth sorting."""
    found = math.inf
    for value in values:
        below = 0
        for other in values:
            below += other <= value
        if below > rank:
            found = min(found, value)
    return found


@inline
def averages_with(series: Record, reading: float) -> tuple[float, float, float, float]:
    """The reading pulled in to near the range, and the fast, slow and activity averages once it is in."""
    reach = _MOST_STRETCH * (series.high - series.low)
    tame = min(max(reading, series.low - reach), series.high + reach) if reach else reading
    return (
        tame,
        series.fast + (tame - series.fast) * (1 / _FAST),
        series.slow + (tame - series.slow) * (1 / _SLOW),
        series.activity + (abs(tame - series.last) - series.activity) * (1 / _ACTIVITY),
    )


@inline
def _begin(series: Record, elapsed: float) -> None:
    blocks = series.blocks
    first = blocks[_WIDTH]
    series.last = series.fast = series.slow = series.mean = _ranked(first, FIRST_READINGS // 2)
    series.low, series.high = _ranked(first, 2), _ranked(first, FIRST_READINGS - 3)
    series.activity = (series.high - series.low) / 2  # from 0, its rise would vouch for a flat line
    series.widest, series.block_elapsed = math.inf, elapsed
    for i in range(BLOCKS):
        blocks[_LOW, i], blocks[_HIGH, i], blocks[_WIDTH, i] = math.inf, -math.inf, math.inf


@inline
def _next_block(series: Record, elapsed: float, forgets: bool) -> None:
    """Drops the oldest block, and limits the range to a multiple of the median block's."""
    blocks, ended = series.blocks, int(series.block)
    width = blocks[_HIGH, ended] - blocks[_LOW, ended]
    blocks[_WIDTH, ended] = width if width > 0 else math.inf  # an idle block says nothing of scale
    begun = (ended + 1) % BLOCKS
    series.block, series.block_elapsed = begun, elapsed
    blocks[_LOW, begun], blocks[_HIGH, begun], blocks[_START, begun] = series.last, series.last, series.count
    if forgets:
        forget_points(series, blocks[_START, (begun + 1) % BLOCKS])
    series.low, series.high, known = math.inf, -math.inf, 0
    for i in range(BLOCKS):
        series.low, series.high = min(series.low, blocks[_LOW, i]), max(series.high, blocks[_HIGH, i])
        known += blocks[_WIDTH, i] < math.inf
    series.widest = _MOST_BLOCK_RANGES * _ranked(blocks[_WIDTH], max(known - 1, 0) // 2)
    if known == 1 and width == 0:  # a constant again, whose one excursion says nothing of scale either
        series.widest = series.activity = 0.0
        series.fast = series.slow = series.last
    # The long averages would carry a huge fault for many times their span.
    series.noise = min(series.noise, series.widest / _MOST_BLOCK_RANGES)
    series.drift = min(max(series.drift, -series.widest / _LONG), series.widest / _LONG)
    series.mean = min(max(series.mean, series.slow - series.widest), series.slow + series.widest)


@inline
def follow(series: Record, config: Record, reading: float, elapsed: float, frozen: bool) -> None:
    """Takes a reading into the averages and, unless frozen, into the range."""
    series.count += 1
    if series.count <= FIRST_READINGS:
        series.blocks[_WIDTH, int(series.count) - 1] = reading
        if series.count == FIRST_READINGS:
            _begin(series, elapsed)
        return
    tame, series.fast, series.slow, series.activity = averages_with(series, reading)
    step, rate = tame - series.last, 1 / min(series.count - FIRST_READINGS, _LONG)
    series.last = tame
    if frozen:
        return
    series.mean += rate * (tame - series.mean)
    series.noise += rate * (abs(step) - series.noise)
    series.drift += rate * (step - series.drift)
    blocks, block = series.blocks, int(series.block)
    blocks[_LOW, block], blocks[_HIGH, block] = (
        min(blocks[_LOW, block], tame),
        max(blocks[_HIGH, block], tame),
    )
    series.low, series.high = min(series.low, tame), max(series.high, tame)

    length, seconds = series.count - blocks[_START, block], elapsed - series.block_elapsed
    full = length * BLOCKS >= config.memory_events and not 0 < seconds * BLOCKS < config.memory_seconds
    # A young series has short blocks, so that it soon has a median of them.
    if full or length >= max(_SHORTEST_BLOCK, series.count / 4):
        _next_block(series, elapsed, config.memory_events < math.inf)
