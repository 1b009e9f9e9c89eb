"""Tells readings, whose order and time matter, from events. It is measured for each key as rows come."""

import math

from qsp_stream.core.clock import HOUR
from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.jit import inline, subroutine
from qsp_stream.core.model import counters
from qsp_stream.core.model.context import LARGEST
from qsp_stream.core.model.state import Model
from qsp_stream.core.tuning import FASTEST_READINGS
from qsp_stream.core.workspace import Work

_LAST_TIME = 1e12


@inline
def is_watching(model: Model, work: Work) -> bool:
    """Whether the averages are kept: for readings, and while it is open whether order matters."""
    config = work.configs[0]
    return bool(work.rows[0].readings or (config.robust and 2 * model.heads[0].context.rows < config.warm_up))


@subroutine
def read(model: Model, work: Work, raw: Doubles) -> None:
    """Places a reading in time, and fills `work.values`."""
    clock, row, config = model.heads[0].clock, work.rows[0], work.configs[0]
    gap = row.time - clock.last_time
    row.hour = int(row.time / HOUR) if HOUR <= row.time < _LAST_TIME and clock.elapsed > 0 else 0
    row.follows = math.isnan(gap) or not clock.usual_step or 0 <= gap <= config.stray * clock.usual_step
    row.in_step = row.follows and not model.heads[0].context.out_of_step  # two in a row may both be wrong
    row.repeated = row.readings and gap == 0
    for j in range(len(raw)):
        series = model.features[j].series
        value = min(max(raw[j], -LARGEST), LARGEST) if math.isfinite(raw[j]) else math.nan
        row.repeated &= value == series.raw or math.isnan(value)
        stretch = abs(row.time - series.raw_time) / clock.usual_step if clock.usual_step else 1.0
        work.parts[j].stretch = stretch if stretch > 1 and not series.held else 1.0  # a gap ends no fault
        if series.rate and row.readings and not math.isnan(value):
            gap = row.time - series.raw_time if clock.usual_step else 1.0
            value = counters.rate_of(series, value, gap) if row.in_step else math.nan
        work.values[j] = value


@inline
def _follows_from_last(model: Model) -> bool:
    """Whether, in most features that vary, the last rows foretell the next far better than the mean does."""
    varying = foretold = 0
    for j in range(len(model.features)):
        series = model.features[j].series
        varying += series.variance > 0
        foretold += 2 * series.step_variance < series.variance
    return 2 * foretold > varying


@inline
def follow(model: Model, work: Work) -> None:
    """Rows are readings if they come at a steady pace, or if each follows from the last, and not too fast."""
    clock, context, config = model.heads[0].clock, model.heads[0].context, work.configs[0]
    context.rows += 1
    if 2 * context.rows == config.warm_up:
        context.ordered = _follows_from_last(model)
    if clock.usual_step:
        soon = not config.stray * (work.rows[0].time - clock.last_time) >= clock.usual_step
        context.crowded += (soon - context.crowded) / min(context.rows, config.longest)
    # Once they are readings, it takes twice as many to say otherwise.
    steady = context.rows >= config.first_draw and context.crowded < config.crowded * (1 + context.readings)
    context.readings = (steady and clock.usual_step > 0) or context.ordered
    context.readings &= not 0 < clock.usual_step <= FASTEST_READINGS
