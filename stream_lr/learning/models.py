"""All the learners of a shard or a file: one, or one for each key."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.derived import prepared
from stream_lr.features.encoder import Encoder
from stream_lr.formats.updates import Updates
from stream_lr.learning.discovery.history import history_rows
from stream_lr.learning.fleet import Fleet
from stream_lr.learning.forecasting import Tasks
from stream_lr.learning.holding import take_through
from stream_lr.learning.learner import Learned, Learner, OnSolve
from stream_lr.learning.long.memory import long_bytes
from stream_lr.learning.saving import State
from stream_lr.learning.serving.outlet import output_of
from stream_lr.learning.waiting.room import WaitingRoom
from stream_lr.learning.window.window import window_bytes
from stream_lr.rows.batch import Batch, Reason, Refusal, Rejection, Rows, batch_from_columns
from stream_lr.rows.columns import take_rows
from stream_lr.rows.keys import split_by_key
from stream_lr.rows.ranges import restated, screened
from stream_lr.rows.times import with_times
from stream_lr.scoring.interval import bounds
from stream_lr.scoring.message import Message
from stream_lr.scoring.seen import Seen
from stream_lr.scoring.terms import Field
from stream_lr.settings.model import MOST_DISCOVERED, ModelSettings

BYTES_PER_MODEL, BYTES_PER_TERM = 50_000, 3500  # Of the fits, the blend and the encoder.
BYTES_PER_OUTLET = 60_000  # Of a keyed model with a link or a bound.

_NO_ROWS = batch_from_columns({}).rows

Horizon = float | Callable[[Learner], float]  # In rows: of all the models, or of each.


@dataclass
class Outcome:
    """What became of a batch. Each learned row's prediction was made before it was learned."""

    rejections: list[Rejection]
    _runs: list[Learned]
    considered: list[Ints] | None = None  # If not all the rows: some only repeated a database's row.
    bounds: Floats | None = None  # With `keeps_bounds`: low and high for each row of the batch, or NaN.

    @cached_property
    def learned(self) -> Ints:
        index = np.concatenate([np.arange(0), *(run.rows for run in self._runs)])
        return np.flatnonzero(np.bincount(index) > 0)  # Several times quicker than a sort.

    @cached_property
    def predictions(self) -> Floats:
        return self._in_order(run.predictions for run in self._runs)

    @cached_property
    def targets(self) -> Floats:
        return self._in_order(run.targets for run in self._runs)

    def _in_order(self, columns: Iterable[Floats]) -> Floats:
        by_row = np.empty(self.learned.max(initial=0) + 1)
        for run, column in zip(self._runs, columns, strict=True):
            by_row[run.rows] = column
        return by_row[self.learned]


