"""A file that `learn --state` saved, as the start of a service's new model."""

from dataclasses import replace
from pathlib import Path

from stream_lr.errors import StateError, StreamLRError
from stream_lr.learning.models import Models
from stream_lr.settings.model import ModelSettings
from stream_lr.state.file import decode_file
from stream_lr.state.format import Head, check_settings, explain
from stream_lr.state.restoring import restore


def initial_models(path: Path, settings: ModelSettings, name: str) -> Models:
    try:
        saved = decode_file(path.read_bytes())
        check_settings(saved.head, _as_learned(settings, saved.head))
    except OSError as error:
        raise StreamLRError(
            f"Cannot read {path} ({error.strerror}); --init-state takes a file that learn --state has saved."
        ) from error
    except StateError as error:
        raise explain(error, str(path), "make the file again with learn --state") from error
    models = restore(saved, settings, name).models
    if any(field.input == settings.join_on for it in models.learners.values() for field in it.encoder.fields):
        raise StateError(
            f"The model in {path} has made a term of {settings.join_on!r}, the --join-on field; "
            f"learn it again with --ignore {settings.join_on}."
        )
    for shelf in (models.waiting.rows, models.waiting.labels) if models.waiting else ():
        shelf.entries["source"], shelf.entries["offset"] = 0, -1  # They are in no record of any topic.
    return models


def _as_learned(settings: ModelSettings, head: Head) -> ModelSettings:
    """History has its targets in place, so its file needed no join, and may have ignored the id."""
    field = settings.join_on
    if field is None or head.settings.get("join_on"):
        return settings
    ignore = [name for name in settings.ignore if name != field]
    ignore += [field] * (field in head.settings.get("ignore", ()))
    return replace(settings, join_on=None, label_time=None, ignore=tuple(ignore))
