"""What was injected beside what was found. The monitor never sees the faults."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from qsp_stream.demo.fleet import Event, Fault
from qsp_stream.monitor.records import Incident, Result
from qsp_stream.web.rendering import number, percent


@dataclass(slots=True)
class Finding:
    opened: Incident
    resolved: Incident | None = None


class Scorecard:
    """A fault is found if an incident opens on one of its own events. Any other incident is false."""

    def __init__(self, rate: float) -> None:
        self.faults: dict[Fault, Finding | None] = {}
        self.others: list[Finding] = []
        self.events = self.healthy = self.stray_alerts = 0
        self._rate = rate
        self._open: dict[str, Finding] = {}

    def add(self, events: Sequence[Event], result: Result) -> list[Text]:
        """Takes the next events and their result, and tells what happened, in order."""
        news: list[tuple[int, Text]] = []
        for fault in (event.fault for event in events):
            if fault and fault not in self.faults:
                self.faults[fault] = None
                news.append(self._line(fault.first, "injected", "cyan", fault.service, fault.kind.name))
        for incident in (record for record in result.records if isinstance(record, Incident)):
            if incident.status == "resolved":
                self._open.pop(incident.id).resolved = incident
                news.append(self._line(incident.offset, "resolved", "green", incident.key, incident.reason))
                continue
            finding = self._open[incident.id] = Finding(incident)
            fault = events[incident.offset - self.events].fault
            if fault and not self.faults[fault]:
                self.faults[fault] = finding
            else:
                self.others.append(finding)
            news.append(self._line(incident.offset, "INCIDENT", "bold red", incident.key, _blame(incident)))

        healthy = np.array([event.fault is None for event in events]) & np.isfinite(result.thresholds)
        self.events += len(events)
        self.healthy += int(healthy.sum())
        self.stray_alerts += int((healthy & (result.scores > result.thresholds)).sum())
        return [line for _, line in sorted(news, key=lambda item: item[0])]

    def _line(
        self, offset: int, what: str, style: str, key: str | None, text: str | None
    ) -> tuple[int, Text]:
        minutes, seconds = divmod(int(offset / self._rate), 60)
        clock = (f"{minutes:3}:{seconds:02}  ", "dim")
        return offset, Text.assemble(clock, (what, style), f"  {key or '':<12}{text}")

    def summary(self) -> Group:
        table = Table(box=None, header_style="bold underline", pad_edge=False)
        for title in ("Service", "Injected", "Found", "Blamed", "Ended"):
            table.add_column(title, overflow="fold")
        # An interruption can cut a fault short before it could be found.
        faults = {fault: found for fault, found in self.faults.items() if found or fault.last < self.events}
        for fault, finding in faults.items():
            if finding:
                delay = (finding.opened.offset - fault.first) / self._rate
                found = Text(f"after {delay:.1f} s" if delay else "at once", "green")
                table.add_row(fault.service, fault.kind.name, found, *_outcome(finding))
            else:
                table.add_row(fault.service, fault.kind.name, Text("missed", "bold red"))
        for finding in self.others:
            table.add_row(finding.opened.key, "nothing new", Text("false", "bold red"), *_outcome(finding))

        lines = []
        if faults:
            hits = sum(finding is not None for finding in faults.values())
            total = f"Found {hits} of {len(faults)} injected faults in {self.events:,} events"
            lines.append(Text(f"{total}. False incidents: {len(self.others)}.", "bold"))
        else:
            lines.append(Text(f"{self.events:,} events were too few to warm up and then inject a fault."))
        if self.healthy:
            share = percent(self.stray_alerts / self.healthy)
            lines.append(Text(f"{share} of healthy events raised an alert. Only incidents page anyone."))
        return Group("", table, "", *lines) if table.rows else Group(*lines)


def _blame(incident: Incident) -> str:
    parts = incident.explanation[:1]
    return "".join(
        f"{part.feature} = {number(part.value, part.expected)}, expected {number(part.expected, part.value)}"
        for part in parts
    )


def _outcome(finding: Finding) -> tuple[str, str | None]:
    feature = "".join(part.feature for part in finding.opened.explanation[:1])
    return feature, finding.resolved.reason if finding.resolved else "still open"
