"""Sends the real telemetry through a real topic, and compares the incidents of `run` with those of `replay`.

    python -m benchmarks.kafka_telemetry --data DIR

The worker is stopped half-way, so the second half is scored by restored models.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import msgspec

from benchmarks import accuracy, accuracy_telemetry
from benchmarks.tables import heading, row
from tests.support.broker import Broker
from tests.support.workers import COMMAND, Topic, placeless


def lines(corpus):
    for number, series in enumerate(corpus):
        for time, values in zip(series.times.tolist(), series.values.tolist(), strict=True):
            metrics = {f"m{j}": value for j, value in enumerate(values)}
            yield msgspec.json.encode({"source": f"series-{number}", "timestamp": time, **metrics})


def incidents(records):
    return placeless(record for record in records if record["type"] == "incident")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    corpora = accuracy_telemetry.load(accuracy.find_data(parser.parse_args().data)[0])
    heading("Telemetry on Kafka", "Corpus", "Readings", "Incident records", "As in replay")
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        for name, corpus in corpora.items():
            values, topic, file = list(lines(corpus)), Topic(broker.address), Path(folder, "readings.jsonl")
            for half in (values[: len(values) // 2], values[len(values) // 2 :]):
                topic.produce(half)
                topic.run("--from-beginning", "--key", "source")
            file.write_bytes(b"\n".join(values))
            done = subprocess.run(
                [*COMMAND, "replay", file, "--key", "source"], capture_output=True, check=True
            )
            found = incidents(topic.alerts())
            row(
                name,
                f"{len(values):,}",
                len(found),
                found == incidents(map(json.loads, done.stdout.splitlines())),
            )


if __name__ == "__main__":
    main()
