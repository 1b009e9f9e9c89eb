"""The one loop that every interface runs: score an event, judge the score, learn."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qsp_stream.core import learning, nearest, series, series_incident
from qsp_stream.core.clock import tick
from qsp_stream.core.incident import ADAPTED, ALERT, OPENED, RECOVERED, close, judge
from qsp_stream.core.kernels.arrays import Doubles, Longs
from qsp_stream.core.kernels.jit import inline, kernel, subroutine
from qsp_stream.core.kernels.lanes import prefetch
from qsp_stream.core.redraw import redraw
from qsp_stream.core.reservoir import copy_row
from qsp_stream.core.state import (
    CATEGORICAL,
    DIRECTION,
    EXPECTED,
    MIN_DEVIATION,
    SHARE,
    VALUE,
    Model,
    Plan,
    Pool,
    Record,
    model_at,
)
from qsp_stream.core.threshold import forget_scores, threshold_of

CHANGED = OPENED | RECOVERED | ADAPTED
INSIDE, UNWRITTEN = 32, 64  # join the verdict of an alert that is part of an incident, and past its cap
_DUE = 128  # joins a verdict when the sample is to be redrawn
_CACHED_MODELS = 256  # slots fill from 0, so a higher one means many keys
_FIRST_BYTES, _MOST_FETCHED = 768, 32_768
_TRIMMED = 2  # the row of Plan.doubles for an event without its trivial changes


class Events(NamedTuple):
    """A batch, and the room for what comes of it."""

    values: Doubles
    times: Doubles
    slots: Longs
    offsets: Longs
    clock: Doubles  # the partition's elapsed time
    scores: Doubles
    thresholds: Doubles
    verdicts: NDArray[np.uint8]
    explanations: Doubles  # of the alerts to write, in order; none are kept if it has no rows


@subroutine
def _rescore(model: Model, plan: Plan, event: Doubles) -> float:
    return nearest.score(model, plan, event)


@subroutine
def _without_trivia(model: Model, plan: Plan, event: Doubles) -> float:
    """The score that is left when changes too small, or on the side that does not matter, are undone."""
    nearest.explain(model, plan, event)
    trimmed, tuning = plan.doubles[_TRIMMED][: len(event)], plan.tuning
    matters = False
    for j in range(len(event)):
        change = event[j] - plan.explanation[EXPECTED, j]
        trivial = abs(change) < tuning[MIN_DEVIATION, j] or change * tuning[DIRECTION, j] < 0
        trivial &= not tuning[CATEGORICAL, j]
        trimmed[j] = plan.explanation[EXPECTED, j] if trivial else event[j]
        matters |= not trivial
    return _rescore(model, plan, trimmed) if matters else 0.0


# In series mode a model's `store` has one dimension. Where that array is an argument, Numba drops the
# branch not taken, so neither mode waits for the other's code to compile.


@inline
def assess(model: Model, store: Doubles, plan: Plan, event: Doubles, time: float) -> tuple[float, float]:
    """An event's score and threshold. It learns nothing."""
    config = plan.config[0]
    threshold = threshold_of(model.heads[0], config)
    if store.ndim == 1:
        return series.score(model, plan, event, time), threshold
    score = nearest.score(model, plan, event)
    if config.mutes and score > threshold:
        # A muted event counts as just on the threshold, which then neither sinks nor rises for it.
        muted = _without_trivia(model, plan, event) <= threshold
        score = min(_rescore(model, plan, event), threshold if muted else math.inf)
    return score, threshold


@inline
def explain(model: Model, store: Doubles, plan: Plan, event: Doubles) -> None:
    """Fills `plan.explanation`. Call it right after `assess`."""
    if store.ndim == 2:
        nearest.explain(model, plan, event)
    shares, total = plan.explanation[SHARE], 0.0
    for j in range(len(event)):
        total += shares[j]
    for j in range(len(event)):
        shares[j] = shares[j] / total if total else 0.0


@inline
def _note_peak(model: Model, explanation: Doubles, excess: float, opened: bool, highest: bool) -> None:
    """An incident sums its alerts' shares by their excess, and keeps the values of the highest."""
    peak = model.peak
    for j in range(peak.shape[1]):
        peak[SHARE, j] = excess * explanation[SHARE, j] + (0.0 if opened else peak[SHARE, j])
        if highest:
            peak[VALUE, j], peak[EXPECTED, j] = explanation[VALUE, j], explanation[EXPECTED, j]


@inline
def absorb(
    model: Model, store: Doubles, plan: Plan, event: Doubles, time: float, score: float, threshold: float
) -> int:
    """Learns the event that was last assessed, and gives its verdict. An alert is left explained."""
    head, config = model.heads[0], plan.config[0]
    head.events += 1
    head.latest_score = score
    tick(head, time)
    verdict = 0
    if store.ndim == 1:
        verdict = series_incident.judge(head, config, score, threshold)
    elif config.robust and head.learned >= learning.STEADY_AFTER:
        verdict = judge(head, config, score, threshold, learning.trace(model, plan))
    if verdict & ALERT:
        head.alerts += 1
        explain(model, store, plan, event)
        if head.open:
            _note_peak(
                model, plan.explanation, score - threshold, verdict & OPENED > 0, score >= head.peak_score
            )
    if store.ndim == 1:
        return series_incident.learn(model, plan, event, time, verdict)
    return verdict | _DUE * learning.learn(model, plan, event, verdict)


