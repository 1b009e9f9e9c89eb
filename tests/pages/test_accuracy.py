import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from qsp_stream.backtest.accuracy import Ranking


def areas(scores, labels, cuts=()):
    with closing(Ranking()) as ranking:
        for part, marks in zip(np.split(scores, cuts), np.split(labels, cuts), strict=True):
            ranking.add(part, marks)
        return ranking.areas()


@pytest.mark.parametrize("seed", range(30))
def test_areas_equal_scikit_learns_with_ties_and_any_cuts(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 3000)
    labels = rng.random(size) < rng.choice([0.01, 0.3, 0.95])
    labels[:2] = True, False
    scores = np.round(rng.normal(size=size) + labels * rng.normal(), rng.choice([0, 1, 12]))
    auprc, auroc = areas(scores, labels, np.sort(rng.integers(0, size, 5)))
    assert auprc == pytest.approx(average_precision_score(labels, scores), abs=1e-12)
    assert auroc == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)


def test_areas_are_undefined_with_one_class():
    assert areas(np.arange(4.0), np.zeros(4, bool)) == (None, None)
    assert areas(np.arange(4.0), np.ones(4, bool)) == (1.0, None)


def test_normal_events_take_no_memory():
    rng = np.random.default_rng(0)
    labels = np.arange(10_000) == 0
    tracemalloc.start()
    with closing(Ranking()) as ranking:
        for _ in range(200):
            ranking.add(rng.random(10_000) + labels, labels)
        assert ranking.areas() == pytest.approx((1, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000  # the scores are 16 MB
