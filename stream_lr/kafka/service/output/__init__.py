"""A shard's transactions."""
