"""Streams with known faults, as the monitor takes them."""

import msgspec
import numpy as np

from qsp_stream import Monitor
from qsp_stream.events.rows import Batch, Schema
from qsp_stream.monitor.records import Alert, Incident

START = 1_790_000_000.0


def schema_of(width, keyed=False):
    return Schema(features=tuple(f"f{j}" for j in range(width)), key=("host",) if keyed else ())


def batch_of(X, keys=None, times=None, rows=slice(None)):
    offsets = np.arange(len(X))[rows]
    names, index = np.unique(np.full(len(offsets), "") if keys is None else keys[rows], return_inverse=True)
    times = np.full(len(offsets), np.nan) if times is None else np.asarray(times, float)[rows]
    return Batch(np.array(X[rows], float), [str(name) for name in names], index, times, offsets)


def as_json(records):
    return [msgspec.json.encode(record) for record in records]


class Run:
    """A whole stream through a new monitor."""

    def __init__(self, X, keys=None, times=None, **options):
        self.monitor = Monitor(schema=schema_of(X.shape[1], keys is not None), **options)
        result = self.monitor.process(batch_of(X, keys, times))
        self.records, self.scores, self.thresholds = result.records, result.scores, result.thresholds
        self.alerts = [r for r in self.records if isinstance(r, Alert)]
        self.firing = [r for r in self.records if isinstance(r, Incident) and not r.reason]
        self.resolved = [r for r in self.records if isinstance(r, Incident) and r.reason]
        self.offsets = {alert.offset for alert in self.alerts}

    def recall(self, rows):
        return len(self.offsets & set(rows)) / len(rows)


def troubled_fleet(seed, count=40_000):
    """Busy keys with faults, one that falls silent in a fault, gaps in the values, and one-off keys."""
    rng = np.random.default_rng(seed)
    keys = rng.integers(6, size=count)
    X = rng.normal(size=(count, 3)) + keys[:, None]
    for key, start in enumerate(rng.integers(count // 4, count // 2, size=5)):
        stop = start + (count if key == 0 else 1500)
        X[start:stop, key % 3] += 9 * (keys[start:stop] == key)
        if key == 1:
            keys[stop - 500 :][keys[stop - 500 :] == 1] = 5
    X[rng.random(X.shape) < 0.01] = np.nan
    strays = rng.random(count) < 0.03
    keys[strays] = rng.integers(100, 400, size=strays.sum())
    return X, keys, START + 2.0 * np.arange(count) + rng.normal(size=count)
