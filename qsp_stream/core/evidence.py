"""How much an alert says about trouble, and which scores the quantile should not learn from.

Evidence is a CUSUM of each alert's excess over the threshold, in units of the tail's slope. An alert
that the quantile explains brings 1 on average, and time takes away far more than such alerts bring.
"""

from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.state import Record
from qsp_stream.core.threshold import WARM_UP, YOUNG, slope_of

# What the model knows of an alert: a stored event is much like it, or many stored events score as high.
TWIN, USUAL = 1, 2
FAR = 4.6  # slopes above the threshold: 1% of a healthy stream's alerts
LEAST_NEEDED = 40.0

_MOST_CLUMPING = 12.0
_HEALTHY_HEIGHT = 12.0  # slopes; healthy runs of autocorrelated scores stay below
_TWIN_EXCESS = 2.5
_EXTREME_SLOPES, _EXTREME_RATIO = 18.0, 3.0
_LIKE_EXTREMES, _EVENTS_AN_EXTREME = 3, 50_000
_BEYOND_RECORD, _RECORD_EVENTS = 3.0, 20_000_000
_HOT = 2.5  # slopes below the threshold: about one healthy event in a hundred
_MOST_HELD_OUT, _CLEAR_UNIT = 200.0, 450


@inline
def follow(head: Record, score: float) -> None:
    """Tracks how much each score resembles the one before."""
    rate = 1 / min(head.counted + 1, 2048)
    change, before = score - head.score_mean, head.last_score - head.score_mean
    head.score_mean += rate * change
    if head.counted:
        head.score_variance += rate * (change * change - head.score_variance)
        head.score_covariance += rate * (change * before - head.score_covariance)
    head.last_score = score


@inline
def evidence_needed(head: Record) -> float:
    """More where scores are autocorrelated, since healthy alerts then come in runs."""
    likeness = head.score_covariance / head.score_variance if head.score_variance > 0 else 0.0
    likeness = min(max(likeness, 0.0), 0.99)
    return float(LEAST_NEEDED * min(((1 + likeness) / (1 - likeness)) ** 2, _MOST_CLUMPING))


@inline
def excess_of(head: Record, config: Record, score: float, threshold: float) -> float:
    excess = (score - threshold) / slope_of(head, config, threshold)
    if head.familiar:
        return min(excess, _TWIN_EXCESS if head.familiar == TWIN else 0.0)
    return excess


@inline
def add_evidence(head: Record, config: Record, excess: float, needed: float) -> None:
    """No one event brings more than a quarter of what is needed."""
    if not (excess or head.evidence):
        return
    # Far events may be a rare normal mode. Only a long stretch without any rules that out.
    drift = max(0.023, 60 / max(head.longest_clear, WARM_UP)) + 2 * (1 - config.quantile)
    # Healthy runs are long but not high, so what lies beyond them counts in full.
    beyond = max(0.0, excess - _HEALTHY_HEIGHT) * (needed / LEAST_NEEDED - 1)
    head.evidence = max(0.0, head.evidence - drift) + min(excess + beyond, needed / 4)


@inline
def keep_record(head: Record, score: float, threshold: float) -> None:
    """Tracks the highest that a score has stood above the threshold, as a share of it, without trouble."""
    if score > threshold > 0:
        head.run_record = max(head.run_record, score / threshold - 1)
    if not head.evidence:  # until then, the run may still become an incident
        head.record, head.run_record = max(head.record * (1 - 1 / _RECORD_EVENTS), head.run_record), 0.0


@inline
def is_extreme(head: Record, score: float, threshold: float, excess: float) -> bool:
    """Whether one event lies beyond all that the tail explains.

    A heavy tail passes any fixed border sooner or later, but it sets its records a little at a time.
    """
    caution = 1.4 if head.counted < YOUNG else 1.0  # the tail's slope is still partly a guess
    ratio = max(caution * _EXTREME_RATIO, 1 + _BEYOND_RECORD * head.record)
    return bool(not head.tame and excess > caution * _EXTREME_SLOPES and score > ratio * threshold)


@inline
def is_news(head: Record, score: float) -> bool:
    """Whether an extreme event is enough to page. After a few like it, it no longer is."""
    head.extremes = max(0.0, head.extremes - (head.events - head.extreme_at) / _EVENTS_AN_EXTREME)
    worst = head.worst_extreme if head.extremes else 0.0
    allowed = min(_LIKE_EXTREMES, head.longest_clear / (1.5 * _CLEAR_UNIT))
    news = head.extremes + 1 <= allowed or 0 < 1.5 * worst < score
    head.extremes, head.extreme_at = min(head.extremes + 1, 2 * _LIKE_EXTREMES), head.events
    head.worst_extreme = max(worst, score)
    return bool(news)


@inline
def holds_out(head: Record, config: Record, excess: float) -> bool:
    """Whether to keep this event from the quantile and the model."""
    usual = 1 - config.quantile
    head.held_out = max(0.0, head.held_out - usual / 2)
    # A far one, but only so many: what keeps coming back is normal.
    if excess > FAR and head.held_out < min((head.longest_clear / _CLEAR_UNIT) ** 2 - 1, _MOST_HELD_OUT):
        head.held_out += 1
        return True
    # One of a run dense enough to become an incident.
    dense = head.run_alerts >= 1.5 + 50 * usual and head.run_alerts > head.run_events * (0.1 + 2 * usual)
    return bool(excess and dense)


@inline
def feel_heat(head: Record, config: Record, score: float, threshold: float) -> None:
    """Counts the high scores of a dense spell. A slow ramp would otherwise push the threshold ahead of it."""
    usual = 1 - config.quantile
    hot = (
        score > threshold - (_HOT * slope_of(head, config, threshold) if usual < 0.005 else 0.0)
        and head.familiar != USUAL
    )
    head.heat += (hot - head.heat) / 16
    if head.heat > 0.2 + 2 * usual:
        head.heated += hot if head.heated else 4
    elif head.heat < 0.05 + usual:
        head.heated = 0
