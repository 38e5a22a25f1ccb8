"""Connections, reading, writing, and the follower."""
