"""Asks the cluster each second where the topics end, which also tells whether it is there."""

import threading
import time
from collections.abc import Callable
from contextlib import closing

from qsp_stream.errors import QspError
from qsp_stream.kafka.clients.cluster import Cluster, partitions_of
from qsp_stream.kafka.clients.interface import Offsets, Refused, Unavailable
from qsp_stream.kafka.settings import ConnectionSettings

_INTERVAL = 1.0
_LOST_AFTER = 20.0  # seconds. The clients ride out less than that, and the models stay in memory.


class Watcher(threading.Thread):
    """A thread of its own, so that a slow broker never holds up scoring, nor a stuck commit the probe."""

    def __init__(
        self, settings: ConnectionSettings, counts: dict[str, int], ends: Offsets, on_loss: Callable[[], None]
    ) -> None:
        super().__init__(name="watcher", daemon=True)
        self.counts, self.ends = counts, ends
        self.trouble: QspError | None = None
        self._settings, self._on_loss = settings, on_loss
        self._closed = threading.Event()
        self._answered = time.monotonic()

    def run(self) -> None:
        with closing(Cluster(self._settings)) as cluster:
            while not self._closed.wait(_INTERVAL):
                try:
                    self.counts = cluster.partition_counts(list(self.counts))
                    if gone := [topic for topic, count in self.counts.items() if not count]:
                        raise Refused(f"the topic {gone[0]} was deleted")
                    self.ends = self.ends | cluster.ends(partitions_of(self.counts))
                    self.trouble, self._answered = None, time.monotonic()
                except Exception as error:  # were this thread to die, the worker would look well for ever
                    self.trouble = error if isinstance(error, QspError) else Unavailable(repr(error))
                    self._on_loss()

    def check(self) -> None:
        """Raises the trouble, once it has lasted."""
        trouble = self.trouble
        if trouble and time.monotonic() - self._answered > _LOST_AFTER:
            raise trouble.with_traceback(None)

    def close(self) -> None:
        self._closed.set()