@subroutine
def _redraw(model: Model, store: Doubles, plan: Plan) -> None:
    """Called from the outermost kernels, since each caller in between would compile it again."""
    if store.ndim == 2:
        redraw(model, plan)


@inline
def _hear(head: Record, clock: float) -> None:
    """Tracks when the key was last heard from, and its usual gap, on the partition's clock."""
    if head.events:
        head.heard_gap += (clock - head.heard - head.heard_gap) / min(head.events, 64)
    head.heard = clock


@inline
def _fetch(model: Model) -> None:
    """Many models do not fit in the processor's cache, and waiting for one takes longer than scoring."""
    prefetch(model.heads, _FIRST_BYTES)
    prefetch(model.store, min(model.store.nbytes, _FIRST_BYTES))
    prefetch(model.whitener, model.whitener.nbytes)
    prefetch(model.sample, min(model.sample.nbytes, _MOST_FETCHED))


@kernel
def run(pool: Pool, plan: Plan, events: Events, start: int, stop: int, learns: bool) -> tuple[int, int, int]:
    """Works through events until `stop`, a full table of explanations, or an incident's change of status.

    Gives the next row, and the numbers of explanations and of redrawn samples.
    """
    config, room, written, redraws = plan.config[0], len(events.explanations), 0, 0
    for i in range(start, stop):
        if i + 1 < stop and events.slots[i + 1] >= _CACHED_MODELS:
            _fetch(model_at(pool, events.slots[i + 1]))
        model = model_at(pool, events.slots[i])
        head, event, time = model.heads[0], events.values[i], events.times[i]
        if events.offsets[i] < head.saved_at:  # a restored model that already holds this event
            continue
        score, threshold = assess(model, model.store, plan, event, time)
        events.scores[i], events.thresholds[i] = score, threshold
        if not learns:
            continue
        _hear(head, events.clock[i])
        redraws -= head.redraws
        verdict = absorb(model, model.store, plan, event, time, score, threshold)
        if verdict & _DUE:
            _redraw(model, model.store, plan)
        redraws += head.redraws
        if verdict & OPENED:
            head.alerts_written, head.opened_offset, head.opened_time = 0, events.offsets[i], time
            head.opened_score, head.opened_threshold = score, threshold
        if verdict & ALERT and room:
            if head.open or verdict & CHANGED:
                verdict |= INSIDE
                head.alerts_written += 1
                if 0 < config.alerts_per_incident < head.alerts_written:
                    verdict |= UNWRITTEN
            if not verdict & UNWRITTEN:
                for row in range(3):
                    for j in range(len(event)):
                        events.explanations[written, row, j] = plan.explanation[row, j]
                written += 1
        events.verdicts[i] = verdict
        if room and (verdict & CHANGED or written == room):
            return i + 1, written, redraws
    return stop, written, redraws


# Rows of the table that `step` works on, and the columns after the event in the row SCORED.
GIVEN, SCORED = range(2)
_TIME, _SCORE, _THRESHOLD, NOTES = range(4)


@kernel
def step(pool: Pool, plan: Plan, rows: Doubles, time: float, learns: bool, scores: bool) -> float:
    """For one model: learns the event last scored, scores the given one, or both, in a single call."""
    model, width = model_at(pool, 0), rows.shape[1] - NOTES
    event, notes = rows[SCORED, :width], rows[SCORED, width:]
    if learns:
        verdict = absorb(model, model.store, plan, event, notes[_TIME], notes[_SCORE], notes[_THRESHOLD])
        if verdict & _DUE:
            _redraw(model, model.store, plan)
    if scores:
        copy_row(rows[GIVEN], event)
        notes[_TIME] = time
        notes[_SCORE], notes[_THRESHOLD] = assess(model, model.store, plan, event, time)
    return float(notes[_SCORE])


@kernel
def explain_scored(pool: Pool, plan: Plan, rows: Doubles) -> None:
    """Explains the event that `step` has just scored."""
    model = model_at(pool, 0)
    explain(model, model.store, plan, rows[SCORED, :-NOTES])


@inline
def _accept(model: Model, store: Doubles) -> None:
    if store.ndim == 1:
        series.accept(model)
    else:
        learning.accept(model)


@kernel
def refresh(pool: Pool, plan: Plan) -> None:
    """Takes all that one model has been shown for normal, and redraws its sample."""
    model = model_at(pool, 0)
    head = model.heads[0]
    if head.open:
        close(head)
        forget_scores(head)
    _accept(model, model.store)
    _redraw(model, model.store, plan)
