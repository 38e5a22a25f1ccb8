"""A shard's records: fetched, unpacked, merged, and given their schemas."""
