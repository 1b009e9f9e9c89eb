"""Draws the sample that scores are measured against from the reservoir."""

import math

import numpy as np

from qsp_stream.core.emphasis import fit_emphasis
from qsp_stream.core.kernels.arrays import Doubles, Longs, Singles
from qsp_stream.core.kernels.chance import uniform
from qsp_stream.core.kernels.distance import nearest_in
from qsp_stream.core.kernels.jit import allocating_kernel, inline, subroutine
from qsp_stream.core.kernels.select import select
from qsp_stream.core.nearest import DISTANCES, LINEAR, POINT, difference_to, measure
from qsp_stream.core.reservoir import FIRST_EVENT, FIRST_LANDMARK, FRINGE, horizon
from qsp_stream.core.scaling import fit_scales, scale_event
from qsp_stream.core.state import CATEGORICAL, LANDMARKS, Model, Plan, Record
from qsp_stream.core.threshold import YOUNG, rescale_scores
from qsp_stream.core.whitening import fit_whitener

_SMOOTHING = 0.25
_FADING = 0.85
_FAR_LEVEL, _NEAR_LEVEL = 5.0, 0.25
_LONGEST_WAIT = 4096
_LEAST_TYPICAL = 0.1  # discrete events often have an exact twin in the sample
_PARTNERS = 8  # the nearest of so few is in the same mode, yet far enough off to show correlations
_MODE_SHARE, _USUAL_MARGIN, _REACH_MARGIN = 80, 1.08, 1.15


@inline
def _place(model: Model, plan: Plan, point: Singles, member: int) -> None:
    for j in range(len(point)):
        # A stored event's missing number counts as the centre, and its missing category as one of its own.
        model.sample[j, member] = -plan.tuning[CATEGORICAL, j] if math.isnan(point[j]) else point[j]


@subroutine
def _ranked(plan: Plan, values: Doubles, rank: int) -> float:
    copy = plan.doubles[0]
    for i in range(len(values)):
        copy[i] = values[i]
    return select(copy, len(values), rank)


@subroutine
def _shuffle(model: Model, order: Longs) -> None:
    """A random order of the reservoir, with what the last draw put in the fringe at the end."""
    head, ahead = model.heads[0], 0
    for i in range(len(order)):
        other = int(uniform(head.seed, head.learned, 1 + i) * (i + 1))
        order[i] = order[other]
        order[other] = i
    for i in range(len(order)):
        if model.marks[order[i]] != FRINGE:
            order[ahead], order[i] = order[i], order[ahead]
            ahead += 1


@subroutine
def _broad_distance(model: Model, plan: Plan, point: Singles, plain: bool, own_place: int) -> float:
    """The mean distance from a stored event to its nearest other in each small sample."""
    head, distances = model.heads[0], plan.singles[DISTANCES]
    measure(model, plan, point, plain)
    distances[own_place] = math.inf
    total, used = 0.0, 0
    for start in range(0, head.groups * head.group_size, head.group_size):
        found = distances[nearest_in(distances, start, start + head.group_size)]
        if math.isfinite(found):
            total += found if plan.config[0].manhattan else math.sqrt(found)
            used += 1
    return total / max(used, 1)


