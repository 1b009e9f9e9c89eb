"""False incidents on simulated healthy metrics, as a Markdown table.

    python -m benchmarks.accuracy_healthy [--keys N]

Each key gets four weeks of five-minute readings.
"""

import argparse

import numpy as np
from scipy.signal import lfilter

from benchmarks.monitored import incidents
from benchmarks.tables import heading, row

DAY = 288
ROWS = np.arange(28 * DAY)
TIMES = 1_789_948_800.0 + 300 * ROWS  # from a Monday
PEAK = 30 * np.maximum(np.sin(2 * np.pi * ROWS / DAY), 0)
METRICS = {
    "Gaussian noise": lambda z: z,
    "Noise on a steady trend": lambda z: 0.05 * ROWS + z,
    "A daily peak": lambda z: PEAK + z,
    "A daily peak with quiet weekends": lambda z: PEAK * np.where(ROWS // DAY % 7 >= 5, 0.3, 1) + z,
    "Log-normal noise, σ = 0.25": lambda z: np.exp(z / 4),
    "Log-normal noise, σ = 0.5": lambda z: np.exp(z / 2),
    "Noise with autocorrelation 0.9": lambda z: lfilter([1], [1, -0.9], z),
    "A random walk": np.cumsum,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keys", type=int, default=200)
    keys, rng = parser.parse_args().keys, np.random.default_rng(0)
    heading("False incidents on readings", "Healthy metric", f"Incidents on {keys:,} keys in four weeks")
    for name, metric in METRICS.items():
        total = sum(len(incidents(metric(rng.normal(size=len(ROWS))), TIMES)) for _ in range(keys))
        row(name, f"{total:,}")


if __name__ == "__main__":
    main()
