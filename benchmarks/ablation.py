"""What each view and rule is worth, and how far the constants' figure carries over, as Markdown tables.

    python -m benchmarks.ablation --data DIR [--choices 24]

DIR is as for accuracy.py, and needs all three kinds of data. The simulated metrics are those of the tests.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from sklearn.metrics import average_precision_score

from benchmarks import accuracy, accuracy_nab, accuracy_telemetry
from benchmarks.monitored import incidents, result_of
from benchmarks.tables import heading, row
from qsp_stream.core.tuning import TUNING
from qsp_stream.core.views import NAMES
from tests.readings.metrics import AT, DAY, ROWS, TIMES, during, noise
from tests.readings.test_faults import FAULTS
from tests.readings.test_healthy import HEALTHY

CHANGES = {
    "Nothing": {},
    **{f"The view `{name}`": {"without": name} for name in NAMES},
    "Learning habits": {"habit": 0},
    "The floor of 0.3 standard deviations": {"least_spread": 1e-9, "least_miss": 0},
    "The floor of 1% for a still metric": {"least_change": 1e-7},
    "Ten minutes' slack for a job": {"near_hour": 0},
    "The calm before an incident ends": {"calm_rows": 1, "calm_seconds": 0},
    "The limit on what a wild value teaches": {"wild": 1e30},
    "Squashing far values": {"squash": 1e9},
    "Weighting long tails": {"tail_power": 0},
}
VARIED = ("border", "level_margin", "together_margin", "least_spread", "habit", "medium", "slow", "excuse")
SEEDS, FOLDS = range(3), 5


def healthy(seed):
    yield from (make(np.random.default_rng(seed)) for make in HEALTHY.values())
    late = np.repeat(np.random.default_rng(seed).random(len(ROWS) // DAY) < 0.1, DAY)
    yield noise(seed) + 60 * (
        (ROWS - late) % DAY // 4 == 11
    )  # a nightly job that now and then overruns its hour


def faults(seed):
    """Values and times, with a fault from the row AT on."""
    yield from ((fault(noise(seed)), TIMES) for fault, _, _ in FAULTS.values())
    load = lfilter([6], [1, -0.95], noise(seed))
    yield np.c_[load, 0.3 * load + 0.3 * noise(seed + 9) - 4 * during(AT, 12)], TIMES
    yield noise(seed, 12) + 4 * during(AT, 2)[:, None], TIMES
    yield noise(seed) + 1e9 * during(1500) + 15 * during(AT), TIMES
    # Events: one extreme, a scattered few, and a rare value that takes over
    yield noise(seed, 3) + np.outer(during(AT), [200, 0, 0]), None
    yield noise(seed, 3) + np.outer((ROWS >= AT) & (ROWS % 10 == 0), [10, 0, 0]), None
    yield np.c_[noise(seed), (noise(seed + 9) > 2.3) | during(AT, 500)], None


def auprc(path, changes):
    values, labels = accuracy.shuffled(path)
    return average_precision_score(labels, result_of(values, **changes).scores[accuracy.WARM_UP :])


def ablate(telemetry, nab, tables):
    simulated = [fault for seed in SEEDS for fault in faults(seed)]
    columns = (
        "Page F1",
        "NAB",
        "AUPRC",
        f"Simulated faults found, of {len(simulated)}",
        "Simulated false pages",
    )
    heading("Ablation", "Without", *columns)
    for name, changes in CHANGES.items():
        found = sum(
            any(0 <= i.offset - AT < DAY for i in incidents(*fault, **changes)) for fault in simulated
        )
        false = sum(len(incidents(values, TIMES, **changes)) for seed in SEEDS for values in healthy(seed))
        points = accuracy_nab.tally_incidents(nab, **changes)[1][:, 0].sum()
        row(
            name,
            accuracy_telemetry.mean_f1(accuracy_telemetry.tally_incidents(telemetry, **changes)),
            f"{50 * points / sum(series.windows for series in nab):.1f}",
            float(np.mean([auprc(path, changes) for path in tables])),
            found,
            false,
        )


def cross_validate(telemetry, count):
    """Picks the best of some random constants on four fifths of the series, and counts it on the rest."""
    rng = np.random.default_rng(0)
    choices = [
        {name: getattr(TUNING, name) * 1.3 ** rng.uniform(-1, 1) for name in VARIED} for _ in range(count)
    ]
    for choice in choices:  # the kernels read a view's margin from its own table
        choice["margins"] = [choice.get(f"{name}_margin", 1.0) for name in NAMES]
    tallies = [accuracy_telemetry.tally_incidents(telemetry, **choice) for choice in [{}, *choices]]

    def part(by_corpus, fold, inside):
        return {name: t[(np.arange(len(t)) % FOLDS == fold) == inside] for name, t in by_corpus.items()}

    kept = []
    for fold in range(FOLDS):
        best = max(tallies[1:], key=lambda each: accuracy_telemetry.mean_f1(part(each, fold, False)))
        kept.append(part(best, fold, True))
    figures = [accuracy_telemetry.mean_f1(each) for each in tallies]
    heading("Page F1 under other constants", "Shipped", "Lowest", "Median", "Highest", "Cross-validated")
    joined = {name: np.concatenate([each[name] for each in kept]) for name in telemetry}
    row(figures[0], *map(float, np.quantile(figures[1:], [0, 0.5, 1])), accuracy_telemetry.mean_f1(joined))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--choices", type=int, default=24, help="random sets of constants to cross-validate")
    args = parser.parse_args()
    folder, labels, tables = accuracy.find_data(args.data)
    if not (folder and labels and tables):
        parser.error(f"{args.data} has to hold the telemetry, NAB and ADBench")
    telemetry = accuracy_telemetry.load(folder)
    ablate(telemetry, accuracy_nab.load(labels), tables)
    cross_validate(telemetry, args.choices)


if __name__ == "__main__":
    main()
