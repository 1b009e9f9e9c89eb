"""Decides when a partition's models are saved, which bounds both the state traffic and a restore's replay."""

import time
from collections.abc import Callable

from qsp_stream.kafka.clients.interface import Message
from qsp_stream.kafka.state_log import StateLog
from qsp_stream.monitor.monitor import Monitor
from qsp_stream.storage.checkpoint import Checkpointer

LONGEST_REST = 300.0  # seconds between rounds, while anything changes
_SHORTEST_REST = 2.0
_MOST_EVENTS = 400_000  # between rounds
_BYTES_AN_EVENT = 200  # fewer events start a round only if it costs no more than they did
_TOMBSTONES_A_COMMIT = 2000
_BURST = 0.5  # seconds


class Allowance:
    """The bytes of state that a worker may write now. What it overspends is carried as a debt."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._bytes, self._at = 0.0, time.monotonic()

    def available(self) -> int:
        now = time.monotonic()
        self._bytes = min(self._bytes + (now - self._at) * self._rate, _BURST * self._rate)
        self._at = now
        return max(int(self._bytes), 0)

    def spend(self, size: int) -> None:
        self._bytes -= size


class Saver:
    """A round saves the keys that have changed, over as many commits as the allowance needs."""

    def __init__(self, monitor: Monitor, log: StateLog, longest_rest: float, max_replay: int) -> None:
        self.log = log
        self.messages: list[Message] = []  # until the commit
        self.founding = False
        self.round_began = time.monotonic()
        self._monitor, self._longest_rest, self._max_replay = monitor, longest_rest, max_replay
        self._checkpointer: Checkpointer | None = None
        self._resume: Callable[[], Checkpointer] | None = None
        self._tombstones: list[Message] = []
        self._round_bytes = 0
        self._hurried = False

    def found(self, tombstones: list[Message]) -> None:
        """On a first start: clear away what was there, and save the monitor as it is, before any event."""
        self._checkpointer, self._tombstones = Checkpointer(self._monitor), tombstones
        self.founding = self._hurried = True

    def restore(self, resume: Callable[[], Checkpointer], tombstones: list[Message]) -> None:
        self._resume, self._tombstones = resume, tombstones

    def resume(self) -> None:
        """Call it at the end of the replay."""
        if self._resume:
            self._checkpointer, self._resume = self._resume(), None

    def hurry(self) -> None:
        """Starts a round as soon as it can."""
        self._hurried = bool(self._checkpointer and self._checkpointer.dirty)

    @property
    def holds_back(self) -> bool:
        """Whether events must wait for the state."""
        return self.founding or (self._unsaved >= self._max_replay and self.has_work)

    @property
    def has_work(self) -> bool:
        checkpointer = self._checkpointer
        return bool(checkpointer and (checkpointer.in_round or self._tombstones or self._round_is_due))

    @property
    def _unsaved(self) -> int:
        return self._monitor.position - self._checkpointer.replay_from if self._checkpointer else 0

    @property
    def _round_is_due(self) -> bool:
        if self._hurried or self._unsaved >= self._max_replay:
            return True
        rested = time.monotonic() - self.round_began
        worth_it = self._unsaved >= min(_MOST_EVENTS, self._round_bytes / _BYTES_AN_EVENT)
        return self._unsaved > 0 and rested >= (_SHORTEST_REST if worth_it else self._longest_rest)

    def take(self, allowance: Allowance) -> None:
        """Adds to `messages` what must be written now, and as much of a round as is allowed."""
        if self._checkpointer is None:
            return
        budget = allowance.available()
        if self._tombstones and (budget or self.founding):
            count = min(budget // self._tombstones[0].size, _TOMBSTONES_A_COMMIT)
            taken, self._tombstones = self._tombstones[:count], self._tombstones[count:]
            self._add(taken, allowance)
            if self.founding:  # they may share keys with what comes next
                return
            budget = allowance.available()
        start = budget > 0 and not self._checkpointer.in_round and self._round_is_due
        if start:
            self.round_began, self._round_bytes, self._hurried = time.monotonic(), 0, False
        for name, value in self._checkpointer.take(budget, start):
            self._add(self.log.write(name, value), allowance)

    def _add(self, messages: list[Message], allowance: Allowance) -> None:
        size = sum(message.size for message in messages)
        allowance.spend(size)
        self._round_bytes += size
        self.messages += messages
