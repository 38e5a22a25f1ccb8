"""What the compiled JSON scanner and the general reader must agree on."""

from collections.abc import Sequence

Record = tuple[bytes | None, bytes | None, Sequence[tuple[str, bytes]]]  # A key, a value and headers.

MAX_JSON_BYTES = 8 * 2**20
REGISTRY_PREFIX = 5  # Schema Registry's zero byte and schema id.
UNAVAILABLE = b"__debezium_unavailable_value"  # Stands for a large value that an update left as it was.
