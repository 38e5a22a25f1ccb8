"""What the compiled scanners, the general readers and the Kafka side must agree on."""

import uuid
from collections.abc import Sequence
from typing import NamedTuple

Record = tuple[bytes | None, bytes | None, Sequence[tuple[str, bytes]]]  # A key, a value and headers.

MAX_JSON_BYTES = 8 * 2**20
REGISTRY_PREFIX = 5  # Schema Registry's zero byte and schema id.
GUID_PREFIX = 17  # Its byte 1 and schema GUID.
UNAVAILABLE = b"__debezium_unavailable_value"  # Stands for a large value that an update left as it was.


def schema_id(frame: bytes) -> int | uuid.UUID:
    return uuid.UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame)


class SchemaText(NamedTuple):
    """A schema as a registry gives it."""

    kind: str  # AVRO, PROTOBUF or JSON.
    text: str
    references: Sequence[tuple[str, str]] = ()  # Names and texts, each after those that it needs.
