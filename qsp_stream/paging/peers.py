"""What the whole group has open, for a receiver that cannot merge pages by itself."""

from collections import OrderedDict

from qsp_stream.monitor.records import Incident
from qsp_stream.paging.backlog import Backlog
from qsp_stream.paging.pages import Subject, subject_of

_REMEMBERED = 50_000


class Peers:
    """Reads every worker's incidents in the order of the alerts topic, which all workers agree on.

    The first to open for a topic and key is news, and so is the last to end. In doubt a change is news:
    a page twice is better than none.
    """

    def __init__(self, backlog_age: float) -> None:
        self.following = False
        self.awaited = False  # a message is held back until its record is seen, or its wait is over
        self._backlog = Backlog(backlog_age)
        self._open: dict[Subject, set[int | None]] = {}
        self._news: OrderedDict[tuple[str, str], bool] = OrderedDict()

    def see(self, incident: Incident) -> None:
        subject = subject_of(incident)
        others = self._open.pop(subject, set()) - {incident.partition}
        self._news.setdefault((incident.id, incident.status), not others)
        if len(self._news) > _REMEMBERED:
            self._news.popitem(last=False)
        # An incident in old backlog paged nobody, so it cannot stand in for another.
        if incident.status == "firing" and self._backlog.is_recent_record(incident):
            others.add(incident.partition)
        if others:
            self._open[subject] = others

    def is_news(self, incident: Incident) -> bool | None:
        """None until the record has come back from the topic."""
        return self._news.get((incident.id, incident.status), None if self.following else True)

    def set_following(self, following: bool) -> None:
        if not following:  # resolutions may pass unseen
            self._open = {}
        self.following = following
