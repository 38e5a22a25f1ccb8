"""From records to models: check them, take each model's snapshot, and replay the log after it."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import cramjam
import msgspec
import numpy as np

from stream_lr.learning.learner import OnSolve
from stream_lr.learning.models import Models
from stream_lr.learning.saving import State
from stream_lr.rows.batch import Batch
from stream_lr.settings.model import ModelSettings
from stream_lr.state.format import (
    FORMAT,
    HEAD_KEY,
    DamagedError,
    Head,
    Ledger,
    chunk_key,
    chunks_by_part,
    decode_head,
    read_part,
    stored_settings,
)
from stream_lr.state.log import Piece, joined
from stream_lr.state.migrations.format_1 import migrate
from stream_lr.state.waiting import WAITING, Archive

ORIGIN, PARTITION, MODEL, LOG = "origin", "partition ", "model/", "log/"  # Names of parts, or their starts.

Table = Mapping[bytes, bytes | None]  # Each key's newest value; None is a tombstone.
Entries = dict[str | None, int]  # By a model's key, the number of an entry of the log.


class Saved(NamedTuple):
    """State whose records have been checked."""

    head: Head
    parts: dict[str, list[bytes]]
    ledger: Ledger
    format: int = FORMAT

    @classmethod
    def blank(cls, head: Head) -> "Saved":
        return cls(head, {}, Ledger({}))


def read_saved(table: Table) -> Saved:
    records = {key: value for key, value in table.items() if value is not None}
    if HEAD_KEY not in records:
        raise DamagedError("is damaged (its head is missing)")
    head, _, version = decode_head(records.pop(HEAD_KEY))
    ledger = Ledger(records)
    ledger.check(head)
    parts = chunks_by_part(records)
    if ORIGIN in parts:
        head = msgspec.structs.replace(head, **read_part(parts[ORIGIN]))
    for name, chunks in parts.items():
        if name.startswith(PARTITION):
            partition = int(name.removeprefix(PARTITION))
            head.offsets[partition], *last_read = read_part(chunks)
            if last_read:
                head.last_read[partition] = tuple(last_read)
    return Saved(head, parts, ledger, version)


def peek_head(table: Table) -> Head | None:
    """The head with its settings and topic, if the newest records are enough to tell."""
    if not (stored := table.get(HEAD_KEY)):
        return None
    head = decode_head(stored)[0]
    if head.settings or not head.records:
        return head
    chunks: list[bytes] = []
    while chunk := table.get(chunk_key(ORIGIN, len(chunks))):
        chunks.append(chunk)
    try:
        return msgspec.structs.replace(head, **read_part(chunks))
    except (ValueError, TypeError, cramjam.DecompressionError):
        return None  # Not yet whole, or damaged, as a restore will say.


class Restored(NamedTuple):
    models: Models
    parts: State  # As stored, apart from snapshots and the log.
    since: Entries  # For each snapshot that is still good, the first log entry that it lacks.
    behind: Entries  # For each model with changes in the log, the first of them; oldest first.
    archive: Archive | None


def restore(saved: Saved, settings: ModelSettings, name: str, on_solve: OnSolve | None = None) -> Restored:
    models = Models(settings, name, on_solve=on_solve)
    archive = Archive(models.waiting, saved.parts) if models.waiting else None
    if not saved.parts:
        return Restored(models, {}, {}, {}, archive)
    if saved.format < FORMAT:
        migrate(saved.parts, models)
        return Restored(models, {}, {}, {}, archive)
    parts = {
        part: read_part(saved.parts[part])
        for part in saved.parts
        if not part.startswith((MODEL, LOG, WAITING))
    }
    if saved.head.tuning == stored_settings(settings, fixed=False):
        since, behind = _replay(saved, models)
    else:  # The log's rows were learned under the old settings, and every snapshot is out of date.
        old = Models(msgspec.convert(saved.head.settings | saved.head.tuning, ModelSettings), name)
        _replay(saved, old)
        models.restore_learners(old.learners.pop(key).state() for key in list(old.learners))
        since, behind = {}, {}
    models.restore_parts(parts)
    return Restored(models, parts, since, behind, archive)


def model_part(key: str | None) -> str:
    return MODEL + (key or "")


def log_numbers(saved: Saved) -> list[int]:
    return sorted(int(part.removeprefix(LOG)) for part in saved.parts if part.startswith(LOG))


def _replay(saved: Saved, models: Models) -> tuple[Entries, Entries]:
    since: Entries = {}
    behind: Entries = {}
    counts: dict[str | None, State] = {}

    def snapshots() -> Iterator[State]:
        for part, chunks in saved.parts.items():
            if part.startswith(MODEL):
                state = read_part(chunks)
                since[state["key"]] = state["log"]
                yield state

    def pieces() -> Iterator[Piece]:
        for number in log_numbers(saved):
            entry = read_part(saved.parts[f"{LOG}{number}"])
            keys = {key: own for key, own in entry["counts"] if since.get(key, number + 1) <= number}
            counts.update(keys)
            behind.update({key: number for key in keys if key not in behind})
            for piece in map(Piece.restore, entry["rows"]):
                yield piece.where(piece.of_keys(models.settings.model_per, keys.__contains__))

    models.restore_learners(snapshots())
    with unheard():
        for piece in joined(pieces()):
            models.replay(Batch(piece.rows(), np.arange(len(piece.numbers))))
    for key, own in counts.items():
        models.learners[key].restore_counts(own)
    return since, behind


@contextlib.contextmanager
def unheard() -> Iterator[None]:
    """Drop what this thread logs: it was said when the rows were first learned."""
    thread = threading.get_ident()
    loggers = [
        logging.getLogger(name)
        for name in list(logging.root.manager.loggerDict)
        if name.startswith("stream_lr.")
    ]

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    with contextlib.ExitStack() as stack:
        for logger in loggers:
            logger.addFilter(is_from_elsewhere)
            stack.callback(logger.removeFilter, is_from_elsewhere)
        yield
