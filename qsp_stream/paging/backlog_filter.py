"""Decides which of a partition's incidents page: those that new events bear out."""

import numpy as np

from qsp_stream.events.rows import Batch
from qsp_stream.monitor.records import Incident, Result
from qsp_stream.paging.backlog import Backlog
from qsp_stream.paging.pages import Pages


class BacklogFilter:
    """An incident that opens in old backlog waits here. It pages if it goes on into new events."""

    def __init__(self, pages: Pages, backlog_age: float) -> None:
        self.backlog = Backlog(backlog_age)
        self._pages = pages
        self._waiting: dict[str, Incident] = {}  # by key; pages once a new event of that key alerts
        self._inherited: set[str] = set()  # those that an earlier owner may have paged for

    def record(self, batch: Batch, result: Result) -> bool:
        """Returns whether the pages may have changed."""
        changes = [record for record in result.records if isinstance(record, Incident)]
        if not len(batch) or not (changes or self._waiting):
            return False
        new = self.backlog.is_new(batch.offsets, batch.times)
        for incident in changes:
            is_new = new[min(int(np.searchsorted(batch.offsets, incident.offset)), len(batch) - 1)]
            if incident.status == "resolved":
                self._resolve(incident)
            elif is_new:
                self._pages.fire(incident)
            else:
                self._waiting[incident.key or ""] = incident
        alerting = np.unique(batch.key_index[new & (result.scores > result.thresholds)])
        due = [self._waiting.pop(key) for i in alerting if (key := batch.keys[i]) in self._waiting]
        for incident in due:
            self._pages.fire(incident)
        return bool(changes or due)

    def announce(self, incident: Incident, clock: float) -> None:
        """Takes a change that no batch brought. `clock` is the partition's event time."""
        if incident.status == "resolved":
            self._resolve(incident)
        elif self.backlog.is_recent_record(incident) or self.backlog.is_recent(clock):
            self._pages.fire(incident)
        else:
            self._waiting[incident.key or ""] = incident
            self._inherited.add(incident.key or "")

    def _resolve(self, incident: Incident) -> None:
        key = incident.key or ""
        self._waiting.pop(key, None)
        self._pages.resolve(incident, maybe_paged=key in self._inherited)
        self._inherited.discard(key)
