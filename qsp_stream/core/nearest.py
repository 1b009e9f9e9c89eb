"""The score of an event: its distance to the nearest sampled event, seen in two ways.

The broad view is the mean distance to the nearest event in each of a few small samples. Small samples
rarely hold an outlier, so it sees events that are rare. The local view is the whitened distance to a
close neighbour among all stored events. It sees events that are new, however rare normal can be.
"""

import math

import numpy as np

from qsp_stream.core.evidence import TWIN, USUAL
from qsp_stream.core.kernels.arrays import Doubles, Singles
from qsp_stream.core.kernels.distance import add_distances, least_tag, nearest_in, tag_mask
from qsp_stream.core.kernels.jit import inline, subroutine
from qsp_stream.core.kernels.potential import soft_minimum
from qsp_stream.core.reservoir import CENTRE, SCALE
from qsp_stream.core.scaling import scale_event, unsquash
from qsp_stream.core.state import CATEGORICAL, EXPECTED, SHARE, VALUE, WEIGHT, Model, Plan, Record
from qsp_stream.core.whitening import whitened_length

# Rows of Plan.singles.
DISTANCES, LINEAR, POINT, DIFFERENCE = range(4)
# Places in this row of Plan.doubles, where `score` leaves both views and both neighbours for `learn`.
VIEWS, BROAD, LOCAL, FIRST, SECOND = 1, 0, 1, 2, 3

_MISMATCH = 1.5  # the distance between two categories, like that of a change by 10 standard deviations
_FRINGE_GROUP = 32
_NO_TAG = 0x7FFFFFFF
_WILD = 8.0  # units of scale, or 20 standard deviations; no smaller change pages on its own
_SECOND_LOOK, _CANDIDATE_GROUP = 0.9, 8
_NEAR = 1.5
_HABIT = 6.0  # far events held out of late
_FAR_OUT, _NEXT_IN_TAIL = 3.0, 4.0  # units of scale, and a ratio
_TWIN_SHARE, _USUAL_REACH = 1 / 3, 1.2
_LOCAL_GAIN = 0.22
_LOCAL_MARGIN = 1.3
_POTENTIAL_WIDTH = 0.5  # σ, as a share of the typical distance


@inline
def measure(model: Model, plan: Plan, point: Singles, plain: bool) -> None:
    """Fills the row of distances from a point to every sampled event, over the features that it has."""
    out, sample, manhattan = plan.singles[DISTANCES], model.sample, plan.config[0].manhattan
    width, count = sample.shape
    start = 0
    for j in range(width if plain else 0, width + 1):
        if j < width and not (math.isnan(point[j]) or plan.tuning[CATEGORICAL, j]):
            continue
        add_distances(point[start:j], sample[start:j], manhattan, start > 0, out)
        start = j + 1
        if j < width and not math.isnan(point[j]):
            step = _MISMATCH * plan.tuning[WEIGHT, j]
            penalty = np.float32(step if manhattan else step * step)
            for i in range(count):
                out[i] += penalty * (sample[j, i] != point[j])


@inline
def difference_to(model: Model, plan: Plan, linear: Singles, member: int, out: Singles) -> bool:
    """How an event differs from a sampled one, in units of scale. True if no feature is missing."""
    complete = True
    for j in range(model.sample.shape[0]):
        if math.isnan(linear[j]):
            out[j], complete = 0, False
        elif plan.tuning[CATEGORICAL, j]:
            out[j] = 2 * _MISMATCH * (linear[j] != model.sample[j, member])
        else:
            change = linear[j] - unsquash(model, plan, j, model.sample[j, member])
            out[j] = change if abs(change) > 1e-5 * min(abs(linear[j]), 100) else 0  # less is only rounding
    return complete


@inline
def _group_end(head: Record, start: int) -> int:
    """The sample holds the small samples, then the fringe: the least ordinary events and the landmarks."""
    if start < head.groups * head.group_size:
        return int(start + head.group_size)
    return int(min(start + _FRINGE_GROUP, head.members))


@subroutine
def _look_again(model: Model, plan: Plan, local: float, second: int) -> tuple[float, int]:
    """The second nearest by the whitened distance itself, among more candidates.

    Scales span all modes, so the plain distance can pick a neighbour from the wrong one.
    """
    head, difference = model.heads[0], plan.singles[DIFFERENCE]
    least, least_member, start = math.inf, second, 0
    while start < head.members:
        stop = _group_end(head, start)
        if start >= head.groups * head.group_size:
            stop = min(stop, start + _CANDIDATE_GROUP)
        member, start = nearest_in(plan.singles[DISTANCES], start, stop), stop
        complete = difference_to(model, plan, plan.singles[LINEAR], member, difference)
        length = whitened_length(difference, model.whitener, plan.tuning[WEIGHT], complete)
        if length < least:
            length, member, least, least_member = least, least_member, length, member
        if length < local:
            local, second = length, member
    return local, second


@subroutine
def _extends_a_tail(model: Model, plan: Plan, member: int) -> bool:
    """Whether the event differs from a stored one mainly by lying somewhat farther out in a long tail."""
    linear, difference = plan.singles[LINEAR], plan.singles[DIFFERENCE]
    difference_to(model, plan, linear, member, difference)
    leading, most = 0, 0.0
    for j in range(model.sample.shape[0]):
        gap = abs(difference[j]) * model.whitener[0, j] * plan.tuning[WEIGHT, j]
        if gap > most:
            leading, most = j, gap
    stored = linear[leading] - difference[leading]
    far_out = abs(stored) > _FAR_OUT and not plan.tuning[CATEGORICAL, leading]
    return bool(far_out and 0 < linear[leading] / stored < _NEXT_IN_TAIL)


