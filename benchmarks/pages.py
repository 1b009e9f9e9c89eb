"""What the status page and the backtests cost, in CPU time, beside the monitor's own work.

python -m benchmarks.pages [--events N]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from qsp_stream.backtest.backtest import Backtest
from qsp_stream.events.rows import Batch, Schema
from qsp_stream.monitor.monitor import Monitor, compile_kernels
from qsp_stream.settings import MonitorSettings
from qsp_stream.web.status import StatusBoard
from qsp_stream.web.status_app import create_app

ROWS, FEATURES, KEYS = 2000, 10, 10


def main(events: int, folder: Path) -> None:
    settings = MonitorSettings(key=("host",))
    schema = Schema(features=tuple(f"x{j}" for j in range(FEATURES)), key=settings.key, time_field="ts")
    compile_kernels()
    monitor, board, rng = Monitor(settings, schema=schema), StatusBoard(), np.random.default_rng(0)
    board.watch(monitor)
    backtests = {
        "--label": Backtest(schema, settings),
        "--scores": Backtest(schema, settings, folder / "scores.csv"),
        "--report": Backtest(schema, settings, None, folder / "report.html"),
    }
    spent: Counter[str] = Counter()

    def timed(name, function, *arguments):
        start = time.process_time()
        result = function(*arguments)
        spent[name] += time.process_time() - start
        return result

    keys = [f"host-{n}" for n in range(KEYS)]
    for start in range(0, events, ROWS):
        offsets = np.arange(start, start + ROWS)
        batch = Batch(rng.normal(size=(ROWS, FEATURES)), keys, offsets % KEYS, 1.8e9 + offsets / 100, offsets)
        result = timed("Monitor.process", monitor.process, batch)
        timed("status page", board.record, monitor, batch, result)
        for name, backtest in backtests.items():
            batch.labels = offsets % 100 == 0 if name == "--label" else None
            timed(name, backtest.record, monitor, batch, result)
    for name, backtest in backtests.items():
        timed(name, backtest.finish, monitor)
    for name, seconds in spent.items():
        print(f"{name:<16} {seconds / monitor.position * 1e9:8,.0f} ns an event")

    client = create_app(board).test_client()
    for name in ["first refresh"] + ["refresh"] * 10:
        for path in ("/overview", "/key?key=host-0"):
            timed(name, client.get, path)
    print(f"{'page refresh':<16} {spent['refresh'] * 100:8,.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args().events, Path(folder))
