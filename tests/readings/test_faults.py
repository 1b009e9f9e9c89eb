"""Faults in metrics: that they page, in time, and are named for what they are."""

import numpy as np
import pytest
from scipy.signal import lfilter

from qsp_stream import Monitor
from tests.readings.metrics import AT, COUNT, DAILY, DAY, MONDAY, ROWS, TIMES, during, noise, openings, watch

seeds = pytest.mark.parametrize("seed", range(3))
HALF_A_DAY = during(AT, DAY // 2)

# Each fault, the readings within which it has to be found, and what it is called in the end.
FAULTS = {
    "a spike": (lambda z: z + 15 * during(AT), 1, "spike"),
    "a dip": (lambda z: z - 15 * during(AT), 1, "spike"),
    "an outage": (lambda z: z + 50 * HALF_A_DAY, 1, "level"),
    "a small shift": (lambda z: z + 3 * HALF_A_DAY, 30, "level"),
    "a spike against the trend": (lambda z: 0.005 * ROWS + z - 20 * during(AT), 1, "spike"),
    "a night spike below the daily peak": (lambda z: DAILY + z + 18 * during(AT), 1, "spike"),
    "a missing daily peak": (lambda z: DAILY * ~HALF_A_DAY + z, 30, "missing_rhythm"),
    "a creeping rise": (lambda z: z + 0.1 * (ROWS - AT) * HALF_A_DAY, 60, "level"),
    "a flag that stays set": (lambda z: 1.0 * HALF_A_DAY, 6, "level"),
    "a counter that speeds up": (lambda z: np.cumsum((100 + 5 * z).round() * (1 + HALF_A_DAY)), 1, "level"),
    "a counter that stops": (lambda z: np.cumsum((100 + 5 * z).round() * ~HALF_A_DAY), 1, "level"),
    "a slow counter that races": (lambda z: ROWS // 250 + np.cumsum(5 * HALF_A_DAY), 1, "level"),
}


@seeds
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_one_early_incident_of_its_kind(name, seed):
    fault, within, kind = FAULTS[name]
    run = watch(fault(noise(seed)))
    (opened,), (resolved,) = run.firing, run.resolved
    assert AT <= opened.offset < AT + within
    assert (resolved.kind, resolved.reason) == (kind, "recovered")


@seeds
def test_a_small_step_of_many_features_pages_at_once(seed):
    X = noise(seed, 12)
    X[during(AT, 2)] += 4
    (opened,) = watch(X).firing
    assert (opened.offset, opened.kind, opened.rule) == (AT, "step", "together")


@seeds
def test_one_of_thirty_features_has_to_last(seed):
    X = noise(seed, 30)
    X[during(AT - DAY) | during(AT, 12), 7] += 30
    (opened,) = watch(X).firing
    assert (opened.offset, opened.explanation[0].feature) == (pytest.approx(AT + 3, abs=1), "f7")


@seeds
def test_a_broken_relation_blames_one_of_its_features(seed):
    load = 100 + 6 * lfilter([1], [1, -0.95], noise(seed))
    load += 100 - load[AT]
    cpu = 0.3 * load + 0.1 * noise(seed + 9) - 4 * during(AT, 12)
    (opened,) = watch(np.c_[noise(seed + 5), load, cpu]).firing
    assert opened.offset <= AT + 4
    assert opened.kind == "broken_relation"
    assert opened.explanation[0].feature in ("f1", "f2")


def test_an_hourly_metric_is_watched_within_a_week():
    values = 100 + 30 * np.sin(np.pi * ROWS[:200] / 12) + noise(0)[:200] + 150 * during(6 * 24)[:200]
    assert openings(watch(values, MONDAY + 3600.0 * ROWS[:200])) == [6 * 24]


def test_expected_is_the_level_of_that_hour():
    run = watch((100 + DAILY + noise(0)) * (1 + 3 * during(AT - 24, DAY // 2)), alerts_per_incident=0)
    expected = {alert.offset: alert.explanation[0].expected for alert in run.alerts}
    rows = ROWS[during(AT - 24, DAY // 2)]
    assert [expected[row] for row in rows] == pytest.approx(100 + DAILY[rows], abs=5)


def test_a_wandering_metric_is_expected_where_it_was():
    walk = np.cumsum(noise(0))
    (opened,) = watch(walk + 200 * during(AT)).firing
    assert opened.explanation[0].expected == pytest.approx(walk[AT - 48 : AT].mean(), abs=6)


def test_a_counter_is_found_without_a_flag_and_explained_by_its_rate():
    sent = np.cumsum((3000 + 100 * noise(0)).round() * (1 + during(AT, 6)))
    monitor = Monitor()
    events = [{"ts": t, "sent_total": total} for t, total in zip(TIMES.tolist(), sent.tolist(), strict=True)]
    part = next(r for r in monitor.process(events).records if hasattr(r, "status")).explanation[0]
    assert (part.value, part.expected) == pytest.approx((20, 10), rel=0.08)
    assert monitor.counters() == ["sent_total"]


@seeds
def test_a_category_that_takes_over_pages(seed):
    rng = np.random.default_rng(seed)
    statuses = rng.choice(["200", "201", "304", "404"], COUNT, p=[0.85, 0.05, 0.07, 0.03])
    statuses[during(AT, 200)] = "500"
    rows = zip(TIMES.tolist(), statuses.tolist(), rng.lognormal(3, 0.3, COUNT).tolist(), strict=True)
    records = (
        Monitor(categorical="status").process([{"ts": t, "status": s, "ms": ms} for t, s, ms in rows]).records
    )
    opened, resolved = (record for record in records if hasattr(record, "status"))
    assert AT <= opened.offset < AT + 20 < AT + 200 < resolved.offset
    assert (opened.explanation[0].feature, opened.explanation[0].value) == ("status", "500")


def test_the_faulty_feature_leads_the_explanation_despite_gaps():
    X = noise(0, 4) * [1, 1000, 0.01, 1] + [0, 0, 5, 0]
    X[np.random.default_rng(1).random(X.shape) < 0.05] = np.nan
    X[: COUNT // 2, 3] = np.nan
    X[during(AT, 5), 2] = 5.2
    (opened,) = watch(X).firing
    leading = opened.explanation[0]
    assert (leading.feature, leading.value) == ("f2", 5.2)
    assert leading.expected == pytest.approx(5, abs=0.01)
    assert leading.share > 0.9
