"""Small streams with known faults, and ways to run them."""

import sys

import numpy as np

from qsp_stream.backtest.backtest import Backtest
from qsp_stream.events.rows import Batch, Schema
from qsp_stream.monitor.monitor import Monitor
from qsp_stream.settings import MonitorSettings

COMMAND = [sys.executable, "-c", "from qsp_stream.cli.main import main; main()"]
HOSTILE = [
    "<script>window.hacked = 1</script>",
    '"><img src=x onerror="window.hacked = 1">',
    "=1+1",
    "two\r\nlines & 'quotes' #?%20+",
]


def faulty(keys, features=("latency", "load"), each=3000, recover=True):
    """Keys that are idle or busy, a second a round. Near its end, each has 200 events of high latency."""
    rng = np.random.default_rng(0)
    size = each * len(keys)
    rounds = np.arange(size) // len(keys)
    values = rng.normal(100, 1, (size, len(features)))
    values[:, -1] += 30 * (rng.random(size) < 0.4)
    labels = (rounds >= each - 700) & (rounds < each - 500) if recover else rounds >= each - 200
    values[labels, 0] += 25
    key_index = np.arange(size) % len(keys)
    batch = Batch(values, list(keys), key_index, 1.8e9 + rounds, np.arange(size), labels=labels)
    return Schema(features=tuple(features), key=("host",) if any(keys) else (), time_field="ts"), batch


def cut(batch, size=1000):
    for start in range(0, len(batch), size):
        rows = slice(start, start + size)
        columns = batch.key_index[rows], batch.times[rows], batch.offsets[rows]
        labels = None if batch.labels is None else batch.labels[rows]
        yield Batch(batch.values[rows], batch.keys, *columns, labels=labels)


def backtest(schema, batch, *paths, title="", **options):
    settings = MonitorSettings(key=schema.key, **options)
    monitor, records = Monitor(settings, schema=schema), []
    with Backtest(schema, settings, *paths, title=title) as test:
        for part in cut(batch):
            result = monitor.process(part)
            test.record(monitor, part, result)
            records += result.records
        return test.finish(monitor), records


def watch(board, schema, batch, **place):
    monitor = Monitor(MonitorSettings(key=schema.key), schema=schema, **place)
    board.watch(monitor)
    for part in cut(batch):
        board.record(monitor, part, monitor.process(part))
    return monitor
