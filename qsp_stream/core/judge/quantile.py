"""A running quantile of any scores, from the highest few of this block of events and the last.

The k-th highest of n scores is exceeded by k/(n+1) of those to come, whatever their distribution.
Until enough have been seen for that, an exponential tail extends the highest ones.
"""

import math

from qsp_stream.core.judge.state import TOP_SCORES
from qsp_stream.core.kernels.jit import inline, subroutine
from qsp_stream.core.kernels.records import Fields

_RESOLUTION, _LARGEST = 1e-7, 1e37  # of float32, which the highest scores are kept as


@inline
def _ranked(state: Fields, rank: int) -> float:
    """The score of this rank over both blocks, counted from 1."""
    top = state.top
    newer, older = min(state.count, TOP_SCORES), min(state.older_count, TOP_SCORES)
    i = j = 0
    score = 0.0
    for _ in range(min(rank, newer + older)):
        if j == older or (i < newer and top[0, i] >= top[1, j]):
            score = float(top[0, i])
            i += 1
        else:
            score = float(top[1, j])
            j += 1
    return score


@subroutine
def update_level(state: Fields, config: Fields, quantile: float) -> None:
    """Sets `level`, and `slope`: the rise in score that makes events e times rarer."""
    state.quantile, seen = quantile, state.count + state.older_count
    sure = config.alerts_a_block // 2  # a rank that is steady; above it the tail is extended instead
    rank = (1 - quantile) * (seen + 1)
    deep = min(TOP_SCORES, max(seen // sure, int(2 * rank)))
    shallow = max(deep // 4, 1)
    state.slope = (_ranked(state, shallow) - _ranked(state, deep)) / math.log(deep / shallow)
    anchor = min(max(round(rank), sure), TOP_SCORES)
    # It errs towards silence by one standard error, and by more where the tail is a guess.
    caution = max(1 / math.sqrt(max(rank, 1)), 1 - rank / sure)
    state.level = _ranked(state, anchor) + state.slope * (math.log(anchor / rank) + caution)
    if rank < sure:  # the highest may be a mode of their own, which no tail leads to
        state.level = max(state.level, _ranked(state, round(rank) + 2))
    state.level += _RESOLUTION * abs(state.level)


@inline
def level_of(state: Fields, config: Fields, quantile: float) -> float:
    """Infinite while warming up."""
    if state.counted < config.warm_up:
        return math.inf
    if state.quantile != quantile:
        update_level(state, config, quantile)
    return float(state.level)


@inline
def slope_of(state: Fields, config: Fields) -> float:
    """The unit that an alert's excess is measured in."""
    return float(max(state.slope, config.least_slope * abs(state.level), 1e-300))


@inline
def _first_block(config: Fields) -> int:
    return int(config.alerts_a_block // 2 * config.warm_up)


@subroutine
def count_score(state: Fields, config: Fields, quantile: float, score: float) -> None:
    top, score = state.top, min(max(score, -_LARGEST), _LARGEST)
    # Blocks double at first, so that the scores of a young model are soon forgotten.
    if state.count >= min(
        config.alerts_a_block / (1 - quantile), max(_first_block(config), state.counted - state.count)
    ):
        for i in range(TOP_SCORES):
            top[1, i] = top[0, i]
        state.older_count, state.count, state.left_out, state.novel = state.count, 0, 0, 0
    place = min(state.count, TOP_SCORES - 1)
    if state.count < TOP_SCORES or score > top[0, place]:
        while place > 0 and top[0, place - 1] < score:
            top[0, place] = top[0, place - 1]
            place -= 1
        top[0, place] = score
    state.count += 1
    state.counted += 1
    if state.counted >= config.warm_up and (score > state.level or state.counted % config.warm_up == 0):
        update_level(state, config, quantile)


@inline
def count_warily(state: Fields, config: Fields, quantile: float, score: float) -> None:
    """Anomalies lift the level only if they keep coming, and then a little at a time.

    Far scores are left out, up to ten times a block's alerts, unless they have come from the start.
    """
    level = level_of(state, config, quantile)
    if score > level:
        slope, most = slope_of(state, config), config.alerts_a_block**2 // 2
        if (
            score > level + config.far * slope
            and state.counted > _first_block(config)
            and state.left_out < most
        ):
            state.left_out += 1
            return
        score = min(score, level + config.far / 2 * slope)
    count_score(state, config, quantile, score)


@inline
def forget_scores(state: Fields) -> None:
    state.counted = state.count = state.older_count = 0
