"""The Numenta Anomaly Benchmark's standard profile (Ahmad et al. 2017).

The first detection in a labelled window earns up to 1, the more the earlier. A window without one costs 1.
A detection outside costs 0.11, or less just after a window. No detections give 0, and perfect ones 100.
"""

import csv
import json
from dataclasses import dataclass

import numpy as np

from benchmarks.monitored import incidents

FALSE_COST = 0.11
QUIET = 30  # readings below the threshold before a detector without incidents may detect again
THRESHOLDS = 200


@dataclass
class Series:
    name: str
    times: np.ndarray  # epoch seconds
    values: np.ndarray
    window: np.ndarray  # each row's window, or -1
    worth: np.ndarray  # of a detection at each row
    windows: int

    @property
    def probation(self):
        return min(int(0.15 * len(self.values)), 750)


def epoch(texts):
    return np.array([text[:19] for text in texts], "datetime64[s]").astype(float)


def sigmoid(position):
    return np.where(position > 3, -1.0, -np.tanh(2.5 * position))


def load(labels):
    corpus = []
    for name, spans in json.loads(labels.read_text()).items():
        with (labels.parents[1] / "data" / name).open() as file:
            stamps, values = zip(*list(csv.reader(file))[1:], strict=True)
        times, rows = epoch(stamps), np.arange(len(values))
        window, worth = np.full(len(rows), -1), np.full(len(rows), -FALSE_COST)
        for number, (start, end) in enumerate(map(epoch, spans)):
            first, stop = times.searchsorted(start), times.searchsorted(end, side="right")
            window[first:stop] = number
            worth[first:stop] = sigmoid((rows[first:stop] - stop) / (stop - first)) / sigmoid(-1)
            worth[stop:] = FALSE_COST * sigmoid((rows[stop:] - stop + 1) / (stop - first - 1))
        corpus.append(Series(name, times, np.array(values, float), window, worth, len(spans)))
    return corpus


def tally(series, rows):
    """Points earned, windows found and false detections, for detections at these rising rows."""
    rows = rows[rows >= series.probation]
    inside, false = rows[series.window[rows] >= 0], rows[series.window[rows] < 0]
    firsts = inside[np.unique(series.window[inside], return_index=True)[1]]
    return (series.worth[firsts] + 1).sum() + series.worth[false].sum(), len(firsts), len(false)


def best_tallies(corpus, detect, thresholds):
    """Each series' tally at the one threshold that suits the corpus best, as NAB's scoreboard has it."""
    tallies = np.array(
        [[tally(series, detect(i, threshold)) for i, series in enumerate(corpus)] for threshold in thresholds]
    )
    return tallies[tallies[:, :, 0].sum(axis=1).argmax()]


def tally_incidents(corpus, **changes):
    """The monitor's tallies as shipped, and at the best threshold on an incident's opening score."""
    rows, scores = [], []
    for series in corpus:
        opened = incidents(series.values, series.times, **changes)
        rows.append(np.array([incident.offset for incident in opened], int))
        scores.append(np.array([incident.score for incident in opened]))

    def detect(i, threshold):
        return rows[i][scores[i] >= threshold]

    return best_tallies(corpus, detect, [0]), best_tallies(corpus, detect, [0, *np.concatenate(scores)])


def tally_scores(corpus, detector):
    """The tallies of a detector that gives only scores. A run of high scores is one detection."""
    scores = [detector(series.values[:, None], 0) for series in corpus]

    def detect(i, threshold):
        high = np.flatnonzero(scores[i] >= threshold)
        return high[np.diff(high, prepend=-QUIET - 1) > QUIET]

    thresholds = np.quantile(np.concatenate(scores), 1 - np.geomspace(1e-5, 0.1, THRESHOLDS))
    return best_tallies(corpus, detect, [*thresholds, np.inf])
