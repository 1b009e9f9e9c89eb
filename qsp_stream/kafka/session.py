"""The loop of a worker, for as long as its connections last: poll, score, restore a slice, commit."""

import ctypes
import logging
import sys
import time
from collections.abc import Callable

from qsp_stream.errors import RegistryUnavailable
from qsp_stream.kafka.background import BackgroundWork
from qsp_stream.kafka.clients.interface import MAX_RECORDS, Consumer, Rebalancing, Records, TopicPartition
from qsp_stream.kafka.commit import Committer
from qsp_stream.kafka.context import Context
from qsp_stream.kafka.partition import Partition
from qsp_stream.kafka.saver import Allowance
from qsp_stream.kafka.watcher import Watcher
from qsp_stream.monitor.records import Incident

log = logging.getLogger(__name__)

_POLL = 0.05
_SOON = 0.05  # seconds between commits, when records or state wait
_AT_LEISURE = 0.5  # when only offsets do, or the worker is behind anyway
_REGISTRY_RETRY = 1.0
_PARTING_SAVE = 5.0
_TRIM_EVERY = 2.0
_LONG_JOIN = 30.0

# glibc keeps the freed buffers of a restore or a backlog, some 80 MB, unless it is asked for them.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


class Session:
    def __init__(
        self,
        context: Context,
        consumer: Consumer,
        committer: Committer | None,
        background: BackgroundWork,
        watcher: Watcher,
    ) -> None:
        self._context, self._observer = context, context.observer
        self._consumer, self._committer, self._background, self._watcher = (
            consumer,
            committer,
            background,
            watcher,
        )
        self._partitions: dict[TopicPartition, Partition] = {}
        self._reading: set[TopicPartition] = set()
        self._allowance = Allowance(context.kafka.state_rate * 1e6)
        self._committed_at = self._reported_at = self._trimmed_at = 0.0
        self._member_at = time.monotonic()
        self._refused = False  # the last commit met a rebalance

    def run(self, stopping: Callable[[], bool], on_ready: Callable[[], None]) -> None:
        try:
            while not stopping():
                self._turn()
                if self._report():
                    on_ready()
                if self._context.kafka.exit_at_end and self._is_at_end():
                    break
            self._part()
        finally:
            for name in list(self._partitions):
                self._drop(name)

    def _turn(self, reading: bool = True) -> None:
        self._observer.beat()
        # While nothing can be committed, reading on would only pile up output.
        self._steer(reading and not self._refused and self._membership() is not None)
        polled = self._consumer.poll(0.001 if self._background.busy else _POLL)
        self._follow_rebalances()
        for name in list(self._reading):
            self._score(self._partitions[name], polled.get(name))
        membership = self._membership()
        if membership is None:
            return
        for partition in self._background.work() if reading else ():
            self._partitions[partition.name] = partition
        for partition in self._partitions.values():
            if not partition.live and not (partition.saver and partition.saver.founding):
                partition.advance(partition.position)  # there may be nothing to replay
            if partition.live:
                partition.relearn(self._context.control.relearn_requests)
        self._commit(membership, behind=sum(map(len, polled.values())) >= MAX_RECORDS)

    def _membership(self) -> object | None:
        return self._consumer.membership() if self._committer else "a dry run joins no group"

    def _steer(self, reading: bool) -> None:
        wanted = {name for name, partition in self._partitions.items() if reading and partition.wants_records}
        for name in self._reading - wanted:
            self._consumer.pause(name)
        for name in wanted - self._reading:
            self._consumer.read_from(name, self._partitions[name].position)
        self._reading = wanted

    def _follow_rebalances(self) -> None:
        changes = self._consumer.changes()
        if changes.removed or changes.added:
            for name in changes.removed | changes.added:
                self._drop(name)
            self._background.follow(changes)
            self._observer.count("rebalances", 1 if self._committer else 0)
            owned = sorted([*self._partitions, *self._background.waiting])
            log.info("Assigned: %s", ", ".join(map(str, owned)) or "no partition")

    def _drop(self, name: TopicPartition) -> None:
        """What it has not committed, its next owner does again."""
        self._reading.discard(name)
        if (partition := self._partitions.pop(name, None)) and partition.live:
            self._observer.forget(partition.monitor)

    def _score(self, partition: Partition, records: Records | None) -> None:
        if not records:
            if partition.position < max(self._watcher.ends[partition.name], partition.progress.offset):
                partition.advance(self._consumer.position(partition.name))
            return
        began = time.perf_counter()
        try:
            partition.consume(records)
        except RegistryUnavailable as error:
            log.warning("%s waits for the schema registry: %s", partition.name, error)
            partition.not_before = time.monotonic() + _REGISTRY_RETRY
            self._consumer.pause(partition.name)
            self._reading.discard(partition.name)
        self._observer.time("batch", time.perf_counter() - began)

    def _commit(self, membership: object, behind: bool) -> None:
        partitions = list(self._partitions.values())
        waited = time.monotonic() - self._committed_at
        if self._committer is None:
            for partition in partitions:
                self._deliver(partition)
            return
        if waited < _AT_LEISURE and (behind or waited < _SOON or not any(map(_is_pressing, partitions))):
            return
        # The oldest round first: finishing one shortens a replay, and sharing the allowance would not.
        for partition in sorted(partitions, key=lambda p: p.saver.round_began if p.saver else 0):
            if partition.saver and not self._refused and (partition.live or partition.saver.founding):
                partition.saver.take(self._allowance)
        changed = [partition for partition in partitions if _has_changed(partition)]
        began = self._committed_at = time.monotonic()
        try:
            if changed:
                self._observer.count("state_bytes", self._committer.commit(changed, membership))
                self._observer.time("commit", time.monotonic() - began)
        except Rebalancing:
            self._refused = True
            self._observer.count("aborts")
            return
        finally:
            self._committed_at = time.monotonic()
        self._refused = False
        for partition in changed:
            self._deliver(partition)

    def _deliver(self, partition: Partition) -> None:
        """Standard output, metrics and pages hear only of what is committed."""
        if partition.saver and partition.saver.founding:
            partition.saver.founding = partition.saver.has_work
            return
        partition.committed = partition.progress
        news, partition.news = partition.news, []
        self._context.sink.records([record for item in news for record in item.records])
        for item in news:
            if item.scored:
                self._observer.record(partition.monitor, *item.scored)
            else:
                self._observer.announce(r for r in item.records if isinstance(r, Incident))

    def _report(self) -> bool:
        """Says whether the worker is ready, once in a while."""
        now = time.monotonic()
        if now - self._reported_at < 0.25:
            return False
        self._reported_at = now
        self._background.check()
        if _trim and now - self._trimmed_at > _TRIM_EVERY:
            self._trimmed_at = now
            _trim(0)
        for name, partition in self._partitions.items():
            if partition.live:
                self._observer.set_lag(*name, max(self._watcher.ends[name] - partition.position, 0))
            else:
                self._background.show_progress(partition)
        is_member = self._membership() is not None
        if is_member:
            self._member_at = now
        elif now - self._member_at > _LONG_JOIN:
            self._member_at = now
            log.warning("Still joining the group: another member is slow, or the group has no coordinator")
        ready = (
            self._watcher.trouble is None
            and is_member
            and not self._background.restoring
            and all(partition.live for partition in self._partitions.values())
        )
        self._observer.set_ready(ready)
        return ready

    def _is_at_end(self) -> bool:
        ends = self._context.launch_ends
        if self._membership() is None or not all(
            partition.live and partition.position >= ends[name] and not _has_changed(partition)
            for name, partition in self._partitions.items()
        ):
            return False
        return self._background.others_are_at_end(set(self._partitions))

    def _part(self) -> None:
        """Commits what is pending and, for a few seconds, saves the models, so that the replay is short."""
        self._observer.set_ready(False)
        for partition in self._partitions.values():
            if partition.saver and partition.live:
                partition.saver.hurry()
        deadline = time.monotonic() + _PARTING_SAVE
        while time.monotonic() < deadline and self._watcher.trouble is None:
            if not any(_is_pressing(p) or _has_changed(p) for p in self._partitions.values()):
                break
            self._committed_at = min(self._committed_at, time.monotonic() - _AT_LEISURE)
            self._turn(reading=False)


def _is_pressing(partition: Partition) -> bool:
    saver = partition.saver
    saving = saver and (saver.founding or saver.messages or (partition.live and saver.has_work))
    return bool(partition.messages or saving or partition.committed is None)


def _has_changed(partition: Partition) -> bool:
    unwritten = partition.messages or partition.news or (partition.saver and partition.saver.messages)
    return bool(unwritten) or partition.progress != partition.committed
