"""Whether order matters is measured."""

import numpy as np
import pytest
from scipy.signal import lfilter

from qsp_stream import QSpDetector
from tests.readings.metrics import AT, COUNT, DAILY, MONDAY, ROWS, TIMES, during, noise, watch

RANDOM_TIMES = MONDAY + np.cumsum(np.random.default_rng(0).exponential(30, COUNT))


@pytest.mark.parametrize(
    ("times", "likeness", "readings"),
    [
        (TIMES, 0, True),
        (MONDAY + ROWS, 0, True),
        (None, 0.98, True),
        (RANDOM_TIMES, 0.98, True),
        (None, 0, False),
        (RANDOM_TIMES, 0, False),
        (MONDAY + ROWS // 3, 0, False),
        (MONDAY + ROWS / 1000, 0, False),
    ],
)
def test_rows_are_readings_if_they_are_paced_or_follow_from_the_last(times, likeness, readings):
    (opened,) = watch(lfilter([1], [1, -likeness], noise(0)) + 500 * during(AT), times).firing
    assert opened.rule == ("spike" if readings else "new")


def test_a_key_whose_rows_become_paced_is_never_deaf():
    times = np.where(ROWS < 600, RANDOM_TIMES, RANDOM_TIMES[600] + 30 * (ROWS - 600))
    starts = list(range(700, COUNT, 2500))
    run = watch(noise(0) + 20 * sum(during(start, 20) for start in starts), times)
    assert [incident.offset for incident in run.firing] == pytest.approx(starts, abs=5)
    assert run.firing[0].rule in ("run", "new", "surge")
    assert run.firing[-1].rule == "spike"


def test_the_river_detector_knows_the_hour_with_no_flag():
    values = (DAILY + noise(0))[:, None]
    detector = QSpDetector()
    assert detector.score_learn_many(values, TIMES).tolist() == watch(values).scores.tolist()
    midnight = TIMES[-1] + 300
    assert detector.score_one({0: 0.0}, midnight) < 1 < 3 < detector.score_one({0: 28.0}, midnight)
    assert detector.explain_one({0: 28.0}, midnight)[0]["expected"] == pytest.approx(2, abs=3)
