"""--on-shock hold. Each row is judged before it is learned, by a fit that is renewed at row counts.

At a far row the model is copied. While there is doubt, and through a hold, the copy is served and the model
itself learns as ever. If the doubt lapses the copy is dropped; if a shock passes, it takes the model's place.
"""

import logging
import math
from copy import deepcopy
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.guard import LEAST_NOISE
from stream_lr.kernels.long.shocks import ROWS_TO_JUDGE_BY
from stream_lr.learning.holds.alarm import ODD, Alarm, ErrorSizes, Limits
from stream_lr.learning.holds.frozen import Frozen
from stream_lr.learning.holds.habits import FEWEST_ROWS, MOST_ROWS, Habits
from stream_lr.learning.holds.hold import Hold
from stream_lr.learning.saving import State
from stream_lr.learning.serving.track import Track
from stream_lr.learning.upsets import Upset
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.scoring.message import BY_SHOCK
from stream_lr.scoring.model import field_numbers
from stream_lr.scoring.terms import Field, apply
from stream_lr.settings.model import ModelSettings

if TYPE_CHECKING:
    from stream_lr.learning.learner import Learner

log = logging.getLogger(__name__)

FIRST_PERIOD, LONGEST_PERIOD = 16, 512  # Rows between two renewals of the fit: a quarter of those so far.
STILL_FAR = 4.0  # Deviations by which the far rows of a shock miss even a fit that has learned them.
LOOK, LONGEST_LOOK = 32, 256  # Rows between two looks for the end of a shock.


class Sighting(NamedTuple):
    """Rows that are about to be learned, if they are not rejected."""

    scores: Floats
    kinds: Ints
    values: Floats  # The target, and then the numbers.
    runs: Ints  # As in Habits.


