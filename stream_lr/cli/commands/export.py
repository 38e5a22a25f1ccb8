"""`stream-lr export`: prints saved messages as one SQL expression."""

import sys
from pathlib import Path

from stream_lr.cli.files.messages import read_models, scorer_of
from stream_lr.scoring.sql.expression import to_sql
from stream_lr.settings.commands import ExportSettings


def export(model_path: str, settings: ExportSettings) -> None:
    models = read_models(Path(model_path))
    scorer = scorer_of(models)
    messages = {model.message.key: scorer.model(model.message.key).message for model in models}
    # As bytes, since a terminal's encoding would put a question mark in place of a level's letter.
    sys.stdout.buffer.write(to_sql(messages, settings.dialect).encode() + b"\n")
