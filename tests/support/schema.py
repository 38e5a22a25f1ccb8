"""Checks messages against the published JSON Schema."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/message.schema.json").read_text(encoding="utf-8"))


def _closed(node):
    """Readers must allow fields that they do not know; our own messages must have none."""
    if not isinstance(node, dict):
        return node
    copy = {key: _closed(child) for key, child in node.items()}
    return copy | {"additionalProperties": False} if {"type", "properties"} <= node.keys() else copy


_VALIDATOR = Draft202012Validator(_closed(SCHEMA))


def validate(message):
    _VALIDATOR.validate(message)
    assert list(message["coefficients"]) == [term["name"] for term in message["terms"]]


VECTORS = json.loads((Path(__file__).parents[2] / "docs/message.vectors.json").read_text(encoding="utf-8"))