class Sentry:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.start_afresh(0)

    def start_afresh(self, samples: int) -> None:
        self._since, self._due = samples, samples + FIRST_PERIOD
        self._yardstick: Frozen | None = None
        self._target = Field(self._settings.target, "number")
        self._habits: Habits | None = None
        self._history, self._limits = ErrorSizes(keyed=bool(self._settings.model_per)), Limits()
        self._stand_down()

    def _stand_down(self) -> None:
        self.before: Learner | None = None  # As it was before the first far row.
        self.hold: Hold | None = None
        self._alarm = Alarm(self._limits)
        self._stand_in: tuple[bytes, Frozen] | None = None

    @property
    def _numbers(self) -> list[Field]:
        fields = self._yardstick.message.fields if self._yardstick else ()
        return [field for field in fields if field.kind == "number" and not field.source]

    @property
    def rows_since(self) -> int:
        """Those learned from the first far row on."""
        return self._alarm.rows

    def most_rows(self, samples: int) -> int:
        """That can be learned before there may be something to decide."""
        if self.hold:
            return self._look - self._alarm.rows % self._look
        return self._alarm.rows_to_lapse if self.before else self._due - samples

    @property
    def _look(self) -> int:
        return min(max(1 << (self._alarm.rows // 32).bit_length(), LOOK), LONGEST_LOOK)

    def sight(self, learner: "Learner", batch: Rows, index: Ints) -> Sighting:
        """As many of these rows as the model may learn before `judge`."""
        count, rows, settings = len(index), take_rows(batch, index), self._settings
        values = np.full((1 + len(self._numbers), count), np.nan)
        scores, runs = np.zeros(count), np.zeros(values.shape, np.int64)
        if self._yardstick:
            scores = self._yardstick.scores(rows)
            for own, field in zip(values, (self._target, *self._numbers), strict=True):
                if (column := rows.position.get(field.name)) is not None:
                    own[:] = field_numbers(field, rows, column)
            values[0] = apply(settings.link, None, values[0])
            values[np.isinf(values)] = np.nan
        kinds = self._limits.kinds(scores, values[0])
        if self._habits:
            is_usable = ~np.isnan(values[0])  # A rejected row must not break a run, since no log has it.
            for refusal in learner.encoder.sift(batch, index[is_usable]):
                is_usable[index.searchsorted(refusal.rows)] = False
            odd, runs[:, is_usable] = self._habits.are_odd(values[:, is_usable])
            kinds[is_usable] |= ODD * odd
        if kinds.any() and not self.hold:
            first = int(kinds.nonzero()[0][0])
            count = first + 1 if self.before else max(first, 1)
            if not (first or self.before) and self._is_sudden(scores[:1], values[:, 0], runs[:, 0]):
                self.before = learner.copy()
        return Sighting(scores[:count], kinds[:count], values.T[:count], runs.T[:count])

    def _is_sudden(self, score: Floats, values: Floats, runs: Ints) -> bool:
        """Of the next row, which is far."""
        kind, size = self._limits.kinds(score, values[:1]).item(), abs(values[0] - score[0])
        if kind and not self._history.has_crept_to(size, kind, self._limits):
            return True
        return self._habits is not None and self._habits.is_sudden(values, runs)

    def stand_in(self) -> Frozen | None:
        """What predicts rows in the model's place."""
        if self.hold:
            return self.hold.frozen
        if not (self._alarm.rows and self.before):
            return None
        if not self._stand_in or self._stand_in[0] != self.before.track:  # A replay learns the track last.
            self._stand_in = self.before.track, self._frozen(self.before, 1)
        return self._stand_in[1]

    def _frozen(self, before: "Learner", horizon: float) -> Frozen:
        delay = Track(before.track, self._settings.interval_level).delay
        return Frozen(before.message(fresh=True, horizon=max(horizon, 1 + delay)))

    def judge(self, learner: "Learner", learned: Sighting) -> None:
        """The model has learned these of the rows."""
        if self._yardstick and not self.hold and len(learned.kinds):
            self._history.add(learned.scores, learned.values[:, 0], self._limits)
        if self._habits and len(learned.kinds):
            self._habits = self._habits._replace(last=learned.values[-1].copy(), run=learned.runs[-1].copy())
        if before := self.before:
            self._alarm.add(learned.kinds)
            if self.hold:
                if self._alarm.rows % self._look == 0 and self._alarm.has_passed:
                    self._let_go(learner, before)
            elif self._alarm.rings and self._is_shock(learner, before):
                self._begin_hold(learner, before)
            elif self._alarm.rings:
                self._renew(learner)
            elif self._alarm.rows_to_lapse <= 0:
                self._stand_down()
        if not self.before and learner.regression.samples >= self._due:
            self._renew(learner)

    def _is_shock(self, learner: "Learner", before: "Learner") -> bool:
        """It is not if one fit suits the rows on both sides, as when a new level is to blame."""
        regression, known = learner.regression, before.encoder.names
        rows = regression.window.recent(self._alarm.rows + 1)
        if learner.encoder.names[: len(known)] != known or (
            self._alarm.is_of_odd_rows and learner.encoder.names == known
        ):
            return True
        long = deepcopy(before.regression.long)
        long.widen(rows.x[0, len(known) :], ())
        memory = regression.online.memory._replace(bank=regression.online.memory.bank.copy())
        long.solve(memory)
        long.memories.totals["penalty"] *= 1e-6  # A few rows must be enough to show a level's whole effect.
        misfit = STILL_FAR**2 * self._alarm.far_share
        return long.is_shock(type(rows)._make(column[1:] for column in rows), memory, misfit)

    def _begin_hold(self, learner: "Learner", before: "Learner") -> None:
        """What is served will age, so it is made for an older reader than the next row's."""
        self.hold = Hold(BY_SHOCK, before.samples, self._frozen(before, self._period(before) / 2))
        self._history.forget(self._alarm.rows)
        learner.note_upsets((Upset("shock", before.regression.samples, is_huge=True),))
        learner.note_turn()
        log.warning(
            "%s is held: its rows have been far from the usual since sample %d. Readers keep the model from "
            "before. It lets go if the rows return to normal; if they are right, run stream-lr release.",
            *(learner.label, before.samples + 1),
        )

    def _let_go(self, learner: "Learner", before: "Learner") -> None:
        span = before.samples + 1, learner.samples
        self._stand_down()
        learner.go_back_to(before)
        log.info("%s: the rows are back to normal, and samples %d to %d are undone.", learner.label, *span)

    def _period(self, learner: "Learner") -> int:
        return min(max((learner.regression.samples - self._since) // 4, FIRST_PERIOD), LONGEST_PERIOD)

    def _renew(self, learner: "Learner") -> None:
        period = self._period(learner)
        self._due = learner.regression.samples + period
        self._target = replace(self._target, unit=learner.encoder.target_unit)
        self._yardstick = learner.yardstick(period / 2)
        mean, variance = learner.regression.online.memory.target[["mean", "variance"]].item()
        can_shrink = not self._settings.link and abs(mean) > math.sqrt(variance) / 2  # It seldom crosses 0.
        # A released change must show itself first.
        fewest = ROWS_TO_JUDGE_BY if self._since else FIRST_PERIOD
        self._limits = self._history.limits(math.sqrt(LEAST_NOISE * variance), fewest, can_shrink=can_shrink)
        self._habits = self._learn_habits(learner, self._yardstick.message.coefficients)
        self._stand_down()

    def _learn_habits(self, learner: "Learner", slopes: dict[str, float]) -> Habits | None:
        rows = learner.regression.window.recent(min(learner.regression.samples - self._since, MOST_ROWS))
        if len(rows.y) < FEWEST_ROWS or math.isinf(self._limits.deviation):
            return None
        inputs, names = learner.encoder.inputs(rows.x), [field.name for field in self._numbers]
        effects = np.array([1.0, *(slopes.get(name, 0.0) for name in names)]) / self._limits.deviation
        return Habits.of(np.array([rows.y, *(inputs[name] for name in names)]), effects)

    def state(self) -> State:
        yardstick = self._yardstick and self._yardstick.message.to_json()
        state: State = {
            "since": self._since,
            "due": self._due,
            "yardstick": yardstick,
            "unit": self._target.unit,
        }
        state |= {"history": self._history.sizes, "limits": self._limits._asdict()}
        state |= {"habits": self._habits._asdict()} if self._habits else {}
        state |= {"before": self.before.fits_state(), "alarm": self._alarm.state()} if self.before else {}
        return state | ({"hold": self.hold.state()} if self.hold else {})

    def restore(self, state: State, learner: "Learner") -> None:
        self._since, self._due = state["since"], state["due"]
        self._target = replace(self._target, unit=state["unit"])
        self._habits = Habits(**state["habits"]) if "habits" in state else None
        self._yardstick = Frozen.restore(state["yardstick"]) if state["yardstick"] else None
        self._history.sizes, self._limits = state["history"], Limits(**state["limits"])
        self._stand_down()
        if "before" in state:
            self.before = learner.copy(state["before"])
            self._alarm.restore(state["alarm"])
        self.hold = Hold.restore(state["hold"]) if "hold" in state else None
