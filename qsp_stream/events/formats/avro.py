"""Avro, by fastavro."""

import json
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader

from qsp_stream.events.formats import Reader


def reader(text: str, references: dict[str, str]) -> Reader:
    named: dict[str, Any] = {}
    for reference in references.values():
        parse_schema(json.loads(reference), named)
    # A record around it adds no bytes. fastavro keeps the references only with a record, not with a union.
    field = {"name": "value", "type": json.loads(text)}
    schema = parse_schema({"type": "record", "name": "QspEnvelope", "fields": [field]}, named)

    def read(payload: bytes) -> Any:
        stream = BytesIO(payload)
        envelope: Any = schemaless_reader(stream, schema)
        if stream.tell() != len(payload):
            raise ValueError("bytes are left over")
        return envelope["value"] if isinstance(envelope["value"], dict) else envelope

    return read
