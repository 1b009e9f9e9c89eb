"""Builds the arrays that the engine works on, from settings."""

import hashlib
import math
import re
from collections.abc import Sequence

import numpy as np

from qsp_stream.core.engine import Events
from qsp_stream.core.kernels.arrays import Doubles, Longs, Singles
from qsp_stream.core.reservoir import CENTRE, FIRST_EVENT, FIRST_LANDMARK, SUSPECT
from qsp_stream.core.series import SCRATCH_ROWS
from qsp_stream.core.series_incident import BORDER, MEMORY_SECONDS
from qsp_stream.core.series_state import SERIES
from qsp_stream.core.state import (
    CATEGORICAL,
    CONFIG,
    DIRECTION,
    HEAD,
    LANDMARKS,
    MIN_DEVIATION,
    WEIGHT,
    Plan,
    Pool,
)
from qsp_stream.core.whitening import whitener_shape
from qsp_stream.errors import SettingsError
from qsp_stream.settings import MonitorSettings, parse_memory

SAMPLE_SIZE, ENSEMBLE_SIZE = 32, 6
MOST_SAMPLED = 4096
DEFAULT_QUANTILE = 0.999
_SMALLEST_RESERVOIR = 256


def _aligned(*shape: int) -> Singles:
    """Zeros that start on a cache line. A vector that straddles two takes twice as long to load."""
    room = np.zeros(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def make_plan(
    settings: MonitorSettings,
    features: Sequence[object],
    sample_size: int = SAMPLE_SIZE,
    ensemble_size: int = ENSEMBLE_SIZE,
    robust: bool = True,
) -> Plan:
    if min(sample_size, ensemble_size) < 1 or sample_size * ensemble_size > MOST_SAMPLED:
        raise SettingsError(
            f"sample_size and ensemble_size must be at least 1, and their product at most {MOST_SAMPLED}"
        )
    memory, potential = parse_memory(settings.memory), settings.score == "potential"
    size = max(_SMALLEST_RESERVOIR, math.ceil(sample_size * ensemble_size * 4 / 3))
    threshold = settings.threshold
    if settings.series:
        if potential or not robust:
            raise SettingsError(
                "series mode has a score of its own, so it cannot take the potential or the paper's"
            )
        if memory == parse_memory("auto"):
            memory = memory._replace(seconds=MEMORY_SECONDS)
        threshold = threshold or (None if settings.quantile else BORDER)
    config = np.zeros(1, CONFIG)
    for name, value in {
        "quantile": settings.quantile or DEFAULT_QUANTILE,
        "threshold": threshold or math.nan,
        "memory_events": max(memory.events, size),
        "memory_seconds": memory.seconds,
        "least_slope": 0.02,
        "relative_slope": 0.05,
        "sample_size": sample_size,
        "ensemble_size": ensemble_size,
        "reservoir_size": size,
        "alerts_per_incident": settings.alerts_per_incident,
        "manhattan": settings.metric == "manhattan" and not potential,  # the potential is Euclidean
        "potential": potential,
        "robust": robust,
        "freeze": settings.freeze,
        "series": settings.series,
        "mutes": bool(settings.min_deviation or settings.direction),
    }.items():
        config[name] = value
    names = [str(feature) for feature in features]
    tuning = np.zeros((4, len(names)))
    tuning[WEIGHT] = [settings.weight.get(name, 1.0) for name in names]
    tuning[CATEGORICAL] = [name in settings.categorical for name in names]
    tuning[MIN_DEVIATION] = [settings.min_deviation.get(name, 0.0) for name in names]
    tuning[DIRECTION] = [{"high": 1, "low": -1, None: 0}[settings.direction.get(name)] for name in names]
    room = max(size + LANDMARKS, len(names))
    return Plan(
        config,
        tuning,
        _aligned(max(6, SCRATCH_ROWS), room),
        np.zeros((3, room)),
        np.zeros((3, len(names))),
    )


def make_pool(plan: Plan, slots: int) -> Pool:
    """The system lends the pages of a slot only once it is used."""
    size, width = int(plan.config["reservoir_size"][0]), plan.tuning.shape[1]
    if plan.config["series"][0]:
        none = np.zeros((slots, 0, 0), np.float32)
        heads, peaks = np.zeros(slots, HEAD), np.zeros((slots, 3, width))
        return Pool(
            heads, peaks, np.zeros((slots, width), SERIES), none, none, np.zeros((slots, 0), np.uint8)
        )
    return Pool(
        heads=np.zeros(slots, HEAD),
        peaks=np.zeros((slots, 3, width)),
        stores=np.zeros((slots, FIRST_EVENT + size, width)),
        samples=_aligned(slots, width, size + LANDMARKS),
        whiteners=_aligned(slots, *whitener_shape(width)),
        marks=np.zeros((slots, size), np.uint8),
    )


def widened(pool: Pool, plan: Plan, places: list[int]) -> Pool:
    """The same models under a plan with more features, of which they know nothing yet.

    `places` says where the old features are among the new.
    """
    wide = make_pool(plan, len(pool.heads))
    wide.heads[:], wide.marks[:] = pool.heads, pool.marks
    wide.peaks[:, :, places] = pool.peaks
    if plan.config["series"][0]:
        wide.stores[:, places] = pool.stores
        return wide
    wide.stores[:, CENTRE], wide.stores[:, FIRST_LANDMARK:] = np.nan, np.nan
    wide.stores[:, :, places] = pool.stores
    wide.samples[:, places], wide.whiteners[:, 0, places] = pool.samples, pool.whiteners[:, 0, : len(places)]
    if wide.whiteners.shape[1] > 1:
        wide.whiteners[:, 1 + np.array(places, np.int64)[:, None], places] = pool.whiteners[
            :, 1:, : len(places)
        ]
    return wide


def sampled_events(pool: Pool, plan: Plan, slot: int) -> Doubles:
    """A copy of the raw events that a model takes for normal. Series mode keeps no whole events."""
    if plan.config["series"][0]:
        return np.empty((0, plan.tuning.shape[1]))
    count = min(pool.heads["learned"][slot], plan.config["reservoir_size"][0])
    events: Doubles = pool.stores[slot, FIRST_EVENT : FIRST_EVENT + count][
        pool.marks[slot, :count] != SUSPECT
    ]
    return np.where(np.isfinite(events), events, np.nan)


def make_events(
    values: Doubles, times: Doubles, slots: Longs, offsets: Longs, clock: Doubles, explanations: Doubles
) -> Events:
    """Kernels are compiled for writable C arrays alone."""
    count = len(values)
    return Events(
        np.require(values, np.float64, ["C", "W", "E"]),
        np.require(times, np.float64, ["C", "W", "E"]),
        slots,
        np.require(offsets, np.int64, ["C", "W", "E"]),
        clock,
        np.zeros(count),
        np.full(count, np.inf),
        np.zeros(count, np.uint8),
        explanations,
    )


def feature_order(name: object) -> tuple[list[str | int], str]:
    """Models keep features in this order (f2 before f10), so that the order they come in changes nothing."""
    parts = re.split(r"([0-9]{1,18})", str(name).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], repr(name)


def key_seed(seed: int, key: str) -> int:
    digest = hashlib.blake2b(f"{seed}:{key}".encode(errors="surrogatepass"), digest_size=7).digest()
    return int.from_bytes(digest)
