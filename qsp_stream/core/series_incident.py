"""Series mode's verdicts. A score above 1 is already news, so one such reading opens an incident.

While it is open, readings are held to what was known before it. After a while the hold ends, and a
change that has lasted becomes normal.
"""

import math

from qsp_stream.core import series
from qsp_stream.core.incident import ADAPTED, ALERT, OPENED, RECOVERED, SETTLED_EVENTS, close
from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.state import Model, Plan, Record
from qsp_stream.core.threshold import WARM_UP, count_score, update_level

BORDER = 1.0  # of normal, and the default threshold
MEMORY_SECONDS = 15 * 86_400.0  # by default, so that a weekly job is met twice
_CRITICAL = 2.0  # thresholds
_HOUR = 3600.0
# Slow readings end the warm-up early once they have covered a day.
_FEWEST_READINGS, _WARM_SECONDS = 150, 30 * _HOUR
_HOLD_READINGS, _HOLD_SECONDS, _UNTIMED_HOLD = 36, _HOUR, 300
_CALM_READINGS, _CALM_SECONDS = 30, 60.0
_SLOW_CALM_READINGS, _SLOW_CALM_SECONDS = 6, 6 * _HOUR


@inline
def _is_calm(head: Record) -> bool:
    seconds = head.elapsed - head.calm_since
    if head.calm >= _CALM_READINGS:
        return not 0 < seconds < _CALM_SECONDS
    return bool(head.calm >= _SLOW_CALM_READINGS and seconds >= _SLOW_CALM_SECONDS)


@inline
def _is_held(head: Record) -> bool:
    seconds = head.elapsed - head.opened_elapsed
    if seconds == 0:
        return bool(head.incident_events < _UNTIMED_HOLD)
    return bool(head.incident_events < _HOLD_READINGS or seconds < _HOLD_SECONDS)


@inline
def judge(head: Record, config: Record, score: float, threshold: float) -> int:
    verdict = ALERT if score > threshold else 0
    fixed = not math.isnan(config.threshold)
    # A quantile flags its share of any series, so those alerts alone are no trouble.
    trouble = score > threshold and (fixed or score > BORDER)
    if head.open:
        head.incident_events += 1
        head.incident_alerts += verdict
        head.calm += 1
        if trouble:
            head.calm, head.calm_since, head.peak_score = 0, head.elapsed, max(head.peak_score, score)
            head.critical |= score > _CRITICAL * threshold
        if _is_calm(head):
            close(head)
            verdict |= RECOVERED
    elif trouble:
        head.open, head.critical, head.peak_score = 1, score > _CRITICAL * threshold, score
        head.incident_events, head.incident_alerts, head.calm = 0, 1, 0
        head.opened_elapsed = head.calm_since = head.elapsed
        verdict |= OPENED
    elif head.learned >= series.SCORED_AFTER:
        count_score(head, config.quantile, score)
        if head.counted < WARM_UP and head.learned >= _FEWEST_READINGS and head.elapsed >= _WARM_SECONDS:
            head.counted = WARM_UP
            update_level(head, config.quantile)
        if fixed:
            head.level = config.threshold  # what pages show
    return verdict


@inline
def learn(model: Model, plan: Plan, event: Doubles, time: float, verdict: int) -> int:
    """Learns the event, and gives its verdict again: a calm that only learning brought is ADAPTED."""
    head, config = model.heads[0], plan.config[0]
    if verdict & RECOVERED and series.is_still_new(model, plan, event):
        verdict += ADAPTED - RECOVERED
    span = config.memory_events if math.isfinite(config.memory_events) else SETTLED_EVENTS
    frozen = config.freeze and head.learned >= span
    series.learn(model, plan, event, time, head.open > 0 and (frozen or _is_held(head)), frozen)
    head.learned += 1
    return verdict
