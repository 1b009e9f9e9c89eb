"""One owned partition: records in, and out what the next commit must hold. It does no I/O."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from qsp_stream.events.decoder import Decoder
from qsp_stream.events.rows import Batch
from qsp_stream.kafka.clients.interface import Message, Records, TopicPartition
from qsp_stream.kafka.control import Relearn
from qsp_stream.kafka.outputs import Outputs
from qsp_stream.kafka.saver import Saver
from qsp_stream.kafka.state_log import Progress
from qsp_stream.monitor.monitor import Monitor
from qsp_stream.monitor.records import Alert, Incident, Result

log = logging.getLogger(__name__)


@dataclass(slots=True)
class News:
    """What people may hear of, once it is committed."""

    records: list[Alert | Incident]
    scored: tuple[Batch, Result] | None = None


@dataclass
class Partition:
    """It first replays with its output muted, up to `progress.offset`, and then is live.

    The replay is the rest of a restore, or on a first start the warm-up from history.
    """

    name: TopicPartition
    monitor: Monitor
    progress: Progress
    decoder: Decoder
    saver: Saver | None  # None in a dry run, as is `outputs`
    outputs: Outputs | None
    on_live: Callable[["Partition"], None]
    live: bool = False
    committed: Progress | None = None
    messages: list[Message] = field(default_factory=list)  # alerts and dead letters, until the commit
    news: list[News] = field(default_factory=list)
    not_before: float = 0.0  # while the schema registry is down
    assigned: float = field(default_factory=time.monotonic)

    @property
    def position(self) -> int:
        return self.monitor.position

    @property
    def wants_records(self) -> bool:
        return time.monotonic() >= self.not_before and not (self.saver and self.saver.holds_back)

    def consume(self, records: Records) -> None:
        """If the registry is down, this raises with `position` at the first record that it did not take."""
        if not self.live and (history := records.within(self.position, self.progress.offset)):
            self.monitor.process(self._decode(history), muted=True)
            self.advance(int(history.offsets[-1]) + 1)
        if fresh := records.within(max(self.position, self.progress.offset), float("inf")):
            self.advance(int(fresh.offsets[0]))
            batch = self._decode(fresh)
            result = self.monitor.process(batch)
            self._tell(News(result.records, (batch, result)))
            if self.outputs:
                self.messages += [self.outputs.dead_letter(self.name, fresh, bad) for bad in batch.rejects]
            if batch.rejects:
                first = batch.rejects[0]
                log.warning("%s: dead letter at offset %d: %s", self.name, first.offset, first.detail)
            self.advance(int(fresh.offsets[-1]) + 1)

    def advance(self, offset: int) -> None:
        """Moves over offsets that hold no event."""
        if not self.live and offset >= self.progress.offset:
            self._go_live()
        self.monitor.advance(max(offset, self.position))
        if self.live:
            self.progress = replace(self.progress, offset=self.position)

    def relearn(self, requests: list[tuple[int, Relearn]]) -> None:
        """Applies those that are due. The same commit holds their effect and the note that it is done."""
        for offset, request in requests:
            if offset < self.progress.control:
                continue
            ends = request.offsets.get(self.name.topic, [])
            if self.name.partition < len(ends):
                if self.position < ends[self.name.partition]:
                    return
                self._tell(News(list(self.monitor.refresh(request.key))))
                log.info(
                    "%s: relearning %s", self.name, "all keys" if request.key is None else repr(request.key)
                )
            self.progress = replace(self.progress, control=offset + 1)

    def _go_live(self) -> None:
        self.monitor.advance(self.progress.offset)
        self.live = True
        if self.saver:
            self.saver.resume()
        self.on_live(self)
        if self.progress.warming:
            self._tell(News(list(self.monitor.open_incidents())))
            self.progress = replace(self.progress, warming=False)

    def _decode(self, records: Records) -> Batch:
        return self.decoder.decode(records.values, records.offsets, records.times, records.keys)

    def _tell(self, news: News) -> None:
        self.news.append(news)
        if self.outputs:
            self.messages += [self.outputs.alert(self.name, record) for record in news.records]
