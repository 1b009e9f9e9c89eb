"""The arrays that hold every key's model. A row of zeros is a model that has seen nothing.

Snapshots store these rows as they are: a change here needs a new version in monitor/snapshot.py.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qsp_stream.core.kernels.arrays import Doubles, Singles
from qsp_stream.core.kernels.jit import inline

Record = Any  # one element of a structured array; kernels read and write its fields as attributes

TOP_SCORES, LANDMARKS = 96, 32


def _fields(kind: str, names: str) -> list[Any]:
    return [(name, kind) for name in names.split()]


CLOCK = [
    *_fields("<f8", "elapsed last_time mark"),
    *_fields("<i8", "timed behind still longest_still"),
]

HEAD = np.dtype(
    [
        *CLOCK,
        *_fields("<i8", "seed events alerts"),
        # reservoir.py: events offered, stored ones that are suspect, events within the memory's duration
        *_fields("<i8", "learned suspects landmarks"),
        *_fields("<f8", "recent_events recent_at"),
        # redraw.py: the sample's layout, and the stored events' mean, high and highest broad scores
        *_fields("<i8", "next_redraw redraws groups group_size first_landmark members"),
        *_fields("<f8", "typical usual reach"),
        # nearest.py, of the event last scored: TWIN or USUAL, and whether no value of it was wild
        *_fields("<i8", "familiar tame"),
        # learning.py: both views' tails, their two highest values in this block, and repeated incidents
        *_fields("<i8", "blocks block_events surprised signature"),
        *_fields("<f8", "broad_tail local_tail local_slope repeats repeat_at"),
        *_fields("<f8", "broad_first broad_second local_first local_second"),
        # threshold.py: scores in all, in this block and in the last
        *_fields("<i8", "counted count older_count"),
        *_fields("<f8", "quantile level slope"),
        # evidence.py; `clear` counts the events since a far one
        *_fields("<i8", "run_events run_alerts clear longest_clear heated"),
        *_fields("<f8", "evidence heat held_out extremes extreme_at worst_extreme record run_record"),
        *_fields("<f8", "score_mean score_variance score_covariance last_score"),
        # incident.py
        *_fields("<i8", "open critical incident_events incident_alerts calm calm_needed"),
        *_fields("<f8", "opened_elapsed calm_since peak_score"),
        # For the monitor's records, for silence on the partition's clock, and for restores
        *_fields("<i8", "opened_offset alerts_written"),
        *_fields("<f8", "opened_time opened_score opened_threshold latest_score heard heard_gap patience"),
        *_fields("<i8", "saved_at journal"),
        ("worth", "<f4", (LANDMARKS,)),
        ("top", "<f8", (2, TOP_SCORES)),
    ]
)

CONFIG = np.dtype(
    _fields("f8", "quantile threshold memory_events memory_seconds least_slope relative_slope")
    + _fields("i8", "sample_size ensemble_size reservoir_size alerts_per_incident")
    + _fields("?", "manhattan potential robust freeze series mutes"),
    align=True,
)

# Rows of Plan.tuning.
WEIGHT, CATEGORICAL, MIN_DEVIATION, DIRECTION = range(4)
# Rows of an explanation.
VALUE, EXPECTED, SHARE = range(3)


class Pool(NamedTuple):
    """All models, a slot each along the first axis."""

    heads: NDArray[np.void]
    peaks: Doubles  # the explanation of the open incident
    stores: Doubles  # raw events and figures, a row each; in series mode, a SERIES record for each feature
    samples: Singles  # the scaled sample that scores are measured against, a feature a row
    whiteners: Singles
    marks: NDArray[np.uint8]  # of each stored event: SUSPECT, FRINGE or neither


class Model(NamedTuple):
    """One slot of a pool."""

    heads: NDArray[np.void]  # one element, since a tuple would hold a copy of the record itself
    peak: Doubles
    store: Doubles
    sample: Singles
    whitener: Singles
    marks: NDArray[np.uint8]


class Plan(NamedTuple):
    """The settings and the scratch space that a pool's models share."""

    config: NDArray[np.void]  # one element
    tuning: Doubles
    singles: Singles  # scratch rows, each as long as a sample or an event, whichever is more
    doubles: Doubles  # likewise
    explanation: Doubles  # of the event last explained


@inline
def model_at(pool: Pool, slot: int) -> Model:
    return Model(
        pool.heads[slot : slot + 1],
        pool.peaks[slot],
        pool.stores[slot],
        pool.samples[slot],
        pool.whiteners[slot],
        pool.marks[slot],
    )
