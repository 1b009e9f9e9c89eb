"""Follows the group's incidents on the alerts topic, so that workers can agree on who tells a webhook."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import msgspec

from qsp_stream.errors import QspError
from qsp_stream.kafka.clients.cluster import Cluster, partitions_of
from qsp_stream.kafka.clients.interface import Denied, Unavailable
from qsp_stream.kafka.clients.python_client import Consumer
from qsp_stream.kafka.settings import KafkaSettings
from qsp_stream.monitor.records import Incident

log = logging.getLogger(__name__)

Listener = Callable[[list[Incident] | None], None]  # None: the topic is not being followed

_POLL = 0.25
_RETRY = 1.0


@contextmanager
def follow_incidents(settings: KafkaSettings, listener: Listener) -> Iterator[None]:
    """Hands the listener each incident committed from now on, from a thread of its own."""
    stop = threading.Event()

    def run() -> None:
        while not stop.is_set():
            try:
                _follow(settings, listener, stop)
            except Denied:
                log.warning("Without Read on %s, each worker tells the webhook by itself.", settings.alerts)
                return
            except QspError as error:  # the worker reports an outage
                log.debug("Cannot follow %s: %s", settings.alerts, error)
            finally:
                listener(None)
            stop.wait(_RETRY)

    thread = threading.Thread(target=run, name="qsp-group-incidents", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(2)


def _follow(settings: KafkaSettings, listener: Listener, stop: threading.Event) -> None:
    with closing(Cluster(settings)) as cluster:
        partitions = partitions_of(cluster.partition_counts([settings.alerts]))
        if not partitions:
            raise Unavailable("it has not been created yet")
        ends = cluster.ends(partitions)
    with closing(Consumer(settings, None, _POLL)) as consumer:
        consumer.assign(partitions)
        for partition, end in ends.items():
            consumer.read_from(partition, end)
        listener([])
        while not stop.is_set():
            values = (value for records in consumer.poll(_POLL).values() for value in records.values)
            listener([incident for value in values if (incident := _incident(value))])


def _incident(value: bytes | None) -> Incident | None:
    try:
        return msgspec.json.decode(value or b"", type=Incident)
    except msgspec.DecodeError:  # an alert, or another program's record
        return None
