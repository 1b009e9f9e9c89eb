"""One stream through a monitor with default settings, or with a view or a constant changed."""

import numpy as np

from qsp_stream import Monitor
from qsp_stream.core.views import NAMES
from qsp_stream.events.rows import Batch, Schema


def result_of(values, times=None, seed=0, without=None, **constants):
    values = np.ascontiguousarray(values, float).reshape(len(values), -1)
    schema = Schema(features=tuple(f"f{j}" for j in range(values.shape[1])))
    monitor, rows = Monitor(schema=schema, seed=seed, alerts_per_incident=1), np.arange(len(values))
    config = monitor.scorer.table.space.configs
    for name, value in constants.items():
        config[name] = value
    if without:
        config["margins"][0, NAMES.index(without)] = np.inf
    times = np.full(len(rows), np.nan) if times is None else np.asarray(times, float)
    return monitor.process(Batch(values, [""], np.zeros_like(rows), times, rows))


def incidents(values, times=None, **changes):
    """The openings."""
    return [r for r in result_of(values, times, **changes).records if getattr(r, "status", None) == "firing"]
