"""The monitor's settings and the River detector, on readings."""

import pickle
from datetime import UTC, datetime

import numpy as np
import pytest

from qsp_stream import Monitor, QSpDetector
from tests.support.streams import START, Run

ROWS = np.arange(6000)


def noisy(*faults, width=1):
    """Noise, with (start, stop, change) added to its first feature."""
    X = np.random.default_rng(0).normal(size=(len(ROWS), width))
    for start, stop, change in faults:
        X[start:stop, 0] += change
    return X


def openings(X, **options):
    return [incident.offset for incident in Run(X, series=True, **options).firing]


def test_a_fixed_threshold_decides_alerts_and_incidents():
    X = noisy((2000, 2001, 10), (4000, 4001, -300))
    assert openings(X) == [2000, 4000]
    run = Run(X, series=True, threshold=50)
    assert [incident.offset for incident in run.firing] == [4000]
    assert run.thresholds[-1] == run.monitor.keys()[0].threshold == 50


def test_after_a_warm_up_whatever_could_page_is_an_alert():
    run = Run(noisy(), series=True)
    assert np.isinf(run.thresholds[:512]).all()
    assert (run.thresholds[512:] <= 3).all()
    assert run.monitor.keys()[0].threshold == run.thresholds[-1]


@pytest.mark.parametrize("quantile", [0.9, 0.99, 0.999])
def test_a_quantile_flags_its_share_and_opens_no_incident_on_noise(quantile):
    X = np.random.default_rng(0).normal(size=(100_000, 1))
    X[90_000] = 20
    run = Run(X, series=True, quantile=quantile)
    assert len(run.alerts) / len(X) == pytest.approx(1 - quantile, rel=0.5)
    assert [incident.offset for incident in run.firing] == [90_000]


@pytest.mark.parametrize("length", [1, 20, 150])
@pytest.mark.parametrize(("direction", "side"), [("high", 1), ("low", -1)])
def test_direction_mutes_the_other_side_and_the_way_back_from_it(direction, side, length):
    X = noisy((2000, 2000 + length, -20 * side), (4000, 4000 + length, 20 * side))
    assert openings(X, direction={"f0": direction}) == [4000]


def test_small_changes_are_muted_for_that_feature_alone():
    X = noisy((2000, 2020, 12), (4000, 4020, 40), width=2)
    X[3000, 1] = 30
    assert openings(X, min_deviation={"f0": 20}) == [3000, 4000]


def test_a_weight_multiplies_a_features_score():
    X = noisy((2000, 2001, 10))
    assert openings(X, weight={"f0": 0.1}) == []
    assert Run(X, series=True, weight={"f0": 0.5}).scores[2000] == Run(X, series=True).scores[2000] / 2


def test_a_frozen_model_never_adapts():
    run = Run(noisy((3000, 6000, 20)), series=True, freeze=True, memory=1000, alerts_per_incident=0)
    assert run.recall(range(3000, 6000)) == 1
    assert (len(run.firing), run.resolved) == (1, [])


def test_a_new_category_alerts():
    events = [{"load": x, "zone": "ab"[i % 2]} for i, x in enumerate(noisy()[:, 0].tolist())]
    events[2000]["zone"] = "c"
    records = Monitor(series=True, categorical="zone").process(events).records
    leading = next(record for record in records if record.offset == 2000).explanation[0]
    assert (leading.feature, leading.value) == ("zone", "c")
    assert leading.expected in ("a", "b")


def test_scoring_changes_nothing():
    detector = QSpDetector(series=True)
    detector.learn_many(noisy(), t=START + 600.0 * ROWS)
    before = pickle.dumps(detector)
    later = datetime.fromtimestamp(START + 600.0 * 6100, UTC)
    assert detector.score_one({0: 30.0}, later) == detector.score_one({0: 30.0}, later) > 1
    assert pickle.dumps(detector) == before


def test_refresh_takes_a_change_for_normal():
    detector = QSpDetector(series=True)
    detector.learn_many(noisy((5900, 6000, 20)))
    assert detector.score_one({0: 20.0}) > 1
    detector.refresh()
    assert detector.score_one({0: 20.0}) < 1


def test_a_late_feature_warms_up_by_itself():
    detector = QSpDetector(series=True)
    for i, (a, b) in enumerate(noisy(width=2)[:2000].tolist()):
        event = {"b": b} | ({"a": 500 + a} if i >= 1000 else {})
        assert i < 400 or detector.score_one(event) < 3
        detector.learn_one(event)
    assert detector.explain_one({"a": 530, "b": 0})[0]["feature"] == "a"
