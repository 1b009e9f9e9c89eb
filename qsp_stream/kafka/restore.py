"""Takes over a partition: loads its state or founds it, and works out where to read from."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from qsp_stream.errors import StateError
from qsp_stream.events.decoder import Decoder
from qsp_stream.events.rows import Schema
from qsp_stream.kafka.clients.interface import Consumer, TopicPartition, Unavailable
from qsp_stream.kafka.context import Context
from qsp_stream.kafka.outputs import Outputs
from qsp_stream.kafka.partition import Partition
from qsp_stream.kafka.reader import Reader, SlicedTask
from qsp_stream.kafka.saver import LONGEST_REST, Saver
from qsp_stream.kafka.state_log import Progress, StateLog
from qsp_stream.monitor.monitor import Monitor
from qsp_stream.storage.checkpoint import Restorer

log = logging.getLogger(__name__)


def take_over(
    context: Context,
    consumer: Consumer,
    reader: Reader,
    name: TopicPartition,
    schema: Schema,
    on_live: Callable[[Partition], None],
) -> SlicedTask[Partition]:
    kafka, cluster = context.kafka, context.cluster
    decoder = Decoder(schema, context.registry)
    if kafka.dry_run:
        return Partition(name, *_found(context, name, schema, None), decoder, None, None, on_live)

    # First the offset, then the end: only so does the end lie past the last owner's last transaction.
    committed = yield from _committed(consumer, name, patience=4 * kafka.session_timeout)
    source = TopicPartition(kafka.state_topic(name.topic), name.partition)
    start, end = cluster.starts([source])[source], cluster.ends([source], committed=False)[source]

    state = StateLog(source, kafka.generation, context.topics.limits[source.topic])
    stats = context.stats[name.topic]
    restorer = Restorer(
        Monitor(context.monitor, schema=schema, topic=name.topic, partition=name.partition, stats=stats)
    )
    with _explained(source, kafka.start_afresh):
        for records in reader.read(source, start, end):
            if records:
                state.load(records, restorer.add)
            yield
        tombstones = state.finish_loading()
        monitor = restorer.finish() if state.progress else None
        if state.progress and not monitor:
            raise StateError("Its models are missing.")

    if monitor and state.progress:
        progress = _reconcile(context, name, monitor, state.progress, committed)
    else:
        monitor, progress = _found(context, name, schema, committed)
    # Save well before the events that a restore would replay can expire.
    rest = min(LONGEST_REST, context.topics.retention.get(name.topic, float("inf")) / 4)
    saver = Saver(monitor, state, rest, kafka.max_replay)
    if state.progress:
        saver.restore(_explained(source, kafka.start_afresh)(restorer.resume), tombstones)
    else:
        saver.found(tombstones)
    partition = Partition(
        name, monitor, progress, decoder, saver, Outputs(kafka, context.topics.limits), on_live
    )
    partition.committed = state.progress if committed == progress.offset else None
    return partition


def _committed(consumer: Consumer, name: TopicPartition, patience: float) -> SlicedTask[int | None]:
    """A dead worker's open transaction hides the offset until it times out."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return consumer.committed(name, timeout=0.5)
        except Unavailable:
            if time.monotonic() > deadline:
                raise
        yield


@contextmanager
def _explained(source: TopicPartition, way_on: str) -> Iterator[None]:
    try:
        yield
    except StateError as error:
        raise StateError(f"cannot use the state in {source}. {error} {way_on}") from None


def _found(
    context: Context, name: TopicPartition, schema: Schema, committed: int | None
) -> tuple[Monitor, Progress]:
    """A first start, in this generation."""
    kafka = context.kafka
    start, end = context.cluster.starts([name])[name], context.cluster.ends([name], committed=False)[name]
    if committed is None:
        # A partition that was added to a watched topic holds no history, only events that are yet to score.
        added = name.partition >= context.control.fewest_partitions.get(name.topic, float("inf"))
        offset = start if kafka.from_beginning or added else max(start, context.launch_ends[name])
    else:
        offset = min(max(committed, start), end)
        if offset != committed:
            log.warning(
                "%s: the group's offset %d is out of range, so it starts at %d", name, committed, offset
            )
        elif committed > start:
            log.warning("%s: generation %d has no stored models, so it learns afresh", name, kafka.generation)

    place: dict[str, Any] = {**name._asdict(), "stats": context.stats[name.topic]}
    if kafka.model:
        monitor = Monitor.load(kafka.model, context.monitor, **place)
        if monitor.schema != schema:
            raise StateError(
                f"{kafka.model} has other features than the group has chosen. {kafka.start_afresh}"
            )
        monitor.advance(offset)
    else:
        monitor = Monitor(context.monitor, schema=schema, **place)
        monitor.advance(max(start, offset - kafka.warm_up))
    return monitor, Progress(offset, context.control.position, warming=True, atomic=not kafka.at_least_once)


def _reconcile(
    context: Context, name: TopicPartition, monitor: Monitor, stored: Progress, committed: int | None
) -> Progress:
    """Checks the stored position against the group's offset, and against what the topic still holds."""
    kafka, offset = context.kafka, stored.offset
    start, end = context.cluster.starts([name])[name], context.cluster.ends([name], committed=False)[name]
    if committed is None:
        log.warning("%s: the group's offset has expired, so it resumes at the stored one, %d", name, offset)
    elif committed > offset:
        log.warning("%s: the offset was moved from %d to %d; no alerts between them", name, offset, committed)
        offset = committed
    elif committed < offset and stored.atomic:
        raise StateError(
            f"the offset of {name} was moved back to {committed}, but its models have seen events up to "
            f"{offset}. Move it there to keep them. {kafka.start_afresh}"
        )
    if offset > end:
        raise StateError(
            f"{name} ends at offset {end}, but the group has read it up to {offset}: it was truncated, or "
            f"deleted and made again. {kafka.start_afresh}"
        )
    if offset < start:
        gap = f"offsets {offset} to {start - 1} of {name} expired before they were scored"
        if not kafka.skip_expired:
            raise StateError(f"{gap}. To carry on after them, with the models kept, add --skip-expired.")
        log.error("Skipping a gap: %s", gap)
    elif monitor.position < start:
        log.warning(
            "%s: offsets %d to %d expired before the models were saved with them. The models go on without "
            "those events, and an incident among them may be reported again.",
            *(name, monitor.position, start - 1),
        )
    if monitor.position < start:
        monitor.advance(start)
    return replace(stored, offset=max(offset, start), atomic=not kafka.at_least_once)
