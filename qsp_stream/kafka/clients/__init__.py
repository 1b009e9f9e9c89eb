"""All that touches a Kafka library: the interface that a worker needs, and two adapters."""
