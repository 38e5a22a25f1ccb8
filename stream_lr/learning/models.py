"""All the learners of a shard or a file: one, or one for each key."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.learning.fleet import Fleet
from stream_lr.learning.learner import Learned, Learner, OnSolve, Refused
from stream_lr.learning.packing import pack, unpack
from stream_lr.learning.window.window import window_bytes
from stream_lr.rows.batch import Batch, Reason, Rejection, Rows, batch_from_columns
from stream_lr.rows.keys import split_by_key
from stream_lr.scoring.message import Message
from stream_lr.scoring.seen import Seen
from stream_lr.settings.model import ModelSettings

TOTALS, SEEN = "totals", "seen"
BYTES_PER_MODEL, BYTES_PER_TERM = 24_000, 1200  # Beside the window: the kernel's memory and the encoder.


@dataclass
class Outcome:
    """What became of a batch. Each learned row's prediction was made before it was learned."""

    rejections: list[Rejection]
    _runs: list[Learned]

    @cached_property
    def _in_order(self) -> Learned:
        if not self._runs:
            return Learned(np.empty(0, np.int64), np.empty(0), np.empty(0))
        index, predictions, targets = map(np.concatenate, zip(*self._runs, strict=True))
        order = np.argsort(index, kind="stable")
        return Learned(index[order], predictions[order], targets[order])

    @property
    def learned(self) -> Ints:
        return self._in_order.rows

    @property
    def predictions(self) -> Floats:
        return self._in_order.predictions

    @property
    def targets(self) -> Floats:
        return self._in_order.targets


