import numpy as np
import pytest

from qsp_stream.web.timeline import Timeline


def chart(scores, thresholds, times=None, cuts=()):
    times = np.arange(len(scores)) + 1e9 if times is None else times
    timeline = Timeline(limit=100)
    columns = (np.arange(len(scores)), times, scores, thresholds)
    for parts in zip(*(np.split(column, cuts) for column in columns), strict=True):
        timeline.add(*parts)
    return timeline.chart()


@pytest.mark.parametrize("seed", range(10))
def test_thinning_keeps_the_spike_and_ignores_batch_cuts(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(300, 20_000)
    scores, thresholds = rng.random(size), np.where(np.arange(size) < 200, np.inf, 2.0)
    spike = rng.integers(200, size)
    scores[spike] = 50
    whole, cut = chart(scores, thresholds), chart(scores, thresholds, cuts=np.sort(rng.integers(0, size, 30)))
    assert 50 <= len(whole["x"]) <= 100
    assert whole["offset"][whole["score"].index(50)] == spike
    assert cut.pop("mean") == pytest.approx(whole.pop("mean"))
    assert cut == whole


def test_an_alert_outranks_a_higher_score_below_its_own_threshold():
    scores, thresholds = np.full(1000, 8.0), np.full(1000, 10.0)
    scores[500], thresholds[500] = 3, 1
    assert 3 in chart(scores, thresholds)["score"]


def test_time_is_the_axis_only_where_it_makes_sense():
    ones, times = np.ones(90), np.arange(90) * 10 + 1e9
    assert chart(ones, ones, times)["timed"]
    times[40] -= 15
    nearly = chart(ones, ones, times)
    assert nearly["timed"]
    assert nearly["x"] == sorted(nearly["x"])
    for wrong in (np.where(np.arange(90) == 40, 4e9, times), np.full(90, np.nan), np.full(90, 1e9)):
        assert chart(ones, ones, wrong)["x"] == list(range(90))


def test_no_events():
    assert Timeline().chart()["x"] == []
