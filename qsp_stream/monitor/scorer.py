"""Takes a partition's batches through the engine, stopping wherever an incident or the table changes."""

import heapq
import math

import msgspec
import numpy as np

from qsp_stream.core import engine
from qsp_stream.core.clock import CLOCK, partition_times
from qsp_stream.core.engine import CHANGED, INSIDE, UNWRITTEN, Events, make_events
from qsp_stream.core.judge.incident import ADAPTED, ALERT, OPENED, UNSEEN
from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.pool import BLAME, feature_order, sampled_events
from qsp_stream.core.workspace import Workspace, make_workspace
from qsp_stream.errors import SettingsError
from qsp_stream.events.rows import Batch, Schema
from qsp_stream.monitor.keys import KeyTable, Regimes
from qsp_stream.monitor.records import Alert, Incident, Result
from qsp_stream.monitor.regimes import find_regimes, nearest_regime
from qsp_stream.monitor.writer import Reason, Writer
from qsp_stream.settings import MonitorSettings
from qsp_stream.stats import Stats
from qsp_stream.time_text import record_times

# A key is silent once the partition's time has moved on by this much, and by this many of its usual gaps.
_SILENT_SECONDS, _SILENT_GAPS = 900.0, 20
_EXPLAINED_VALUES = 16_384  # the engine hands over its alerts when they fill this much room


