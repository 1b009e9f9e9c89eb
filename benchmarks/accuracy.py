"""Accuracy on real telemetry, ADBench and NAB beside other streaming detectors, as Markdown tables.

    python -m benchmarks.accuracy --data DIR [--ours]

DIR holds any of: the telemetry as accuracy_telemetry.py describes it, a copy of github.com/Minqi824/ADBench,
and one of github.com/numenta/NAB.

ADBench: each table is shuffled and cut to 10,000 rows. Each row is scored, then learned, and the first 500
scores are left out. Our figures are means over three seeds; the peers, being slow, get one.
NAB: the standard profile. Every detector sees one value at a time, with its default settings.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import accuracy_nab, accuracy_telemetry
from benchmarks.accuracy_detectors import OURS, PEERS
from benchmarks.tables import heading, row

ROWS, WARM_UP, SEEDS = 10_000, 500, 3


def print_table(title, header, rows):
    heading(title, *header)
    for cells in rows:
        row(*cells)


def shuffled(path):
    """A table's rows, and the labels of those after the warm-up."""
    table = np.load(path)
    order = np.random.default_rng(0).permutation(len(table["y"]))[:ROWS]
    return table["X"][order].astype(float), table["y"][order][WARM_UP:]


def ranking_quality(path, detector, seeds):
    X, y = shuffled(path)
    runs = (detector(X, seed)[WARM_UP:] for seed in range(seeds))
    return np.mean([(average_precision_score(y, run), roc_auc_score(y, run)) for run in runs], axis=0)


def adbench(paths, detectors):
    figures = []
    for name, detector in detectors.items():
        print(f"ADBench: {name}", file=sys.stderr)
        figures.append([ranking_quality(path, detector, SEEDS if name in OURS else 1) for path in paths])
    names = [*(path.stem.partition("_")[2] or path.stem for path in paths), "**Mean**"]
    for title, table in zip(("AUPRC", "AUROC"), np.transpose(figures), strict=True):
        rows = zip(names, [*table, table.mean(axis=0)], strict=True)
        print_table(
            f"ADBench, {len(paths)} tables: {title}",
            ["Table", *detectors],
            [[name, *cells] for name, cells in rows],
        )


def nab(labels, detectors):
    corpus = accuracy_nab.load(labels)
    shipped, best = accuracy_nab.tally_incidents(corpus)
    tallies = {"qsp-stream": best, "qsp-stream, as shipped": shipped}
    for name, detector in detectors.items():
        print(f"NAB: {name}", file=sys.stderr)
        tallies[name] = accuracy_nab.tally_scores(corpus, detector)
    windows = np.array([series.windows for series in corpus])
    folders = np.array([series.name.partition("/")[0] for series in corpus])

    def score(tally, chosen):
        return f"{50 * tally[chosen, 0].sum() / windows[chosen].sum():.1f}"

    print_table(
        f"NAB, {len(corpus)} series: standard profile, at the best threshold unless as shipped",
        ["Detector", "Score", f"Windows found, of {windows.sum()}", "False detections a series"],
        [
            [name, score(tally, slice(None)), f"{tally[:, 1].sum():.0f}", f"{tally[:, 2].mean():.1f}"]
            for name, tally in tallies.items()
        ],
    )
    print_table(
        "NAB by folder, at the same thresholds",
        ["Folder", *tallies],
        [
            [folder, *(score(tally, folders == folder) for tally in tallies.values())]
            for folder in np.unique(folders[windows > 0])
        ],
    )


def telemetry(folder, peers):
    corpora = accuracy_telemetry.load(folder)
    weeks = {name: sum(series.weeks for series in corpus) for name, corpus in corpora.items()}
    heading("Telemetry: F1, faults found, and false pages a key a week", "Detector", *corpora, "All")

    def cell(f1, tallies, weeks):
        faults, found, false = tallies.sum(axis=0)
        return f"{f1:.2f}, {found} of {faults}, {false / weeks:.2f}"

    def show(name, tallies):
        cells = [cell(accuracy_telemetry.f1(t), t, weeks[corpus]) for corpus, t in tallies.items()]
        every = np.concatenate(list(tallies.values()))
        row(name, *cells, cell(accuracy_telemetry.mean_f1(tallies), every, sum(weeks.values())))

    show("qsp-stream, as shipped", accuracy_telemetry.tally_incidents(corpora))
    for name, detector in peers.items():
        show(f"{name}, best threshold", accuracy_telemetry.tally_scores(corpora, detector))


def find_data(root):
    """The telemetry's folder, NAB's labels and ADBench's tables."""
    folder = next((path.parent for path in root.rglob("cloud") if path.is_dir()), None)
    # ADBench also holds embeddings of images and texts, beside its classical tables.
    tables = sorted(root.rglob("Classical/*.npz")) or sorted(root.rglob("*.npz"))
    tables = [path for path in tables if path.parent.name not in accuracy_telemetry.CORPORA]
    return folder, next(root.rglob("labels/combined_windows.json"), None), tables


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--ours", action="store_true", help="leave out the peers, which take most of the time"
    )
    args = parser.parse_args()
    detectors = OURS if args.ours else OURS | PEERS
    folder, labels, tables = find_data(args.data)
    if not (folder or tables or labels):
        parser.error(f"{args.data} holds no telemetry, no ADBench tables and no labels/combined_windows.json")
    if folder:
        telemetry(folder, {} if args.ours else PEERS)
    if tables:
        adbench(tables, detectors)
    if labels:
        nab(labels, {} if args.ours else PEERS)


if __name__ == "__main__":
    main()