class Models:
    def __init__(self, settings: ModelSettings, name: str, *, on_solve: OnSolve | None = None) -> None:
        settings.check_streamed()
        self.settings, self.name = settings, name
        self.samples = self.skipped = 0
        self.taken = 0  # With predictions: the rows and labels that were of use, learned or not.
        self.waiting = WaitingRoom(settings) if settings.join_on else None
        self.rejected: Counter[Reason] = Counter()
        self.learners: dict[str | None, Learner] = {}
        self._updates = Updates(settings)
        self.seen = Seen()
        self.on_learn: Callable[[Rows, Outcome], None] | None = None  # For whoever logs the rows.
        self.keeps_bounds = False
        self.held_for = ""  # Why all the models are held, and so any new one.
        self._on_solve = on_solve
        self._fleet = Fleet()
        # Ordered sets of keys, so that the work at a commit is in proportion to what changed.
        self._maybe_due: dict[str | None, None] = {}
        self.unsaved: dict[str | None, None] = {}  # Whoever saves the models clears it.

    @property
    def solves(self) -> int:
        return sum(learner.regression.solves for learner in self.learners.values())

    @property
    def solve_seconds(self) -> float:
        return sum(learner.regression.solve_seconds for learner in self.learners.values())

    def learn(self, batch: Batch, tasks: Tasks | None = None) -> Outcome:
        """With `tasks`, rows are scored too, or only."""
        if batch.rows.notes is None:
            return self._learn(batch, tasks)
        whole = self._learn(replace(batch, rows=take_rows(batch.rows, np.arange(0))), None)
        whole.considered = []
        whole.bounds = np.full((len(batch.rows), 2), np.nan) if self.keeps_bounds else None
        for index in self._updates.sift(batch.rows, self._fields_of, self._skip):
            part = self._learn(
                Batch(take_rows(batch.rows, index), batch.origins[index]), tasks and tasks.select(index)
            )
            whole.considered.append(index)
            whole.rejections += part.rejections
            whole._runs += [run._replace(rows=index[run.rows]) for run in part._runs]
            if whole.bounds is not None:
                whole.bounds[index] = part.bounds
        whole.rejections.sort(key=attrgetter("origin"))
        return whole

    def _fields_of(self, key: str | None) -> Sequence[Field]:
        return self.learners[key].encoder.fields if key in self.learners else ()

    def _skip(self, key: str | None) -> None:
        self.skipped += 1
        if key in self.learners:
            self.learners[key].skipped += 1
            self._maybe_due[key] = self.unsaved[key] = None

    def _learn(self, batch: Batch, tasks: Tasks | None) -> Outcome:
        timed = with_times(batch.rows, self.settings)
        rows, invalid = screened(prepared(timed, self.settings), self.settings)
        groups, unrouted = self._route(rows)
        work = {self.learners[key]: index for key, index in groups.items() if len(index)}
        for learner in work if self.held_for else ():
            if not learner.regression.samples:
                learner.begin_hold(self.held_for)
        runs, refused, ends = take_through(self._fleet, rows, work, tasks, self.keeps_bounds)
        if tasks:
            unrouted = [each._replace(rows=each.rows[tasks.learns[each.rows]]) for each in unrouted]
        touched = dict.fromkeys(groups)
        self._maybe_due |= touched
        self.unsaved |= touched
        self.samples += sum(len(run.rows) for run in runs)
        self.seen.add(batch.rows, (run.rows for run in runs))
        if None in groups:
            self.learners[None].rejected += len(batch.rejections)
            self.learners[None].skipped += len(batch.skipped)
        rejections = batch.rejections_with(restated(unrouted + refused, invalid))
        self.rejected.update(map(attrgetter("reason"), rejections))
        self.skipped += len(batch.skipped)
        outcome = Outcome(rejections, runs, bounds=ends)
        if self.on_learn:
            self.on_learn(timed, outcome)
        return outcome

    def note_refused(self, reasons: Sequence[Reason], skipped: int) -> None:
        """Count what an earlier stage kept from the models. That stage's own counts have changed too."""
        self.rejected.update(reasons)
        self.skipped += skipped
        if self.settings.model_per is None:
            self._route(_NO_ROWS)
            learner = self.learners[None]
            learner.rejected, learner.skipped = learner.rejected + len(reasons), learner.skipped + skipped
            learner.outdate()
            self._maybe_due[None] = self.unsaved[None] = None

    def predict(self, rows: Rows, horizon: Horizon = 1) -> Floats:
        """The served predictions; 0, within the bounds, where there is no model yet."""
        rows, predictions = (
            prepared(rows, self.settings),
            output_of(self.settings).bounded(np.zeros(len(rows))),
        )
        for key, index in split_by_key(rows, self.settings.model_per)[0].items():
            if learner := self.learners.get(key):
                predictions[index] = learner.predict(rows, index, _rows(horizon, learner))
        return np.asarray(predictions)

    def predict_interval(self, rows: Rows, horizon: Horizon = 1) -> Floats:
        """A row of lows and one of highs; infinite where there is no interval yet."""
        rows = prepared(rows, self.settings)
        found = bounds(None, np.zeros(len(rows)), output_of(self.settings))
        for key, index in split_by_key(rows, self.settings.model_per)[0].items():
            if learner := self.learners.get(key):
                found[:, index] = learner.predict_interval(rows, index, _rows(horizon, learner))
        return found

    def _route(self, rows: Rows) -> tuple[dict[str | None, Ints], list[Refusal]]:
        """Each model's rows, once the new keys have their models; and the rows that no model takes."""
        field = self.settings.model_per
        if field is None:
            if not self.learners:
                self.learners[None] = Learner(self.settings, self.name, None, self._on_solve)
            return {None: np.arange(len(rows))}, []
        groups, keyless = split_by_key(rows, field)
        detail = f"no value in {field!r}, the --model-per field"
        refused = [Refusal(keyless, Reason.NO_KEY, lambda _: detail)] * bool(len(keyless))
        refused += self._admit_keys(rows, groups)
        return {key: index for key, index in groups.items() if key in self.learners}, refused

    def _admit_keys(self, rows: Rows, groups: dict[str, Ints]) -> list[Refusal]:
        """A key gets a model with its first usable row, so that bad rows cannot use up the cap."""
        cap, waiting = self.settings.max_keys, [key for key in groups if key not in self.learners]
        if not waiting:
            return []
        left = np.zeros(len(rows), np.bool_)  # The rows that no model takes.
        theirs = np.concatenate([groups[key] for key in waiting])
        left[theirs] = True
        faults = Encoder(self.settings).sift(rows, np.flatnonzero(left)) if len(self.learners) < cap else []
        owners = np.empty(len(rows), np.int64)
        owners[theirs] = np.repeat(np.arange(len(waiting)), [len(groups[key]) for key in waiting])
        usable = left.copy()
        for fault in faults:
            usable[fault.rows] = False
        firsts = np.flatnonzero(usable)[np.unique(owners[usable], return_index=True)[1]]
        full_at = len(rows) * (len(self.learners) < cap)
        room = max(0, cap - len(self.learners))
        for first in np.sort(firsts)[:room].tolist():  # By row, however they were batched.
            key = waiting[owners[first]]
            learner = Learner(self.settings, self.name, key, self._on_solve)
            learner.number = next((last.number + 1 for last in reversed(self.learners.values())), 0)
            self.learners[key] = learner
            groups[key] = groups[key][groups[key] >= first]
            left[groups[key]] = False
            full_at = first if len(self.learners) == cap else full_at
        detail = f"{self.settings.model_per!r} already has {cap:,} models; raise --max-keys"
        return [
            *(fault._replace(rows=fault.rows[left[fault.rows] & (fault.rows < full_at)]) for fault in faults),
            Refusal(full_at + np.flatnonzero(left[full_at:]), Reason.TOO_MANY_KEYS, lambda _: detail),
        ]

    def publish(self, *, fresh: bool, first_version: int = 1, horizon: Horizon = 1) -> list[Message]:
        """A new version of each model whose counts changed or, with `fresh`, whose exact fit is behind."""
        due = [learner for key in self._maybe_due if (learner := self.learners[key]).is_due(fresh=fresh)]
        messages = [
            learner.publish(fresh=fresh, first_version=first_version, horizon=_rows(horizon, learner))
            for learner in due
        ]
        self.unsaved |= {learner.key: None for learner in due}
        self._maybe_due = {key: None for key in self._maybe_due if self.learners[key].is_due(fresh=True)}
        return self._marked(messages)

    def messages(self, *, fresh: bool, horizon: Horizon = 1) -> list[Message]:
        """Every model that has learned a row, as it stands."""
        learners = [learner for learner in self.learners.values() if learner.serves]
        return self._marked(
            [learner.message(fresh=fresh, horizon=_rows(horizon, learner)) for learner in learners]
        )

    def _marked(self, messages: list[Message]) -> list[Message]:
        if self.waiting:
            labels = self.waiting.counts().for_message()
            for message in messages:
                message.labels = labels
        return self.seen.mark(messages)

    def hold(self, why: str, key: str | None = None) -> list[str | None]:
        """Freeze what a key's model serves, or what all do. Returns the keys that were not yet held."""
        if key is None:
            self.held_for = self.held_for or why
        return self._turn(key, lambda learner: learner.begin_hold(why))

    def release(self, key: str | None = None) -> list[str | None]:
        """Serve what has been learned meanwhile. Returns the keys that were held."""
        if key is None:
            self.held_for = ""
        return self._turn(key, Learner.release)

    def _turn(self, key: str | None, act: Callable[[Learner], bool]) -> list[str | None]:
        chosen = self.learners.keys() if key is None else self.learners.keys() & {key}
        keys = [each for each in chosen if act(self.learners[each])]
        self._maybe_due |= dict.fromkeys(keys)
        self.unsaved |= dict.fromkeys(keys)
        return keys

    def remove(self, key: str) -> None:
        """Forget a key's model. Its next row, if any, begins a new one."""
        learner = self.learners.pop(key)
        self._maybe_due.pop(key, None)
        self.unsaved[key] = None
        self._fleet.release(learner)

    def parts(self) -> State:
        """The state beside the learners', as plain values. Each part is written when it has changed."""
        return {
            "totals": {
                "samples": self.samples,
                "skipped": self.skipped,
                "rejected": dict(sorted(self.rejected.items())),
            }
            | ({"taken": self.taken} if self.taken else {}),
            "seen": list(self.seen.names),
            **self._updates.parts(),
            **({"held": self.held_for} if self.held_for else {}),
        }

    def restore_parts(self, parts: State) -> None:
        totals = parts["totals"]
        self.samples, self.skipped = totals["samples"], totals["skipped"]
        self.taken = totals.get("taken", 0)
        self.rejected = Counter({Reason(reason): count for reason, count in totals["rejected"].items()})
        self.held_for = parts.get("held", "")
        self.seen = Seen(parts.get("seen", ()))
        self._updates = Updates(self.settings, parts)

    def restore_learners(self, states: Iterable[State]) -> None:
        learners = [Learner.restore(self.settings, self.name, state, self._on_solve) for state in states]
        self.learners = {learner.key: learner for learner in sorted(learners, key=attrgetter("number"))}
        self._maybe_due = dict.fromkeys(self.learners)


def _rows(horizon: Horizon, learner: Learner) -> float:
    return horizon(learner) if callable(horizon) else horizon


def memory_needed(settings: ModelSettings, terms: int, models: int) -> int:
    """An upper estimate in bytes, once every window is full."""
    terms += MOST_DISCOVERED * settings.discover
    history = history_rows(terms, keyed=bool(settings.model_per)) * 8 * (terms + 3) * settings.discover
    return window_bytes(settings, terms, models) + models * (
        BYTES_PER_MODEL
        + BYTES_PER_OUTLET * settings.has_output
        + history
        + BYTES_PER_TERM * terms
        + long_bytes(terms)
    )


def warm_up(*, keyed: bool = True) -> None:
    """Load or compile the learner's kernels, by taking a small stream through each of them."""
    models = Models(ModelSettings(window=128, model_per="k" if keyed else None), "warm-up")
    for row in np.arange(400).reshape(2, -1):
        models.learn(batch_from_columns({"k": row % 2 * keyed, "x": row % 7, "y": row % 7 + row % 3 / 9}))
    models.messages(fresh=True)
