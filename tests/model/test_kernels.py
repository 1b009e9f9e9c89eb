"""The compiled kernels against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from qsp_stream import QSpDetector
from qsp_stream.core.kernels.distance import distances
from qsp_stream.core.kernels.select import select
from qsp_stream.core.pool import sampled_events

quick = settings(max_examples=40, deadline=None, derandomize=True)


def plain_distances(point, rows, manhattan):
    return np.abs(rows - point).sum(axis=1) if manhattan else ((rows - point) ** 2).sum(axis=1)


def reservoir_of(detector):
    return sampled_events(detector._pool, 0)


@quick
@given(st.integers(1, 40), st.integers(1, 200), st.booleans(), st.sampled_from([np.float32, np.float64]))
def test_distances(width, count, manhattan, kind):
    rows = np.random.default_rng(count).normal(size=(count + 1, width)).astype(kind)
    out = np.full(count, np.nan, kind)
    distances(rows[0], np.ascontiguousarray(rows[1:].T), manhattan, out)
    assert out == pytest.approx(plain_distances(rows[0], rows[1:], manhattan), rel=1e-5)


@quick
@given(st.lists(st.integers(-5, 5) | st.floats(-1e300, 1e300), min_size=1), st.data())
def test_select(values, data):
    rank = data.draw(st.integers(0, len(values) - 1))
    assert select(np.array(values, float), len(values), rank) == sorted(values)[rank]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("ensemble_size", [1, 3])
def test_the_papers_score_is_the_distance_to_the_nearest_sampled_event(metric, ensemble_size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(556, 5)) * [1, 10, 100, 1e-3, 1] + [0, 0, 0, 0, 1e9]
    detector = QSpDetector.paper(metric=metric, ensemble_size=ensemble_size)
    detector.learn_many(X[:256])
    scaled = (X - X[:256].mean(axis=0)) / X[:256].std(axis=0)
    # The sample is not public, but its rows must be among those learned.
    drawn = detector._pool.points[0].T[: 20 * ensemble_size]
    sample = np.array([scaled[plain_distances(row, scaled[:256], True).argmin()] for row in drawn])
    assert drawn == pytest.approx(sample, abs=1e-4)
    table = np.array([plain_distances(row, sample, metric == "manhattan") for row in scaled[256:]])
    nearest = table.reshape(300, ensemble_size, 20).min(axis=2) ** (1 if metric == "manhattan" else 0.5)
    assert detector.score_many(X[256:]) == pytest.approx(nearest.mean(axis=1), rel=1e-3)


def ages_kept(count, times=None, **options):
    """The ages of the stored events, over many seeds."""
    ages = np.arange(count)[::-1, None].astype(float)
    detectors = [QSpDetector.paper(seed=seed, **options) for seed in range(60)]
    for detector in detectors:
        detector.learn_many(ages, times)
    return np.concatenate([reservoir_of(detector)[:, 0] for detector in detectors])


def test_an_unbounded_reservoir_is_uniform():
    counts = np.bincount(ages_kept(20_000, memory="unbounded").astype(int) // 1000)
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(("memory", "step"), [(2000, None), ("1000s", 0.5)])
def test_inclusion_fades_with_age_over_one_memory(memory, step):
    ages = ages_kept(30_000, step and step * np.arange(30_000), memory=memory)
    assert stats.kstest(ages, stats.expon(scale=2000).cdf).pvalue > 0.001


def test_by_default_a_fast_stream_is_remembered_for_longer():
    assert ages_kept(60_000).mean() < 11_000
    assert ages_kept(60_000, np.arange(60_000) / 1000).mean() > 28_000


def test_a_frozen_sample_changes_only_on_demand():
    rng = np.random.default_rng(0)
    detector, probe = QSpDetector(memory=1000, freeze=True), np.full((1, 2), 20.0)
    detector.learn_many(rng.normal(size=(1500, 2)))
    before = detector.score_many(probe)
    detector.learn_many(rng.normal(size=(8000, 2)) + 20)
    assert detector.score_many(probe) > before / 2
    detector.refresh()
    assert detector.score_many(probe) < 1 < 5 < before
