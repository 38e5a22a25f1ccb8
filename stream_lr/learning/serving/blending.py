"""Owns the blend's arrays and its stand-in readers, and reads them for a horizon."""

from collections.abc import Callable, Sequence

import numpy as np

from stream_lr.arrays import Floats, aligned
from stream_lr.features.encoder import OWN_TREND, Column
from stream_lr.kernels import costs
from stream_lr.kernels.candidates.table import COLUMNS, NAMES
from stream_lr.kernels.layout import LONG
from stream_lr.kernels.serving import trend as t
from stream_lr.kernels.serving.blend import AGE, PLAN, SHARES, Blend
from stream_lr.kernels.serving.readers import PAGE, Readers
from stream_lr.kernels.vectors import WIDTH
from stream_lr.learning.long.memory import Refill, widen_fits
from stream_lr.learning.saving import State, fill
from stream_lr.learning.serving.intervals import Intervals
from stream_lr.settings.model import ModelSettings

AGES = (1, 10, 30, 100, 300, 1000, 3000, 10_000)
KEYED_AGES = (1, 10, 100, 1000)
CARE, KEYED_CARE = (2000, 1 / 128), (200, 1 / 8)  # A Blend's `first_rows` and `share`.
PERIOD = 0.7  # Of an age. A snapshot is scored from one period old to two, and so at that age on average.
DELAYS = 16  # The coefficients that stand in for a --horizon are older by at most this part of it.
PAGES, KEYED_PAGES = 4096, 256  # With a link or a bound: the rows whose scores wait for the outlet.


class Blending:
    def __init__(self, settings: ModelSettings) -> None:
        self.ages = KEYED_AGES if settings.model_per else AGES
        ages = np.zeros(len(self.ages), AGE)
        ages["rows"] = self.ages
        ages["period"] = np.ceil(PERIOD * ages["rows"] - 1e-9)
        snapshots = np.zeros((2 * len(ages) - 2, 1, COLUMNS))
        scores = np.zeros((len(ages), SHARES + 1, COLUMNS))
        self.blend = Blend(
            np.zeros(1, PLAN), ages, snapshots, scores, *(KEYED_CARE if settings.model_per else CARE)
        )
        self.blend.scores[:, SHARES, LONG] = 1
        horizon = settings.horizon_rows or 1
        gap = max(1, -(-(horizon - 1) // DELAYS))
        self.intervals = Intervals(
            settings.interval_level, (horizon, *self.ages[1:]), (gap, *ages["period"][1:])
        )
        self.page_count = (KEYED_PAGES if settings.model_per else PAGES) if settings.has_output else 1
        spans = np.full((t.DELAYED + DELAYS + 2, 2), (np.inf, -np.inf))
        self.readers = Readers(
            held=np.zeros((1, WIDTH)),
            waiting=np.zeros((1, WIDTH)),
            recent=aligned(np.zeros((2 * costs.BLOCKS + 1, WIDTH))),
            delayed=np.full((DELAYS + 2 if horizon > 1 else 0, 1), np.nan),
            horizon=horizon,
            gap=gap,
            bank=np.zeros((1, COLUMNS)),
            gauge=self.intervals.gauge,
            trend=t.Trend(-1, np.zeros((t.LIMITED + 1, 0)), spans),
            pages=np.zeros((PAGE * self.page_count, WIDTH)),
        )

    def find_trend(self, columns: Sequence[Column]) -> None:
        """Whenever the terms have changed."""
        self._set_trend(np.array([column.trend for column in columns], float).reshape(-1, 2).T)

    def _set_trend(self, factors: Floats) -> None:
        own = next(iter(np.flatnonzero(factors[t.ORIGIN] == OWN_TREND[t.ORIGIN]).tolist()), -1)
        if own >= 0 or self.readers.trend.column >= 0:
            terms = np.vstack([factors, np.zeros(factors.shape[1])]).copy()
            self.readers = self.readers._replace(trend=t.Trend(own, terms, self.readers.trend.spans))

    def note_published(self, days: Floats) -> None:
        self.readers.trend.spans[t.PUBLISHED] = days.min(initial=np.inf), days.max(initial=-np.inf)

    def new_trail(self, rows: int) -> Floats:
        """A ring that gets the bounds of each row's own prediction, by the row's number."""
        self.readers = self.readers._replace(gauge=self.intervals.gauge._replace(trail=np.empty((rows, 2))))
        return self.readers.gauge.trail

    def widen(self, added: int, refills: Sequence[Refill]) -> None:
        self.rewrite(lambda fits, axis: widen_fits(fits, added, refills, axis))

    def narrow(self, kept: Sequence[int], values: Floats) -> None:
        """Keep these terms. The others stay at these values, as part of the intercept."""
        values = np.append(1, values)
        places = [0, *(term + 1 for term in kept)]
        values[places[1:]] = 0

        def narrowed(fits: Floats, axis: int) -> Floats:
            fewer = fits.take(places, axis)
            fewer.swapaxes(0, axis)[0] = np.tensordot(values, fits, (0, axis))
            return fewer

        self.rewrite(narrowed)

    def rewrite(self, rewritten: Callable[[Floats, int], Floats]) -> None:
        """Of all the coefficients that are held. The second argument is the axis of their terms."""
        axes = {"held": 0, "waiting": 0, "delayed": 1, "bank": 0}
        arrays = {name: aligned(rewritten(getattr(self.readers, name), axis)) for name, axis in axes.items()}
        self.readers = self.readers._replace(**arrays)  # type: ignore[arg-type]
        self.blend = self.blend._replace(snapshots=rewritten(self.blend.snapshots, 1))

    def start_afresh(self, samples: int, earlier: State | None = None) -> None:
        """Forget how the candidates have done, or go back to `earlier` scores. Readers are left alone."""
        ages, scores = self.blend.ages, self.blend.scores
        scores[:] = ages["scored"] = ages["noise"] = ages["saved"] = ages["worth"] = 0
        scores[:, SHARES, LONG] = 1
        if earlier:  # The first age was scored on the beginning of the shock.
            ages[1:], scores[1:] = earlier["ages"][1:], earlier["scores"][1:]
        ages["snapshots"], ages["began"], self.blend.plan[0] = 0, samples, 0
        self.intervals.start_afresh(samples)

    def scores(self) -> State:
        return {"ages": self.blend.ages, "scores": self.blend.scores}

    def _saved(self, *, delayed: bool) -> State:
        readers = {name: getattr(self.readers, name) for name in ("held", "waiting", "recent")}
        return (
            self.scores()
            | {"snapshots": self.blend.snapshots, "plan": self.blend.plan}
            | readers
            | ({"delayed": self.readers.delayed} if delayed else {})
        )

    def state(self) -> State:
        about = {"candidates": NAMES, "horizon": self.readers.horizon, "intervals": self.intervals.state()}
        if (trend := self.readers.trend).column >= 0:
            about["trend"] = {"factors": trend.terms[: t.LIMITED], "spans": trend.spans[t.HELD :]}
        return self._saved(delayed=True) | about

    def restore(self, state: State) -> bool:
        """Whether the state could be used: another release may have other candidates, or other ages."""
        if "intervals" in state:
            self.intervals.restore(state["intervals"])
        if "trend" in state:
            self._set_trend(state["trend"]["factors"])
            fill(self.readers.trend.spans[t.HELD :], state["trend"]["spans"])
        if tuple(state["candidates"]) != NAMES or tuple(state["ages"]["rows"]) != self.ages:
            return False
        fill(self._saved(delayed=state["horizon"] == self.readers.horizon), state)
        return True
