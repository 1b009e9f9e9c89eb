"""The model's three calls: `measure` a row, `explain` it, and `learn` it."""

import math

from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.jit import inline, subroutine
from qsp_stream.core.model import context, counters, nearest, order, rhythm
from qsp_stream.core.model.reservoir import copy_row, offer, offer_landmark
from qsp_stream.core.model.state import Model
from qsp_stream.core.views import LEVEL, NEW, RELATION, RHYTHM, SPIKE, SURGE, TOGETHER, place_of
from qsp_stream.core.workspace import Work


@inline
def read(model: Model, work: Work, raw: Doubles, time: float) -> None:
    """Takes a row in hand, as `work.values`."""
    row, config = work.rows[0], work.configs[0]
    row.time, row.repeated, row.ordered = time, False, model.heads[0].context.ordered
    row.readings = config.robust and (config.series or model.heads[0].context.readings)
    if order.is_watching(model, work):
        order.read(model, work, raw)
    else:
        copy_row(raw, work.values)


@inline
def measure(model: Model, work: Work, values: Doubles) -> None:
    """Fills `work.views`. It learns nothing."""
    head, row, config, views = model.heads[0], work.rows[0], work.configs[0], work.views
    nearest.measure(model, work, values)
    # On a logarithmic scale, since a heavy tail passes any multiple of its usual peak sooner or later.
    views[NEW].distance, views[NEW].floor = math.log1p(row.new / config.knee), math.log(2)
    rarity = head.sample.rarity + (row.rare - head.sample.rarity) / config.slow
    views[SURGE].distance, views[SURGE].floor = min(rarity, row.rare), 1.0
    if row.readings:
        row.apart = nearest.apart(model, work, values) if len(values) > 1 else 0.0
        # Wandering metrics are always a little apart, so only a rise counts, and only if it lasts.
        lasting = min(row.apart, head.context.last_apart, head.context.older_apart)
        relation, usual = views[RELATION], rhythm.usual_apart(head.context, row.hour)
        relation.distance, relation.floor = max(lasting - head.context.usual_apart, 0.0), 1.0
        relation.unexcused = config.excuse * max(lasting - usual, 0.0)
    if order.is_watching(model, work):
        context.measure(model, work, values)


@subroutine
def explain(model: Model, work: Work, leading: int) -> None:
    """Sets each feature's expected value, and its share in the view that leads. Shares sum to 1."""
    row, parts, views, total = work.rows[0], work.parts, work.views, 0.0
    moved = False
    for place in range(SPIKE, len(views) if row.timely else 0):
        moved |= views[place].ratio > 1
    # Of features that have parted ways it blames the one that moved, if that shows.
    in_time = row.timely and (moved or leading != RELATION)
    nearest.explain(model, work, leading in (NEW, RELATION))
    for j in range(len(parts) if in_time else 0):
        spike, level = views[place_of(SPIKE, j)].ratio, views[place_of(LEVEL, j)].ratio
        missed = views[place_of(RHYTHM, j)].ratio
        if not parts[j].categorical:
            parts[j].expected = context.expected(model, work, j, level <= 1 < missed)
        step = parts[j].step
        if step and not parts[j].categorical:  # a step back to where it is expected is not to blame
            spread = math.sqrt(model.features[j].series.variance)
            step = min(step, parts[j].weight * abs(parts[j].value - parts[j].expected) / spread)
        parts[j].share = (step if leading == TOGETHER else max(spike, level, missed)) ** 2
    for j in range(len(parts)):
        total += parts[j].share
    for j in range(len(parts)):
        parts[j].share = parts[j].share / total if total else 0.0


@inline
def is_ordinary(work: Work, j: int) -> bool:
    """Whether a feature of the row last measured would pass unnoticed on its own."""
    return bool(abs(work.linear[j]) < 1 and not work.parts[j].categorical)


@subroutine
def _follow_counters(model: Model, work: Work, raw: Doubles) -> None:
    """A feature that changes its meaning starts afresh, and is marked for the judge."""
    row, config = work.rows[0], work.configs[0]
    for j in range(len(raw)):
        series, part = model.features[j].series, work.parts[j]
        part.renewed = False
        if not math.isfinite(raw[j]):
            continue
        was_rate, value = series.rate, min(max(raw[j], -context.LARGEST), context.LARGEST)
        counters.follow(series, config, value, row.time, row.in_step > 0, part.held > 0)
        series.rate = series.counter and row.readings and not part.categorical
        if series.rate != was_rate:
            part.renewed, series.rows, series.hour_rows, series.total = True, 0, 0, 0.0
            work.values[j] = model.features[j].scale.centre = math.nan
            model.features[j].scale.scale = 0.0
            for i in range(len(model.events)):
                model.events[i, j] = math.nan
            for hour in range(len(model.week) if model.heads[0].context.hour else 0):
                model.week[hour, j].weeks = 0


@inline
def learn(model: Model, work: Work, raw: Doubles, suspect: bool, alert: bool) -> bool:
    """Learns the row last measured. True if the sample is due to be redrawn.

    A suspect is a row from an incident. The reservoir goes on filling with those, but the sample stays.
    """
    head, row, config = model.heads[0], work.rows[0], work.configs[0]
    sample = head.sample
    if order.is_watching(model, work):
        _follow_counters(model, work, raw)
        context.learn(model, work)
    order.follow(model, work)
    head.context.older_apart, head.context.last_apart = head.context.last_apart, row.apart * row.readings
    frozen = config.freeze and sample.learned >= config.settled_rows
    if row.readings and not (row.held or frozen):
        head.context.usual_apart += (min(row.apart, config.wild) - head.context.usual_apart) / config.slow
    sample.novelty += (min(row.new, config.wild) - sample.novelty) / config.slow
    sample.rarity += (row.rare - sample.rarity) / config.slow
    if not (suspect or alert):  # an anomaly would vouch for the next like it
        offer_landmark(model, work.values, row.new)
    offer(model, config, work.values, suspect)
    waits = suspect or sample.suspects or frozen
    return bool(sample.learned >= max(sample.next_redraw, config.first_draw) and not waits)


@subroutine
def accept(model: Model) -> None:
    """Takes all that it has been shown for normal. The sample has to be redrawn next."""
    model.heads[0].sample.suspects, model.heads[0].sample.rarity = 0, 1.0
    for j in range(len(model.features)):
        context.accept(model, j)
