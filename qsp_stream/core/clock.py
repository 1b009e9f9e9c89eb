"""Elapsed time from event times that may repeat, go back or leap ahead."""

import math

import numpy as np
from numpy.typing import NDArray

from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.jit import inline, kernel
from qsp_stream.core.state import CLOCK, Record

PARTITION_CLOCK = np.dtype(CLOCK)
# Without times, 10,000 events of a partition stand for a quarter of an hour.
_UNTIMED_STEP = 0.09
_LONGEST_STEP = 300.0  # a pause of the whole partition is no key's silence
_LATE_SECONDS = 600.0
_LATE_EVENTS = 32
_STOPPED_EVENTS = 5000


@inline
def tick(clock: Record, time: float) -> None:
    """Moves `clock.elapsed` on. It never goes back."""
    clock.still += 1
    if not math.isfinite(time):
        return
    if not clock.timed:
        clock.timed, clock.mark, clock.last_time = 1, time, time
    # The earlier of two successive times, so that one time far ahead counts for nothing.
    steady = min(time, clock.last_time)
    clock.last_time = time
    if steady > clock.mark:
        clock.elapsed += steady - clock.mark
        clock.longest_still, clock.still = max(clock.longest_still, clock.still), 0
        clock.mark, clock.behind = steady, 0
    elif steady < clock.mark - _LATE_SECONDS:
        clock.behind += 1
        if clock.behind >= _LATE_EVENTS:  # then it is the mark that was wrong
            clock.mark, clock.behind = steady, 0


@inline
def is_running(clock: Record) -> bool:
    """False without times, or once they have stood still far longer than ever before. Counts then decide."""
    return bool(clock.elapsed > 0 and clock.still < max(_STOPPED_EVENTS, 10 * clock.longest_still))


@kernel
def partition_times(clocks: NDArray[np.void], times: Doubles, out: Doubles) -> None:
    """The partition's elapsed time at each event."""
    clock: Record = clocks[0]
    for i in range(len(times)):
        before = clock.elapsed
        tick(clock, times[i])
        clock.elapsed = min(clock.elapsed, before + _LONGEST_STEP) if clock.timed else before + _UNTIMED_STEP
        out[i] = clock.elapsed
