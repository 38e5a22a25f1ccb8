"""Membership, shards and their commits."""
