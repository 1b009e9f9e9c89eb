"""Words for what the engine found: alert and incident records, in the user's names and units."""

import math
from collections.abc import Sequence
from typing import Literal, cast

import numpy as np

from qsp_stream.core.kernels.records import Fields, Records
from qsp_stream.core.views import KINDS, NAMES
from qsp_stream.events.rows import Schema
from qsp_stream.monitor.records import Alert, Contribution, Incident, Kind, RegimeNote
from qsp_stream.time_text import record_times

Reason = Literal["recovered", "adapted", "silent"]

_MOST_FEATURES = 5
_LEAST_SHARE = 0.02
_MOST_CATEGORIES = 10_000


def _rounded(expected: float, value: float) -> float:
    """Four digits of whichever is smaller: the expected value, or its gap from the actual one."""
    gap = abs(value - expected)
    size = min(max(abs(expected), gap / 1000), gap or math.inf)  # next to nothing is 0
    return round(expected, 3 - math.floor(math.log10(size))) if 0 < size < math.inf else expected


class Writer:
    def __init__(
        self, schema: Schema, features: Sequence[str], topic: str | None, partition: int | None
    ) -> None:
        self._features, self._keyed = features, bool(schema.key)
        self._categorical = [name in schema.categorical for name in features]
        self._topic, self._partition = topic, partition
        self._place = "".join(f"{part}-" for part in (topic, partition) if part is not None)
        self.categories: dict[int, str] = {}
        self._passing: dict[int, str] = {}

    def learn_categories(self, categories: dict[int, str]) -> None:
        self._passing = categories
        for code in categories:
            if len(self.categories) >= _MOST_CATEGORIES:
                break
            self.categories.setdefault(code, categories[code])

    def incident_id(self, opened_offset: int) -> str:
        return f"incident-{self._place}{opened_offset}"

    def _contribution(self, j: int, value: float, expected: float, share: float) -> Contribution:
        name, share = self._features[j], round(share, 4)
        if not (math.isfinite(value) and math.isfinite(expected)):
            return Contribution(name, None, None, share)
        if self._categorical[j]:
            text = self._passing.get(int(value), self.categories.get(int(value)))
            return Contribution(name, text, self.categories.get(int(expected)), share)
        return Contribution(name, value, _rounded(expected, value), share)

    def explanations(self, tables: Records) -> list[list[Contribution]]:
        """The leading features of each table of values, expected values and shares."""
        leading = np.argsort(-tables["share"], axis=1, kind="stable")[:, :_MOST_FEATURES]
        picked = np.take_along_axis(tables, leading, axis=1).tolist()
        return [
            [
                self._contribution(j, value, expected, share)
                for j, (value, expected, share) in zip(columns, table, strict=True)
                if j == columns[0] or share >= _LEAST_SHARE
            ]
            for columns, table in zip(leading.tolist(), picked, strict=True)
        ]

    def alert(
        self,
        key: str,
        offset: int,
        timestamp: str | None,
        score: float,
        threshold: float,
        explanation: list[Contribution],
        opened_offset: int,
    ) -> Alert:
        """`opened_offset` is that of the alert's incident, or negative."""
        return Alert(
            id=f"alert-{self._place}{offset}",
            key=key if self._keyed else None,
            topic=self._topic,
            partition=self._partition,
            offset=offset,
            timestamp=timestamp,
            score=score,
            threshold=threshold,
            explanation=explanation,
            incident=self.incident_id(opened_offset) if opened_offset >= 0 else None,
        )

    def incident(
        self,
        key: str,
        head: Fields,
        blame: Records,
        regime: RegimeNote | None,
        change: tuple[int, float, float] | None = None,
        reason: Reason | None = None,
    ) -> Incident:
        """`change` is the offset, time and score at which the status changed: by default, the opening."""
        ledger, incident = head["ledger"], head["incident"]
        offset, time, score = change or (
            ledger["opened_offset"],
            ledger["opened_time"],
            ledger["opened_score"],
        )
        started, timestamp = record_times(np.array([ledger["opened_time"], time]))
        table = blame.copy()
        table["share"] /= table["share"].sum() or 1
        return Incident(
            id=self.incident_id(ledger["opened_offset"]),
            key=key if self._keyed else None,
            topic=self._topic,
            partition=self._partition,
            offset=int(offset),
            timestamp=timestamp,
            score=float(score),
            threshold=float(ledger["opened_threshold"]),
            explanation=self.explanations(table[None])[0],
            status="resolved" if reason else "firing",
            reason=reason,
            kind=cast(Kind, KINDS[ledger["kind"]]),
            rule=NAMES[incident["rule"]],
            severity="critical" if incident["critical"] else "warning",
            started=started,
            alerts=int(incident["alerts"]),
            peak_score=float(incident["peak_score"]),
            regime=regime,
        )
