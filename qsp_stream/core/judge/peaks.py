"""How far a view usually gets: a high one among the peaks of its last blocks, which grow to a day each.

A peak takes in all that makes healthy data look odd, such as heavy tails, bursts and wandering. And however
bad a fault is, it spoils one block.
"""

import math

from qsp_stream.core.clock import DAY, is_running
from qsp_stream.core.judge.state import BLOCKS
from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.jit import inline, subroutine
from qsp_stream.core.kernels.records import Fields
from qsp_stream.core.kernels.select import select
from qsp_stream.core.workspace import SETTLED_ROWS

_LARGEST, _MOST = 1e37, 255  # what its fields can hold


@inline
def _quantile(values: Doubles, count: int, share: float) -> float:
    place = share * (count - 1)
    below, above = select(values, count, int(place)), select(values, count, math.ceil(place))
    return below + (place - int(place)) * (above - below)


@inline
def note(state: Fields, distance: float, odd: bool) -> None:
    state.highest = max(state.highest, min(distance, _LARGEST))
    state.rows, state.streak = min(int(state.rows) + 1, _MOST), min(int(state.streak) + 1, _MOST) * odd


@subroutine
def end_block(state: Fields, config: Fields, scratch: Doubles) -> None:
    if state.rows < config.first_block // 2:  # too few to have a peak, so its block goes on
        return
    place = int(state.blocks) % BLOCKS
    state.peaks[place] = state.highest
    state.spoilt = int(state.spoilt) & ~(1 << place) | int(state.troubled) << place
    state.blocks, state.rows, state.troubled, state.highest = state.blocks + 1, 0, 0, 0.0
    count = min(state.blocks, BLOCKS)
    for i in range(count):
        scratch[i] = state.peaks[i]
    # Trouble that comes in most blocks is a habit, and is learned at its usual size.
    habit = config.habit * _quantile(scratch, count, 0.5)
    state.precedent = select(scratch, count, max(count - 2, 0))
    state.known |= count > 1  # one block may have been a quiet one
    for i in range(count):  # otherwise a block with an incident counts as no worse than usual
        scratch[i] = min(state.peaks[i], state.usual) if state.spoilt >> i & 1 else state.peaks[i]
    state.usual = max(habit, _quantile(scratch, count, config.ordinary))


@inline
def is_block_over(judge: Fields, clock: Fields, config: Fields) -> bool:
    rows = judge.rows - judge.block_row
    if rows < config.first_block:
        return False
    if rows >= config.growth * judge.block_row:
        return True
    if is_running(clock):
        return bool(clock.elapsed - judge.block_elapsed >= max(DAY, config.memory_seconds / BLOCKS))
    return bool(rows >= max(config.settled_rows, SETTLED_ROWS))


@inline
def shorten(state: Fields) -> None:
    """Lets all its blocks count as one, so that those to come soon outweigh them."""
    state.peaks[0], state.blocks, state.spoilt = state.usual, 1, 0
    state.rows, state.troubled, state.highest = 0, 0, 0.0


@inline
def restart(state: Fields) -> None:
    state.known = state.rows = state.blocks = state.troubled = 0
    state.usual = state.highest = 0.0
