"""False incidents of a whole monitor on simulated healthy keys, with default settings, as a Markdown table.

    python -m benchmarks.false_incidents [--keys 10000] [--events 5000]

The many keys are new, which is when a model is likeliest to be surprised. The one key runs as long as a
tenth of them together.
"""

import argparse

import numpy as np
from scipy.signal import lfilter

from benchmarks.tables import heading, row
from qsp_stream import Monitor
from qsp_stream.events.rows import Batch, Schema

CENTRES = np.array([[0, 0, 0, 0], [9, 5, 0, 3], [2, 19, 9, 0]])


def modes(rng, count, shares, stay=1):
    return CENTRES[np.repeat(rng.choice(3, count // stay + 1, p=shares), stay)[:count]] + rng.normal(
        size=(count, 4)
    )


KINDS = {
    "Normal": lambda rng, n: rng.normal(size=(n, 4)),
    "Heavy tails": lambda rng, n: np.c_[
        rng.lognormal(3, 1, (n, 2)), rng.standard_t(4, n), rng.exponential(size=n)
    ],
    "Counts and flags": lambda rng, n: np.c_[
        rng.poisson(2, (n, 2)), rng.integers(3, size=n), rng.random(n) < 0.05
    ],
    "Autocorrelation 0.95": lambda rng, n: lfilter([1], [1, -0.95], rng.normal(size=(n, 4)), axis=0),
    "Three modes, the rarest 2%": lambda rng, n: modes(rng, n, [0.8, 0.18, 0.02]),
    "Three modes, the rarest 0.5%": lambda rng, n: modes(rng, n, [0.8, 0.195, 0.005]),
    "Three modes in spells of 40 events, the rarest 10%": lambda rng, n: modes(rng, n, [0.6, 0.3, 0.1], 40),
}


def incidents(make, keys, count):
    monitor, rng = Monitor(schema=Schema(features=tuple("abcd"), key=("host",))), np.random.default_rng(2027)
    for key in range(keys):
        offsets = key * count + np.arange(count)
        values = np.ascontiguousarray(make(rng, count), float)
        monitor.process(Batch(values, [str(key)], np.zeros(count, np.int64), np.full(count, np.nan), offsets))
    return monitor.stats.incidents_opened, f"{monitor.stats.alerts / monitor.stats.events:.3%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keys", type=int, default=10_000)
    parser.add_argument("--events", type=int, default=5000, help="for each key")
    options = parser.parse_args()
    long = options.keys * options.events // 10
    many = f"Incidents, {options.keys:,} new keys × {options.events:,} events"
    heading(
        "False incidents", "Healthy stream", many, "Alerts", f"Incidents, one key × {long:,} events", "Alerts"
    )
    for name, make in KINDS.items():
        row(name, *incidents(make, options.keys, options.events), *incidents(make, 1, long))


if __name__ == "__main__":
    main()
