import numpy as np
import pytest

from qsp_stream import QSpDetector
from qsp_stream.core.kernels.potential import soft_minimum


@pytest.fixture
def squared():
    return (np.random.default_rng(0).random((20, 3)) * 9).astype(np.float32)[:, 1]


@pytest.mark.parametrize("sigma", [0.2, 1.0, 30.0])
def test_is_the_papers_potential(squared, sigma):
    u = squared.astype(float) / (2 * sigma**2)
    v = np.sum(np.exp(-u) * u) / np.sum(np.exp(-u))
    assert soft_minimum(squared, sigma) == pytest.approx(2 * sigma**2 * v, rel=1e-6)


def test_falls_to_the_nearest_distance_as_sigma_vanishes(squared):
    values = [soft_minimum(squared, sigma) for sigma in (3.0, 1.0, 0.3, 1e-3, 1e-200, 0.0)]
    assert values == sorted(values, reverse=True)
    assert values[0] > squared.min()
    assert values[-3:] == [squared.min()] * 3


def test_is_stable_far_away(squared):
    assert soft_minimum(squared * np.float32(1e30), 0.5) == pytest.approx(1e30 * float(squared.min()))
    assert soft_minimum(np.array([np.inf, 2, np.inf], dtype=np.float32), 1.0) == 2
    assert soft_minimum(np.full(3, np.inf, dtype=np.float32), 1.0) == np.inf


def test_the_detector_scores_by_it_and_finds_the_same_outliers():
    X, spikes = np.random.default_rng(0).normal(size=(4000, 3)), [2000, 2700, 3500]
    X[spikes, [0, 1, 2]] += 9
    nearest, potential = (
        QSpDetector(metric="euclidean", score=score).score_learn_many(X) for score in ("nearest", "potential")
    )
    assert sorted(1000 + np.argsort(potential[1000:])[-3:]) == spikes
    assert not np.allclose(nearest, potential, rtol=0.01)
    assert np.corrcoef(nearest[1000:], potential[1000:])[0, 1] > 0.95
