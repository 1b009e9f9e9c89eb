"""Sends a running group the request to relearn."""

from contextlib import closing

from qsp_stream.kafka.clients.cluster import Cluster, partitions_of
from qsp_stream.kafka.clients.interface import REQUEST_TIMEOUT, Refused, TopicPartition
from qsp_stream.kafka.clients.python_client import Consumer
from qsp_stream.kafka.control import ControlLog, Relearn
from qsp_stream.kafka.reader import Reader
from qsp_stream.kafka.settings import GroupSettings


def request_relearning(settings: GroupSettings, key: str | None) -> list[str]:
    """Asks the group to relearn one key, or all. Gives the topics that it watches."""
    control = ControlLog(settings)
    with closing(Cluster(settings)) as cluster:
        if cluster.partition_counts([settings.control_topic])[settings.control_topic]:
            with closing(Consumer(settings, None, fetch_wait=0.01)) as consumer:
                for _ in control.catch_up(cluster, Reader(consumer, REQUEST_TIMEOUT)):
                    pass
        if not control.choices:
            raise Refused(
                f"the group {settings.group_id} has learned nothing at {settings.brokers}. "
                "Give the same --topic or --group as to `run`."
            )
        if key is not None and not any(choice.schema.key for choice in control.choices.values()):
            raise Refused(f"the group {settings.group_id} runs without --key, so leave it out here too")
        counts = cluster.partition_counts(sorted(control.choices))
        ends = cluster.ends(partitions_of(counts))
    offsets = {
        topic: [ends[TopicPartition(topic, n)] for n in range(count)] for topic, count in counts.items()
    }
    control.append(Relearn(key, offsets))
    return list(counts)
