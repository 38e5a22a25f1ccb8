"""One model: rows in, a message out."""

import logging
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.encoder import Encoder, Segment
from stream_lr.kernels.layout import FITS, MINIBATCH, SGD
from stream_lr.learning.discovery.discovery import Discovery
from stream_lr.learning.holds.frozen import Frozen, served_part
from stream_lr.learning.holds.hold import Hold
from stream_lr.learning.holds.sentry import Sentry
from stream_lr.learning.holds.undone import Undone
from stream_lr.learning.regression import Regression
from stream_lr.learning.saving import State
from stream_lr.learning.serving.arrivals import Arrivals
from stream_lr.learning.serving.outlet import Outlet, add_output, output_of
from stream_lr.learning.serving.publishing import Publisher
from stream_lr.learning.serving.reading import FROZEN, Reading
from stream_lr.learning.serving.track import Track
from stream_lr.learning.serving.trend import learned_times, reach
from stream_lr.learning.upsets import MOST_NOTED, Upset, return_of
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.scoring.interval import bounds
from stream_lr.scoring.message import Message, model_label
from stream_lr.scoring.output import Output
from stream_lr.settings.model import ModelSettings

log = logging.getLogger(__name__)

OnSolve = Callable[[Message], None]
Learners = Mapping[str | None, "Learner"]
ENCODED_VALUES = 200_000  # At a time: enough to hide the cost of a call, few enough to stay in the cache.


class Learned(NamedTuple):
    rows: Ints
    predictions: Floats
    targets: Floats


