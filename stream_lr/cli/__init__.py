"""The stream-lr command."""
