"""Reads the messages that a command printed with --json."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from stream_lr.errors import StreamLRError
from stream_lr.scoring.keyed import Scorer
from stream_lr.scoring.model import Model


def read_models(path: Path) -> list[Model]:
    """The last message of each model."""
    data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
        models = [Model.from_json(document) for document in _documents(text)]
    except (ValueError, RecursionError):
        models = []
    if not models:
        raise StreamLRError(
            f"{path} is not a model in JSON; save one with `stream-lr fit FILE --json > MODEL.json`."
        )
    if len({(model.message.name, model.message.target, model.message.model_per) for model in models}) > 1:
        raise StreamLRError(f"{path} holds the messages of different models; keep those of one.")
    return list({(model.message.key, model.message.shard): model for model in models}.values())


def scorer_of(models: list[Model]) -> Scorer:
    scorer = Scorer(models[0].message.name)
    for model in models:
        scorer.replace(None, model)
    return scorer


def _documents(text: str) -> Iterator[str]:
    """JSON documents one after another, each on a line or spread over many."""
    decoder, end = json.JSONDecoder(), 0
    while start := re.compile(r"\S").search(text, end):
        _, end = decoder.raw_decode(text, start.start())
        yield text[start.start() : end]
