"""A row's distance to the nearest sampled row, seen in two ways.

How rare it is: the mean distance to the nearest row in each of a few small samples, which seldom hold an
outlier. How new it is: the whitened distance to the second nearest of all stored rows, however rare they are.
"""

import math

import numpy as np

from qsp_stream.core.kernels.arrays import Doubles, Singles
from qsp_stream.core.kernels.distance import add_distances, least_tag, nearest_in, tag_mask
from qsp_stream.core.kernels.jit import inline, subroutine
from qsp_stream.core.kernels.lanes import LANES
from qsp_stream.core.kernels.potential import soft_minimum
from qsp_stream.core.kernels.records import Fields
from qsp_stream.core.model.scaling import scale_event, unsquash
from qsp_stream.core.model.state import Model
from qsp_stream.core.model.whitening import whitened_length
from qsp_stream.core.workspace import Work

_NO_TAG = 0x7FFFFFFF


@inline
def fill_distances(model: Model, work: Work, point: Singles, plain: bool) -> None:
    """The distances from a point to every sampled one, over the features that it has."""
    out, points, config = work.distances, model.points, work.configs[0]
    (width, count), start = points.shape, 0
    for j in range(width if plain else 0, width + 1):
        if j < width and not (math.isnan(point[j]) or work.parts[j].categorical):
            continue
        add_distances(point[start:j], points[start:j], config.manhattan > 0, start > 0, out)
        start = j + 1
        if j < width and not math.isnan(point[j]):
            step = config.mismatch * work.parts[j].weight
            penalty = np.float32(step if config.manhattan else step * step)
            for i in range(count):
                out[i] += penalty * (points[j, i] != point[j])


@inline
def difference_to(model: Model, work: Work, linear: Singles, member: int, out: Singles) -> bool:
    """How a row differs from a sampled one, in units of scale. True if no feature is missing."""
    complete = True
    for j in range(len(model.points)):
        if math.isnan(linear[j]):
            out[j], complete = 0, False
        elif work.parts[j].categorical:
            out[j] = 2 * work.configs[0].mismatch * (linear[j] != model.points[j, member])
        else:
            change = linear[j] - unsquash(model, work, j, model.points[j, member])
            out[j] = change if abs(change) > 1e-5 * min(abs(linear[j]), 100) else 0  # less is only rounding
    return complete


@inline
def _group_end(sample: Fields, start: int) -> int:
    """The sample holds the small samples, then the fringe: the least ordinary rows and the landmarks."""
    if start < sample.groups * sample.group_size:
        return int(start + sample.group_size)
    return int(min(start + LANES, sample.members))


@inline
def _whitened_distance(model: Model, work: Work, linear: Singles, member: int) -> float:
    complete = difference_to(model, work, linear, member, work.difference)
    return whitened_length(work.difference, model.whitener, work.parts, complete)


@subroutine
def _look_again(model: Model, work: Work) -> None:
    """The second nearest by the whitened distance itself, among the nearest of each group.

    Scales span all modes, so the plain distance can pick a neighbour from the wrong one.
    """
    sample, row = model.heads[0].sample, work.rows[0]
    least, least_member, start = math.inf, row.neighbour, 0
    while start < sample.members:
        stop = _group_end(sample, start)
        member, start = nearest_in(work.distances, start, stop), stop
        length = _whitened_distance(model, work, work.linear, member)
        if length < least:
            length, member, least, least_member = least, least_member, length, member
        if length < row.new:
            row.new, row.neighbour = length, member


@inline
def measure(model: Model, work: Work, event: Doubles) -> None:
    """Sets the row's `rare`, which is about 1 if it is ordinary, and `new`, in standard deviations."""
    sample, config, row, distances = model.heads[0].sample, work.configs[0], work.rows[0], work.distances
    row.rare = row.new = 0.0
    if not sample.members:
        return
    fill_distances(model, work, work.point, scale_event(model, work, event, work.linear, work.point))

    bits, core = distances.view(np.int32)[: model.points.shape[1]], sample.groups * sample.group_size
    total, start, mask, first, first_group, second = 0.0, 0, tag_mask(bits), _NO_TAG, 0, _NO_TAG
    while start < sample.members:
        stop = _group_end(sample, start)
        tag = least_tag(bits, start, stop)
        if start < core and config.potential:
            total += math.sqrt(soft_minimum(distances[start:stop], sample.typical / 2))
        elif start < core:
            total += distances[tag & mask] if config.manhattan else math.sqrt(distances[tag & mask])
        first_group = start if tag < first else first_group
        start, first, second = stop, min(first, tag), min(second, max(first, tag))
    row.rare = total / (sample.groups * sample.typical)
    if not config.robust:
        return

    # The second nearest, so that one stored anomaly does not vouch for the next. In the fringe, where
    # a rare mode has only a few rows, it is worth looking for in the nearest one's own group too.
    if first_group >= core or second == _NO_TAG:
        least, distances[first & mask] = distances[first & mask], math.inf
        second = min(second, least_tag(bits, first_group, _group_end(sample, first_group)))
        distances[first & mask] = least
    row.neighbour = second & mask
    row.new = _whitened_distance(model, work, work.linear, row.neighbour)
    if row.new > 2 * sample.novelty:
        _look_again(model, work)


@subroutine
def apart(model: Model, work: Work, event: Doubles) -> float:
    """How new a row's combination of values is, with each brought into the reservoir's range.

    Call it right after `measure`.
    """
    if not model.heads[0].sample.members:
        return 0.0
    for j in range(len(event)):
        scale = model.features[j].scale
        inside = min(max(event[j], scale.lowest), scale.highest)
        clipped = inside != event[j] and not (math.isnan(work.linear[j]) or work.parts[j].categorical)
        work.point[j] = (inside - scale.centre) * scale.inverse if clipped else work.linear[j]
    return _whitened_distance(model, work, work.point, work.rows[0].neighbour)


@subroutine
def explain(model: Model, work: Work, by_neighbour: bool) -> None:
    """Sets each feature's expected value and share. Call it right after `measure`.

    Expected is the row's near neighbour, if that is asked for, or else the mean of the nearest ordinary rows.
    """
    sample, parts, difference = model.heads[0].sample, work.parts, work.difference
    for j in range(len(parts)):
        parts[j].expected = parts[j].share = 0.0
    used = min(sample.groups, 1) if by_neighbour else sample.groups
    for group in range(used):
        start = group * sample.group_size
        member = nearest_in(work.distances, start, start + sample.group_size)
        member = work.rows[0].neighbour if by_neighbour else member
        difference_to(model, work, work.linear, member, difference)
        for j in range(len(parts)):
            parts[j].share += difference[j]
            if not parts[j].categorical:
                parts[j].expected += unsquash(model, work, j, model.points[j, member])
            elif not group or difference[j]:
                parts[j].expected = model.points[j, member]
    for j in range(len(parts)):
        part, scale = parts[j], model.features[j].scale
        part.share = (part.share * (model.whitener[0, j] or 1.0) * part.weight) ** 2
        if not used:
            part.expected = math.nan
        elif not part.categorical:
            part.expected = scale.centre + part.expected / used * scale.scale
