"""Draws the sample that rows are measured against from the reservoir."""

import math

import numpy as np

from qsp_stream.core.kernels.arrays import Doubles, Longs, Singles
from qsp_stream.core.kernels.chance import uniform
from qsp_stream.core.kernels.distance import nearest_in
from qsp_stream.core.kernels.jit import allocating_kernel, inline, subroutine
from qsp_stream.core.kernels.records import Fields
from qsp_stream.core.kernels.select import select
from qsp_stream.core.model.emphasis import fit_emphasis
from qsp_stream.core.model.nearest import difference_to, fill_distances
from qsp_stream.core.model.reservoir import horizon
from qsp_stream.core.model.scaling import fit_scales, scale_event
from qsp_stream.core.model.state import Model
from qsp_stream.core.model.whitening import fit_whitener
from qsp_stream.core.workspace import LANDMARKS, Work, Workspace, work_in


@inline
def _place(model: Model, work: Work, point: Singles, member: int) -> None:
    for j in range(len(model.points)):
        # A stored row's missing number counts as the centre, and its missing category as one of its own.
        model.points[j, member] = -work.parts[j].categorical if math.isnan(point[j]) else point[j]


@subroutine
def _ranked(work: Work, values: Doubles, rank: int) -> float:
    for i in range(len(values)):
        work.ranking[i] = values[i]
    return select(work.ranking, len(values), rank)


@inline
def _shuffle(sample: Fields, order: Longs) -> None:
    for i in range(len(order)):
        other = int(uniform(sample.seed, sample.learned, 1 + i) * (i + 1))
        order[i] = order[other]
        order[other] = i


@subroutine
def _rarity(model: Model, work: Work, point: Singles, plain: bool, own_place: int) -> float:
    """The mean distance from a stored row to its nearest other in each small sample."""
    sample, distances = model.heads[0].sample, work.distances
    fill_distances(model, work, point, plain)
    distances[own_place] = math.inf
    total, used = 0.0, 0
    for start in range(0, sample.groups * sample.group_size, sample.group_size):
        found = distances[nearest_in(distances, start, start + sample.group_size)]
        if math.isfinite(found):
            total += found if work.configs[0].manhattan else math.sqrt(found)
            used += 1
    return total / max(used, 1)


@subroutine
def _keep_ordinary(model: Model, work: Work, points: Singles, rarities: Doubles, ordinary: int) -> float:
    """Puts ordinary rows in the small samples and the rest in the fringe. Gives the former's mean rarity."""
    sample = model.heads[0].sample
    core = sample.groups * sample.group_size
    cut, drawn, fringe, total = _ranked(work, rarities, ordinary - 1), 0, core, 0.0
    for i in range(len(rarities)):
        if rarities[i] <= cut and drawn < core:
            place, drawn, total = drawn, drawn + 1, total + rarities[i]
        else:
            place, fringe = fringe, fringe + 1
        _place(model, work, points[i], place)
    return float(total / core)


@subroutine
def _keep_near(work: Work, differences: Singles, reach: Doubles) -> int:
    """Moves all but the longest few to the front, and counts them. The rest may be wild."""
    count, width = differences.shape
    for i in range(count):
        reach[i] = 0
        for j in range(width):
            reach[i] += abs(differences[i, j])
    farthest, kept = _ranked(work, reach, int((count - 1) * (1 - work.configs[0].trimmed))), 0
    for i in range(count):
        if reach[i] <= farthest:
            for j in range(width):
                differences[kept, j] = differences[i, j]
            kept += 1
    return kept


@allocating_kernel
def redraw(model: Model, space: Workspace, afresh: bool) -> None:
    """Refits the scales, and draws the small samples from the reservoir's most ordinary rows."""
    work = work_in(space)
    sample, config = model.heads[0].sample, work.configs[0]
    count, width = min(sample.learned, config.reservoir_size), len(model.points)
    if not count:
        return
    full = count == config.reservoir_size
    rate = 1.0 if afresh or sample.learned <= config.reservoir_size or not config.robust else config.smoothing
    fit_scales(model, work, count, rate)
    sample.redraws += 1
    wait = int(min(config.growth * horizon(sample, config), config.longest))
    sample.next_redraw = sample.learned + (wait if full else sample.learned)
    ordinary = math.ceil(count * config.ordinary) if config.robust else count
    sample.group_size = min(config.sample_size, ordinary)
    sample.groups = min(config.ensemble_size, ordinary // sample.group_size)

    order, plain, rarities = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    linear, points = np.empty((count, width), np.float32), np.empty((count, width), np.float32)
    differences = np.empty((count, width), np.float32)
    _shuffle(sample, order)
    for i in range(count):
        plain[i] = scale_event(model, work, model.events[LANDMARKS + order[i]], linear[i], points[i])
        _place(model, work, points[i], i)
    sample.members, sample.typical = sample.groups * sample.group_size, sample.typical or 1.0
    if not config.robust:
        return

    # Score the reservoir against itself, and see how each row differs from a partner near it.
    for i in range(count):
        rarities[i] = _rarity(model, work, points[i], plain[i] > 0, i)
        start = (i // config.partners + 1) % max(count // config.partners, 1) * config.partners
        partner = nearest_in(work.distances, start, min(start + config.partners, count))
        difference_to(model, work, linear[i], partner, differences[i])
    # Discrete rows often have an exact twin, so it is at least the gap between evenly spread ones.
    typical = _keep_ordinary(model, work, points, rarities, ordinary) + 1 / sample.group_size
    sample.typical += rate * (typical - sample.typical)

    sample.members = count + sample.landmarks
    for i in range(sample.landmarks):
        sample.worth[i] *= 1 - config.smoothing
        scale_event(model, work, model.events[i], work.linear, work.point)
        _place(model, work, work.point, count + i)
    # Tails are hard to measure, so their weights are smoothed twice over.
    fit_emphasis(model, work, linear, differences, max(config.smoothing**2, 1 / sample.redraws))
    fit_whitener(
        differences[: _keep_near(work, differences, rarities)], model.whitener, rarities, work.configs
    )
