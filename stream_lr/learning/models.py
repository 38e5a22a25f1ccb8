"""All the learners of a shard or a file: one, or one for each key."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.derived import prepared
from stream_lr.formats.updates import Updates
from stream_lr.garbage import collected_afterwards
from stream_lr.learning.fleet import Fleet
from stream_lr.learning.forecasting import Tasks
from stream_lr.learning.holds.holding import take_through
from stream_lr.learning.keys.admission import admit
from stream_lr.learning.keys.pool.pool import Pool
from stream_lr.learning.keys.pool.seeding import seed
from stream_lr.learning.keys.pool.serving import PoolServer
from stream_lr.learning.keys.retirement import Departures, Moments, Retirement
from stream_lr.learning.learner import Learner, OnSolve
from stream_lr.learning.outcome import Outcome
from stream_lr.learning.saving import State
from stream_lr.learning.serving.outlet import output_of
from stream_lr.learning.waiting.room import WaitingRoom
from stream_lr.rows.batch import Batch, Reason, Refusal, batch_from_columns
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.rows.keys import split_by_key
from stream_lr.rows.ranges import restated, screened
from stream_lr.rows.times import with_times
from stream_lr.scoring.interval import bounds
from stream_lr.scoring.message import Message
from stream_lr.scoring.seen import Seen
from stream_lr.scoring.terms import Field
from stream_lr.settings.model import ModelSettings

_NO_ROWS = batch_from_columns({}).rows

Horizon = float | Callable[[Learner], float]  # In rows: of all the models, or of each.


class Models:
    def __init__(self, settings: ModelSettings, name: str, *, on_solve: OnSolve | None = None) -> None:
        settings.check_streamed()
        self.settings, self.name = settings, name
        self.samples = self.skipped = 0
        self.taken = 0  # With predictions: the rows and labels that were of use, learned or not.
        self.waiting = WaitingRoom(settings) if settings.join_on else None
        self.rejected: Counter[Reason] = Counter()
        self.learners: dict[str | None, Learner] = {}
        self.retired = 0
        self.unused_version = 1  # Above those of all removed models, so that one that returns is newer.
        self.withdrawn: dict[str | None, None] = {}  # Published, and since removed. The publisher clears it.
        self._retirement = Retirement(settings) if settings.key_ttl else None
        self.pool = PoolServer(Pool(settings), name) if settings.pool else None
        self._removed_solves = 0, 0.0  # Their count and their seconds.
        self._updates = Updates(settings)
        self.seen = Seen()
        self.on_learn: Callable[[Rows, Outcome], None] | None = None  # For whoever logs the rows.
        self.keeps_bounds = False
        self.held_for = ""  # Why all the models are held, and so any new one.
        self._on_solve = on_solve
        self.fleet = Fleet()
        # Ordered sets of keys, so that the work at a commit is in proportion to what changed.
        self._maybe_due: dict[str | None, None] = {}
        self.unsaved: dict[str | None, None] = {}  # Whoever saves the models clears it.

    @property
    def solves(self) -> int:
        return sum((it.regression.solves for it in self.learners.values()), self._removed_solves[0])

    @property
    def solve_seconds(self) -> float:
        return sum((it.regression.solve_seconds for it in self.learners.values()), self._removed_solves[1])

    def learn(self, batch: Batch, tasks: Tasks | None = None, moments: Moments | None = None) -> Outcome:
        """With `tasks`, rows are scored too, or only. Without `moments`, no time passes for --key-ttl."""
        if batch.rows.notes is None:
            return self._learn_in_runs(batch, tasks, moments)
        whole = self._begin_parts(batch)
        whole.considered = []
        for index in self._updates.sift(batch.rows, self._fields_of, self._skip):
            whole.considered.append(index)
            own = _part(batch, index), tasks and tasks.select(index), moments and moments.select(index)
            whole.add(index, self._learn_in_runs(*own))
        whole.rejections.sort(key=attrgetter("origin"))
        return whole

    def _begin_parts(self, batch: Batch) -> Outcome:
        whole = self._learn(replace(batch, rows=take_rows(batch.rows, np.arange(0))), None)
        whole.bounds = np.full((len(batch.rows), 2), np.nan) if self.keeps_bounds else None
        return whole

    def replay(self, batch: Batch) -> None:
        """Rows from the state's log, which only the keys' own models need."""
        pool, self.pool = self.pool, None
        self._learn(batch, None)
        self.pool = pool

    def _learn_in_runs(self, batch: Batch, tasks: Tasks | None, moments: Moments | None) -> Outcome:
        """Keys are retired, and the pool renewed, between two rows. So the batch is cut there."""
        pool, retirement, count = self.pool and self.pool.pool, moments and self._retirement, len(batch.rows)
        if not (count and (pool or retirement)):
            return self._learn(batch, tasks)
        departures = Departures([], {}, crowded=False)
        if retirement and moments:
            self.unsaved |= dict.fromkeys(retirement.take_in(self.learners))
            departures = retirement.foresee(
                batch.rows, moments, self.learners, exact=bool(pool and pool.is_young)
            )
        learns, start, whole = tasks.learns if tasks else np.ones(count, np.bool_), 0, None
        gone: dict[str, int] = {}
        while start < count:
            gone |= self._retire(departures.until(start))
            end = departures.next_stop(start, start + pool.next_stop(learns[start:]) if pool else count)
            if end - start == count:
                whole = self._learn(batch, tasks)
            else:
                whole, index = whole or self._begin_parts(batch), np.arange(start, end)
                whole.add(index, self._learn(_part(batch, index), tasks and tasks.select(index)))
            gone |= self._retire(departures.until((start := end) - 1))
            if pool:
                pool.attend(self.learners)
                self._touch(pool.changed)
                pool.changed = {}
        assert whole
        whole.retired = gone
        whole.rejections.sort(key=attrgetter("origin"))
        if retirement:
            retirement.settle(departures, self.learners)
        return whole

    def _retire(self, overdue: Iterable[tuple[int, str]]) -> dict[str, int]:
        """A model that was held by an order stays until it is released."""
        gone = {key: row for row, key in overdue if key in self.learners and not self.learners[key].hold}
        for key in gone:
            if self.pool:
                self.pool.pool.note_retired(self.learners[key])
            self.remove(key)
        self.retired += len(gone)
        return gone

    def _touch(self, keys: Iterable[str | None]) -> None:
        """These models are to be saved, and may be due for a message."""
        touched = dict.fromkeys(keys)
        self._maybe_due |= touched
        self.unsaved |= touched

    def _fields_of(self, key: str | None) -> Sequence[Field]:
        return self.learners[key].encoder.fields if key in self.learners else ()

    def _skip(self, key: str | None) -> None:
        self.skipped += 1
        if key in self.learners:
            self.learners[key].skipped += 1
            self._touch([key])

    @collected_afterwards  # It may start thousands of models.
    def _learn(self, batch: Batch, tasks: Tasks | None) -> Outcome:
        timed = with_times(batch.rows, self.settings)
        rows, invalid = screened(prepared(timed, self.settings), self.settings)
        groups, unrouted = self._route(rows)
        work = {self.learners[key]: index for key, index in groups.items() if len(index)}
        for learner in work if self.held_for else ():
            if not learner.regression.samples:
                learner.begin_hold(self.held_for)
        take = partial(take_through, self.fleet, rows, tasks=tasks, keeps_bounds=self.keeps_bounds)
        if self.pool and len(rows):
            runs, refused, ends = self.pool.pool.learn(rows, work, tasks, self.learners, take)
        else:
            runs, refused, ends = take(work)
        if tasks:
            unrouted = [each._replace(rows=each.rows[tasks.learns[each.rows]]) for each in unrouted]
        self._touch(groups)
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
            self._touch([None])

    def predict(self, rows: Rows, horizon: Horizon = 1, unknown: float = 0.0) -> Floats:
        """The served predictions; `unknown`, within the bounds, where there is no model yet."""
        rows, predictions = (
            prepared(rows, self.settings),
            output_of(self.settings).bounded(np.full(len(rows), unknown)),
        )
        for learner, index in self._scorers(rows):
            if self.pool and (pooled := self.pool.predict(learner, rows, index)) is not None:
                predictions[index] = pooled[0]
            elif learner:
                predictions[index] = learner.predict(rows, index, _rows(horizon, learner))
        return np.asarray(predictions)

    def predict_interval(self, rows: Rows, horizon: Horizon = 1) -> Floats:
        """A row of lows and one of highs; infinite where there is no interval yet."""
        rows = prepared(rows, self.settings)
        found = bounds(None, np.zeros(len(rows)), output_of(self.settings))
        for learner, index in self._scorers(rows):
            if self.pool and (pooled := self.pool.predict(learner, rows, index)) is not None:
                found[:, index] = pooled[1:]
            elif learner:
                found[:, index] = learner.predict_interval(rows, index, _rows(horizon, learner))
        return found

    def _scorers(self, rows: Rows) -> list[tuple[Learner | None, Ints]]:
        groups, keyless = split_by_key(rows, self.settings.model_per)
        scorers = [(self.learners.get(key), index) for key, index in groups.items()]
        return [*scorers, (None, keyless)] if len(keyless) else scorers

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
        added, turned_away = admit(rows, groups, self.learners, self.settings)
        for key in added:
            self._add(key)
        return {key: index for key, index in groups.items() if key in self.learners}, refused + turned_away

    def _add(self, key: str) -> None:
        learner = Learner(self.settings, self.name, key, self._on_solve)
        after = next((last.number + 1 for last in reversed(self.learners.values())), 0)
        learner.number = max(after, len(self.learners) + self.retired)
        learner.amend = self.pool.mark if self.pool else None
        self.learners[key] = learner

    def publish(self, *, fresh: bool, first_version: int = 1, horizon: Horizon = 1) -> list[Message]:
        """A new version of each model whose counts changed or, with `fresh`, whose exact fit is behind."""
        first_version = max(first_version, self.unused_version)
        for learner in self.pool.outdated(self.learners) if self.pool else ():
            learner.outdate()
            self._maybe_due[learner.key] = None
        due = [learner for key in self._maybe_due if (learner := self.learners[key]).is_due(fresh=fresh)]
        messages = [
            learner.publish(fresh=fresh, first_version=first_version, horizon=_rows(horizon, learner))
            for learner in due
        ]
        if self.pool:
            messages = self.pool.publish(first_version, due) + messages
        self.unsaved |= {learner.key: None for learner in due}
        self._maybe_due = {key: None for key in self._maybe_due if self.learners[key].is_due(fresh=True)}
        return self._marked(messages)

    def messages(self, *, fresh: bool, horizon: Horizon = 1) -> list[Message]:
        """Every model that has learned a row, as it stands."""
        learners = [learner for learner in self.learners.values() if learner.serves]
        messages = [learner.message(fresh=fresh, horizon=_rows(horizon, learner)) for learner in learners]
        pooled = self.pool and self.pool.message()
        return self._marked([pooled, *messages] if pooled else messages)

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
            if self.pool:
                self.pool.begin_hold(why)
        return self._turn(key, lambda learner: learner.begin_hold(why))

    def release(self, key: str | None = None) -> list[str | None]:
        """Serve what has been learned meanwhile. Returns the keys that were held."""
        if key is None:
            self.held_for = ""
            if self.pool:
                self.pool.release()
        if self._retirement:
            self._retirement.look_again()
        return self._turn(key, Learner.release)

    def _turn(self, key: str | None, act: Callable[[Learner], bool]) -> list[str | None]:
        chosen = self.learners.keys() if key is None else self.learners.keys() & {key}
        keys = [each for each in chosen if act(self.learners[each])]
        self._touch(keys)
        return keys

    def announce(self, keys: Iterable[str | None]) -> None:
        """Have these models published, though their counts may be those of their last messages."""
        for key in keys:
            self.learners[key].outdate()
            self._touch([key])

    def install(self, learner: Learner) -> None:
        """In the place of its key's model, if any. Save and restore them all before the next row."""
        old, last = self.learners.get(learner.key), next(reversed(self.learners.values()), None)
        learner.number = old.number if old else last.number + 1 if last else 0
        self.learners[learner.key], learner.amend = learner, self.pool.mark if self.pool else None
        self.announce([learner.key])

    def remove(self, key: str | None) -> None:
        """Forget a key's model, and have it withdrawn. Its next row, if any, begins a new one."""
        learner = self.learners.pop(key)
        self._maybe_due.pop(key, None)
        if self.on_learn:
            self.unsaved[key] = None
        else:  # Nobody saves what changes, so this would only grow.
            self.unsaved.pop(key, None)
        if learner.version:
            self.withdrawn[key], self.unused_version = None, max(self.unused_version, learner.version + 1)
        count, seconds = self._removed_solves
        self._removed_solves = count + learner.regression.solves, seconds + learner.regression.solve_seconds
        self.fleet.release(learner)

    def parts(self) -> State:
        """The state beside the learners', as plain values. Each part is written when it has changed."""
        totals: State = {"samples": self.samples, "skipped": self.skipped}
        totals["rejected"] = dict(sorted(self.rejected.items()))
        totals |= {name: count for name, count in (("taken", self.taken), ("retired", self.retired)) if count}
        totals |= {"unused_version": self.unused_version} if self.unused_version > 1 else {}
        return {
            "totals": totals,
            **({"clock": self._retirement.state()} if self._retirement else {}),
            "seen": list(self.seen.names),
            **self._updates.parts(),
            **(self.pool.parts() if self.pool else {}),
            **({"held": self.held_for} if self.held_for else {}),
        }

    def restore_parts(self, parts: State) -> None:
        totals = parts["totals"]
        self.samples, self.skipped = totals["samples"], totals["skipped"]
        self.taken, self.retired = totals.get("taken", 0), totals.get("retired", 0)
        self.unused_version = max(self.unused_version, totals.get("unused_version", 1))
        self._retirement = self._retirement and Retirement(self.settings, parts.get("clock"))
        self.rejected = Counter({Reason(reason): count for reason, count in totals["rejected"].items()})
        self.held_for = parts.get("held", "")
        self.seen = Seen(parts.get("seen", ()))
        self._updates = Updates(self.settings, parts)
        if self.pool and "pool" in parts:
            self.pool.restore(parts)
        elif self.pool:
            self._add_pool(self.pool)
        elif "pool" in parts:
            self._drop_pool(parts["pool served"]["version"])

    def _add_pool(self, server: PoolServer) -> None:
        if self.held_for:  # Readers get no pool until the release.
            server.begin_hold(self.held_for)
        seed(server.pool, self.learners)
        self.announce(key for key, learner in self.learners.items() if server.served(learner))

    def _drop_pool(self, version: int) -> None:
        self.withdrawn[None], self.unused_version = None, max(self.unused_version, version + 1)
        self.announce(key for key, learner in self.learners.items() if learner.shown)
        for learner in self.learners.values():
            learner.pooled = learner.shown = b""

    @collected_afterwards
    def restore_learners(self, states: Iterable[State]) -> None:
        learners = [Learner.restore(self.settings, self.name, state, self._on_solve) for state in states]
        self.learners = {learner.key: learner for learner in sorted(learners, key=attrgetter("number"))}
        self._maybe_due = dict.fromkeys(self.learners)
        for learner in learners:
            learner.amend = self.pool.mark if self.pool else None
        if self._retirement:
            self._retirement.look_again()


def _part(batch: Batch, index: Ints) -> Batch:
    return Batch(take_rows(batch.rows, index), batch.origins[index])


def _rows(horizon: Horizon, learner: Learner) -> float:
    return horizon(learner) if callable(horizon) else horizon