class Learner:
    def __init__(self, settings: ModelSettings, name: str, key: str | None, on_solve: OnSolve | None) -> None:
        self.encoder = Encoder(settings)
        self.regression = Regression(settings)
        self.publisher = Publisher(settings, name, key)
        self.outlet = Outlet(self.regression) if settings.has_output else None
        self.discovery = Discovery(settings, key) if settings.discover else None
        self.key = key
        self.number = 0  # Its place among the models, in the order of their first rows.
        self.version = self.rejected = self.skipped = 0
        self.arrivals = Arrivals()  # The pipeline counts them, since it has the times.
        self.pooled = self.shown = b""  # With --pool, its sums and its last published fit; see keys/pool/.
        self.amend: Callable[[Learner, Message], None] | None = None  # Lets the pool serve in its place.
        self.heard: list[float] = []  # With --key-ttl, its stamp; see kernels/retiring.py.
        self.track = b""  # How its published predictions have done; see serving/track.py.
        self.hold: Hold | None = None  # By an order.
        self.sentry = Sentry(settings) if settings.on_shock == "hold" else None
        self.undone = Undone()
        self.held_at = 0.0  # When its hold was first published, in seconds since the epoch.
        self._turns = 0  # Holds that began or ended. A replay of its rows would miss them.
        self._last: Message | None = None  # What readers have, unless it was published before a restart.
        self._last_horizon = 0
        self._published = (0, False)  # The records that the last version counted, and whether it was fresh.
        self._name, self.label = name, model_label(name, key)
        self.upsets: tuple[Upset, ...] = ()  # Whoever keeps checkpoints clears them.
        self._on_solve = on_solve
        self._told_at = 0
        self._logged_rollbacks = [0, 0]
        self._horizon = settings.horizon_rows
        self._has_fixed_rate = settings.learning_rate != "auto"

    @property
    def turn_rows(self) -> int:
        """The most rows that it may be given before `end_turn`."""
        if self._on_solve:  # A message at a solve must not name terms that later rows admit.
            most = self.regression.rows_to_next_solve
        else:  # Until it has terms, it may be about to get many.
            most = ENCODED_VALUES // min(max(len(self.encoder.columns) or 200, 12), 200)
        if self.outlet:
            most = min(most, self.regression.blending.page_count)
        return min(most, self.discovery.due - self.regression.samples) if self.discovery else most

    def end_turn(self) -> None:
        if self.discovery and self.regression.samples >= self.discovery.due:
            self.discovery.attend(self.encoder, self.regression, self.label)
        # A solve after rows are learned again is off the schedule, where a turn ends only by chance.
        if self._on_solve and self._told_at < self.regression.samples == self.regression.solved_at:
            self._told_at = self.regression.samples
            self._on_solve(self.message(fresh=False, horizon=FROZEN))
        if self._has_fixed_rate and self.regression.online.rollbacks != self._logged_rollbacks:
            self._log_rollbacks()

    def learn_segment(self, segment: Segment) -> Learned:
        regression, (index, x, y, weight, change, columns) = self.regression, segment
        foreseen = None
        if change and change.relearn:
            reading = regression.read(1)
            if (
                change.code
                and (self._horizon or 1) == 1
                and len(served := reading.fits[reading.served]) == 1 + len(columns)
            ):
                foreseen = served[0] + x[0] @ served[1:]  # Before its own target has had a say.
            regression.relearn(change, columns)
            y, weight = change.void(y, weight)
        elif change:
            regression.widen(change.extend, columns, x[0])
        if change and self.discovery:
            self.discovery.follow(regression, change.extend, len(change.kept))
        predictions = np.empty(len(y))
        start = 0
        while start < len(y):
            done, event = regression.learn(x[start:], y[start:], weight[start:], predictions[start:])
            self.attend(event)
            start += done
        if foreseen is not None:
            predictions[0] = foreseen
        return Learned(index, predictions, segment.y)

    def attend(self, event: int) -> None:
        changes = self.regression.drift.changes
        self.note_upsets(self.regression.attend(event))
        if self.regression.drift.changes > changes:
            terms = ", ".join(self.publisher.term_names(self.encoder, self.regression.drift.terms))
            log.info("%s changed near sample %d: %s.", self.label, self.regression.samples, terms)

    def note_upsets(self, upsets: tuple[Upset, ...]) -> None:
        for upset in upsets:  # Of too many, the first and the last say most.
            self.upsets = (*self.upsets[: MOST_NOTED - 1], upset._replace(undone=self.undone.rows))

    def _log_rollbacks(self) -> None:
        reading = self.regression.read(1)
        for fit in (SGD, MINIBATCH):
            if reading.rollbacks[fit] > self._logged_rollbacks[fit]:
                log.warning(
                    "%s: the %s fit diverged, was rolled back (%d so far) and goes on at rate %.3g; "
                    "--learning-rate auto needs no tuning.",
                    *(self.label, FITS[fit], reading.rollbacks[fit], reading.rates[fit]),
                )
        self._logged_rollbacks = self.regression.online.rollbacks

    @property
    def samples(self) -> int:
        """The rows that it has taken, those of undone incidents too."""
        return self.regression.samples + self.undone.rows

    @property
    def standing_hold(self) -> Hold | None:
        """An order's comes before a shock's."""
        return self.hold or self.shock_hold

    @property
    def shock_hold(self) -> Hold | None:
        return self.sentry.hold if self.sentry else None

    @property
    def shocked(self) -> bool:
        return self.shock_hold is not None

    @property
    def serves(self) -> bool:
        return self.regression.samples > 0 and not (self.hold and not self.hold.frozen)

    @property
    def _before(self) -> "Learner | None":
        return self.sentry.before if self.sentry else None

    def begin_hold(self, why: str) -> bool:
        """Go on serving what readers have. Gives False if an earlier order holds it already."""
        if self.hold:
            return False
        last = self._last
        if not last and self.regression.samples:
            last = served_part(self.message(fresh=False, horizon=self._last_horizon or 1))
        self.hold, self.held_at = Hold(why, self.samples, Frozen(last) if last else None), 0.0
        self.note_turn()
        return True

    def release(self) -> bool:
        """Whether it was held. If an order held it, a shock's hold stays: whoever gave it may not know."""
        if not self.standing_hold:
            return False
        if self.sentry and not self.hold:  # What was usual before the shock is no guide now.
            self.sentry.start_afresh(self.regression.samples)
        self.hold = None
        self.note_turn()
        return True

    def note_turn(self) -> None:
        """A hold has begun or ended."""
        self._turns += 1
        self.held_at *= bool(self.standing_hold)
        self.outdate()

    @property
    def decisions(self) -> object:
        """Changes with whatever a log of its rows is not to be trusted with."""
        return self.encoder.decisions, self._turns

    def yardstick(self, horizon: float) -> Frozen:
        """Whatever the --horizon, on which nothing that is learned may depend."""
        return Frozen(self.publisher.bare(self.encoder, self.regression, self.regression.read(horizon)))

    def copy(self, fits: State | None = None) -> "Learner":
        """With these fits, or its own, and no holds."""
        copy = Learner(self.regression.settings, self._name, self.key, None)
        copy.sentry, copy.undone = None, self.undone
        copy._restore_fits(fits or deepcopy(self.fits_state()))
        copy.restore_counts(self._sent())
        return copy

    def go_back_to(self, before: "Learner") -> None:
        """Take on the fits of a copy. The rows since then stay counted."""
        if self.regression.long.before and not before.regression.long.before:
            self.note_upsets((return_of(self.regression),))
        self.undone.add(before.message(fresh=False), self.message(fresh=False))
        self.encoder, self.regression, self.publisher = before.encoder, before.regression, before.publisher
        self.outlet, self.discovery, self.track = before.outlet, before.discovery, before.track
        self._told_at, self._logged_rollbacks = before._told_at, before._logged_rollbacks
        self.note_turn()

    def predict(self, rows: Rows, index: Ints, horizon: float = 1) -> Floats:
        scores, output = self._scores(rows, index, horizon)
        return np.asarray(output.prediction(scores))

    def predict_interval(self, rows: Rows, index: Ints, horizon: float = 1) -> Floats:
        if hold := self.standing_hold:
            interval = hold.frozen.message.interval if hold.frozen else None
        elif self._before:
            return self._before.predict_interval(rows, index, horizon)
        else:
            interval = self.regression.blending.intervals.interval(self._horizon or max(1, round(horizon)))
        return bounds(interval, *self._scores(rows, index, horizon))

    def _scores(self, rows: Rows, index: Ints, horizon: float) -> tuple[Floats, Output]:
        if (hold := self.standing_hold) and hold.frozen:
            return hold.frozen.scores(take_rows(rows, index)), hold.frozen.output
        if hold:
            return np.zeros(len(index)), output_of(self.regression.settings)._replace(link=None)
        if self._before:
            return self._before._scores(rows, index, horizon)
        reading = self.regression.read(self._horizon or horizon)
        served = reading.fits[reading.served]
        x = self.encoder.peek(rows, index, reach(self.encoder, partial(learned_times, self.regression)))
        return served[0] + x @ served[1:], self.output(reading)

    def output(self, reading: Reading) -> Output:
        if not self.outlet:
            return Output()
        return self.outlet.output(reading, self.regression.long.memories.totals["noise"][0].item())

    def message(self, *, fresh: bool, horizon: float = 1) -> Message:
        """With `fresh`, the exact fit reaches the newest row; otherwise the last scheduled solve."""
        return self._message(self.regression.read(self._horizon or horizon), fresh, horizon)

    def publish(self, *, fresh: bool, first_version: int, horizon: float = 1) -> Message:
        self.version = max(self.version + 1, first_version)
        self._published = (self._records, fresh or self.regression.solved_at == self.regression.samples)
        reading = self.regression.read(self._horizon or horizon)
        if not (self.hold or self._before):
            self._note_published(reading)
        message = self._message(reading, fresh, horizon)
        self._last, self._last_horizon = served_part(message), message.horizon or 1
        return message

    def _note_published(self, reading: Reading) -> None:
        self.regression.online.memory.published[:] = reading.fits[reading.served]
        if self.encoder.trend:
            self.regression.blending.note_published(learned_times(self.regression, self.encoder.trend.column))
        if self.outlet:
            self.outlet.note_published(self.output(reading))

    def _message(self, reading: Reading, fresh: bool, horizon: float) -> Message:
        told = self.outlet.measured(reading, self.regression.blending.ages) if self.outlet else reading
        message = self.publisher.message(self.encoder, self.regression, told, fresh=fresh)
        message.version, message.rejected, message.skipped = self.version, self.rejected, self.skipped
        if self.outlet:
            add_output(message, self.output(reading))
        if (settings := self.regression.settings).join_on:
            Track(self.track, settings.interval_level).mark(message)
            message.cost = self.outlet.sent_cost if self.outlet else message.cost
        message.discovered = self.discovery.of(self.encoder) if self.discovery else None
        if self.amend:
            self.amend(self, message)
        self.undone.mark(message)
        if self._before and not self.shocked:
            Frozen(self._before.message(fresh=fresh, horizon=horizon)).mark(message)
        for hold in filter(None, (self.shock_hold, self.hold)):
            hold.mark(message, told.cost, has_own_cost=bool(settings.join_on))
        if message.held:
            message.held.timestamp = self.held_at or None
        return message

    def outdate(self) -> None:
        """Something else that its message tells has changed."""
        self._published = (0, False)

    def is_due(self, *, fresh: bool) -> bool:
        """Whether a new version would tell readers anything."""
        records, was_fresh = self._published
        return self.serves and (records != self._records or (fresh and not was_fresh))

    @property
    def _records(self) -> int:
        return self.samples + self.rejected + self.skipped

    def counts(self) -> State:
        """The part of its state that does not follow from the rows that it has learned."""
        return {
            "version": self.version,
            "published": self._published,
            "rejected": self.rejected,
            "skipped": self.skipped,
            "arrivals": self.arrivals.saved(),
            "heard": self.heard,
            **({"pooled": self.pooled, "shown": self.shown} if self.pooled else {}),
            "held_at": self.held_at,
            "horizon": self._last_horizon,
            **self._sent(),
            **({"before": self._before._sent()} if self._before and self._before.track else {}),
        }

    def _sent(self) -> State:
        sent = {"sent": self.outlet.sent.tobytes()} if self.outlet and self.track else {}
        return {"track": self.track} | sent

    def restore_counts(self, state: State) -> None:
        self.pooled, self.shown = state.get("pooled", b""), state.get("shown", b"")
        state = self.counts() | state
        self.version, self.rejected, self.skipped = state["version"], state["rejected"], state["skipped"]
        self._published, self.arrivals = tuple(state["published"]), Arrivals(state["arrivals"])
        self.track, self.held_at, self._last_horizon = state["track"], state["held_at"], state["horizon"]
        self.heard = state["heard"] if self.regression.settings.key_ttl else []
        if self.outlet and "sent" in state:
            self.outlet.sent.flat[:] = np.frombuffer(state["sent"])
        if self._before and "before" in state:
            self._before.restore_counts(state["before"])

    def fits_state(self) -> State:
        pieces = {"encoder": self.encoder.state(), "regression": self.regression.state()}
        pieces |= {"outlet": self.outlet.state()} if self.outlet else {}
        return pieces | ({"discovery": self.discovery.state()} if self.discovery else {})

    def _restore_fits(self, state: State) -> None:
        settings = self.regression.settings
        self.encoder = Encoder.restore(settings, state["encoder"])
        self.regression.restore(state["regression"])
        if self.outlet:
            self.outlet.restore(state["outlet"])
        if settings.discover or "discovery" in state:
            self.discovery = Discovery(settings, self.key)
            self.discovery.restore(state.get("discovery", {}), self.regression.samples)
        self._told_at = self.regression.samples
        self._logged_rollbacks = self.regression.online.rollbacks

    def state(self) -> State:
        """Its arrays are shared with the learner, so pack it before the next row."""
        holds = {name: it.state() for name in ("hold", "sentry") if (it := getattr(self, name))}
        holds |= {"undone": msgspec.to_builtins(self.undone)} if self.undone.gaps else {}
        return {"key": self.key, "number": self.number} | self.counts() | self.fits_state() | holds

    @classmethod
    def restore(cls, settings: ModelSettings, name: str, state: State, on_solve: OnSolve | None) -> "Learner":
        learner = cls(settings, name, state["key"], on_solve)
        learner.number = state["number"]
        learner._restore_fits(state)
        learner.hold = Hold.restore(state["hold"]) if "hold" in state else None
        if "undone" in state:
            learner.undone = msgspec.convert(state["undone"], Undone)
        if learner.sentry and "sentry" in state:
            learner.sentry.restore(state["sentry"], learner)
        elif learner.sentry:
            learner.sentry.start_afresh(learner.regression.samples)
        learner.restore_counts(state)
        if "hold" in state.get("sentry", ()) and not learner.sentry:  # --on-shock follow lets go.
            learner.note_turn()
        return learner
