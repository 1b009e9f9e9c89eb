"""From scores to verdicts: which events alert, which are trouble, and when trouble is over."""

import math

import numpy as np
from numpy.typing import NDArray

from qsp_stream.core import evidence
from qsp_stream.core.clock import is_running
from qsp_stream.core.kernels.jit import inline, kernel
from qsp_stream.core.state import Record
from qsp_stream.core.threshold import count_score, forget_highest, forget_scores, threshold_of

# A verdict is a sum of these.
ALERT, HELD, OPENED, RECOVERED, ADAPTED = 1, 2, 4, 8, 16

SETTLED_EVENTS = 10_000  # stands in for an unbounded memory where a span is needed
_CALM_EVENTS, _CALM_SECONDS, _LONG_CALM_SECONDS = 100, 60.0, 900.0
_ALERTS_TO_ADAPT = 1000


@inline
def close(head: Record) -> None:
    head.open = head.run_events = head.run_alerts = 0
    head.evidence = 0.0


@inline
def _open(head: Record, extreme: bool, score: float) -> None:
    head.open, head.critical = 1, extreme or 2 * head.run_alerts >= head.run_events
    head.incident_events, head.incident_alerts, head.peak_score = 0, head.run_alerts, score
    # Trouble that took long to show takes as long to rule out.
    head.calm_needed = _CALM_EVENTS if extreme else min(max(head.run_events, _CALM_EVENTS), 2000)
    head.opened_elapsed = head.calm_since = head.elapsed
    head.evidence, head.run_record, head.calm = 0.0, 0.0, 0
    forget_highest(head, head.heated)
    head.heat, head.heated = 0.0, 0


@inline
def _is_calm(head: Record) -> bool:
    seconds = head.elapsed - head.calm_since
    if head.calm >= head.calm_needed:
        return bool(seconds >= _CALM_SECONDS or not is_running(head))
    return bool(seconds >= _LONG_CALM_SECONDS and 5 * head.calm >= head.calm_needed)


@inline
def _has_lasted(head: Record, config: Record) -> bool:
    """Whether the trouble has gone on for a whole memory, or for half the life of a younger model."""
    span = config.memory_events if math.isfinite(config.memory_events) else SETTLED_EVENTS
    span = min(span, max((head.events - head.incident_events) / 2, 500))
    recent = is_running(head) and head.elapsed - head.opened_elapsed < config.memory_seconds
    if config.freeze or head.incident_events < span or recent:
        return False
    return bool(head.incident_alerts >= min(_ALERTS_TO_ADAPT, span / 10) or head.incident_events >= 10 * span)


@inline
def _go_on(head: Record, config: Record, score: float, verdict: int, needed: float) -> int:
    """The verdict on an event of an open incident."""
    head.incident_events += 1
    head.calm += 1
    if verdict:
        head.incident_alerts += 1
        head.peak_score = max(head.peak_score, score)
        if head.evidence >= needed / 4:
            head.evidence, head.calm, head.calm_since = 0.0, 0, head.elapsed
    if _is_calm(head):
        close(head)
        return verdict | HELD | RECOVERED
    if head.calm == 0 and _has_lasted(head, config):
        close(head)
        forget_scores(head)
        return verdict | ADAPTED
    return verdict | HELD


@inline
def judge(head: Record, config: Record, score: float, threshold: float, trace: float) -> int:
    """Takes in one score and gives its verdict. HELD events are not to be learned as normal.

    `trace` is the figure whose autocorrelation says whether healthy alerts come in runs.
    """
    verdict, needed, excess = 0, evidence.LEAST_NEEDED, 0.0
    if score > threshold:
        verdict, needed = ALERT, evidence.evidence_needed(head)
        excess = evidence.excess_of(head, config, score, threshold)
    evidence.add_evidence(head, config, excess, needed)
    if head.open:
        return _go_on(head, config, score, verdict, needed)

    head.run_events = head.run_events + 1 if head.evidence else 0
    head.run_alerts = head.run_alerts + verdict if head.evidence else 0
    head.clear = 0 if excess > evidence.FAR else head.clear + 1
    head.longest_clear = max(head.longest_clear, head.clear)
    pages_alone = False
    if excess > evidence.FAR and evidence.is_extreme(head, score, threshold, excess):
        pages_alone = evidence.is_news(head, score)
    else:
        evidence.keep_record(head, score, threshold)
    if verdict and (pages_alone or head.evidence >= needed):
        _open(head, pages_alone, score)
        return ALERT | HELD | OPENED
    if evidence.holds_out(head, config, excess):
        return ALERT | HELD
    evidence.feel_heat(head, config, score, threshold)
    if not (head.evidence or head.heated or verdict):
        evidence.follow(head, trace)
    count_score(head, config.quantile, score)
    return verdict


@kernel
def judge_score(heads: NDArray[np.void], configs: NDArray[np.void], score: float) -> tuple[int, float]:
    """For a score from any detector: its verdict, and the threshold for the next one."""
    head: Record = heads[0]
    config, verdict = configs[0], 0
    if math.isfinite(score):
        head.events += 1
        verdict = judge(head, config, score, threshold_of(head, config), score)
    return verdict, threshold_of(head, config)
