"""Protobuf: `descriptors.py` reads a schema, and `codec.py` its messages."""