class Scorer:
    def __init__(
        self, settings: MonitorSettings, schema: Schema, topic: str | None, partition: int | None
    ) -> None:
        self.schema, self.features = schema, sorted(schema.features, key=feature_order)
        places = {name: place for place, name in enumerate(schema.features)}
        self.columns = np.array([places[name] for name in self.features])
        self._in_order = tuple(self.features) == schema.features
        self._numeric = [j for j, name in enumerate(self.features) if name not in schema.categorical]
        self.table = KeyTable(self._space(settings), settings.memory_budget, settings.seed)
        self.writer = Writer(schema, self.features, topic, partition)
        self.clock = np.zeros(1, CLOCK)
        self._deadlines: list[tuple[float, int, int]] = []  # a heap of (when, opening offset, slot)
        self._explanations = np.zeros(
            (max(16, _EXPLAINED_VALUES // len(self.features)), len(self.features)), BLAME
        )

    def _space(self, settings: MonitorSettings) -> Workspace:
        for option in ("weight", "min_deviation", "direction"):
            if unknown := sorted(getattr(settings, option).keys() - set(self.features)):
                raise SettingsError(
                    f"{option} names {unknown[0]!r}, which is no feature. "
                    f"The features are: {', '.join(self.features[:50])}"
                )
        return make_workspace(
            msgspec.structs.replace(settings, categorical=self.schema.categorical), self.features
        )

    def retune(self, settings: MonitorSettings) -> None:
        self.table.space, self.table.seed = self._space(settings), settings.seed
        self.table.set_budget(settings.memory_budget)

    def process(self, batch: Batch, stats: Stats) -> Result:
        count, table = len(batch), self.table
        values = batch.values if self._in_order else batch.values.take(self.columns, axis=1)
        slots, clock = np.empty(count, np.int64), np.empty(count)
        events = make_events(values, batch.times, slots, batch.offsets, clock, self._explanations)
        partition_times(self.clock, events.times, clock)
        self.writer.learn_categories(batch.categories)
        records: list[Alert | Incident] = []
        row = 0
        while row < count:
            routed = table.route(batch, row)
            if len(routed):
                slots[row : row + len(routed)] = routed
                self._run(events, row, row + len(routed), records, stats)
                table.count(routed)
                row += len(routed)
            else:
                idlest = table.idlest()
                records += self.resolve(idlest, "silent", events.offsets[row], events.times[row])
                table.release(idlest)
                stats.evictions += len(idlest)
        stats.alerts += int(np.count_nonzero(events.verdicts & ALERT))
        stats.alerts_suppressed += int(np.count_nonzero(events.verdicts & UNWRITTEN))
        return Result(records, events.scores, events.thresholds)

    def _run(
        self, events: Events, row: int, stop: int, records: list[Alert | Incident], stats: Stats
    ) -> None:
        while row < stop:
            records += self._fall_silent(events, row)
            deadline = self._deadlines[0][0] if self._deadlines else math.inf
            until = min(stop, int(events.clock.searchsorted(deadline, side="right")))
            end, explained, redraws = engine.run(self.table.pool, self.table.space, events, row, until, True)
            stats.redraws += redraws
            if explained:
                records += self._alerts(events, row, end, explained)
            if events.verdicts[end - 1] & CHANGED:
                records.append(self._change(events, end - 1))
            row = end

    def _alerts(self, events: Events, start: int, stop: int, count: int) -> list[Alert]:
        rows = start + np.flatnonzero(events.verdicts[start:stop] & (ALERT | UNWRITTEN) == ALERT)
        slots = events.slots[rows]
        opened = np.where(
            events.verdicts[rows] & INSIDE, self.table.column("ledger", "opened_offset")[slots], -1
        )
        return list(
            map(
                self.writer.alert,
                map(self.table.names.__getitem__, slots.tolist()),
                events.offsets[rows].tolist(),
                record_times(events.times[rows]),
                events.scores[rows].tolist(),
                events.thresholds[rows].tolist(),
                self.writer.explanations(events.explanations[:count]),
                opened.tolist(),
            )
        )

    def _change(self, events: Events, row: int) -> Incident:
        slot, verdict = int(events.slots[row]), events.verdicts[row]
        ledger = self.table.pool.heads[slot]["ledger"]
        if verdict & (OPENED | ADAPTED):
            self._note_regime(slot, bool(verdict & ADAPTED))
        if verdict & OPENED:
            ledger["patience"] = max(_SILENT_SECONDS, _SILENT_GAPS * ledger["heard_gap"])
            self.expect(slot)
            return self._incident(slot)
        change = (events.offsets[row], events.times[row], events.scores[row])
        reason: Reason = "adapted" if verdict & ADAPTED else "silent" if verdict & UNSEEN else "recovered"
        return self._incident(slot, change, reason)

    def _incident(
        self, slot: int, change: tuple[int, float, float] | None = None, reason: Reason | None = None
    ) -> Incident:
        table = self.table
        note = table.regimes[slot].note if slot in table.regimes else None
        head, blame = table.pool.heads[slot], table.pool.features[slot]["blame"]
        return self.writer.incident(table.names[slot], head, blame, note, change, reason)

    def numeric_sample(self, slot: int) -> tuple[Doubles, list[str]]:
        sample = sampled_events(self.table.pool, slot)
        return sample[:, self._numeric], [self.features[j] for j in self._numeric]

    def _note_regime(self, slot: int, adapted: bool) -> None:
        if not self._numeric:
            return
        sample, names = self.numeric_sample(slot)
        known = self.table.regimes.get(slot, Regimes()).known
        if not (found := find_regimes(sample, names, known)):
            return
        event = self.table.pool.features[slot]["blame"]["value"]
        note = nearest_regime(event[self._numeric], sample, names, found)
        note.new = adapted and all(regime.id != note.regime.id for regime in known)
        self.table.regimes[slot] = Regimes.after(known, found, note)
        self.table.viewed.pop(slot, None)

    def expect(self, slot: int) -> None:
        """Watches a key with an open incident for silence."""
        ledger = self.table.pool.heads[slot]["ledger"]
        heapq.heappush(
            self._deadlines, (ledger["heard"] + ledger["patience"], int(ledger["opened_offset"]), slot)
        )

    def _fall_silent(self, events: Events, row: int) -> list[Incident]:
        silent = []
        while self._deadlines and self._deadlines[0][0] < events.clock[row]:
            _, opened_offset, slot = heapq.heappop(self._deadlines)
            head = self.table.pool.heads[slot]
            ledger = head["ledger"]
            if (
                head["incident"]["open"]
                and ledger["opened_offset"] == opened_offset
                and slot in self.table.names
            ):
                if ledger["heard"] + ledger["patience"] < events.clock[row]:
                    silent.append(slot)
                else:
                    self.expect(slot)
        return self.resolve(silent, "silent", events.offsets[row], events.times[row]) if silent else []

    def resolve(self, slots: list[int], reason: Reason, offset: int, time: float) -> list[Incident]:
        """Ends the open incidents among these slots, oldest first."""
        heads = self.table.pool.heads
        opened = np.array(slots, np.int64)[heads["incident"]["open"][slots] > 0]
        opened = opened[np.argsort(heads["ledger"]["opened_offset"][opened])]
        records = [
            self._incident(slot, (offset, time, heads["incident"]["peak_score"][slot]), reason)
            for slot in opened.tolist()
        ]
        heads["incident"]["open"][opened] = heads["judge"]["evidence"][opened] = 0
        self.table.dirty[opened] = True
        return records