@inline
def score(model: Model, plan: Plan, event: Doubles) -> float:
    head, config, distances = model.heads[0], plan.config[0], plan.singles[DISTANCES]
    views = plan.doubles[VIEWS]
    views[BROAD] = views[LOCAL] = 0.0
    if not head.members:
        return 0.0
    linear, point = plan.singles[LINEAR], plan.singles[POINT]
    measure(model, plan, point, scale_event(model, plan, event, linear, point))

    bits, core = distances.view(np.int32)[: model.sample.shape[1]], head.groups * head.group_size
    total, start, mask, first, second = 0.0, 0, tag_mask(bits), _NO_TAG, _NO_TAG
    while start < head.members:
        stop = _group_end(head, start)
        tag = least_tag(bits, start, stop)
        if start < core and config.potential:
            total += math.sqrt(soft_minimum(distances[start:stop], _POTENTIAL_WIDTH * head.typical))
        elif start < core:
            total += distances[tag & mask] if config.manhattan else math.sqrt(distances[tag & mask])
        start, first, second = stop, min(first, tag), min(second, max(first, tag))
    if not config.robust:
        return float(total / head.groups)

    # The second nearest, so that one stored anomaly does not vouch for the next. In the fringe, where
    # a rare mode has only a few events, it is worth looking for in the nearest one's own group too.
    first &= mask
    if first >= core or second == _NO_TAG:
        start = first - (first - core) % _FRINGE_GROUP if first >= core else 0
        least, distances[first] = distances[first], math.inf
        second = min(second, least_tag(bits, start, _group_end(head, start)))
        distances[first] = least
    second &= mask
    difference = plan.singles[DIFFERENCE]
    complete = difference_to(model, plan, linear, second, difference)
    broad = total / (head.groups * head.typical)
    local = whitened_length(difference, model.whitener, plan.tuning[WEIGHT], complete)
    if head.blocks and local > _SECOND_LOOK * head.local_tail:
        local, second = _look_again(model, plan, local, second)
    views[BROAD], views[LOCAL], views[FIRST], views[SECOND] = broad, local, first, second
    novelty = 0.0
    if head.blocks and local > head.local_tail:
        # Counted in steps that each make an event e times rarer, so that heavy tails alert no more often.
        steps = math.log(local / head.local_tail) / head.local_slope
        novelty = head.broad_tail * (1 + _LOCAL_GAIN * (steps - _LOCAL_MARGIN))
    closest = distances[first] if config.manhattan else math.sqrt(distances[first])
    head.familiar, head.tame = 0, 1
    if max(broad, novelty) > head.usual:
        for j in range(len(event)):
            head.tame &= (
                not abs(linear[j]) * plan.tuning[WEIGHT, j] > _WILD or plan.tuning[CATEGORICAL, j] > 0
            )
    if broad > novelty:
        head.familiar = (
            USUAL
            if broad < _USUAL_REACH * head.usual
            else TWIN * (closest < _TWIN_SHARE * total / head.groups)
        )
    # Holding far events out wears a long tail away, which makes more of them far. So then they are let in.
    if head.held_out > _HABIT and max(broad, novelty) > head.broad_tail and not (head.familiar or head.open):
        head.familiar = TWIN * _extends_a_tail(model, plan, second)
    return float(max(broad, novelty))


@subroutine
def explain(model: Model, plan: Plan, event: Doubles) -> None:
    """Fills `plan.explanation`, with shares that need not sum to 1. Call it right after `score`.

    What was expected is the mean of the event's near neighbours. If it has twins and is merely rare,
    it is the mean of the nearest ordinary events.
    """
    head, out, distances = model.heads[0], plan.explanation, plan.singles[DISTANCES]
    linear, difference = plan.singles[LINEAR], plan.singles[DIFFERENCE]
    for j in range(len(event)):
        out[VALUE, j], out[EXPECTED, j], out[SHARE, j] = event[j], 0.0, 0.0
    core, used, start = head.groups * head.group_size, 0, 0
    reach = _NEAR * distances[int(plan.doubles[VIEWS, SECOND])]
    ordinary = head.familiar > 0 or not plan.config[0].robust
    while start < (core if ordinary else head.members):
        stop = _group_end(head, start)
        member, start = nearest_in(distances, start, stop), stop
        if not ordinary and distances[member] > reach:
            continue
        difference_to(model, plan, linear, member, difference)
        for j in range(len(event)):
            out[SHARE, j] += difference[j]
            if not plan.tuning[CATEGORICAL, j]:
                out[EXPECTED, j] += unsquash(model, plan, j, model.sample[j, member])
            elif not used or difference[j]:
                out[EXPECTED, j] = model.sample[j, member]
        used += 1
    for j in range(len(event)):
        out[SHARE, j] = (out[SHARE, j] * model.whitener[0, j] * plan.tuning[WEIGHT, j]) ** 2
        if not used:
            out[EXPECTED, j] = math.nan
        elif not plan.tuning[CATEGORICAL, j]:
            out[EXPECTED, j] = model.store[CENTRE, j] + out[EXPECTED, j] / used * model.store[SCALE, j]