class Models:
    def __init__(self, settings: ModelSettings, name: str, *, on_solve: OnSolve | None = None) -> None:
        self.settings, self.name = settings, name
        self.samples = self.skipped = 0
        self.rejected: Counter[Reason] = Counter()
        self.learners: dict[str | None, Learner] = {}
        self.seen = Seen()
        self._seen_unsaved = False
        self._on_solve = on_solve
        self._fleet = Fleet() if settings.model_per and not on_solve else None
        # Ordered sets of keys, so that the work at a commit is in proportion to what changed.
        self._maybe_due: dict[str | None, None] = {}
        self._unsaved: dict[str | None, None] = {}

    @property
    def solves(self) -> int:
        return sum(learner.regression.solves for learner in self.learners.values())

    @property
    def solve_seconds(self) -> float:
        return sum(learner.regression.solve_seconds for learner in self.learners.values())

    def learn(self, batch: Batch) -> Outcome:
        runs: list[Learned] = []
        refused: list[Refused] = []
        groups = self._route(batch.rows, runs, refused)
        left = {self.learners[key]: index for key, index in groups.items()}
        if left and self._fleet:
            run, left = self._fleet.learn(batch.rows, left)
            runs.append(run)
        for learner, index in left.items():
            learned, rejected = learner.learn(batch.rows, index)
            runs += learned
            refused += rejected
        touched = dict.fromkeys(groups)
        self._maybe_due |= touched
        self._unsaved |= touched
        self.samples += sum(len(run.rows) for run in runs)
        self._seen_unsaved |= self.seen.add(batch.rows, (run.rows for run in runs))
        if None in groups:
            self.learners[None].rejected += len(batch.rejections)
            self.learners[None].skipped += len(batch.skipped)
        late = [Rejection(int(batch.origins[row]), reason, detail) for row, reason, detail in sorted(refused)]
        rejections = sorted(batch.rejections + late, key=attrgetter("origin"))
        self.rejected.update(rejection.reason for rejection in rejections)
        self.skipped += len(batch.skipped)
        return Outcome(rejections, runs)

    def predict(self, rows: Rows) -> Floats:
        """The served predictions; 0 where there is no model yet."""
        predictions = np.zeros(len(rows))
        for key, index in split_by_key(rows, self.settings.model_per)[0].items():
            if key in self.learners:
                predictions[index] = self.learners[key].predict(rows, index)
        return predictions

    def _route(self, rows: Rows, runs: list[Learned], refused: list[Refused]) -> dict[str | None, Ints]:
        """Each model's rows that are left to learn, once the new keys have their models."""
        field = self.settings.model_per
        if field is None:
            if not self.learners:
                self.learners[None] = Learner(self.settings, self.name, None, self._on_solve)
            return {None: np.arange(len(rows))}
        groups, keyless = split_by_key(rows, field)
        detail = f"no value in {field!r}, the --model-per field"
        refused += [(row, Reason.NO_KEY, detail) for row in keyless.tolist()]
        self._admit_keys(rows, groups, runs, refused)
        return {key: index for key, index in groups.items() if key in self.learners}

    def _admit_keys(
        self, rows: Rows, groups: dict[str, Ints], runs: list[Learned], refused: list[Refused]
    ) -> None:
        """A key gets a model with its first usable row, so that bad rows cannot use up the cap."""
        cap = self.settings.max_keys
        waiting = [(int(index[0]), key) for key, index in groups.items() if key not in self.learners]
        while waiting and len(self.learners) < cap:  # In the order of the rows, however they were batched.
            _, key = heapq.heappop(waiting)
            learner = Learner(self.settings, self.name, key, self._on_solve)
            learned, rejected = learner.learn(rows, groups[key][:1])
            runs += learned
            refused += rejected
            groups[key] = groups[key][1:]
            if learned:
                self.learners[key] = learner
            elif len(groups[key]):
                heapq.heappush(waiting, (int(groups[key][0]), key))
        detail = f"{self.settings.model_per!r} already has {cap:,} models; raise --max-keys"
        refused += [(row, Reason.TOO_MANY_KEYS, detail) for _, key in waiting for row in groups[key].tolist()]

    def publish(self, *, fresh: bool, first_version: int = 1) -> list[Message]:
        """A new version of each model whose counts changed or, with `fresh`, whose exact fit is behind."""
        due = [learner for key in self._maybe_due if (learner := self.learners[key]).is_due(fresh=fresh)]
        messages = [learner.publish(fresh=fresh, first_version=first_version) for learner in due]
        self._unsaved |= {learner.key: None for learner in due}
        self._maybe_due = {key: None for key in self._maybe_due if self.learners[key].is_due(fresh=True)}
        return self.seen.mark(messages)

    def messages(self, *, fresh: bool) -> list[Message]:
        """Every model that has learned a row, as it stands."""
        learners = [learner for learner in self.learners.values() if learner.regression.samples]
        return self.seen.mark([learner.message(fresh=fresh) for learner in learners])

    def changed_parts(self) -> dict[str, bytes | None]:
        """The state that changed since the last call; None deletes a part."""
        totals = {
            "samples": self.samples,
            "skipped": self.skipped,
            "rejected": dict(sorted(self.rejected.items())),
        }
        parts: dict[str, bytes | None] = {TOTALS: pack(totals)}
        if self._seen_unsaved:
            parts[SEEN], self._seen_unsaved = pack(list(self.seen.names)), False
        for number, (key, learner) in enumerate(self.learners.items()):
            if key in self._unsaved:
                parts |= {f"{number}/{name}": part for name, part in learner.changed_parts().items()}
        self._unsaved = {}
        return parts

    @classmethod
    def restore(
        cls,
        settings: ModelSettings,
        name: str,
        parts: Mapping[str, bytes],
        *,
        on_solve: OnSolve | None = None,
    ) -> "Models":
        models = cls(settings, name, on_solve=on_solve)
        by_learner: defaultdict[int, dict[str, bytes]] = defaultdict(dict)
        for path, part in parts.items():
            if path == TOTALS:
                totals = unpack(part)
                models.samples, models.skipped = totals["samples"], totals["skipped"]
                models.rejected.update(
                    {Reason(reason): count for reason, count in totals["rejected"].items()}
                )
            elif path == SEEN:
                models.seen = Seen(unpack(part))
            else:
                number, _, part_name = path.partition("/")
                by_learner[int(number)][part_name] = part
        for _, own_parts in sorted(by_learner.items()):
            learner = Learner.restore(settings, name, own_parts, on_solve)
            models.learners[learner.key] = learner
        models._maybe_due = dict.fromkeys(models.learners)
        return models


def memory_needed(settings: ModelSettings, terms: int, models: int) -> int:
    """An upper estimate in bytes, once every window is full."""
    return window_bytes(settings, terms, models) + models * (BYTES_PER_MODEL + BYTES_PER_TERM * terms)


def warm_up(*, keyed: bool = True) -> None:
    """Load or compile the learner's kernels, by taking a small stream through each of them."""
    models, row = (
        Models(ModelSettings(window=128, model_per="k" if keyed else None), "warm-up"),
        np.arange(200),
    )
    models.learn(batch_from_columns({"k": row * 0, "x": row % 7, "y": row % 7 + row % 3 / 9}))
    models.messages(fresh=True)
