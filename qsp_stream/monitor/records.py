"""The records that the monitor writes. `msgspec.json.encode` gives their public form."""

from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

Kind = Literal["spike", "level", "step", "missing_rhythm", "broken_relation"]


class Contribution(msgspec.Struct, gc=False):
    """One feature's part in a score."""

    feature: str
    value: float | str | None
    expected: float | str | None
    share: float


class Regime(msgspec.Struct):
    """A normal operating mode of a key."""

    id: int
    share: float
    centre: dict[str, float]  # in the user's units


class RegimeNote(msgspec.Struct):
    """The regime nearest to an incident's events, and how they differ from its centre."""

    regime: Regime
    differences: list[Contribution]
    new: bool = False  # the incident resolved into a regime that was not there before


class Record(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    id: str
    key: str | None
    topic: str | None = None
    partition: int | None = None
    offset: int
    timestamp: str | None  # ISO 8601 in UTC
    score: float
    threshold: float
    explanation: list[Contribution]  # largest share first


class Alert(Record, kw_only=True, tag="alert"):
    """One event above the threshold."""

    incident: str | None = None


class Incident(Record, kw_only=True, tag="incident"):
    """A change in the status of an incident. Both changes carry the same id."""

    status: Literal["firing", "resolved"]
    reason: Literal["recovered", "adapted", "silent"] | None = None
    kind: Kind | None = None  # both are absent only from the records of release 0.1
    rule: str | None = None  # the view that opened it
    severity: Literal["warning", "critical"]
    started: str | None
    alerts: int
    peak_score: float
    regime: RegimeNote | None = None


@dataclass(slots=True)
class Result:
    """What a batch of events led to."""

    records: list[Alert | Incident]  # in order of offset
    scores: NDArray[np.float64]  # one for each event
    thresholds: NDArray[np.float64]  # infinite while the event's key warms up
