"""The streams behind the stored state topics. Each was saved at CUT, in an outage of the host "1"."""

import numpy as np

START, HOSTS, CUT, ROWS = 1_789_948_800.0, 3, 9000, 12_000
OUTAGE = slice(CUT - 59, CUT + 60, HOSTS)
# The settings of each, and whether its rows come at a steady pace.
FLEETS = {
    "events": ({"quantile": 0.998}, False),
    "paced": ({}, True),
    "series": ({"series": True, "threshold": 1.0}, True),
}


def fleet(name):
    """Values, hosts and times: about one row of each host in five minutes."""
    rng, hosts = np.random.default_rng(7), np.arange(ROWS) % HOSTS
    times = START + np.cumsum(np.full(ROWS, 100.0) if FLEETS[name][1] else rng.exponential(100, ROWS))
    X = rng.normal(size=(ROWS, 2)) + 50 * hosts[:, None]
    if name == "series":
        X[:, 0] += 20 * np.sin(2 * np.pi * times / 86_400)
    X[OUTAGE, 1] += 25
    return X, hosts, times
