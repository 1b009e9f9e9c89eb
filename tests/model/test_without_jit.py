"""With NUMBA_DISABLE_JIT=1 the kernels run as plain Python, for debuggers and coverage."""

import json
import os
import subprocess
import sys

import numpy as np

SCRIPT = """
import json
import numpy as np
from qsp_stream import QSpDetector, qsp_scores

rows = np.random.default_rng(0).normal(size=(400, 3))
detector, streamed = QSpDetector(), []
for row in rows.tolist():
    event = dict(zip("abc", row))
    streamed.append(detector.score_one(event))
    detector.learn_one(event)
print(json.dumps([streamed, qsp_scores(rows, seed=0).tolist()]))
"""


def scores(disable_jit):
    environment = os.environ | {"NUMBA_DISABLE_JIT": disable_jit}
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", SCRIPT]
    return np.array(json.loads(subprocess.check_output(command, env=environment)))


def test_plain_python_gives_the_compiled_scores():
    compiled = scores("0")
    assert (compiled[:, -100:] > 0).all()
    np.testing.assert_allclose(scores("1"), compiled, rtol=1e-3)
