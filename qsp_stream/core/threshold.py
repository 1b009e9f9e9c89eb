"""A running quantile of any scores, from the highest few of this block of events and the last.

The k-th highest of n scores is exceeded by k/(n+1) of those to come, whatever their distribution.
Until enough have been seen for that, an exponential tail extends the highest ones.
"""

import math

from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.state import TOP_SCORES, Record

WARM_UP = 256  # scores, before there is a level at all
_ALERTS_A_BLOCK = 24.0
_FIRST_BLOCK = 2048
_COUNTED_SHARE = 0.86  # of a healthy stream's alerts; the rest are held out with the anomalies
_LONGEST_HEAT = 500  # high scores in a row, during which the level stands still
_SURE_RANK = 8
_UPDATE_EVERY = 256
YOUNG = 8192  # scores, until those from before the model knew its modes have left both blocks
_YOUNG_LEVEL, _YOUNG_SLOPE = 1.5, 0.15
# The quantiles that the stored events are enough to bound, from below and from above.
_HIGH_QUANTILE, _HIGHEST_REACHED = 0.998, 0.9995


@inline
def _ranked(head: Record, rank: int) -> float:
    """The score of this rank over both blocks, counted from 1."""
    top = head.top
    newer, older = min(head.count, TOP_SCORES), min(head.older_count, TOP_SCORES)
    i = j = 0
    score = 0.0
    for _ in range(min(rank, newer + older)):
        if j == older or (i < newer and top[0, i] >= top[1, j]):
            score = top[0, i]
            i += 1
        else:
            score = top[1, j]
            j += 1
    return score


@inline
def update_level(head: Record, quantile: float) -> None:
    """Sets `head.level`, and `head.slope`: the rise in score that makes events e times rarer."""
    head.quantile = quantile
    if head.counted < WARM_UP:
        return
    seen = head.count + head.older_count
    rank = _COUNTED_SHARE * (1 - quantile) * (seen + 1)
    deep = min(TOP_SCORES, max(seen // 8, int(2 * rank)))
    shallow = max(4, min(int(rank / 2), deep // 4))
    head.slope = (_ranked(head, shallow) - _ranked(head, deep)) / math.log(deep / shallow)
    anchor = min(max(round(rank), _SURE_RANK), TOP_SCORES)
    caution = 0.7 * max(0.0, 1 - rank / _SURE_RANK)  # a guessed tail should err towards silence
    head.level = _ranked(head, anchor) + head.slope * (math.log(anchor / rank) + caution)
    if rank < _SURE_RANK:  # the highest may be a mode of their own, which no tail leads to
        head.level = max(head.level, _ranked(head, round(rank) + 3))


@inline
def count_score(head: Record, quantile: float, score: float) -> None:
    top = head.top
    # Blocks double at first, so that the scores of a young model are soon forgotten.
    if head.count >= min(_ALERTS_A_BLOCK / (1 - quantile), max(_FIRST_BLOCK, head.counted - head.count)):
        for i in range(TOP_SCORES):
            top[1, i] = top[0, i]
        head.older_count, head.count = head.count, 0
    place = min(head.count, TOP_SCORES - 1)
    if head.count < TOP_SCORES or score > top[0, place]:
        while place > 0 and top[0, place - 1] < score:
            top[0, place] = top[0, place - 1]
            place -= 1
        top[0, place] = score
    head.count += 1
    head.counted += 1
    if (head.counted % _UPDATE_EVERY == 0 or score > head.level) and not 0 < head.heated < _LONGEST_HEAT:
        update_level(head, quantile)


@inline
def forget_highest(head: Record, count: int) -> None:
    """Takes this block's highest scores back, when they turn out to have been the start of an incident."""
    top, stored = head.top, min(head.count, TOP_SCORES)
    for i in range(stored):
        top[0, i] = top[0, min(i + min(count, stored * 3 // 4), stored - 1)]


@inline
def rescale_scores(head: Record, factor: float) -> None:
    top = head.top
    for i in range(TOP_SCORES):
        top[0, i], top[1, i] = factor * top[0, i], factor * top[1, i]
    head.level, head.slope = factor * head.level, factor * head.slope


@inline
def forget_scores(head: Record) -> None:
    head.counted = head.count = head.older_count = head.clear = head.longest_clear = head.heated = 0
    head.record = head.run_record = 0.0


@inline
def threshold_of(head: Record, config: Record) -> float:
    """Infinite while warming up."""
    if head.counted < WARM_UP:
        return math.inf
    if head.quantile != config.quantile:
        update_level(head, config.quantile)
    if not math.isnan(config.threshold):
        return float(config.threshold)
    # The quantile is of scores under earlier draws. The stored events' own bound what it can be now.
    level: float = head.level
    if head.reach and head.counted < YOUNG and config.quantile < _HIGHEST_REACHED:
        level = min(level, max(head.reach, _YOUNG_LEVEL * head.broad_tail))
    return max(level, head.usual) if head.usual and config.quantile >= _HIGH_QUANTILE else level


@inline
def slope_of(head: Record, config: Record, threshold: float) -> float:
    """The unit that an alert's excess is measured in."""
    young = head.reach and head.counted < YOUNG
    slope = min(head.slope, _YOUNG_SLOPE * threshold) if young else head.slope
    return float(max(slope, config.relative_slope * threshold, config.least_slope))
