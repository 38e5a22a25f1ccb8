"""What the compiled JSON scanner and the general reader must agree on."""

MAX_JSON_BYTES = 8 * 2**20
REGISTRY_PREFIX = 5  # Schema Registry's zero byte and schema id.
UNAVAILABLE = b"__debezium_unavailable_value"  # Stands for a large value that an update left as it was.
