"""State in a file, for `learn --state`: the head, then the records as one MessagePack map."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from stream_lr.errors import StateError, StreamLRError
from stream_lr.learning.models import Models
from stream_lr.scoring.message import Message
from stream_lr.settings.model import ModelSettings
from stream_lr.state.format import HEAD_KEY, DamagedError, check_settings, decode_head, explain
from stream_lr.state.restoring import Saved, read_saved, restore
from stream_lr.state.store import all_records


def load_models(
    path: str | Path, settings: ModelSettings, name: str, *, on_solve: Callable[[Message], None] | None = None
) -> Models:
    """The models saved at `path`, or fresh ones if there is no such file."""
    try:
        saved = decode_file(Path(path).read_bytes())
        check_settings(saved.head, settings)
    except FileNotFoundError:
        if not Path(path).parent.is_dir():  # Better said now than after the learning.
            raise StreamLRError(f"The folder for the state file {path} does not exist; create it.") from None
        return Models(settings, name, on_solve=on_solve)
    except OSError as error:
        raise StreamLRError(f"Cannot read the state file {path}: {error.strerror}.") from error
    except StateError as error:
        raise explain(error, str(path), "name another --state file to start afresh") from error
    return restore(saved, settings, name, on_solve).models


def decode_file(data: bytes) -> Saved:
    length = decode_head(data)[1]
    try:
        records = msgspec.msgpack.decode(memoryview(data)[length:], type=dict[bytes, bytes])
    except msgspec.DecodeError as error:
        raise DamagedError("is damaged (its records are cut short or garbled)") from error
    return read_saved(records | {HEAD_KEY: data[:length]})


def save_models(path: str | Path, models: Models) -> None:
    """Replace the file in one step, so that a crash leaves either the old state or the new."""
    records = all_records(models)
    try:
        _replace(Path(path).resolve(), records.pop(HEAD_KEY), msgspec.msgpack.encode(records))
    except OSError as error:
        raise StreamLRError(f"Cannot write the state file {path}: {error.strerror}.") from error


def _replace(path: Path, *pieces: bytes) -> None:
    descriptor, scratch = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(descriptor)
        os.replace(scratch, path)
    finally:
        Path(scratch).unlink(missing_ok=True)
