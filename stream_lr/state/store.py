"""From models to the records of a commit: new rows go to the log, and snapshots let its oldest entries go."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.learning.outcome import Outcome
from stream_lr.learning.saving import State
from stream_lr.rows.columns import Rows
from stream_lr.settings.model import ModelSettings
from stream_lr.state.format import FORMAT, HEAD_KEY, Head, Ledger, Record, stored_settings
from stream_lr.state.log import Piece, joined
from stream_lr.state.packing import pack
from stream_lr.state.restoring import LOG, ORIGIN, PARTITION, Saved, log_numbers, model_part, restore
from stream_lr.state.waiting import Archive

SNAPSHOT_SHARE = 0.5  # Bytes of snapshots for each byte of log. So the log is up to twice their size.
LEAST_ROW_BYTES = 32  # What a row counts as, so that rows that compress to nothing cannot make a replay long.
RENEWAL = 16  # The small parts are written again after this many times their size, so a restore finds them.
LAST_SNAPSHOT_BYTES = 256 << 20  # More could outlast the time that a stop is given.


@dataclass
class _Snapshot:
    """What is known of a model's stored snapshot."""

    learner: Learner
    size: int
    decisions: object
    samples: int  # The model's at the last commit.


class Store:
    """A shard's models, and their saved state. If a commit's records are not stored, this store is spent."""

    def __init__(self, saved: Saved, settings: ModelSettings, name: str) -> None:
        self.models, self._parts, since, self._behind, self._archive = restore(saved, settings, name)
        self.models.on_learn = self._take
        self._ledger = saved.ledger
        sizes = {part: sum(map(len, chunks)) for part, chunks in saved.parts.items()}
        self._snapshots = {key: _describe(self.models.learners[key], sizes[model_part(key)]) for key in since}
        self._size = sum(snapshot.size for snapshot in self._snapshots.values())
        self.models.unsaved = dict.fromkeys(key for key in self.models.learners if key not in since)
        numbers = log_numbers(saved)
        self._next = max([*since.values(), *(number + 1 for number in numbers)], default=0)
        self._first = min(numbers, default=self._next)  # The log's entries are those from here to `_next`.
        self._credit = SNAPSHOT_SHARE * sum(sizes[f"{LOG}{number}"] for number in numbers)
        self._obsolete = list(saved.parts) if saved.format < FORMAT else []
        self._until_renewal = 0
        self._batches: list[tuple[Piece, Outcome]] | None = []  # None once snapshots are cheaper.
        self._rows = self._bytes = 0  # Of the batches since the last commit.
        self._records: list[Record] = []

    def start_over(self, models: Models) -> None:
        """The next commit stores these models whole, in the place of all that is stored."""
        self.models, self._obsolete = models, self._ledger.parts()
        self._parts, self._behind, self._snapshots, self._batches = {}, {}, {}, None
        self._archive = Archive(models.waiting, {}) if models.waiting else None
        self._first, self._size = self._next, 0
        models.on_learn, models.unsaved = self._take, dict.fromkeys(models.learners)

    def _take(self, rows: Rows, outcome: Outcome) -> None:
        self._rows += len(rows)
        self._bytes += rows.numbers.nbytes
        if self._bytes * (1 + SNAPSHOT_SHARE) >= self._size:
            self._batches = None
        if self._batches is not None:
            self._batches.append((Piece(rows.names, rows.numbers, rows.spelled), outcome))

    def commit(self, head: Head, *, last: bool = False) -> list[Record]:
        """The records, to be stored all or none, for the models as they stand at `head`'s offsets.

        The `last` before a stop empties the log, so that the next start has nothing to replay.
        """
        for part in self._obsolete:
            self._write(part, None)
        changed, self.models.unsaved = self.models.unsaved, {}
        whole = self._choose_snapshots(changed, last=last)
        if logged := {key: self.models.learners[key] for key in changed if key not in whole}:
            self._append(logged)
        for key in whole:
            self._snapshot(key)
        while self._first < next(iter(self._behind.values()), self._next):
            self._write(f"{LOG}{self._first}", None)
            self._first += 1
        for part, value in self._archive.changes() if self._archive else ():
            self._write(part, value)
        self._write_parts(self.models.parts() | _head_parts(head, self.models.settings))
        records, self._records, self._obsolete = self._records, [], []
        self._batches, self._rows, self._bytes = [], 0, 0
        return [*records, (HEAD_KEY, _seal(head, self._ledger))]

    def _choose_snapshots(self, changed: dict[str | None, None], *, last: bool) -> dict[str | None, None]:
        whole = dict.fromkeys(filter(self._cannot_be_logged, changed))
        if last:
            rest = [key for key in self._behind | changed if key not in whole]
            if sum(self._snapshots[key].size for key in rest) <= LAST_SNAPSHOT_BYTES:
                whole |= dict.fromkeys(rest)
        # The log pays for the models that have been in it longest, a few at each commit.
        for key in self._behind:
            if key not in whole:
                if self._credit < self._snapshots[key].size:
                    break
                self._credit -= self._snapshots[key].size
                whole[key] = None
        else:
            self._credit = 0
        return whole

    def _cannot_be_logged(self, key: str | None) -> bool:
        """Or is cheaper whole. A replay has no record's schema, and a later release may judge otherwise."""
        learner, old = self.models.learners.get(key), self._snapshots.get(key)
        if self._batches is None or old is None or learner is not old.learner:
            return True
        rows = learner.regression.samples - old.samples
        cheaper = rows * self._bytes * (1 + SNAPSHOT_SHARE) > self._rows * old.size
        return cheaper or learner.decisions != old.decisions

    def _append(self, learners: dict[str | None, Learner]) -> None:
        settings, pieces = self.models.settings, []
        for piece, outcome in self._batches or ():
            kept = piece.of_keys(settings.model_per, learners.__contains__)
            if len(outcome.learned) < len(kept):
                kept &= np.bincount(outcome.learned, minlength=len(kept)) > 0
            pieces.append(piece.where(kept))
        counts = []
        for key, learner in learners.items():
            counts.append((key, {name: count for name, count in learner.counts().items() if count}))
            self._snapshots[key].samples = learner.regression.samples
            self._behind.setdefault(key, self._next)
        entry = {"rows": [piece.state(settings) for piece in joined(pieces)], "counts": counts}
        size = self._write(f"{LOG}{self._next}", entry)
        self._credit += SNAPSHOT_SHARE * max(
            size, LEAST_ROW_BYTES * sum(len(piece.numbers) for piece in pieces)
        )
        self._next += 1

    def _snapshot(self, key: str | None) -> None:
        self._behind.pop(key, None)
        if old := self._snapshots.pop(key, None):
            self._size -= old.size
        learner = self.models.learners.get(key)
        size = self._write(model_part(key), learner and learner.state() | {"log": self._next})
        if learner:
            self._snapshots[key] = _describe(learner, size)
            self._size += size

    def _write_parts(self, parts: State) -> None:
        """Those that changed. A part with a slash in its name is one of many, and is never renewed."""
        renewed = [name for name in parts if "/" not in name] if self._until_renewal <= 0 else []
        for name in self._parts | parts:
            if parts.get(name) != self._parts.get(name) and name not in renewed:
                self._write(name, parts.get(name))
        if renewed:
            self._until_renewal = RENEWAL * sum(self._write(name, parts[name]) for name in renewed)
        self._parts = parts

    def _write(self, part: str, value: object) -> int:
        records = list(self._ledger.update(part, None if value is None else pack(value)))
        self._records += records
        size = sum(len(key) + len(value or b"") for key, value in records)
        self._until_renewal -= size
        return size


