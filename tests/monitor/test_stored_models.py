"""Model files of every format version, as the release that wrote them left them.

python -m tests.monitor.test_stored_models adds those of the present version.
"""

import zlib
from pathlib import Path

import numpy as np
import pytest

from qsp_stream import Monitor
from qsp_stream.core.clock import PARTITION_CLOCK
from qsp_stream.core.series_state import SERIES
from qsp_stream.core.state import HEAD
from qsp_stream.monitor.keys import ENTRY
from qsp_stream.monitor.records import Incident
from qsp_stream.storage.snapshot import VERSION
from tests.support.streams import START, Run, batch_of

FOLDER = Path(__file__).parent / "models"
MODES = ("default", "series")
LAYOUTS = {1: 1594798676}


def readings(seed, count):
    """Two hosts, each at a level of its own."""
    hosts = np.arange(count) % 2
    return np.random.default_rng(seed).normal(size=(count, 2)) + 50 * hosts[:, None], hosts


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_model_opens_warm_and_knows_each_keys_normal(version, mode):
    monitor = Monitor.load(FOLDER / f"{mode}-{version}.qsp")
    assert monitor.settings.series == (mode == "series")
    assert [status[:3] for status in monitor.keys(limit=3)] == [("0", 1500, True), ("1", 1500, True)]

    X, hosts = readings(1, 200)
    X[101::2, 1] -= 50  # as is normal for the other host
    result = monitor.process(batch_of(X, hosts, START + 3000 + np.arange(200)))
    (incident,) = [record for record in result.records if isinstance(record, Incident)]
    assert (incident.key, incident.explanation[0].feature) == ("1", "f1")
    assert 101 <= incident.offset < 120
    assert incident.explanation[0].expected == pytest.approx(50, abs=3)


def test_the_layout_changes_only_with_the_version():
    """Fields that swap places keep a record's size, so loading it would not notice."""
    layout = str([dtype.descr for dtype in (HEAD, SERIES, ENTRY, PARTITION_CLOCK)])
    assert zlib.crc32(layout.encode()) == LAYOUTS[VERSION]


if __name__ == "__main__":
    for mode in MODES:
        if not (path := FOLDER / f"{mode}-{VERSION}.qsp").exists():
            Run(*readings(0, 3000), START + np.arange(3000), series=mode == "series").monitor.save(path)
