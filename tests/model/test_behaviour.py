"""What an on-call engineer expects of the default settings."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.support.streams import START, Run

LONG = 150_000


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(100 + request.param)


def modes(rng, count):
    centres = np.array([[0, 0, 0], [8, 0, 0], [0, 9, 9]])
    return centres[rng.choice(3, count, p=[0.8, 0.18, 0.02])] + rng.normal(size=(count, 3))


def spike(X, rng, start):
    """Twenty events with one feature 10σ up. Gives that feature, by row."""
    features = dict(zip(range(start, start + 10_000, 500), rng.integers(X.shape[1], size=20), strict=True))
    for row, j in features.items():
        X[row, j] = np.median(X[row - 200 : row, j]) + 10
    return features


HEALTHY = {
    "normal": lambda rng: rng.normal(size=(LONG, 8)),
    "heavy tails": lambda rng: np.c_[rng.lognormal(3, 1, (LONG, 2)), rng.standard_t(4, LONG)],
    "counts and flags": lambda rng: np.c_[
        rng.poisson(2, LONG), rng.integers(3, size=LONG), rng.random(LONG) < 0.05
    ],
    "a rare mode": lambda rng: modes(rng, LONG),
    "slow drift": lambda rng: rng.normal(size=(LONG, 4)) + np.linspace(0, 4, LONG)[:, None],
}


@pytest.mark.parametrize("kind", HEALTHY)
def test_a_healthy_stream_alerts_at_its_quantile_and_never_pages(rng, kind):
    run = Run(HEALTHY[kind](rng))
    rate = sum(offset >= 20_000 for offset in run.offsets) / (LONG - 20_000)
    assert (0 if kind == "counts and flags" else 0.0005) <= rate <= 0.0015
    assert sum(offset < 2000 for offset in run.offsets) <= 8
    assert not run.firing


@pytest.mark.parametrize(
    "tail",
    [
        lambda rng, count: rng.lognormal(3, 1, count),
        lambda rng, count: rng.lognormal(3, 2, count),
        lambda rng, count: rng.pareto(1.5, count),
        lambda rng, count: rng.lognormal(3, 1, count) * (rng.random(count) < 0.02),
    ],
)
def test_the_records_of_a_heavy_tail_do_not_keep_paging(rng, tail):
    run = Run(np.c_[tail(rng, 1_500_000), rng.normal(size=1_500_000)])
    assert [incident.offset for incident in run.firing if incident.offset > 100_000] == []


def test_trouble_in_a_heavy_tail_pages(rng):
    X = np.c_[rng.lognormal(3, 0.5, 50_000), rng.normal(size=(50_000, 3))]
    X[30_000, 0] = 50_000
    X[45_000:, 0] *= 3
    stall, slowdown = Run(X).firing[:2]
    assert stall.offset == 30_000
    assert 45_000 <= slowdown.offset < 45_500


def test_the_alert_rate_is_steady_although_each_draw_moves_the_scores_of_a_rare_mode():
    runs = (Run(modes(np.random.default_rng(seed), LONG)) for seed in range(200, 220))
    assert all(0.0005 < np.mean((run.scores > run.thresholds)[20_000:]) < 0.0015 for run in runs)


def test_runs_of_alerts_from_autocorrelation_do_not_page(rng):
    run = Run(lfilter([1], [1, -0.95], rng.normal(size=(LONG, 4)), axis=0))
    assert len(run.alerts) <= 0.003 * LONG
    assert not run.firing


def test_a_daily_cycle_is_known_after_a_day(rng):
    seconds = np.arange(0, 14 * 86_400, 10)
    X = np.outer(np.sin(2 * np.pi * seconds / 86_400), [5, 2.5, 0]) + rng.normal(size=(len(seconds), 3))
    assert all(incident.offset < 8640 for incident in Run(X, times=START + seconds).firing)


def test_spikes_are_found_and_explained(rng):
    X = rng.normal(size=(30_000, 6))
    features = spike(X, rng, 15_000)
    named = {alert.offset: alert.explanation[0].feature for alert in Run(X).alerts}
    assert sum(named.get(row) == f"f{j}" for row, j in features.items()) >= 19


def test_a_rare_mode_hides_no_spike(rng):
    X, rows = modes(rng, 40_000), range(25_000, 35_000, 500)
    X[rows] = -10 * np.eye(3)[rng.integers(3, size=20)]
    assert Run(X).recall(rows) >= 0.9


def test_a_broken_correlation_is_found(rng):
    X, rows = rng.normal(size=(30_000, 1)) + 0.1 * rng.normal(size=(30_000, 3)), range(15_000, 25_000, 500)
    X[rows] = [1.5, -1.5, 0]
    assert Run(X).recall(rows) >= 0.95


def test_identical_events_then_an_outlier():
    X = np.tile([5.0, 10.0, 2.0], (3000, 1))
    X[1000, 1] = 400
    (alert,) = Run(X).alerts
    assert (alert.offset, alert.explanation[0].value, alert.explanation[0].expected) == (1000, 400, 10)


def test_a_level_shift_is_one_incident_and_then_normal(rng):
    X = rng.normal(size=(100_000, 4))
    X[30_000:, :2] += 6
    features = spike(X, rng, 88_000)
    run = Run(X)
    (opened,), (resolved,) = run.firing, run.resolved
    assert 30_000 <= opened.offset <= 30_050
    assert resolved.reason == "adapted"
    assert run.recall(features) >= 0.95


def test_a_slow_ramp_does_not_push_the_threshold_ahead_of_it(rng):
    X = rng.normal(size=(6000, 4))
    X[5000:, 0] += np.linspace(0, 30, 1000)
    assert 5000 < Run(X).firing[0].offset < 5400


def test_a_burst_masks_nothing_after_it(rng):
    X = rng.normal(size=(40_000, 4))
    X[20_000:20_400] += 40
    features = spike(X, rng, 21_000)
    run = Run(X)
    assert min(run.recall(range(20_000, 20_400)), run.recall(features)) >= 0.95


def test_two_seconds_of_fault_on_a_fast_stream_are_not_learned(rng):
    X = rng.normal(size=(300_000, 4))
    X[270_000:290_000, 0] += 12
    run = Run(X, times=START + np.arange(300_000) // 10_000, alerts_per_incident=0)
    assert run.recall(range(270_000, 290_000)) >= 0.9
    assert len(run.firing) == 1


def test_wild_values_alert_and_leave_the_threshold_unharmed(rng):
    X = rng.normal(size=(30_000, 4))
    X[[3, 40, 700, 9000, 9001, 12_000], rng.integers(4, size=6)] = [
        np.nan,
        1e300,
        np.inf,
        -1e300,
        1e18,
        np.nan,
    ]
    features = spike(X, rng, 15_000)
    run = Run(X)
    assert run.recall([*features, 9000, 9001]) >= 0.95
    assert len(run.alerts) < 120
    assert np.isfinite(run.scores).all()


def test_units_do_not_matter(rng):
    X = rng.normal(size=(40_000, 4))
    spike(X, rng, 15_000)
    plain, rescaled = Run(X).offsets, Run(X * [1e6, 1e-9, 1, 1] + [0, 0, 1e9, 0]).offsets
    assert len(plain & rescaled) >= 0.95 * len(plain | rescaled)


def test_each_key_has_its_own_normal(rng):
    keys, rows = rng.integers(5, size=60_000), range(40_000, 50_000, 500)
    X = rng.normal(size=(60_000, 3)) + 15 * keys[:, None]
    X[rows] += 15 * ((keys[rows, None] + 1) % 5 - keys[rows, None])
    assert Run(X, keys).recall(rows) >= 0.95


def test_a_rare_value_that_takes_over_is_one_incident_to_the_end(rng):
    X = np.c_[rng.lognormal(3, 0.5, 25_000), np.where(rng.random(25_000) < 0.01, 503, 200)]
    X[20_000:, 1] = 503
    run = Run(X)
    assert [(r.explanation[0].feature, r.offset // 100) for r in run.firing] == [("f1", 200)]
    assert not run.resolved