def all_records(models: Models, head: Head | None = None) -> dict[bytes, bytes]:
    """The whole state, as snapshots alone."""
    ledger, head = Ledger({}), head or Head()
    parts = models.parts() | _head_parts(head, models.settings)
    states = ((model_part(key), learner.state() | {"log": 0}) for key, learner in models.learners.items())
    records = {
        key: value or b""
        for name, part in chain(
            parts.items(), states, Archive(models.waiting, {}).changes() if models.waiting else ()
        )
        for key, value in ledger.update(name, pack(part))
    }
    return records | {HEAD_KEY: _seal(head, ledger)}


def _describe(learner: Learner, size: int) -> _Snapshot:
    return _Snapshot(learner, size, learner.decisions, learner.regression.samples)


def _head_parts(head: Head, settings: ModelSettings) -> State:
    """What seldom changes is kept out of the head, which every commit writes."""
    origin: State = {
        "settings": stored_settings(settings, fixed=True),
        "tuning": stored_settings(settings, fixed=False),
    }
    places = {
        f"{PARTITION}{at}": (offset, *head.last_read.get(at, ())) for at, offset in head.offsets.items()
    }
    origin |= {"label_topic": head.label_topic} if head.label_topic else {}
    return places | {ORIGIN: origin | {"topic": head.topic, "start_offset": head.start_offset}}


def _seal(head: Head, ledger: Ledger) -> bytes:
    sealed = Head(records=len(ledger), digest=ledger.digest)
    sealed.first_version, sealed.standing = head.first_version, head.standing
    return sealed.encode()
