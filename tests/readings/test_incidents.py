"""Incidents tell the truth, and none leaves a key deaf."""

import numpy as np
import pytest

from tests.readings.metrics import (
    AT,
    COUNT,
    DAILY,
    DAY,
    MONDAY,
    ROWS,
    TIMES,
    during,
    noise,
    openings,
    reasons,
    watch,
)
from tests.support.streams import Run

seeds = pytest.mark.parametrize("seed", range(3))
PACES = {
    "five minutes": TIMES,
    "a second": MONDAY + ROWS,
    "no times": None,
    "one time": np.full(COUNT, MONDAY),
}


@pytest.mark.parametrize("pace", PACES)
@pytest.mark.parametrize("length", [1, 20, 200])
def test_a_fault_is_one_incident_that_recovers_when_it_is_over(pace, length):
    run = watch(noise(0) + 25 * during(2000, length), PACES[pace], series=True)
    assert (openings(run), reasons(run)) == ([2000], ["recovered"])
    assert 2000 + length < run.resolved[0].offset <= 2000 + length + 62
    assert run.recall(range(2000, 2000 + length)) == 1
    assert run.firing[0].severity == "critical"


@seeds
@pytest.mark.parametrize("days", [1, 3, 7])
def test_a_long_outage_pages_again_when_it_comes_back(seed, days):
    starts = [AT - days * DAY, AT]
    run = watch(DAILY + noise(seed) + 90 * sum(during(start, 270) for start in starts))
    assert (openings(run), reasons(run)) == (starts, ["recovered"] * 2)
    assert [incident.offset - start for incident, start in zip(run.resolved, starts, strict=True)] == [
        281
    ] * 2


@seeds
@pytest.mark.parametrize("change", [lambda v: v + 60, lambda v: 5 * v])
def test_a_lasting_change_stays_open_for_a_day_and_is_then_normal(seed, change):
    values = 50 + DAILY + noise(seed)
    values[16 * DAY :] = change(values[16 * DAY :])
    run = watch(values + 400 * during(AT))
    assert (openings(run), reasons(run)) == ([16 * DAY, AT], ["adapted", "recovered"])
    assert 17 * DAY <= run.resolved[0].offset < 17 * DAY + 12


@seeds
@pytest.mark.parametrize("pace", ["five minutes", "a second"])
def test_blips_do_not_excuse_an_outage(seed, pace):
    blips = during(1000, 4) | during(1100, 4) | during(1200, 4)
    run = watch(noise(seed) + 20 * (blips | during(1500, 250)), PACES[pace])
    assert openings(run) == [1000, 1100, 1200, 1500]
    assert run.resolved[-1].offset > 1750


@seeds
def test_a_fault_on_each_of_five_days_pages_each_time(seed):
    starts = [AT - 4 * DAY + day * (DAY + 30) for day in range(5)]
    assert openings(watch(noise(seed) + 20 * sum(during(start, 6) for start in starts))) == starts


@pytest.mark.parametrize("feature", [0, 1])
def test_an_earlier_fault_leaves_a_key_as_sensitive_as_before(feature):
    for seed in range(20):
        X = noise(seed, 2)
        X[during(AT - 500, 100), feature] += 1000
        X[during(AT, 60), 1] += 5
        _, second = openings(watch(X))
        assert AT <= second < AT + 20


@pytest.mark.parametrize("row", [0, 5, 40, 200, 1500])
@pytest.mark.parametrize("wild", [1e9, -1e300])
def test_a_wild_value_does_not_blind_it(row, wild):
    assert 1900 in openings(watch(noise(0) + wild * during(row) + 15 * during(1900)))


def test_a_wild_value_does_not_blind_it_to_a_constant():
    assert openings(watch(1e9 * during(1000) + 50 * during(3000))) == [1000, 3000]


@pytest.mark.parametrize("series", [False, True])
@pytest.mark.parametrize("lost", [[1], [0, 1, 2]])
@pytest.mark.parametrize("back", [True, False])
def test_a_field_that_turns_null_has_not_recovered(series, lost, back):
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    X[6000:6050, 1] += 30
    X[6050 : 6250 if back else None, lost] = np.nan
    (resolved,) = watch(X, MONDAY + 60.0 * np.arange(20_000) if series else None).resolved
    assert resolved.reason == ("recovered" if back else "silent")
    assert resolved.offset > 6250


def wrong_clocks(flaw, hosts, rows):
    rng = np.random.default_rng(0)
    return {
        "two in the future": 4e8 * np.isin(rows, [15_300, 15_301, 15_600, 15_603]),
        "2% an hour ahead": 3600 * (rng.random(len(rows)) < 0.02),
        "the key's clock jumps ahead": 86_400 * ((hosts == 0) & (rows > 15_300)),
        "the key's clock jumps back": -86_400 * ((hosts == 0) & (rows > 15_300)),
        "other clocks jump ahead": 86_400 * ((hosts > 0) & (rows > 15_300)),
    }[flaw]


@pytest.mark.parametrize("every", [0.01, 10])
@pytest.mark.parametrize(
    "flaw",
    [
        *("two in the future", "2% an hour ahead", "the key's clock jumps ahead"),
        *("the key's clock jumps back", "other clocks jump ahead"),
    ],
)
def test_wrong_clocks_end_no_incident_early(flaw, every):
    """The outage takes under an hour of fast events, or under a day of readings."""
    rows = np.arange(200_000 if every < 1 else 22_000)
    hosts, X = (
        np.random.default_rng(1).integers(3, size=len(rows)) if every < 1 else rows % 3,
        np.zeros((len(rows), 1)),
    )
    X[:, 0] = np.random.default_rng(0).normal(size=len(rows)) + 30 * ((hosts == 0) & (rows >= 15_000))
    run = Run(X, hosts, MONDAY + every * rows + wrong_clocks(flaw, hosts, rows))
    assert ([incident.key for incident in run.firing], run.resolved) == (["0"], [])
