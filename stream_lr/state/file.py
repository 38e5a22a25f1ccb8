"""State in a file, for `learn --state`: the head, then the records as one MessagePack map."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from weakref import WeakKeyDictionary

import msgspec

from stream_lr.errors import StateError, StreamLRError
from stream_lr.learning.models import Models
from stream_lr.scoring.message import Message
from stream_lr.settings.model import ModelSettings
from stream_lr.state.format import (
    DamagedError,
    Head,
    Ledger,
    check_settings,
    decode_head,
    explain,
    fixed_settings,
    join_parts,
)

# Models hand over only what changed, while a file is written whole.
_stored: WeakKeyDictionary[Models, dict[bytes, bytes]] = WeakKeyDictionary()


def load_models(
    path: str | Path, settings: ModelSettings, name: str, *, on_solve: Callable[[Message], None] | None = None
) -> Models:
    """The models saved at `path`, or fresh ones if there is no such file."""
    try:
        records = _decode(Path(path).read_bytes(), settings)
    except FileNotFoundError:
        if not Path(path).parent.is_dir():  # Better said now than after the learning.
            raise StreamLRError(f"The folder for the state file {path} does not exist; create it.") from None
        return Models(settings, name, on_solve=on_solve)
    except OSError as error:
        raise StreamLRError(f"Cannot read the state file {path}: {error.strerror}.") from error
    except StateError as error:
        raise explain(error, str(path), "name another --state file to start afresh") from error
    models = Models.restore(settings, name, join_parts(records), on_solve=on_solve)
    _stored[models] = records
    return models


def _decode(data: bytes, settings: ModelSettings) -> dict[bytes, bytes]:
    head, length = decode_head(data)
    try:
        records = msgspec.msgpack.decode(memoryview(data)[length:], type=dict[bytes, bytes])
    except msgspec.DecodeError as error:
        raise DamagedError("is damaged (its records are cut short or garbled)") from error
    Ledger(records).check(head)
    check_settings(head, settings)
    return records


def save_models(path: str | Path, models: Models) -> None:
    """Replace the file in one step, so that a crash leaves either the old state or the new."""
    records = _stored.setdefault(models, {})
    ledger = Ledger(records)
    for key, value in ledger.update(models.changed_parts()):
        if value is None:
            del records[key]
        else:
            records[key] = value
    head = Head(settings=fixed_settings(models.settings), records=len(ledger), digest=ledger.digest)
    try:
        _replace(Path(path).resolve(), head.encode(), msgspec.msgpack.encode(dict(sorted(records.items()))))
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