@subroutine
def _keep_ordinary(
    model: Model, plan: Plan, points: Singles, scores: Doubles, order: Longs, ordinary: int
) -> float:
    """Puts low scorers in the small samples and the rest in the fringe. `order` gets each one's place.

    Gives the mean score of the former.
    """
    head = model.heads[0]
    core = head.groups * head.group_size
    cut, drawn, fringe, total = _ranked(plan, scores, ordinary - 1), 0, core, 0.0
    # The next draw scores without the worst eighth. Leaving out more would wear whole modes away.
    worst = _ranked(plan, scores, (len(scores) - 1) * 7 // 8)
    for i in range(len(scores)):
        model.marks[order[i]] = FRINGE * (scores[i] > worst)
        if scores[i] <= cut and drawn < core:
            order[i], drawn, total = drawn, drawn + 1, total + scores[i]
        else:
            order[i], fringe = fringe, fringe + 1
        _place(model, plan, points[i], order[i])
    return float(total / core)


@subroutine
def _find_usual(
    model: Model, plan: Plan, points: Singles, plain: Longs, places: Longs, scores: Doubles
) -> None:
    """How high the reservoir itself scores. A draw may lift a whole normal mode, which is no trouble."""
    head = model.heads[0]
    for i in range(len(scores)):
        if places[i] >= head.groups * head.group_size:
            scores[i] = _broad_distance(model, plan, points[i], plain[i] > 0, places[i])
    head.usual = (
        _USUAL_MARGIN * _ranked(plan, scores, len(scores) - 1 - len(scores) // _MODE_SHARE) / head.typical
    )


@subroutine
def _score_landmarks(model: Model, plan: Plan, scores: Doubles) -> None:
    """Also puts them in the sample."""
    head, point = model.heads[0], plan.singles[POINT][: model.sample.shape[0]]
    for i in range(head.landmarks):
        plain = scale_event(model, plan, model.store[FIRST_LANDMARK + i], plan.singles[LINEAR], point)
        _place(model, plan, point, head.first_landmark + i)
        scores[i] = _broad_distance(model, plan, point, plain, head.first_landmark + i) / head.typical


@inline
def _move_threshold(head: Record, before: Doubles, after: Doubles) -> None:
    """A draw moves the scores. The threshold moves as the landmarks near it do."""
    old, new, near = 0.0, 0.0, 0
    for i in range(head.landmarks):
        if max(abs(before[i] - head.level), abs(after[i] - head.level)) < _NEAR_LEVEL * head.level:
            old, new, near = old + before[i], new + after[i], near + 1
    if near >= LANDMARKS // 2:
        rescale_scores(head, new / old)


@inline
def _find_reach(head: Record, scores: Doubles) -> None:
    """The second highest of the landmarks' scores is how far normal is known to reach."""
    highest = second = 0.0
    for i in range(head.landmarks):
        highest, second = max(highest, scores[i]), max(second, min(highest, scores[i]))
    head.reach = max(head.usual, _REACH_MARGIN * second, 1.0)
    head.broad_tail = min(head.broad_tail, head.reach)


@subroutine
def _keep_near(plan: Plan, differences: Singles, reach: Doubles) -> int:
    """Moves the shortest seven eighths to the front, and counts them. The rest may be wild."""
    count, width = differences.shape
    for i in range(count):
        reach[i] = 0
        for j in range(width):
            reach[i] += abs(differences[i, j])
    farthest, kept = _ranked(plan, reach, (count - 1) * 7 // 8), 0
    for i in range(count):
        if reach[i] <= farthest:
            for j in range(width):
                differences[kept, j] = differences[i, j]
            kept += 1
    return kept


@allocating_kernel
def redraw(model: Model, plan: Plan) -> None:
    """Refits the scales, and draws the small samples from the reservoir's most ordinary three quarters."""
    head, config = model.heads[0], plan.config[0]
    count, width = min(head.learned, config.reservoir_size), model.sample.shape[0]
    if not count:
        return
    before, after = np.empty(LANDMARKS), np.empty(LANDMARKS)
    # Nearer landmarks were picked for being far from this very sample, so any other seems to lower them.
    follows = head.counted >= YOUNG and head.level > _FAR_LEVEL
    if follows:
        _score_landmarks(model, plan, before)
    rate = 1.0 if head.learned <= config.reservoir_size or not head.blocks else _SMOOTHING
    fit_scales(model, plan, count, rate)
    head.redraws += 1
    # Again once the model is a fifth older, or a third of the reservoir is new. At first, twice as old.
    wait = int(min(head.learned / 5, 0.4 * horizon(head, config), _LONGEST_WAIT))
    head.next_redraw = head.learned + (head.learned if count < config.reservoir_size else wait)
    ordinary = count - count // 4 if config.robust else count
    head.group_size = min(config.sample_size, ordinary)
    head.groups = min(config.ensemble_size, ordinary // head.group_size)
    core = head.groups * head.group_size

    order, plain, scores = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    linear, points = np.empty((count, width), np.float32), np.empty((count, width), np.float32)
    differences = np.empty((count, width), np.float32)
    _shuffle(model, order)
    for i in range(count):
        plain[i] = scale_event(model, plan, model.store[FIRST_EVENT + order[i]], linear[i], points[i])
        _place(model, plan, points[i], i)
    head.members, head.typical = core, head.typical or 1.0
    if not config.robust:
        return

    # Score the reservoir against itself, and see how each event differs from a partner near it.
    for i in range(count):
        scores[i] = _broad_distance(model, plan, points[i], plain[i] > 0, i)
        start = (i // _PARTNERS + 1) % max(count // _PARTNERS, 1) * _PARTNERS
        partner = nearest_in(plan.singles[DISTANCES], start, min(start + _PARTNERS, count))
        difference_to(model, plan, linear[i], partner, differences[i])
    typical = _keep_ordinary(model, plan, points, scores, order, ordinary) + _LEAST_TYPICAL
    head.typical += min(1.0, 1.5 * rate) * (typical - head.typical)
    _find_usual(model, plan, points, plain, order, scores)

    head.first_landmark, head.members = count, count + head.landmarks
    for i in range(head.landmarks):
        head.worth[i] *= _FADING
    _score_landmarks(model, plan, after)
    _find_reach(head, after)
    if follows:
        _move_threshold(head, before, after)
    fit_emphasis(model, plan, linear, differences, max(rate / 4, 1.5 / head.redraws) if count >= 64 else 0.0)
    fit_whitener(differences[: _keep_near(plan, differences, scores)], model.whitener, scores)
