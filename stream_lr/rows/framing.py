"""What the compiled JSON scanner and the general reader must agree on."""

MAX_JSON_BYTES = 8 * 2**20
REGISTRY_PREFIX = 5  # Schema Registry's zero byte and schema id.
