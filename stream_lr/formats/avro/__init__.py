"""Avro: `types.py` reads a schema, `reader.py` any value, and `flat.py` the commonest ones quickly."""
