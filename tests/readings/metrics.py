"""Four weeks of five-minute readings, and a monitor with default settings to show them to."""

import numpy as np

from tests.support.streams import Run

DAY, COUNT = 288, 28 * 288
MONDAY = 1_789_948_800.0
ROWS = np.arange(COUNT)
TIMES = MONDAY + 300.0 * ROWS
DAILY = 30 * np.maximum(np.sin(2 * np.pi * ROWS / DAY), 0)  # a peak in the first half of each day
WEEKLY = DAILY * np.where(ROWS // DAY % 7 >= 5, 0.3, 1)
AT = 23 * DAY  # a Wednesday


def noise(seed, *width):
    return np.random.default_rng(seed).normal(size=(COUNT, *width))


def during(start, length=1):
    return (start <= ROWS) & (start + length > ROWS)


def watch(values, times=TIMES, **options):
    return Run(np.reshape(values, (len(values), -1)), times=times, **options)


def openings(run, since=0):
    return [incident.offset for incident in run.firing if incident.offset >= since]


def reasons(run):
    return [incident.reason for incident in run.resolved]
